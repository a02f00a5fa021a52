"""What the search chooses, and following it again."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone

import hbfast
from hbfast import HyperBFClassifier, HyperBFRegressor, RBFClassifier, RBFRegressor
from hbfast.selection import hyperbf
from hbfast.selection.plain import choice
from hbfast.training.plan import Part


def hidden_in_a_difference(seed, n_rows=600):
    """The signal lies along a direction that standardising alone leaves a thousand times too thin."""
    rng = np.random.default_rng(seed)
    latent = rng.uniform(-1, 1, (n_rows, 3))
    X = np.column_stack([latent[:, 1:], latent[:, 1] + 3 * latent[:, 2] + 1e-3 * latent[:, 0]])
    return X, np.sin(3 * latent[:, 0]) + latent[:, 1] + 0.02 * rng.normal(size=n_rows)


@pytest.fixture(scope="module")
def searched():
    return HyperBFRegressor(random_state=0).fit(*hidden_in_a_difference(0))


@pytest.fixture
def no_search(monkeypatch):
    def begin():
        for owner, name in ((hyperbf, "search"), (choice, "_on_every_row"), (choice, "_with_placed_units")):
            monkeypatch.delattr(owner, name)

    return begin


def chosen(X, y, **options):
    return HyperBFRegressor(random_state=0, **options).fit(X, y).plan_


def test_the_search_finds_a_thin_direction_and_leaves_tidy_features_unrotated(searched, wave):
    X = hidden_in_a_difference(1)[0]
    assert np.linalg.cond(np.cov((X @ searched.plan_.input_transform).T)) < 1e5 < 1e7 < np.linalg.cond(np.cov(X.T))
    plan = chosen(*wave[:2], metric="diag")
    assert plan.input_transform is None or plan.input_transform.ndim == 1


def test_an_exact_finish_is_planned_only_without_noise():
    X = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
    y = np.sin(3 * X[:, 0]) * X[:, 1]
    assert chosen(X, y, n_units=16).lm_iterations > 0
    assert chosen(X, y + 0.1 * np.cos(np.arange(1000.0) ** 2), n_units=16).lm_iterations == 0


@pytest.mark.parametrize(
    "model",
    [
        HyperBFRegressor(effort=0.3),
        HyperBFRegressor(
            loss="huber", huber_delta=0.5, basis="matern52", scale=False, max_iter=30, effort=0.2, dtype="float32"
        ),
        HyperBFRegressor(8, metric="lowrank", rank=2, solver="lbfgs", max_iter=30, fixed="centers"),
        HyperBFRegressor(8, metric="tied", early_stopping=True, alpha=0.3, batch_size=50, learning_rate=0.03),
        HyperBFClassifier(12, effort=0.2),
        RBFRegressor(30, metric="spherical", centers="random"),
        RBFRegressor(centers="all", basis="wendland"),
        RBFRegressor(),
        RBFRegressor(centers="all", metric="diag"),
        RBFClassifier(20),
    ],
    ids=str,
)
def test_a_saved_plan_repeats_its_fit_to_the_bit(model, wave, tmp_path, no_search):
    X, y = wave[0], wave[1] > 0 if hasattr(model, "predict_proba") else wave[1]
    model.set_params(random_state=3).fit(X, y).save(tmp_path / "model.npz")
    no_search()
    for follower in (type(model)(random_state=3), clone(model)):
        follower.set_params(plan=hbfast.load(tmp_path / "model.npz").plan_).fit(X, y)
        assert follower.plan_ == model.plan_
        np.testing.assert_equal(follower.network_.__getstate__(), model.network_.__getstate__())
    follower.save(tmp_path / "model.npz")
    assert hbfast.load(tmp_path / "model.npz").plan == pickle.loads(pickle.dumps(follower)).plan == model.plan_


@pytest.mark.parametrize(("n_rows", "size", "offset"), [(300, 1, 0), (5000, 1, 0), (600, 1000, 1e6)])
def test_a_plan_serves_other_rows(searched, no_search, n_rows, size, offset):
    no_search()
    (X, y), (queries, truth) = hidden_in_a_difference(1, n_rows), hidden_in_a_difference(2)
    follower = HyperBFRegressor(plan=searched.plan_, random_state=1).fit(size * X + offset, size * y)
    assert follower.score(size * queries + offset, size * truth) > 0.99
    unplanned = HyperBFRegressor(32, metric="full", random_state=1).fit(X, y)
    assert unplanned.score(queries, truth) < 0.6


def test_what_is_set_beside_a_plan_is_obeyed(searched):
    X, y = hidden_in_a_difference(1)
    model = HyperBFRegressor(7, alpha=0.5, max_iter=9, plan=searched.plan_).fit(X, y)
    assert (model.n_units_, model.alpha_, model.n_iter_, model.metric_) == (7, 0.5, 9, searched.metric_)
    assert HyperBFRegressor(7, scale=False, plan=searched.plan_).fit(X, y).network_.input_transform.tolist() == [
        1,
        1,
        1,
    ]
    assert RBFRegressor(9, plan=RBFRegressor(centers=X[:5]).fit(X, y).plan_).fit(X, y).n_units_ == 9


def test_a_plan_for_something_else_is_refused(searched):
    X, y = hidden_in_a_difference(1)
    for model, rows, message in (
        (HyperBFRegressor(), X[:, :2], "for 3 features, but X has 2"),
        (HyperBFClassifier(), X, "a regressor's"),
        (RBFRegressor(), X, "plan_ of a plain RBF estimator"),
    ):
        with pytest.raises(ValueError, match=message):
            model.set_params(plan=searched.plan_).fit(rows, y > 0)


def test_a_plan_prints_one_short_line_for_each_choice(searched):
    lines = str(searched.plan_).splitlines()
    assert f"    metric={searched.metric_!r}," in lines
    assert "    input_transform=<array of shape (3, 3)>," in lines
    assert max(map(len, lines)) < 80


def test_a_blends_parts_print_only_what_sets_them_apart(searched):
    whole = replace(searched.plan_, parts=(), n_units=7)
    text = str(replace(whole, parts=(Part(0.25, replace(whole, n_units=5)), Part(0.75, whole))))
    assert "Part(share=0.25,plan=HyperBFPlan(n_units=5,)),Part(share=0.75,plan=HyperBFPlan())" in "".join(text.split())


def test_a_warm_start_on_a_robust_plan_plans_no_exact_finish():
    X = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
    y = np.sin(3 * X[:, 0]) * X[:, 1]
    plan = HyperBFRegressor(4, metric="diag", loss="huber", random_state=0).fit(X, y).plan_
    model = HyperBFRegressor(plan=plan, warm_start=True, random_state=0).fit(X, y).fit(X, y)
    assert (model.plan_.loss, model.plan_.lm_iterations) == (plan.loss, 0)


def test_another_solver_beside_a_plan_brings_its_own_length_and_rate(wave):
    X, y, queries, truth = wave
    plan = HyperBFRegressor(8, metric="diag", solver="gd", learning_rate=0.001, max_iter=50).fit(X, y).plan_
    assert HyperBFRegressor(plan=plan, solver="adam", random_state=0).fit(X, y).score(queries, truth) > 0.98
    assert HyperBFRegressor(plan=plan).partial_fit(X, y).solver_ == "adam"


def test_a_loss_parameter_overrides_the_plans_and_what_cannot_be_obeyed_is_refused(wave):
    X, y, *_ = wave
    plan = HyperBFRegressor(8, metric="diag", loss="huber", max_iter=2).fit(X, y).plan_
    assert HyperBFRegressor(plan=plan, huber_delta=2.0).fit(X, y).plan_.loss.huber_delta == 2
    with pytest.raises(ValueError, match="n_units=16 when n_units=8"):
        HyperBFRegressor(16, metric="diag", max_iter=2).fit(X, y).set_params(
            n_units="auto", plan=plan, warm_start=True
        ).fit(X, y)
    with pytest.raises(ValueError, match="does not carry over"):
        RBFRegressor(centers="all", plan=RBFRegressor(8).fit(X, y).plan_).fit(X, y)
