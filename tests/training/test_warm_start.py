import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes

import hbfast
from hbfast import HyperBFClassifier, HyperBFRegressor


def warm(**options):
    return HyperBFRegressor(**{"n_units": 12, "metric": "full", "warm_start": True, "random_state": 0} | options)


def curve(n_rows, noise, n_features=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, n_features))
    return X, np.sin(3 * X[:, 0]) + X[:, 1] ** 2 + noise * rng.normal(size=n_rows)


def errors(model, X, y, n_fits):
    return np.array([1 - model.fit(X, y).score(X, y) for _ in range(n_fits)])


@pytest.mark.parametrize(("options", "size"), [({}, 1), ({"scale": False}, 1e5), ({"solver": "lbfgs"}, 1)], ids=str)
def test_a_hundred_short_fits_keep_improving_or_level_off(wave, options, size):
    found = errors(warm(max_iter=4, **options), size * wave[0], 100 * wave[1] + 7, 100)
    assert (found < 1.05 * np.minimum.accumulate(found)).all()
    assert found[-1] < min(found[0] / 5, 0.006)


@pytest.mark.parametrize(("kind", "load"), [(HyperBFClassifier, load_breast_cancer), (HyperBFRegressor, load_diabetes)])
def test_a_converged_default_fit_stays_as_good_on_new_rows(kind, load):
    (X, y), model = load(return_X_y=True), kind(warm_start=True, random_state=0)
    scores = [model.fit(X[:350], y[:350]).score(X[350:], y[350:]) for _ in range(3)]
    assert min(scores) > scores[0] - 0.02


@pytest.mark.parametrize("change", [{}, {"max_iter": 2}, {"solver": "lbfgs", "max_iter": 20}], ids=str)
def test_an_exact_fit_keeps_its_digits(change):
    X, y = curve(800, 0, 2)
    model = warm().fit(X, y)
    first = 1 - model.score(X, y)
    assert first < 1e-6
    assert errors(model.set_params(**change), X, y, 2).max() < 1.2 * first


def test_penalties_keep_their_meaning_however_often_they_are_applied(wave):
    model = warm(metric_alpha=0.3)
    sizes = [np.linalg.norm(model.fit(*wave[:2]).network_.factors) for _ in range(8)]
    assert sizes[-1] > 0.7 * sizes[1]


@pytest.mark.parametrize("seed", [1, 2])
def test_a_stiff_fit_of_few_rows_does_not_cripple_one_of_many(seed):
    (X, y), (queries, truth) = curve(2000, 0.7, seed=seed), curve(1000, 0, seed=9)
    model = HyperBFRegressor(warm_start=True, random_state=0).fit(X[:40], y[:40])
    assert model.score(queries, truth) < 0.85
    assert model.fit(X, y).score(queries, truth) > 0.95


def test_chosen_penalties_hold_while_the_rows_are_about_as_many():
    X, y = curve(90, 0.7, seed=1)
    model = HyperBFRegressor(metric="full", warm_start=True, random_state=0).fit(X[:60], y[:60])
    chosen = model.alpha_
    assert model.fit(X, y).alpha_ == chosen
    assert model.set_params(alpha=0.123).fit(X, y).alpha_ == 0.123


def test_the_targets_may_move_and_grow(wave):
    X, y, queries, truth = wave
    assert warm().fit(X, y).fit(X, 1e3 * y + 500).score(queries, 1e3 * truth + 500) > 0.97
    assert warm().fit(X, y).fit(X, y + 1e6).score(queries, truth + 1e6) > 0.99
    assert warm().fit(X, 0 * y).fit(X, y).score(queries, truth) > 0.95


def test_a_loaded_model_goes_on_as_the_saved_one_does(wave, tmp_path):
    X, y, queries, _ = wave
    model = warm(max_iter=10, scale=False).fit(50 * X, y)
    for train in ("fit", "partial_fit", "partial_fit"):
        model.save(tmp_path / "model.npz")
        one, other = (getattr(each, train)(50 * X, y) for each in (model, hbfast.load(tmp_path / "model.npz")))
        np.testing.assert_array_equal(one.predict(50 * queries), other.predict(50 * queries))


@pytest.mark.parametrize(
    "change", [{"n_units": 20}, {"metric": "diag"}, {"basis": "wendland"}, {"linear": True}], ids=str
)
def test_another_structure_is_refused(wave, change):
    model = warm(max_iter=2).fit(*wave[:2])
    with pytest.raises(ValueError, match=f"Cannot go on from a network with {next(iter(change))}="):
        model.set_params(**change).fit(*wave[:2])


def test_a_penalty_that_was_set_is_forgotten_once_it_is_automatic_again(wave):
    model = warm(alpha=100, feature_alpha=20).fit(*wave[:2]).set_params(alpha="auto", feature_alpha="auto")
    assert (model.fit(*wave[:2]).alpha_ < 3, model.feature_alpha_) == (True, 0)


def test_one_fit_with_a_wild_target_does_not_cripple_the_later_ones(wave):
    X, y, queries, truth = wave
    model = warm().fit(X, y).fit(X, y + 1e3 * (np.arange(500) == 0))
    assert model.fit(X, y).fit(X, y).score(queries, truth) > 0.97


def test_a_blend_with_kriging_follows_a_changed_target():
    X = np.random.default_rng(0).uniform(-1, 1, (800, 2))
    before, after = (np.sin(3 * X[:, 0] + shift) * np.cos(2 * X[:, 1]) for shift in (0, 1))
    model = HyperBFRegressor(warm_start=True, random_state=0).fit(X[:300], before[:300])
    assert model.n_units_ >= 300
    assert model.fit(X[:300], after[:300]).score(X[300:], after[300:]) > 0.995
