"""Error bars against the noise that the rows were drawn with."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hbfast
from hbfast import HyperBFRegressor, RBFRegressor

BOTH = pytest.mark.parametrize("kind", [HyperBFRegressor, RBFRegressor])


def noise_at(X):
    """It follows a feature that the mean ignores."""
    return 0.05 + 0.2 * (X[:, 1] + 1)


def drawn(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 2))
    return X, np.sin(3 * X[:, 0]) + noise_at(X) * rng.normal(size=n_rows)


def covered(model, X, y, coverage=0.9):
    ends = model.predict_interval(X, coverage)
    return (ends[..., 0] <= y) & (y <= ends[..., 1])


@pytest.fixture(scope="module", params=[HyperBFRegressor, RBFRegressor])
def model(request):
    return request.param(random_state=0).fit(*drawn(4000))


def test_deviations_follow_the_noise(model):
    X = drawn(2000, 1)[0]
    mean, std = model.predict(X, return_std=True)
    assert np.array_equal(mean, model.predict(X))
    assert np.quantile(np.abs(np.log(std / noise_at(X))), 0.9) < 0.3


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99])
def test_intervals_cover_what_they_say_where_noise_is_low_and_where_it_is_high(model, coverage):
    X, y = drawn(10_000, 1)
    inside = covered(model, X, y, coverage)
    for half in (X[:, 1] < 0, X[:, 1] > 0):
        assert inside[half].mean() == pytest.approx(coverage, abs=0.13 * np.sqrt(coverage * (1 - coverage)))


def test_they_grow_ever_further_outside_the_rows(model):
    std = model.predict([[0, 0], [1.5, 0], [3, 0], [30, 0], [1e200, 0]], return_std=True)[1]
    assert (np.diff(std) > 0).all()
    assert std[2] > 3 * std[0]
    assert np.isfinite(std).all()


def test_they_survive_saving_and_noisy_rows_are_not_in_the_file(model, tmp_path):
    X = drawn(4000)[0]
    model.save(tmp_path / "model.npz")
    bars = (again := hbfast.load(tmp_path / "model.npz")).error_bars_
    assert np.array_equal(again.predict_interval(2 * X), model.predict_interval(2 * X))
    assert np.mean(bars.remoteness.distances(X) < 1e-6) < 0.005


@pytest.mark.parametrize("coverage", [0, 1, 90, "0.9", np.nan])
def test_a_coverage_that_is_no_share_is_refused(model, coverage):
    with pytest.raises(ValueError, match="coverage must be a number between 0 and 1"):
        model.predict_interval([[0, 0]], coverage)


@BOTH
def test_they_grow_in_a_gap(kind):
    rng = np.random.default_rng(0)
    x = rng.uniform(0.3, 1, 400) * rng.choice([-1, 1], 400)
    model = kind(random_state=0).fit(x[:, None], np.sin(4 * x) + 0.05 * rng.normal(size=400))
    left, middle, right = model.predict([[-0.6], [0], [0.6]], return_std=True)[1]
    assert middle > 3 * max(left, right)


@pytest.mark.parametrize(
    "model",
    [HyperBFRegressor(random_state=0), RBFRegressor(centers="all", random_state=0), RBFRegressor(random_state=0)],
    ids=str,
)
def test_without_noise_they_vanish_at_the_rows_and_cover_between_them(model):
    X, between = np.split(np.random.default_rng(0).uniform(-1, 1, (2040, 2)), [40])
    y, truth = (np.sin(3 * each[:, 0]) * np.exp(each[:, 1]) for each in (X, between))
    mean, std = model.fit(X, y).predict(between, return_std=True)
    assert np.mean(np.abs(mean - truth) < 2 * std) > 0.8
    assert model.predict(X, return_std=True)[1].mean() < min(0.2 * std.mean(), 0.01)


def test_where_rounding_limits_plain_rbf_they_cover_whatever_the_seed():
    X = np.random.default_rng(0).uniform(-1, 1, (1100, 1))
    y = np.exp(X[:, 0])
    models = (RBFRegressor(basis="gaussian", random_state=seed).fit(X[:100], y[:100]) for seed in range(10))
    assert min(covered(model, X[100:], y[100:], 0.95).mean() for model in models) > 0.85


def test_an_interpolant_of_noise_does_not_claim_to_know_its_rows():
    X, y = drawn(500)
    std = RBFRegressor(centers="all", random_state=0).fit(X, y).predict(X, return_std=True)[1]
    assert np.median(std / noise_at(X)) > 0.6


def test_skewed_noise_gives_lopsided_intervals():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (12_000, 2))
    y = X[:, 0] + rng.exponential(size=len(X))
    model = RBFRegressor(16, random_state=0).fit(X[:4000], y[:4000])
    low, high = model.predict_interval(X[4000:]).T
    assert [np.mean(y[4000:] < low), np.mean(y[4000:] > high)] == pytest.approx([0.05, 0.05], abs=0.025)
    assert np.median(high - model.predict(X[4000:])) > 1.7 * np.median(model.predict(X[4000:]) - low)


def test_intervals_stop_where_the_targets_are_cut_off_but_not_at_a_grids_least_value():
    X, y = drawn(1000)
    assert np.quantile(RBFRegressor(16, random_state=0).fit(X, y.clip(min=0)).predict_interval(X)[:, 0], 0.05) == 0
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 10)] * 2), axis=-1).reshape(-1, 2)
    assert RBFRegressor(random_state=0).fit(grid, grid[:, 0] ** 2).predict_interval([[0, 0]])[0, 0] < 0.012


def test_counts_have_intervals_in_their_own_units():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 4, (3000, 1))
    model = HyperBFRegressor(8, loss="poisson", random_state=0).fit(X, rng.poisson(np.exp(X[:, 0])))
    assert model.predict([[1], [3.5]], return_std=True)[1] == pytest.approx(np.exp([0.5, 1.75]), rel=0.25)
    assert model.predict_interval(X, 0.999).min() == 0


@BOTH
@pytest.mark.parametrize("n_outputs", [3, 20])
def test_each_output_has_its_own_size_whatever_its_units(kind, n_outputs):
    rng, units = np.random.default_rng(0), np.geomspace(1, 1e3, n_outputs)
    X, noises = rng.uniform(-1, 1, (3000, 2)), np.linspace(0.2, 0.05, n_outputs)
    Y = units * (np.sin(2 * X[:, :1] + np.arange(n_outputs) / 9) + noises * rng.normal(size=(3000, n_outputs)))
    model = kind(16, random_state=0).fit(X[:1000], Y[:1000])
    assert model.predict(X, return_std=True)[1].mean(axis=0) == pytest.approx(units * noises, rel=0.25)
    assert covered(model, X[1000:], Y[1000:]).mean(axis=0) == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize(("of_X", "of_y"), [(1e-30, 1e60), (1e30, 1e-60)])
def test_units_do_not_matter(of_X, of_y):
    X, y = drawn(300)
    usual, scaled = (
        RBFRegressor(8, basis="gaussian", random_state=0).fit(a * X, b * y) for a, b in ((1, 1), (of_X, of_y))
    )
    np.testing.assert_allclose(scaled.predict_interval(2 * of_X * X) / of_y, usual.predict_interval(2 * X), atol=1e-4)


def test_rows_of_a_group_do_not_vouch_for_each_other():
    rng = np.random.default_rng(0)
    places, offsets = rng.uniform(-1, 1, (1100, 3)), 0.3 * rng.normal(size=1100)
    X, y = places.repeat(6, axis=0) + 1e-3 * rng.normal(size=(6600, 3)), (places[:, 0] + offsets).repeat(6)
    model = HyperBFRegressor(random_state=0).fit(X[:600], y[:600], groups=np.arange(600) // 6)
    assert covered(model, X[600:], y[600:]).mean() > 0.82


def test_a_table_has_them_too():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.uniform(0, 1, 1500), "gauge": rng.choice(["old", "new"], 1500)})
    y = table["size"] + np.where(table.gauge == "old", 0.3, 0.05) * rng.normal(size=1500)
    model = RBFRegressor(8, random_state=0).fit(table, y)
    std = model.predict(pd.DataFrame({"gauge": ["old", "new"], "size": 0.5}), return_std=True)[1]
    assert std == pytest.approx([0.3, 0.05], rel=0.4)


@BOTH
@pytest.mark.filterwarnings("ignore:The model does no better")
def test_a_few_rows_give_wide_ones_and_a_constant_gives_none(kind):
    X = np.array([[0.0], [1], [3]])
    assert kind().fit(X, [1, 4, 2]).predict([[2]], return_std=True)[1] > 0.5
    assert kind().fit(drawn(50)[0], np.full(50, 7)).predict_interval([[0, 9]]).tolist() == [[7, 7]]


def test_a_fit_that_held_nothing_out_says_what_to_do_and_that_works():
    (X, y), others, test = drawn(1000), drawn(600, 1), drawn(4000, 2)
    model = HyperBFRegressor(8, metric="diag", random_state=0).fit(X, y)
    with pytest.raises(ValueError, match=r"no error bars.*calibrate"):
        model.predict(X, return_std=True)
    with pytest.raises(ValueError, match="at least 10 rows"):
        model.calibrate(X[:3], y[:3])
    assert covered(model.calibrate(*others), *test).mean() == pytest.approx(0.9, abs=0.04)
    assert covered(model.fit(X, y, X_val=others[0], y_val=others[1]), *test).mean() == pytest.approx(0.9, abs=0.04)
    assert model.partial_fit(X, y + 1).error_bars_ is None


def test_a_model_of_format_1_can_be_given_them():
    model = hbfast.load(Path(__file__).parents[1] / "network" / "format_1" / "plain.npz")
    X = np.random.default_rng(0).uniform(-1, 1, (2000, model.n_features_in_))
    with pytest.raises(ValueError, match="no error bars"):
        model.predict_interval(X)
    mean = model.predict(X)
    model.calibrate(X, mean + 0.3 * np.random.default_rng(1).normal(size=mean.shape))
    assert np.median(model.predict(X, return_std=True)[1]) == pytest.approx(0.3, rel=0.1)


def test_a_grids_edge_and_a_repeated_best_run_are_no_bounds():
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 15)] * 2), axis=-1).reshape(-1, 2)
    assert RBFRegressor(random_state=0).fit(grid, grid.prod(axis=1)).predict_interval([[-0.2, 0.5]])[0, 0] < -0.09
    X = np.random.default_rng(0).uniform(-1, 1, (25, 2))
    X = np.r_[X, X[[np.argmin((X**2).sum(axis=1))] * 8]]
    assert HyperBFRegressor(random_state=0).fit(X, (X**2).sum(axis=1)).predict_interval([[0, 0]])[0, 0] < 1e-3


def test_a_wild_target_does_not_widen_them_all():
    X, y = drawn(400)
    y[0] = 1e30
    model = HyperBFRegressor(8, loss="huber", random_state=0).fit(X, y)
    assert np.median(model.predict(X, return_std=True)[1] / noise_at(X)) < 1.5
    assert np.median(np.diff(model.predict_interval(X))[:, 0] / noise_at(X)) < 5


def test_noise_that_the_modes_of_a_field_leave_out_still_varies_over_the_inputs():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (800, 2))
    Y = np.sin(2 * X[:, :1] + np.arange(40) / 9) + noise_at(X)[:, None] * rng.normal(size=(800, 40))
    std = HyperBFRegressor(8, random_state=0).fit(X, Y).predict([[0, -0.8], [0, 0.8]], return_std=True)[1]
    assert std.mean(axis=1) == pytest.approx([0.09, 0.41], rel=0.3)


def test_along_survey_lines_they_are_no_less_than_the_noise():
    X = np.c_[np.linspace(-1, 1, 6).repeat(80), np.tile(np.linspace(-1, 1, 80), 6)]
    y = np.sin(5 * X[:, 0] + 2 * X[:, 1]) * np.cos(3 * X[:, 1]) + 0.02 * np.random.default_rng(2).normal(size=480)
    assert np.median(HyperBFRegressor(random_state=2).fit(X, y).predict(X, return_std=True)[1]) > 0.016


@pytest.mark.parametrize("options", [{"metric": "diag"}, {}], ids=["kriging", "interpolation"])
def test_at_replicated_sites_they_hold_a_new_measurement(options):
    rng = np.random.default_rng(0)
    sites = rng.random((40, 2))
    X, queries = sites.repeat(6, axis=0), sites.repeat(30, axis=0)
    y, new = (np.cos(3 * x[:, 0] * x[:, 1]) + 0.2 * rng.normal(size=len(x)) for x in (X, queries))
    model = RBFRegressor(centers="all", random_state=0, **options).fit(X, y)
    low, high = model.predict_interval(queries, 0.9).T
    assert 0.82 < np.mean((low <= new) & (new <= high)) < 0.97
    assert model.validation_error_ == pytest.approx(0.22, rel=0.25)
