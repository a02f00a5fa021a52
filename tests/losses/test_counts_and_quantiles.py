import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import mean_pinball_loss, mean_poisson_deviance

import hbfast
from hbfast import HyperBFRegressor

RNG = np.random.default_rng(0)
X, QUERIES = RNG.uniform(-1, 1, (2, 2000, 2))


def wave(X):
    return np.sin(3 * X[:, 0]) + X[:, 1] ** 2


@pytest.mark.parametrize(("level", "swing"), [(0.1, 1), (5, 1), (2000, 0.03)])
def test_counts_are_fitted_nearly_as_well_as_by_their_true_means(level, swing):
    rng, (means, truth) = np.random.default_rng(1), (level * np.exp(swing * wave(rows)) for rows in (X, QUERIES))
    model, new = (
        HyperBFRegressor(loss="poisson", effort=0.5, random_state=0).fit(X, rng.poisson(means)),
        rng.poisson(truth),
    )
    assert mean_poisson_deviance(new, model.predict(QUERIES)) < 1.04 * mean_poisson_deviance(new, truth)
    assert model.validation_error_ == pytest.approx(np.sqrt(truth.mean()), rel=0.2)
    np.testing.assert_allclose(np.exp(model.network_.predict(QUERIES)[:, 0]), model.predict(QUERIES))


def test_poisson_ignores_the_unit_of_y_and_goes_on_training_after_saving(tmp_path):
    y, truth = np.random.default_rng(1).poisson(3 * np.exp(wave(X))), 3 * np.exp(wave(QUERIES))
    model = HyperBFRegressor(12, metric="full", loss="poisson", random_state=0)
    np.testing.assert_allclose(model.fit(X, y * 2.0**-40).predict(X) * 2.0**40, model.fit(X, y).predict(X), rtol=1e-6)
    model.save(tmp_path / "model.npz")
    model = hbfast.load(tmp_path / "model.npz").set_params(warm_start=True)
    assert model.fit(X, 50 * y).partial_fit(X, 50 * y).score(QUERIES, 50 * truth) > 0.97
    with pytest.raises(ValueError, match="gives logarithms"):
        model.set_params(loss="huber").fit(X, y)
    with pytest.raises(ValueError, match="y is negative at row 3"):
        HyperBFRegressor(loss="poisson").fit(X, np.where(np.arange(2000) == 3, -1, y))
    with pytest.raises(ValueError, match="no effect without loss='quantile'"):
        HyperBFRegressor(quantile=0.9).fit(X, y)
    several = HyperBFRegressor(8, loss="poisson", random_state=0).fit(X, np.c_[y, 0 * y]).predict(QUERIES)
    assert np.corrcoef(several[:, 0], truth)[0, 1] > 0.98 > 1e6 * several[:, 1].max()


@pytest.mark.parametrize("quantile", [0.05, 0.5, 0.9])
def test_a_quantile_follows_noise_that_varies(quantile):
    rng = np.random.default_rng(1)
    y, new = (100 * wave(rows) + 30 * (1.1 + rows[:, 0]) * rng.normal(size=2000) for rows in (X, QUERIES))
    truth = 100 * wave(QUERIES) + 30 * (1.1 + QUERIES[:, 0]) * norm.ppf(quantile)
    model = HyperBFRegressor(loss="quantile", quantile=quantile, effort=0.5, random_state=0).fit(X, y)
    found, best = (mean_pinball_loss(new, each, alpha=quantile) for each in (model.predict(QUERIES), truth))
    assert found < 1.08 * best
    assert np.mean(new < model.predict(QUERIES)) == pytest.approx(quantile, abs=0.035)
    assert model.validation_error_ == pytest.approx(best, rel=0.2)


@pytest.mark.parametrize("solver", ["lbfgs", "lm"])
@pytest.mark.parametrize("loss", ["poisson", "quantile"])
def test_other_solvers_take_them_too(loss, solver):
    y = np.random.default_rng(1).poisson(20 * np.exp(wave(X)))
    model = HyperBFRegressor(10, metric="diag", loss=loss, solver=solver, max_iter=80, random_state=0).fit(X, y)
    assert model.score(QUERIES, 20 * np.exp(wave(QUERIES))) > 0.97


def test_the_effects_of_levels_multiply_under_the_poisson_loss():
    rng = np.random.default_rng(1)
    towns, sizes = rng.integers(100, size=2000), rng.normal(4, 1.5, 100)
    table, y = np.c_[X[:, 0].astype(object), np.char.add("t", towns.astype(str))], np.exp(sizes[towns] + X[:, 0])
    model = HyperBFRegressor(8, metric="diag", loss="poisson", max_iter=1).fit(table, rng.poisson(y))
    first = next(place for place, name in enumerate(model.network_.feature_names) if name.startswith("effect"))
    assert np.corrcoef(model.encode(table)[:, first], sizes[towns])[0, 1] > 0.97


@pytest.mark.parametrize("level", [20, 2000])
@pytest.mark.parametrize("options", [{"effort": 0.5}, {"n_units": 8, "metric": "full"}], ids=str)
def test_poisson_fits_a_smooth_target_far_from_zero(level, options):
    X = np.random.default_rng(0).random((1500, 2))
    y = level + 5 * X[:, 1] + 3 * np.sin(3 * X[:, 0])
    model = HyperBFRegressor(loss="poisson", random_state=0, **options).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.999
    assert min(model.loss_curve_) >= 0


@pytest.mark.parametrize("options", [{"effort": 0.2}, {"hidden": (8,), "max_iter": 10}], ids=str)
def test_predicted_rates_add_up_to_the_observed_counts(options):
    rng = np.random.default_rng(0)
    X, exposure = rng.random((1500, 3)), rng.uniform(0.01, 1, 1500)
    rate = 0.3 * np.exp(2 * X[:, 0] - X[:, 1])
    counts = rng.poisson(rate * exposure)
    model = HyperBFRegressor(loss="poisson", warm_start=True, random_state=0, **options)
    for _ in range(2):
        assert model.fit(X, counts / exposure, exposure).predict(X) @ exposure == pytest.approx(counts.sum(), rel=1e-5)
        assert model.score(X, rate) > 0.5
