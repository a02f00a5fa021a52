import numpy as np
import oracle
import pytest
from scipy.interpolate import RBFInterpolator

from hbfast import Basis, HyperBFClassifier, HyperBFRegressor
from hbfast.kernels import isa
from hbfast.network import tied


def small(**options):
    return HyperBFRegressor(**{"n_units": 12, "metric": "full", "random_state": 0} | options)


@pytest.mark.parametrize(("solver", "max_iter"), [("adam", 200), ("lbfgs", 200), ("lm", 20), ("gd", 1500)])
def test_each_solver_learns_to_regress_and_to_classify(wave, solver, max_iter):
    X, y, queries, truth = wave
    model = small(solver=solver, max_iter=max_iter).fit(X, y)
    assert model.score(queries, truth) > 0.95
    assert model.loss_curve_[-1] < model.loss_curve_[0] / 3
    assert 0 < model.n_iter_ <= max_iter
    classifier = HyperBFClassifier(12, metric="full", solver=solver, max_iter=max_iter, random_state=0)
    assert classifier.fit(X, np.digitize(y, [0, 1])).score(queries, np.digitize(truth, [0, 1])) > 0.8


@pytest.mark.parametrize(
    "options",
    [
        *({"metric": metric} for metric in oracle.METRICS),
        *({"basis": basis} for basis in list(oracle.BASES)[1:] if basis not in oracle.SPLINES),
        {"dtype": np.float64, "scale": False},
        {"dtype": "float32", "linear": True},
    ],
    ids=str,
)
def test_a_fitted_model_is_exactly_its_network(wave, options):
    X, y, queries, truth = wave
    model = small(**options).fit(X, y)
    assert model.score(queries, truth) > 0.85
    tolerance = 1e-5 if model.network_.dtype == np.float32 else 1e-12
    oracle.assert_close(model.predict(queries), oracle.predict(model.network_, queries)[:, 0], tolerance)


def test_numba_trains_as_cython_does_and_takes_a_users_basis(wave):
    X, y, queries, _ = wave
    options = {"dtype": "float64", "max_iter": 10, "metric": "diag"}
    cython = small(basis="inverse_multiquadric", **options).fit(X, y)
    numba = small(basis="inverse_multiquadric", backend="numba", **options).fit(X, y)
    own = small(basis=Basis(lambda q: (1 + q) ** -0.5, lambda q: -0.5 * (1 + q) ** -1.5), **options).fit(X, y)
    assert [cython.backend_, numba.backend_, own.backend_] == ["cython", "numba", "numba"]
    oracle.assert_close(numba.predict(queries), cython.predict(queries), 1e-8)
    oracle.assert_close(own.predict(queries), cython.predict(queries), 0.1)


@pytest.mark.parametrize(("solver", "rate"), [("gd", 50.0), ("adam", 1e30), ("adam", 1e6), ("adam", 4.0)])
def test_divergence_is_reported_and_leaves_no_model(wave, solver, rate):
    model = small(solver=solver, learning_rate=rate)
    with pytest.raises(ValueError, match=r"diverged.*learning_rate"):
        model.fit(*wave[:2])
    assert not hasattr(model, "network_")


@pytest.mark.parametrize("solver", ["adam", "lbfgs", "lm", "gd"])
def test_centres_or_metrics_can_be_held_fixed(wave, solver):
    X, y = 10 * wave[0] + 5, wave[1]
    held = small(centers=X[:12], fixed=("centers",), solver=solver, max_iter=5).fit(X, y).network_
    np.testing.assert_allclose(held.centers, held.transform(X[:12]), rtol=0, atol=1e-14)
    assert np.tril(held.factors, -1).any()
    round_units = small(centers=X[:12], fixed="metrics", solver=solver, max_iter=5).fit(X, y).network_
    assert not np.tril(round_units.factors, -1).any()
    assert np.abs(round_units.centers - held.centers).max() > 1e-6


def test_without_noise_the_default_solver_beats_interpolation():
    X, queries = np.split(np.random.default_rng(0).uniform(0, 1, (2500, 2)), [1200])
    y, truth = (np.tanh(25 * (x[:, 1] - 0.3 - 0.5 * x[:, 0] ** 2)) for x in (X, queries))
    model = small(n_units=32).fit(X, y)
    assert model.solver_ == "adam+lm"
    assert np.std(model.predict(queries) - truth) < np.std(RBFInterpolator(X, y, kernel="quintic")(queries) - truth)


def test_early_stopping_keeps_a_model_from_fitting_noise(wave):
    X, _, queries, _ = wave
    noise = np.random.default_rng(1).normal(size=500)
    stopped, free = (small(n_units=64, alpha=0.05, early_stopping=early).fit(X, noise) for early in (True, False))
    assert stopped.n_iter_ < free.n_iter_
    assert stopped.predict(queries).std() < free.predict(queries).std() / 2


def test_each_penalty_shrinks_what_it_names(wave):
    X, y, *_ = wave
    none = {"alpha": 0, "metric_alpha": 0, "feature_alpha": 0}
    free, weights, metrics, sparse = (
        small(**none | change).fit(X, y).network_
        for change in ({}, {"alpha": 10}, {"metric_alpha": 3}, {"feature_alpha": 1})
    )
    assert np.sum(weights.weights**2) < np.sum(free.weights**2) / 3
    assert np.sum(metrics.factors**2) < np.sum(free.factors**2) / 3
    used, _, unused = np.linalg.norm(sparse.factors, axis=(0, 1))
    assert unused < used / 50


@pytest.mark.parametrize("options", [{}, {"n_units": 12, "metric": "full", "solver": "lm", "max_iter": 30}], ids=str)
def test_hubers_loss_shrugs_off_wild_targets(wave, options):
    X, y, queries, truth = wave
    y = np.where(np.arange(500) % 20 == 0, 1e4, y)
    assert HyperBFRegressor(loss="huber", random_state=0, **options).fit(X, y).score(queries, truth) > 0.95


def test_verbose_shows_a_bar_with_the_loss(wave, capsys):
    small().fit(*wave[:2])
    assert capsys.readouterr() == ("", "")
    small(verbose=True).fit(*wave[:2])
    out, err = capsys.readouterr()
    assert out == ""
    assert "100%" in err
    assert "loss=" in err


def test_a_high_rate_that_does_no_harm_is_let_be(wave):
    X, y, queries, truth = wave
    assert small(learning_rate=0.2).fit(X, y).score(queries, truth) > 0.99
    for seed in range(5):
        noise = np.random.default_rng(seed).normal(size=500)
        assert small(learning_rate=0.2, random_state=seed).fit(X, noise).predict(queries).std() < 0.4


def test_a_ruinous_rate_is_reported_by_a_warm_start_and_a_stream_too(wave):
    X, y, queries, _ = wave
    model = small(warm_start=True).fit(X, y)
    before = model.predict(queries)
    for train in (model.set_params(learning_rate=5.0).fit, model.partial_fit):
        with pytest.raises(ValueError, match="learning_rate"):
            train(X, y)
    np.testing.assert_array_equal(model.predict(queries), before)


@pytest.mark.parametrize("seed", range(3))
def test_gradient_descent_never_goes_uphill_at_its_own_rate(seed):
    X = np.random.default_rng(seed).standard_t(2, (200, 2))
    model = small(n_units=40, solver="gd", max_iter=400, alpha=0.01, random_state=seed).fit(
        X, np.sin(6 * X[:, 0]) * X[:, 1]
    )
    assert (np.diff(model.loss_curve_) < 1e-12).all()
    assert model.loss_curve_[-1] < 0.9 * model.loss_curve_[0]


@pytest.mark.parametrize(("solver", "max_iter"), [("lbfgs", 1000), ("lm", 60)])
def test_penalties_relax_for_a_clean_function_but_not_for_memorised_noise(solver, max_iter):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1100, 3))
    truth = np.sin(3 * X[:, 0]) + X[:, 1] ** 2
    clean, noisy = (
        small(n_units=16, solver=solver, max_iter=max_iter).fit(X[:100], truth[:100] + noise * rng.normal(size=100))
        for noise in (0, 0.4)
    )
    assert clean.alpha_ < 0.005 < 0.5 < noisy.alpha_
    assert np.std(clean.predict(X) - truth) < 0.03
    assert np.std(noisy.predict(X) - truth) < 0.28


def test_a_poor_fit_is_not_blamed_on_the_rate_where_fixed_units_are_the_cause(wave):
    X, y, *_ = wave
    huddled = X[np.argsort(X[:, 0])[:12]] * [1, 0.2, 0.2]
    model = small(centers=huddled, fixed=("centers", "metrics"), metric="spherical", learning_rate=0.2)
    assert model.fit(X, y).score(X, y) < 0.3


@pytest.mark.parametrize("instruction_set", isa.SUPPORTED)
@pytest.mark.parametrize(
    "options",
    [{}, {"fixed": "metrics"}, {"feature_alpha": 0.5}, {"solver": "lbfgs"}, {"n_threads": 3, "batch_size": 300}],
    ids=str,
)
def test_a_tied_metric_takes_the_same_steps_as_a_projection(monkeypatch, instruction_set, options):
    monkeypatch.setattr(isa, "ACTIVE", instruction_set)
    X = np.random.default_rng(0).normal(size=(600, 11))
    Y = np.c_[np.sin(X[:, 0] + X[:, 1]), X[:, 2] + X[:, 10]]
    model = HyperBFRegressor(21, metric="tied", dtype="float64", max_iter=15, random_state=0, **options)
    quick = model.fit(X, Y).network_
    monkeypatch.setattr(tied, "is_worth_projecting", lambda *_: False)
    np.testing.assert_allclose(quick.predict(X), model.fit(X, Y).predict(X), atol=1e-6)
    np.testing.assert_allclose(quick.factors, model.network_.factors, atol=1e-6)
    assert model.score(X, Y) > 0.3


def test_a_fit_without_trained_units_does_not_claim_adam():
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = HyperBFRegressor(effort=0.2, random_state=0).fit(X, X @ [1, 2, 3])
    assert (model.solver_, model.score(X, X @ [1, 2, 3])) == ("direct", pytest.approx(1))
    assert model.partial_fit(X, X @ [1, 2, 3]).solver_ == "adam"
