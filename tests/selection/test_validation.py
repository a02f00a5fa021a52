"""Default HyperBF fits on rows that mislead a random split, and what they report."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import hbfast
from hbfast import HyperBFClassifier, HyperBFRegressor, RBFRegressor
from hbfast.data.dataset import Dataset
from hbfast.selection import trials
from hbfast.selection.options import HyperBFOptions, unsearched_plan
from hbfast.selection.transforms import by_relevance
from hbfast.training.coordinates import transformed
from hbfast.training.start import first_state


def rmse(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2))


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.mark.parametrize("n_rows", [250, 2000, 5000])
def test_a_clean_wave_with_a_dozen_rows_to_a_cycle_is_not_taken_for_noise(rng, n_rows):
    X, queries = np.arange(n_rows)[:, None], rng.uniform(0, n_rows - 1, (500, 1))
    assert HyperBFRegressor(random_state=0).fit(X, np.cos(X[:, 0] / 2)).score(queries, np.cos(queries / 2)) > 0.99


def test_a_small_smooth_design_is_met_as_well_as_by_kriging(rng):
    X = rng.random((1040, 3))
    y = np.exp(X[:, 0] * X[:, 1]) + np.sin(3 * X[:, 2])
    models = HyperBFRegressor(random_state=0), RBFRegressor(centers="all", metric="diag", random_state=0)
    ours, krigings = (rmse(model.fit(X[:40], y[:40]).predict(X[40:]), y[40:]) for model in models)
    assert ours < 1.2 * krigings < 0.01


def test_eight_rows_are_searched():
    X, queries = np.linspace(0, 5, 8)[:, None], np.linspace(0, 5, 100)[:, None]
    assert HyperBFRegressor(random_state=0).fit(X, np.sin(X[:, 0])).score(queries, np.sin(queries)) > 0.99


def test_a_rare_class_gets_chances_as_good_as_a_logistic_models(rng):
    X = rng.normal(size=(12_000, 5))
    y = rng.random(len(X)) < expit(1.5 * X[:, 0] + X[:, 1] - 5.5)
    models = HyperBFClassifier(random_state=0), LogisticRegression()
    ours, peers = (log_loss(y[1200:], model.fit(X[:1200], y[:1200]).predict_proba(X[1200:])) for model in models)
    assert ours < 1.08 * peers


def test_between_survey_lines_it_is_about_as_good_as_a_spline(rng):
    waves = rng.normal(size=(2, 60)) * np.geomspace(1, 25, 60)

    def height(X):
        return 3 * X[:, 0] + np.cos(X @ waves + np.arange(60)) @ np.geomspace(0.3, 0.005, 60)

    X = np.c_[np.linspace(0, 1, 12).repeat(90), np.tile(np.linspace(0, 1, 90), 12)]
    queries, model = rng.random((1000, 2)), HyperBFRegressor(random_state=0).fit(X, height(X))
    assert rmse(model.predict(queries), height(queries)) < 1.5 * rmse(
        RBFInterpolator(X, height(X))(queries), height(queries)
    )


@pytest.mark.parametrize(("jitter", "n_copies"), [(0, 12), (0.005, 4)])
@pytest.mark.parametrize("kind", [HyperBFRegressor, RBFRegressor])
def test_copied_rows_are_not_memorised(rng, kind, jitter, n_copies):
    X = rng.uniform(-1, 1, (1120, 3))
    truth, rows = np.sin(2 * X[:, 0]), np.arange(120).repeat(n_copies)
    noisy = (truth + 0.5 * rng.normal(size=len(X)))[rows]
    model = kind(random_state=0).fit(X[rows] + jitter * rng.normal(size=(len(rows), 3)), noisy)
    assert rmse(model.predict(X[120:]), truth[120:]) < 0.28
    assert model.validation_error_ > 0.4


@pytest.mark.parametrize("model", [HyperBFRegressor(effort=0.5), RBFRegressor()], ids=str)
def test_groups_keep_what_is_particular_to_each_from_being_learned(rng, model):
    """The second and third features tell the patient, but overlap too much to show as clusters."""
    patient, dose = rng.permutation(np.arange(60).repeat(15)), rng.uniform(-1, 1, 900)
    X = np.c_[dose, rng.normal(size=(60, 4))[patient] + 0.25 * rng.normal(size=(900, 4))]
    y = np.sin(2 * dose) + rng.normal(size=60)[patient]
    blind, told = (
        clone(model).set_params(random_state=0).fit(X, y, groups=each) for each in (None, patient.astype(str))
    )
    queries = np.c_[dose, rng.normal(size=(900, 4))]
    assert told.validation_error_ > 0.8 > blind.validation_error_
    assert rmse(told.predict(queries), np.sin(2 * dose)) < 0.7 * rmse(blind.predict(queries), np.sin(2 * dose))


@pytest.fixture
def drifting(rng):
    """A ripple in time that later rows do not continue."""
    X = np.c_[np.linspace(0, 1, 900), rng.uniform(-1, 1, 900)]
    y = 2 * X[:, 1] + np.sin(25 * X[:, 0]) * (X[:, 0] < 0.66) + 0.05 * rng.normal(size=900)
    return X[:600], y[:600], {"X_val": X[600:], "y_val": y[600:]}


@pytest.mark.parametrize(
    "model", [HyperBFRegressor(effort=0.5), RBFRegressor(), RBFRegressor(centers="all", metric="diag")], ids=str
)
def test_the_users_own_rows_steer_the_search_and_give_the_error(drifting, model):
    X, y, later = drifting
    blind, told = (clone(model).set_params(random_state=0).fit(X, y, **each) for each in ({}, later))
    assert told.validation_error_ == pytest.approx(rmse(told.predict(later["X_val"]), later["y_val"]))
    if model.get_params()["metric"] != "diag":  # kriging goes by its likelihood
        assert told.validation_error_ < 0.6 * rmse(blind.predict(later["X_val"]), later["y_val"])


def test_the_users_own_rows_steer_early_stopping(wave):
    X, y, queries, truth = wave
    model = HyperBFRegressor(16, metric="full", early_stopping=True, random_state=0)
    assert model.fit(X, y, X_val=queries, y_val=truth).score(queries, truth) > 0.98
    assert model.fit(X, y, X_val=queries, y_val=-truth).score(queries, truth) < 0.95


def test_a_classifiers_validation_error_is_its_log_loss(wave):
    X, y, queries, truth = wave
    labels = np.array(["low", "high"])
    model = HyperBFClassifier(8, metric="diag").fit(
        X, labels[1 * (y > 0)], X_val=queries, y_val=labels[1 * (truth > 0)]
    )
    assert model.validation_error_ == pytest.approx(log_loss(labels[1 * (truth > 0)], model.predict_proba(queries)))
    with pytest.raises(ValueError, match=r"y_val has the labels \['new'\]"):
        model.fit(X, labels[1 * (y > 0)], X_val=queries[:1], y_val=["new"])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"groups": np.arange(9)}, "one label for each row"),
        ({"groups": np.zeros(500)}, "All rows are in one group"),
        ({"groups": [None, *range(499)]}, "missing label at row 0"),
        ({"groups": np.r_[np.arange(499), np.nan]}, "missing label at row 499"),
        ({"X_val": np.ones((3, 3))}, "go together"),
        ({"X_val": np.ones((3, 3)), "y_val": np.ones(4)}, "X_val has 3 rows, but y_val has 4"),
        ({"X_val": np.ones((3, 2)), "y_val": np.ones(3)}, "has 2 features"),
        ({"X_val": np.ones((3, 3)), "y_val": np.ones((3, 2))}, "y_val has 2 columns"),
        ({"X_val": np.ones((3, 3)), "y_val": [1, np.nan, 1]}, "y_val"),
    ],
)
def test_bad_groups_and_validation_rows_are_refused(wave, given, message):
    with pytest.raises(ValueError, match=message):
        HyperBFRegressor().fit(*wave[:2], **given)


def test_a_fill_value_does_not_end_the_fit(wave):
    X, y, queries, truth = wave
    X[7, 1] = -1e36
    assert HyperBFRegressor(random_state=0).fit(X, y).score(queries, truth) > 0.98


def test_a_trial_that_fails_just_loses(wave, monkeypatch):
    def run(data, plan, resources, run_afresh=trials.run_afresh):
        if plan.linear:
            raise ValueError("Adam diverged.")
        return run_afresh(data, plan, resources)

    monkeypatch.setattr(trials, "run_afresh", run)
    model = HyperBFRegressor(32, random_state=0).fit(*wave[:2])
    failed = [result for result in model.search_results_ if result["validation_loss"] == np.inf]
    assert {result["share"] for result in failed} == {0} and model.score(*wave[2:]) > 0.98


def test_the_search_reports_what_it_tried_and_how_well_it_did(wave, capsys, tmp_path):
    X, y, *_ = wave
    HyperBFRegressor(random_state=0, verbose=True).fit(X, 100 * y).save(tmp_path / "model.npz")
    model, shown = hbfast.load(tmp_path / "model.npz"), capsys.readouterr()
    names, shares = ([result[key] for result in model.search_results_] for key in ("candidate", "share"))
    assert {"linear model", "units"} < set(names) and any(name.startswith("kriging") for name in names)
    assert sum(shares) == pytest.approx(1)
    assert all(f"{name}: held-out loss" in shown.err for name in names) and "chose " in shown.err and not shown.out
    assert model.validation_error_ == pytest.approx(5, rel=0.15)
    unsearched = HyperBFRegressor(8, metric="diag").fit(X, y)
    assert (unsearched.search_results_, unsearched.validation_error_) == ([], None)


@pytest.mark.parametrize(
    "model", [HyperBFRegressor(effort=0.3), HyperBFClassifier(effort=0.3), RBFRegressor()], ids=str
)
def test_a_model_no_better_than_a_constant_says_so(model, wave, rng):
    X, y = wave[0], wave[1] > 0.3
    with pytest.warns(UserWarning, match="no better than a constant"):
        model.set_params(random_state=0).fit(X, rng.permutation(y))
    with warnings.catch_warnings(action="error"):
        model.fit(X, y)


def test_a_trend_goes_on_just_outside_the_rows(rng):
    X, outside = rng.random((4000, 2)), rng.random((300, 2)) * [0.1, 1] + [1, 0]
    y, truth = (5 * each[:, 0] + 0.1 * np.sin(20 * each[:, 0]) * np.cos(9 * each[:, 1]) for each in (X, outside))
    assert (
        rmse(
            HyperBFRegressor(random_state=0, effort=0.5).fit(X, y + 0.02 * rng.normal(size=4000)).predict(outside),
            truth,
        )
        < 0.15
    )


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("flipped", [0, 0.1])
def test_a_lookup_table_on_few_levels_is_learned(rng, flipped, class_weight):
    X = rng.integers(2, size=(1000, 5))
    truth = (rng.random(32) > 0.5)[X @ 2 ** np.arange(5)]
    model = HyperBFClassifier(class_weight=class_weight, effort=0.4, random_state=0).fit(
        X, truth ^ (rng.random(1000) < flipped)
    )
    assert model.score(X, truth) > 0.99


def test_a_tally_of_a_lookup_table_is_learned_too():
    X = np.tile(np.indices([2] * 3).reshape(3, -1).T, (2, 1))
    truth, is_right = X.sum(axis=1) % 2, np.arange(16) < 8
    model = HyperBFClassifier(random_state=0).fit(X, np.where(is_right, truth, 1 - truth), np.where(is_right, 45, 5))
    assert model.score(X, truth) == 1


@pytest.mark.parametrize(("n_rows", "n_classes"), [(300, 2), (100, 20)])
def test_clusters_that_carry_the_classes_are_learned(n_rows, n_classes):
    X, cluster = make_blobs(n_rows, centers=20, n_features=5, cluster_std=0.3, random_state=0)
    assert HyperBFClassifier(random_state=0).fit(X, cluster % n_classes).score(X, cluster % n_classes) > 0.97


def test_a_handful_of_the_users_rows_give_the_error_but_do_not_choose(wave):
    X, y, queries, truth = wave
    model = HyperBFRegressor(random_state=0).fit(X[:100], y[:100], X_val=queries[:1], y_val=truth[:1])
    assert model.score(queries, truth) > 0.98
    assert model.validation_error_ == pytest.approx(abs(model.predict(queries[:1])[0] - truth[0]))


def test_a_feature_that_the_units_ignore_wave_after_wave_keeps_its_digits_for_the_linear_model(rng):

    X = rng.normal(size=(200, 3))
    plan = unsearched_plan(HyperBFOptions(metric="diag"), 200, 3)
    sample = transformed(Dataset(X, X[:, :1]), plan)
    found = first_state(sample, plan, rng).parameters
    found = found._replace(weights=found.weights + 1, factors=found.factors * [1, 1, 1e-6])
    data = sample
    for _ in range(4):
        scales = by_relevance(data, plan, found, sample.scaling.inputs.transform)
        data = transformed(sample.rows, replace(plan, input_transform=scales))
    assert (scales / sample.scaling.inputs.transform).min() == pytest.approx(1e-3)
