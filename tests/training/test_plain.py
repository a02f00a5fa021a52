import numpy as np
import pytest
from oracle import assert_close
from scipy.interpolate import RBFInterpolator
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge

from hbfast import RBFClassifier, RBFRegressor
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
