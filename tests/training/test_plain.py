import numpy as np
import pytest
from oracle import assert_close
from scipy.interpolate import RBFInterpolator
from scipy.linalg import null_space
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge

from hbfast import Basis, HyperBFRegressor, RBFClassifier, RBFRegressor
from hbfast.network import inputs


def gaussians(X, centers, width):
    return np.exp(-((X[:, None] - centers) ** 2).sum(axis=2) / (2 * width**2))


@pytest.mark.parametrize(("metric", "width"), [("global", 0.8), ("spherical", np.linspace(0.5, 1, 20))])
def test_weights_are_the_ridge_solution_whatever_the_chunks(wave, monkeypatch, metric, width):
    X, y, queries, _ = wave
    weights = np.resize([0.5, 1.5], 500)
    monkeypatch.setattr(inputs, "CHUNK_BYTES", 1)
    model = RBFRegressor(centers=X[:20], metric=metric, width=width, alpha=0.01, scale=False).fit(X, y, weights)
    ridge = Ridge(0.01).fit(gaussians(X, X[:20], width), y, weights)
    assert_close(model.predict(queries), ridge.predict(gaussians(queries, X[:20], width)), 1e-9)
    assert_close(model.width_, width, 1e-14)


def test_the_classifier_is_logistic_regression_on_the_activations(wave):
    X, y, queries, _ = wave
    labels = np.digitize(y, [0, 1])
    model = RBFClassifier(centers=X[:20], width=0.8, alpha=0.05, scale=False).fit(X, labels)
    logistic = LogisticRegression(C=1 / (2 * 0.05), tol=1e-10, max_iter=5000).fit(gaussians(X, X[:20], 0.8), labels)
    assert_close(model.predict_proba(queries), logistic.predict_proba(gaussians(queries, X[:20], 0.8)), 1e-4)
    assert_close(model.predict_proba(queries), softmax(model.network_.predict(queries), axis=1), 1e-14)


@pytest.mark.parametrize("metric", ["global", "spherical"])
@pytest.mark.parametrize("centers", ["kmeans", "random"])
def test_width_and_ridge_are_chosen_well(wave, centers, metric):
    X, y, queries, truth = wave
    assert RBFRegressor(100, centers=centers, metric=metric, random_state=0).fit(X, y).score(queries, truth) > 0.995


def test_k_means_finds_the_means_of_clusters():
    X = np.repeat([[0.0, 0], [10, 10]], 100, axis=0) + np.random.default_rng(0).normal(size=(200, 2))
    net = RBFRegressor(2, random_state=0).fit(X, X[:, 0]).network_
    assert_close(np.sort(net.centers, axis=0), net.transform(X.reshape(2, 100, 2).mean(axis=1)), 1e-12)


def test_interpolation_matches_scipys(wave):
    X, y, queries, _ = wave
    model = RBFRegressor(centers="all", width=0.2, scale=False).fit(X, y)
    peer = RBFInterpolator(X, y, kernel="gaussian", epsilon=1 / (0.2 * np.sqrt(2)), degree=0)
    assert_close(model.predict(queries), peer(queries), 1e-8)


@pytest.mark.parametrize("metric", ["global", "spherical"])
def test_interpolation_is_exact_and_averages_repeated_rows(wave, metric):
    queries, _, X, y = wave
    model = RBFRegressor(centers="all", metric=metric, random_state=0)
    model.fit(np.vstack([X, X[:1], X[:1]]), np.r_[y, y[0] + 1, y[0] - 1])
    assert model.n_units_ == len(X)
    assert_close(model.predict(X), y, 1e-7)
    assert model.score(queries, np.sin(3 * queries[:, 0]) + queries[:, 1] ** 2) > 0.999


def test_a_width_too_great_to_interpolate_is_refused(wave):
    with pytest.raises(ValueError, match="singular"):
        RBFRegressor(centers="all", width=100).fit(*wave[:2])


KERNELS = {"thin_plate": "thin_plate_spline", "cubic": "cubic"}


@pytest.mark.parametrize("alpha", [0, 0.3])
@pytest.mark.parametrize(("n_rows", "n_dims"), [(4, 3), (40, 1), (900, 3)])
@pytest.mark.parametrize("basis", KERNELS)
def test_splines_are_scipys(basis, n_rows, n_dims, alpha):
    rng = np.random.default_rng(0)
    X, queries = np.split(100 + 7 * rng.random((n_rows + 200, n_dims)), [n_rows])
    Y = np.c_[np.sin(X.sum(axis=1)), 1e6 * rng.normal(size=n_rows)]
    model = RBFRegressor(centers="all", basis=basis, alpha=alpha, scale=False).fit(X, Y)
    peer = RBFInterpolator(X, Y, kernel=KERNELS[basis], smoothing=alpha)
    assert_close(model.predict(queries) / [1, 1e6], peer(queries) / [1, 1e6], 1e-7)


def test_a_spline_with_fewer_units_minimises_error_plus_bending_under_its_side_conditions(wave):
    X, y, queries, _ = wave
    centers = X[:30]
    allowed = null_space(np.c_[np.ones(30), centers].T)
    train, test = (np.c_[cdist(x, centers) ** 3 @ allowed, np.ones(len(x)), x] for x in (X, queries))
    bending = np.pad(allowed.T @ cdist(centers, centers) ** 3 @ allowed, (0, 4))
    expected = test @ np.linalg.solve(train.T @ train + 0.2 * bending, train.T @ y)
    model = RBFRegressor(centers=centers, basis="cubic", alpha=0.2, scale=False).fit(X, y)
    assert_close(model.predict(queries), expected, 1e-9)


def test_a_classifier_with_a_linear_term_is_logistic_regression_on_units_and_features(wave):
    X, y, queries, _ = wave
    labels = np.digitize(y, [0, 1])
    model = RBFClassifier(centers=X[:20], width=0.8, alpha=0.05, linear=True, scale=False).fit(X, labels)
    train, test = (np.c_[gaussians(x, X[:20], 0.8), x] for x in (X, queries))
    logistic = LogisticRegression(C=1 / (2 * 0.05), tol=1e-10, max_iter=5000).fit(train, labels)
    assert_close(model.predict_proba(queries), logistic.predict_proba(test), 1e-4)


@pytest.mark.parametrize("centers", ["all", "kmeans"])
def test_a_diagonal_metric_is_a_round_one_on_stretched_features(wave, centers):
    X, y, queries, _ = wave
    width = np.array([0.5, 1, 4])
    options = {"centers": centers, "alpha": 1e-2, "scale": False, "random_state": 0}
    diagonal = RBFRegressor(metric="diag", width=width, **options).fit(X, y)
    round_units = RBFRegressor(width=1, **options).fit(X / width, y)
    assert_close(diagonal.predict(queries), round_units.predict(queries / width), 1e-8)
    assert_close(diagonal.width_, width, 1e-14)


def test_points_in_a_plane_need_no_slope_across_it():
    flat, queries = np.split(np.random.default_rng(0).random((160, 2)), [60])
    y, tilt = np.sin(3 * flat).sum(axis=1), np.array([[0.6, 0.8, 0], [0, 0, 1]])
    model = RBFRegressor(centers="all", basis="thin_plate", scale=False).fit(flat @ tilt, y)
    assert_close(model.predict(queries @ tilt), RBFInterpolator(flat, y)(queries), 1e-9)


@pytest.mark.parametrize(
    ("basis", "kernel"),
    [
        (Basis(lambda q: q * np.log(q), lambda q: 1 + np.log(q)), "thin_plate_spline"),
        (Basis(lambda q: np.sqrt(q), lambda q: 0.5 / np.sqrt(q)), "linear"),
    ],
)
def test_a_users_own_growing_basis_interpolates(wave, basis, kernel):
    X, y, queries, _ = wave
    model = RBFRegressor(centers="all", basis=basis, scale=False, random_state=0).fit(X[:80], y[:80])
    assert_close(model.predict(queries), RBFInterpolator(X[:80], y[:80], kernel=kernel, degree=1)(queries), 1e-6)
    assert model.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (HyperBFRegressor(basis="cubic"), "Use it with RBFRegressor"),
        (RBFRegressor(basis="thin_plate", linear=False), "needs its linear term"),
        (RBFRegressor(basis="cubic", metric="spherical"), "no width"),
        (RBFRegressor(metric="diag", width=[1, 2]), "one for each of 3 features"),
        (RBFRegressor(centers="all", basis=Basis(lambda q: np.log(q - 1), lambda q: q)), "infinite or NaN"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_what_cannot_work_is_told_the_reason(wave, model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*wave[:2])


def test_a_spline_names_the_column_with_a_fill_value(wave):
    X, y, *_ = wave
    X[3, 1] = 1e30
    with pytest.raises(ValueError, match="Column 1 of X"):
        RBFRegressor(basis="thin_plate").fit(X, y)


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("alpha", [0, 0.3])
def test_multiquadrics_are_scipys(wave, alpha, linear):
    X, y, queries = wave[0][:150], wave[1][:150], wave[2]
    model = RBFRegressor(centers="all", scale=False, basis="multiquadric", width=0.2, alpha=alpha, linear=linear)
    peer = RBFInterpolator(X, y, kernel="multiquadric", epsilon=1 / (0.2 * 2**0.5), smoothing=alpha, degree=int(linear))
    np.testing.assert_allclose(model.fit(X, y).predict(queries), peer(queries), atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"centers": "all"}, {"centers": "all", "metric": "diag"}], ids=str)
def test_multiquadrics_choose_their_width_and_ridge(wave, options):
    X, y, queries, truth = wave
    model = RBFRegressor(basis="multiquadric", random_state=0, **options).fit(X[:200], y[:200])
    assert model.score(queries, truth) > 0.97
    with pytest.raises(ValueError, match=r"Column 0 of X has a value .* which basis='multiquadric' cannot span"):
        model.fit(np.vstack([X[:200], [1e36, 0, 0]]), y[:201])
