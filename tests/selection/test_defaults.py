"""Untuned fits on awkward data."""

import numpy as np
import pytest
from sklearn.metrics import r2_score, roc_auc_score

from hbfast import HyperBFClassifier, HyperBFRegressor, RBFRegressor
from hbfast.training.monitor import Monitor

RNG = np.random.default_rng(3)
LATENT = RNG.uniform(-1, 1, (1000, 3))
SIGNAL = np.cos(3 * LATENT[:, 0]) + LATENT[:, 1] * (1 + LATENT[:, 2])
NOISE = 0.05 * RNG.normal(size=1000)
ROW = np.arange(1000)[:, None]
FIRST = np.array([1, 0, 0])

AWKWARD_FEATURES = {
    "a large offset": LATENT * 60 + 1.8e9,
    "float32 with an offset": (LATENT * 300 + 4e6).astype("f4"),
    "scales far apart": LATENT * [1e-150, 1, 1e150],
    "small integers": (LATENT * 120).astype("i1"),
    "a constant that later moves": np.hstack([LATENT, 3 + 100 * (ROW >= 600)]),
    "a constant but for rounding": np.hstack([LATENT, np.where(ROW % 2, 0.3, 0.1 + 0.2) + (ROW >= 600)]),
    "copies of one column": np.hstack([LATENT, np.tile(LATENT[:, 2:], 25)]),
    "rare flags": np.hstack([LATENT, RNG.random((1000, 25)) < 0.005]),
    "heavy tails": LATENT / (1 - LATENT**2),
    "a wild value": LATENT - 1e9 * FIRST * (ROW == 5),
    "many columns of noise": np.hstack([LATENT, RNG.normal(size=(1000, 40))]),
    "wide and of low rank": LATENT @ RNG.normal(size=(3, 800)),
    "signal in a small difference": np.hstack([LATENT[:, 1:], LATENT[:, 1:2] + 1e-3 * LATENT[:, :1]]),
    "clusters far apart": LATENT + 2000 * FIRST * (ROW % 3),
}


@pytest.mark.parametrize("kind", AWKWARD_FEATURES)
def test_awkward_features_are_learned(kind):
    X = AWKWARD_FEATURES[kind]
    model = HyperBFRegressor(effort=0.25, random_state=0).fit(X[:350], (SIGNAL + NOISE)[:350])
    assert model.score(X[600:], SIGNAL[600:]) > 0.9


@pytest.mark.parametrize("kind", [HyperBFRegressor, RBFRegressor])
def test_each_target_may_have_any_size_and_offset(kind):
    sizes, offsets = np.array([1e-30, 1, 1e30]), np.array([0, 1e10, 0])
    model = kind(random_state=0).fit(LATENT[:600], (SIGNAL + NOISE)[:600, None] * sizes + offsets)
    assert (
        r2_score(
            np.tile(SIGNAL[600:, None], 3), (model.predict(LATENT[600:]) - offsets) / sizes, multioutput="raw_values"
        )
        > 0.98
    ).all()


def test_a_line_in_many_dimensions_is_learned():
    X = RNG.normal(size=(1000, 150))
    assert (
        HyperBFRegressor(random_state=0)
        .fit(X[:600], X[:600].sum(axis=1) + NOISE[:600])
        .score(X[600:], X[600:].sum(axis=1))
        > 0.95
    )


def test_mostly_identical_rows_do_not_hide_the_rest():
    rows = np.maximum(np.arange(600), 450)
    model = HyperBFRegressor(random_state=0).fit(LATENT[rows], SIGNAL[rows] + NOISE[:600])
    assert model.score(LATENT[600:], SIGNAL[600:]) > 0.9


@pytest.mark.parametrize(("n_rows", "n_features"), [(40, 2), (150, 20), (400, 4)])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.filterwarnings("ignore:The model does no better")
def test_pure_noise_is_not_fitted(n_rows, n_features, seed):
    data = np.random.default_rng(seed).normal(size=(n_rows + 2000, n_features + 1))
    model = HyperBFRegressor(**{"n_units": 32} if seed else {"effort": 0.4}, random_state=seed).fit(
        data[:n_rows, 1:], data[:n_rows, 0]
    )
    assert model.score(data[n_rows:, 1:], data[n_rows:, 0]) > -0.1


@pytest.mark.parametrize("kind", [HyperBFRegressor, RBFRegressor])
class TestDegenerateData:
    @pytest.mark.parametrize("value", [0, 0.1, -3e12])
    def test_a_constant_target_is_predicted_exactly(self, kind, value):
        assert (kind().fit(LATENT[:50], np.full(50, value)).predict(LATENT) == value).all()

    @pytest.mark.parametrize("n_rows", [1, 2, 5, 10, 20])
    def test_a_few_rows_give_predictions_near_their_targets(self, kind, n_rows):
        X, y = LATENT[:n_rows], SIGNAL[:n_rows]
        model = kind(random_state=0).fit(X, y)
        left = 1 + 1e-5 if n_rows < 20 else 0.1  # among fewer, a constant may be all that they can show
        assert np.mean((model.predict(X) - y) ** 2) <= left * y.var() + 1e-12
        assert np.abs(model.predict(LATENT) - y.mean()).max() <= 3 * np.ptp(y) + 1e-9

    def test_identical_rows_give_the_mean(self, kind):
        predicted = kind(random_state=0).fit(np.ones((50, 3)), SIGNAL[:50]).predict(LATENT)
        np.testing.assert_allclose(predicted, SIGNAL[:50].mean(), atol=0.01)

    def test_fewer_distinct_rows_than_units(self, kind):
        rows = np.arange(200) % 5
        model = kind(32, random_state=0).fit(LATENT[rows], SIGNAL[rows])
        assert model.network_.n_units == 32
        np.testing.assert_allclose(model.predict(LATENT[:5]), SIGNAL[:5], atol=0.02)

    def test_far_queries_are_finite(self, kind):
        model = kind(16, random_state=0).fit(LATENT[:100], SIGNAL[:100])
        assert np.isfinite(model.predict(LATENT[:2] * [[1e30], [1e308]])).all()


def test_a_feature_with_fine_detail_is_found():
    X = np.random.default_rng(0).uniform(-1, 1, (5000, 4))
    y = 2 * X[:, 0] + 0.5 * np.sin(60 * X[:, 1])
    model = HyperBFRegressor(effort=0.3, random_state=0).fit(X[:4000], y[:4000])
    assert model.score(X[4000:], y[4000:]) > 0.98
    assert model.feature_importances_.argmax() == 0  # the trend matters more than the far steeper ripple


def test_one_fit_of_many_units_on_noisy_rows_raises_its_own_penalty():
    def fit(**options):
        return HyperBFRegressor(128, metric="full", random_state=0, **options).fit(
            LATENT[:600], (SIGNAL + 8 * NOISE)[:600]
        )

    automatic, fixed = fit(), fit(alpha=0.05)
    assert (automatic.alpha_ > 1, fixed.alpha_) == (True, 0.05)
    assert automatic.score(LATENT[600:], SIGNAL[600:]) > 0.9 > fixed.score(LATENT[600:], SIGNAL[600:])


@pytest.mark.parametrize("seed", range(2))
class TestWhateverTheSeed:
    def test_a_rare_class_is_still_ranked(self, seed):
        X = np.random.default_rng(seed).normal(size=(4000, 6))
        rare = X[:, 0] + X[:, 1] + 0.8 * X[:, 5] > 3.4
        model = HyperBFClassifier(random_state=seed).fit(X[:1000, :5], rare[:1000])
        assert roc_auc_score(rare[1000:], model.decision_function(X[1000:, :5])) > 0.9

    @pytest.mark.parametrize(("kind", "n_rows", "n_features"), [(HyperBFRegressor, 100, 5), (RBFRegressor, 30, 1)])
    def test_a_few_noisy_rows_of_a_line_give_about_that_line(self, seed, kind, n_rows, n_features):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1000, n_features))
        y = X.sum(axis=1) / np.sqrt(n_features) + 0.5 * rng.normal(size=1000)
        assert kind(random_state=seed).fit(X[:n_rows], y[:n_rows]).score(X[n_rows:], y[n_rows:]) > 0.6

    def test_one_feature_has_neither_holes_nor_spikes(self, seed):
        X, grid = np.random.default_rng(seed).uniform(-1, 1, (500, 1)), np.linspace(-1, 1, 50_001)[:, None]
        model = HyperBFRegressor(effort=0.5, random_state=seed)
        assert model.fit(X, np.sin(20 * X)).score(grid, np.sin(20 * grid)) > 0.999
        assert np.abs(model.fit(X, X[:, 0] > 0).predict(grid) - 0.5).max() < 0.75


@pytest.mark.parametrize("size", [1e-12, 1e12])
def test_unscaled_features_may_be_in_any_units(wave, size):
    X, y, queries, truth = wave
    model = HyperBFRegressor(16, metric="full", linear=True, scale=False, warm_start=True, random_state=0)
    for train in (model.fit, model.fit, model.partial_fit, model.partial_fit):
        assert train(size * X, y).score(size * queries, truth) > 0.98
    assert model.network_.input_transform.tolist() == [1, 1, 1]


def test_explicit_settings_are_obeyed_and_shown(wave):
    model = HyperBFRegressor(21, alpha=0.5, linear=False, effort=0.2, random_state=0).fit(*wave[:2])
    assert (model.n_units_, len(model.network_.centers), model.alpha_, model.network_.linear) == (21, 21, 0.5, None)
    model = HyperBFRegressor(metric="spherical", metric_alpha=0, max_iter=7, effort=0.2, random_state=0).fit(*wave[:2])
    assert (model.metric_, model.metric_alpha_, model.n_iter_, model.network_.input_transform.ndim) == (
        "spherical",
        0,
        7,
        1,
    )
    model = HyperBFRegressor(metric="lowrank", rank=2, scale=False, effort=0.2, random_state=0).fit(*wave[:2])
    assert (model.network_.factors.shape[1], model.network_.input_transform.tolist()) == (3, [1, 1, 1])


def test_with_units_and_metric_given_one_fit_runs(wave, monkeypatch):
    calls, run = [], Monitor.run
    monkeypatch.setattr(Monitor, "run", lambda *arguments: calls.append(1) or run(*arguments))
    HyperBFRegressor(8, metric="diag").fit(*wave[:2])
    assert len(calls) == 1


def test_importances_point_to_the_features_that_matter(wave):
    X, y = wave[0] * [1e3, 1e-3, 1], wave[1]
    for model in (
        HyperBFRegressor(effort=0.2, random_state=0).fit(X, y),
        HyperBFClassifier(effort=0.2, random_state=0).fit(X, y > 0.5),
    ):
        assert model.feature_importances_.sum() == pytest.approx(1)
        assert model.feature_importances_[0] > model.feature_importances_[1] > 2 * model.feature_importances_[2]
