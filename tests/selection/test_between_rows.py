"""Plain RBF's defaults where random held-out rows mislead, beside SciPy's spline and scikit-learn's linear models."""

import numpy as np
import pytest
from oracle import assert_close
from scipy.interpolate import RBFInterpolator
from sklearn.linear_model import RidgeCV

from hbfast import RBFClassifier, RBFRegressor

BOTH = pytest.mark.parametrize("centers", ["kmeans", "all"])


def error(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2, axis=0)) / truth.std(axis=0)


def grid(*axes):
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))


def hills(X):
    rng = np.random.default_rng(1)
    waves = rng.normal(size=(2, 60)) * np.geomspace(1, 25, 60)
    return 3 * X[:, 0] + np.cos(X @ waves + np.arange(60)) @ np.geomspace(0.3, 0.003, 60)


def layouts():
    rng = np.random.default_rng(0)
    anywhere = rng.random((500, 2))
    stations, table = rng.random((80, 2)), grid(*[np.linspace(0, 1, 6)] * 3)
    return {
        "lines": (hills, grid(np.linspace(0, 1, 8), np.linspace(0, 1, 100)) + rng.normal(0, 1e-3, (800, 2)), anywhere),
        "clusters": (hills, stations[:24].repeat(12, axis=0) + rng.normal(0, 0.01, (288, 2)), anywhere),
        "strip": (lambda X: hills(X / 4), rng.random((300, 2)) * [30, 1], anywhere * [30, 1]),
        "table": (lambda X: np.sin(4 * X[:, 0]) + X[:, 0] * X[:, 2] ** 2, table, rng.random((500, 3))),
        "graded": (lambda X: np.log(X[:, 0]), *(np.geomspace(1e-4, 1, n)[:, None] for n in (50, 333))),
        "outside": (hills, rng.random((300, 2)), anywhere * [0.05, 1] + [1, 0]),
    }


@pytest.mark.parametrize("name", layouts())
def test_interpolation_is_exact_and_no_worse_than_scipys(name):
    function, X, queries = layouts()[name]
    y, truth = function(X), function(queries)
    model = RBFRegressor(centers="all", random_state=0).fit(X, y)
    assert_close(model.predict(X), y, 1e-6)
    assert error(model.predict(queries), truth) < 1.1 * error(RBFInterpolator(X, y)(queries), truth)


@pytest.mark.parametrize("options", [{}, {"centers": "all", "metric": "diag"}], ids=["placed", "kriging"])
def test_nothing_sags_between_survey_lines(options):
    function, X, queries = layouts()["lines"]
    y, truth = function(X), function(queries)
    model = RBFRegressor(random_state=0, **options).fit(X, y)
    assert error(model.predict(queries), truth) < 1.5 * error(RBFInterpolator(X, y)(queries), truth)


@BOTH
def test_a_smooth_function_gets_a_smoother_basis_than_the_thin_plate(centers):
    X, queries = np.split(np.random.default_rng(0).random((700, 2)), [200])
    y, truth = (np.sin(4 * x[:, 0] + 2 * x[:, 1] ** 2) for x in (X, queries))
    model = RBFRegressor(centers=centers, random_state=0).fit(X, y)
    assert error(model.predict(queries), truth) < 0.2 * error(RBFInterpolator(X, y)(queries), truth)


@pytest.mark.parametrize("basis", ["auto", "thin_plate"])
def test_rows_that_nearly_coincide_count_as_one(basis):
    rng = np.random.default_rng(0)
    stations, queries = np.split(rng.random((300, 2)), [100])
    X, offsets = stations.repeat(2, axis=0) + rng.normal(0, 1e-6, (200, 2)), np.tile([0.1, -0.1], 100)
    twice, once = (
        RBFRegressor(centers="all", basis=basis, scale=False, random_state=0).fit(*rows)
        for rows in ((X, hills(stations).repeat(2) + offsets), (stations, hills(stations)))
    )
    assert twice.n_units_ == 100
    assert_close(twice.predict(queries), once.predict(queries), 1e-4)


@BOTH
def test_a_linear_map_is_reproduced_and_a_rounded_constant_is_constant(centers):
    rng = np.random.default_rng(0)
    X, queries, matrix = rng.normal(size=(50, 3)), 3 * rng.normal(size=(50, 3)), rng.normal(size=(3, 2))
    model = RBFRegressor(centers=centers, random_state=0).fit(X, np.c_[X @ matrix, (X[:, 0] + 0.7) - X[:, 0]])
    assert_close(model.predict(queries)[:, :2], queries @ matrix, 1e-9)
    assert np.ptp(model.predict(queries)[:, 2]) == 0


@pytest.mark.parametrize(("n_rows", "n_features"), [(400, 150), (80, 300)])
def test_wide_data_does_as_well_as_ridge_regression(n_rows, n_features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + 500, 20)) @ rng.normal(size=(20, n_features))
    X += rng.normal(size=X.shape)
    truth = X @ rng.normal(size=n_features)
    y = (truth + 0.3 * truth.std() * rng.normal(size=len(X)))[:n_rows]
    ours, peer = (
        error(model.fit(X[:n_rows], y).predict(X[n_rows:]), truth[n_rows:])
        for model in (RBFRegressor(random_state=0), RidgeCV(np.logspace(-2, 5, 15)))
    )
    assert ours < 1.15 * peer


@BOTH
def test_tiny_rough_outputs_do_not_spoil_a_large_smooth_one(centers):
    rng = np.random.default_rng(0)
    X, queries = np.split(rng.random((400, 2)), [100])
    y, truth = (np.sin(3 * x[:, 0] + x[:, 1]) for x in (X, queries))
    model = RBFRegressor(centers=centers, random_state=0).fit(X, np.c_[y, 1e-6 * rng.normal(size=(100, 12))])
    assert error(model.predict(queries)[:, 0], truth) < 2e-3
    assert np.abs(model.predict(queries)[:, 1:]).max() < 1e-3


def test_an_output_in_small_units_still_has_its_say():
    X, queries = np.split(np.random.default_rng(0).random((800, 2)), [400])
    Y, truth = (np.c_[1e8 * x[:, 0] ** 2, np.sin(15 * x[:, 0]) * np.cos(12 * x[:, 1])] for x in (X, queries))
    assert error(RBFRegressor(random_state=0).fit(X, Y).predict(queries), truth).max() < 0.03


@pytest.mark.parametrize(
    "options", [{}, {"basis": "gaussian"}, {"centers": "all"}, {"centers": "all", "metric": "diag"}], ids=str
)
def test_weights_do_not_cancel_in_float32(options):
    X, queries = np.split(np.random.default_rng(0).random((500, 2)), [200])
    y, truth = (x[:, 0] * x[:, 1] + x[:, 1] ** 2 for x in (X, queries))
    model = RBFRegressor(dtype="float32", random_state=0, **options).fit(X, y)
    assert error(model.predict(X), y) < 1e-3
    assert error(model.predict(queries), truth) < 0.02


@BOTH
def test_nothing_is_wild_among_skewed_rows(centers):
    for seed in range(100, 105):
        rng = np.random.default_rng(seed)
        X = rng.pareto(1.2, (60, 2))
        y = np.tanh(X[:, 0] - X[:, 1]) + np.log1p(X[:, 0])
        model = RBFRegressor(centers=centers, random_state=0).fit(X, y)
        assert np.ptp(model.predict(rng.random((500, 2)) * X.max(axis=0))) < 3 * np.ptp(y)
        assert model.score(X, y) > 0.8


def test_copies_are_not_memorised_but_a_few_places_are_learned():
    rng = np.random.default_rng(0)
    X, noise = rng.random((60, 2)), rng.normal(size=60)
    assert RBFRegressor(random_state=0).fit(X.repeat(3, axis=0), noise.repeat(3)).score(X, noise) < 0.3
    corners = np.tile(grid([0, 1], [0, 1]), (15, 1))
    parity = corners.sum(axis=1) % 2
    assert RBFRegressor(random_state=0).fit(corners, parity + 0.3 * noise).score(corners, parity) > 0.9
    assert RBFClassifier(random_state=0).fit(corners, parity).score(corners, parity) == 1


def test_neither_a_fill_value_nor_weightless_rows_ruin_the_fit(wave):
    X, y, queries, truth = wave
    filled, junk = np.r_[X[:200], [[0, 1e300, 0]]], np.r_[X[:200], 50 + 100 * X[200:]]
    assert RBFRegressor(random_state=0).fit(filled, y[:201]).score(queries, truth) > 0.97
    weights = np.where(np.arange(500) < 200, 1, 1e-12)
    assert RBFRegressor(random_state=0).fit(junk, y, weights).score(queries, truth) > 0.99


def test_the_validation_error_is_that_of_new_rows_and_verbose_shows_a_bar(capsys):
    rng = np.random.default_rng(0)
    X = rng.random((9000, 2))
    y = 50 * hills(X) + 4 * rng.normal(size=9000)
    model = RBFRegressor(64, random_state=0, verbose=True).fit(X[:6000], y[:6000])
    assert model.validation_error_ == pytest.approx(np.std(model.predict(X[6000:]) - y[6000:]), rel=0.1)
    shown = capsys.readouterr().err
    assert "summing: 100%" in shown
    assert f"64 {model.network_.basis} units" in shown


def test_the_inside_of_a_closed_boundary_is_filled_as_scipy_fills_it():
    angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    X, y = np.c_[np.cos(angles), np.sin(angles)], np.cos(2 * angles)
    assert_close(
        RBFRegressor(centers="all", random_state=0).fit(X, y).predict(X / 2), RBFInterpolator(X, y)(X / 2), 0.1
    )


@pytest.mark.parametrize("turn", [0, 0.5], ids=["along an axis", "oblique"])
def test_kriging_joins_the_few_levels_of_a_table(turn):
    X, queries = grid(np.linspace(0, 1, 5), np.linspace(0, 1, 40)), np.random.default_rng(0).random((300, 2))
    y, truth = (np.sin(4 * x[:, 0]) * np.cos(3 * x[:, 1]) + x[:, 0] for x in (X, queries))
    X, queries = (x @ [[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]] for x in (X, queries))
    model = RBFRegressor(centers="all", metric="diag", random_state=0).fit(X, y)
    assert error(model.predict(queries), truth) < 3 * error(RBFInterpolator(X, y)(queries), truth)


@pytest.mark.parametrize("far", [1e3, 1e5])
@pytest.mark.parametrize("on_trend", [False, True])
def test_one_far_row_does_not_spoil_the_others(far, on_trend):
    X, queries = np.split(np.random.default_rng(0).random((500, 2)), [200])
    X[0, 0] = far
    y, truth = (np.sin(4 * x[:, 0]) + x[:, 1] + on_trend * x[:, 0] for x in (X, queries))
    assert error(RBFRegressor(random_state=0).fit(X, y).predict(queries), truth) < 0.02


@pytest.mark.parametrize("metric", ["global", "diag"])
@pytest.mark.parametrize(("n_rows", "n_features"), [(4, 2), (12, 8)])
def test_few_rows_determine_a_linear_map(metric, n_rows, n_features):
    X, queries = np.split(np.random.default_rng(0).random((n_rows + 20, n_features)), [n_rows])
    model = RBFRegressor(centers="all", metric=metric, random_state=0).fit(X, X.sum(axis=1))
    assert_close(model.predict(queries), queries.sum(axis=1), 1e-9)


@pytest.mark.parametrize("n_rows", [200, 900])
def test_noisy_rows_in_unlike_units_are_still_passed_through(n_rows):
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, 2)) * [1e9, 1]
    y = np.sin(X[:, 0] / 3e8) + 0.3 * rng.normal(size=n_rows)
    assert_close(RBFRegressor(centers="all", random_state=0).fit(X, y).predict(X), y, 1e-4)


def test_a_column_that_repeats_another_but_for_rounding_gets_no_huge_slope():
    rng = np.random.default_rng(0)
    X, hidden = rng.normal(size=(2000, 2)), rng.normal(size=2000)
    y = X[:, 0] + 0.2 * hidden + 0.5 * rng.normal(size=2000)
    model = RBFRegressor(16, basis="gaussian", random_state=0).fit(np.c_[X, X[:, 1] + 1e-6 * hidden], y)
    assert abs(model.predict([[0, 0, 0.1]])[0]) < 20
    assert model.score(X[:, [0, 1, 1]], X[:, 0]) > 0.95
