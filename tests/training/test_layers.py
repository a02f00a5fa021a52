"""Training networks with hidden layers or a learned projection."""

from dataclasses import replace

import numpy as np
import oracle
import pytest
from oracle import assert_close

import hbfast
from hbfast import HyperBFClassifier, HyperBFRegressor, tuning
from hbfast.data.dataset import Dataset
from hbfast.data.scaled import ScaledDataset, Scaling
from hbfast.kernels import isa
from hbfast.kernels.layout import ColumnMap
from hbfast.network.layers import Layer, through
from hbfast.network.parameters import Parameters
from hbfast.selection.options import HyperBFOptions, unsearched_plan
from hbfast.training.layers import with_units_from_top
from hbfast.training.objective import Objective
from hbfast.training.resources import Resources
from hbfast.training.solvers.adam import Adam
from hbfast.training.start import first_state

SMALL = {"n_units": 8, "metric": "lowrank", "hidden": (8,), "max_iter": 60, "random_state": 0}


@pytest.fixture
def ridge():
    """A function of two directions among 12 columns, which are far from 0 and of very different sizes."""
    rng = np.random.default_rng(0)
    X, directions = rng.normal(size=(3000, 12)), rng.normal(size=(12, 2)) / np.sqrt(12)
    a, b = (X @ directions).T
    X, y = (X + 100) * np.geomspace(1e-3, 1e3, 12), 50 + np.sin(2 * a) + a * b
    return X[:2500], y[:2500], X[2500:], y[2500:]


def test_hidden_layers_alone_train_well_and_have_error_bars(wave):
    X, y, T, truth = wave
    model = HyperBFRegressor(hidden=(28, 28), effort=0.3, random_state=0).fit(X, y)
    assert model.score(T, truth) > 0.995
    assert [len(layer.factors) for layer in model.network_.hidden] == [28, 28]
    assert (model.n_units_, model.metric_) == (28, "lowrank")
    low, high = model.predict_interval(T, 0.9).T
    noisy = truth + 0.05 * np.random.default_rng(1).normal(size=len(T))
    assert 0.8 < np.mean((low <= noisy) & (noisy <= high)) < 0.98
    assert_close(model.predict(T), oracle.predict(model.network_, T)[:, 0], 1e-10)
    assert model.feature_importances_[2] < 0.01
    np.testing.assert_array_equal(
        HyperBFRegressor(plan=model.plan_, random_state=0).fit(X, y).predict(T), model.predict(T)
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"hidden": (), "basis": "multiquadric"},
        {"hidden": (), "metric": "full", "n_units": 24},
        {"metric": "diag", "n_units": 24, "linear": True},
        {"basis": "gaussian", "dtype": "float64"},
        {"dtype": "float32", "rank": 9},
    ],
    ids=str,
)
def test_a_projection_finds_the_directions_that_matter(ridge, options):
    X, y, T, truth = ridge
    model = HyperBFRegressor(n_components=3, **SMALL | options).fit(X, y)
    assert model.network_.input_transform.shape == (12, 3)
    assert model.score(T, truth) > 0.97


@pytest.mark.parametrize(
    "options", [{}, {"n_components": 3}, {"n_components": 3, "hidden": (), "n_units": 24}], ids=str
)
def test_a_wild_feature_spoils_neither_the_fit_nor_its_own_prediction(wave, options):
    X, y, T, truth = wave
    X[:3, 0] = 1e4, -1e8, 1e37
    model = HyperBFRegressor(**SMALL | options).fit(X, y)
    assert model.score(T, truth) > 0.97
    assert np.abs(model.predict(1e6 * T)).max() < 50


@pytest.mark.parametrize("scale", [True, False])
def test_whole_clusters_are_not_squeezed_as_if_they_were_wild(wave, scale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 2)) + [100, 0] * rng.integers(3, size=(2500, 1))
    y = X[:, 0] / 100 + (X[:, 0] > 150) * X[:, 1] if scale else X[:, 0]
    model = HyperBFRegressor(scale=scale, **SMALL).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.99


def test_float32_takes_unscaled_features_of_the_sizes_that_it_can_hold(wave):
    X, y, T, truth = wave
    model = HyperBFRegressor(scale=False, dtype="float32", **SMALL)
    assert model.fit(1e-6 * X, y).score(1e-6 * T, truth) > 0.98
    with pytest.raises(ValueError, match="beyond what float32 kernels hold"):
        model.fit(1e30 * X, y)


def test_a_fast_wave_on_few_rows_is_not_taken_for_noise():
    X = np.random.default_rng(0).uniform(-1, 1, (800, 2))
    y = np.sin(7 * X[:, 0]) * np.sin(7 * X[:, 1])
    assert HyperBFRegressor(hidden=(16, 16), random_state=0).fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.95


def test_a_fit_of_noise_says_so():
    X, y = np.hsplit(np.random.default_rng(0).normal(size=(300, 7)), [6])
    with pytest.warns(UserWarning, match="no better than a constant"):
        HyperBFRegressor(n_components=3, random_state=0).fit(X, y)


def test_a_plan_takes_layers_whatever_its_search_chose_but_no_average_of_classic_units(wave):
    X, y, T, truth = wave
    plan = replace(HyperBFRegressor(16, metric="full").fit(X, y).plan_, feature_alpha=0.2, n_members=2)
    model = HyperBFRegressor(plan=plan, hidden=(8,), random_state=0).fit(X, y)
    assert model.score(T, truth) > 0.98
    with pytest.raises(ValueError, match="as n_members=2 asks, only with metric='lowrank'"):
        HyperBFRegressor(plan=replace(model.plan_, n_members=2)).fit(X, y)


def test_features_may_be_left_unscaled(wave):
    X, y, T, truth = wave
    for options in ({}, {"n_components": 3}):
        model = HyperBFRegressor(scale=False, warm_start=True, **SMALL | options).fit(1e4 * X, y)
        assert model.score(1e4 * T, truth) > 0.98
        assert model.set_params(max_iter=1).fit(1e4 * X, y).score(1e4 * T, truth) > 0.98


@pytest.mark.parametrize("instruction_set", isa.SUPPORTED)
def test_thread_count_does_not_change_the_fit(ridge, monkeypatch, instruction_set):
    monkeypatch.setattr(isa, "ACTIVE", instruction_set)
    options = SMALL | {"hidden": (29, 13), "n_components": 5, "batch_size": 500, "max_iter": 30}
    one, three = (HyperBFRegressor(n_threads=count, **options).fit(*ridge[:2]) for count in (1, 3))
    np.testing.assert_equal(one.network_.__getstate__(), three.network_.__getstate__())
    assert one.score(*ridge[2:]) > 0.9


def test_every_loss_finds_what_it_is_for(wave):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (4000, 3))
    mean, options = np.sin(3 * X[:, 0]) + X[:, 1] ** 2, SMALL | {"max_iter": 30}
    wild = mean + 100 * (rng.random(len(X)) < 0.02)
    assert HyperBFRegressor(loss="huber", **options).fit(X, wild).score(X, mean) > 0.99
    assert (
        HyperBFRegressor(loss="poisson", **options).fit(X, rng.poisson(5 * np.exp(mean))).score(X, 5 * np.exp(mean))
        > 0.98
    )
    upper = HyperBFRegressor(loss="quantile", quantile=0.9, **options).fit(X, mean + 0.3 * rng.normal(size=len(X)))
    assert upper.score(X, mean + 0.3 * 1.2816) > 0.97
    labels = np.array(["low", "middle", "high"])[np.digitize(mean, [0, 0.8])]
    assert HyperBFClassifier(**options).fit(X, labels).score(X, labels) > 0.96
    assert HyperBFRegressor(**options).fit(X, both := np.c_[mean, 1e6 * X[:, 2] ** 2]).score(X, both) > 0.99


def test_rows_count_by_their_weights(wave):
    X, y, T, truth = wave
    model = HyperBFRegressor(**SMALL).fit(np.vstack([X, X]), np.r_[y, y + 1], np.repeat([3.0, 1.0], len(X)))
    assert np.abs(model.predict(T) - truth - 0.25).mean() < 0.05


@pytest.mark.parametrize("options", [{}, {"n_components": 3}, {"n_components": 3, "metric": "full"}], ids=str)
def test_a_saved_model_goes_on_from_where_it_was(ridge, tmp_path, options):
    X, y, T, truth = ridge
    model = HyperBFRegressor(**SMALL | options).fit(X, y)
    model.save(tmp_path / "model.npz")
    loaded = hbfast.load(tmp_path / "model.npz")
    assert loaded.plan_ == model.plan_
    loaded.set_params(learning_rate=1e-9, hidden="auto", n_components="auto").partial_fit(X[:100], y[:100])
    assert_close(loaded.predict(T), model.predict(T), 1e-5)
    loaded.set_params(warm_start=True, learning_rate="auto").fit(X, y + 1e3 * (X[:, 0] - 0.1))
    assert loaded.score(T, truth + 1e3 * (T[:, 0] - 0.1)) > 0.9
    with pytest.raises(ValueError, match=r"from a network with hidden=\(8,\) when hidden=\(9,\)"):
        loaded.set_params(hidden=[9]).fit(X, y)


def test_a_stream_learns_and_a_file_does_not_disturb_it(ridge, tmp_path, monkeypatch):
    X, y, T, truth = ridge
    model = HyperBFRegressor(hidden=(9,), n_components=3, random_state=0)
    for rows in np.split(np.tile(np.arange(len(X)), 20), 50):
        model.partial_fit(X[rows], y[rows])
    assert model.score(T, truth) > 0.95
    model.save(tmp_path / "model.npz")
    expected = model.partial_fit(X[:300], y[:300]).predict(T)
    np.testing.assert_array_equal(
        hbfast.load(tmp_path / "model.npz").partial_fit(X[:300], y[:300]).predict(T), expected
    )
    monkeypatch.setattr(isa, "ACTIVE", "baseline")  # another CPU pads the matrices otherwise
    assert_close(hbfast.load(tmp_path / "model.npz").partial_fit(X[:300], y[:300]).predict(T), expected, 1e-4)


@pytest.mark.parametrize("n_components", [None, 3])
def test_members_of_an_average_stand_side_by_side(ridge, n_components):
    X, y, T, truth = ridge
    y = y + 0.5 * np.random.default_rng(1).normal(size=len(y))
    single = HyperBFRegressor(n_components=n_components, **SMALL).fit(X, y)
    model = HyperBFRegressor(plan=replace(single.plan_, n_members=3), random_state=0, warm_start=True).fit(X, y)
    net = model.network_
    assert [len(layer.factors) for layer in net.hidden] == [24, 24]
    assert net.n_parameters < 3.1 * single.network_.n_parameters
    first = net.bias + net.transform(T)[:, :8] @ (3 * net.linear[:8])
    assert np.ptp(first[:, 0] - single.predict(T)) < 1e-6
    assert model.score(T, truth) > single.score(T, truth)
    assert model.partial_fit(X, y).fit(X, y).score(T, truth) > 0.85


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-7), ("float32", 2e-3)])
def test_a_top_layer_becomes_the_same_function_in_units_however_singular(dtype, tolerance):
    rng = np.random.default_rng(0)
    for rank, n_dims in ((1, 1), (3, 8), (5, 2), (4, 4)):
        factors = rng.normal(size=(20, rank, n_dims))
        factors[:, -1] = factors[:, 0] * (rank > 1) + np.r_[0, np.geomspace(1e-18, 1, 19)][:, None] * factors[:, -1]
        top, weights, X = (
            Layer(factors, rng.normal(size=(20, rank))),
            rng.normal(size=(20, 2)),
            rng.normal(size=(50, n_dims)),
        )
        found = with_units_from_top(Parameters.without_units(np.zeros(2), weights, (top,)), 1, dtype)
        net = hbfast.Network(*found[:3], bias=found.bias, metric="lowrank", basis="multiquadric", dtype=dtype)
        assert_close(net.predict(X), through([top], X) @ weights, tolerance)


@pytest.mark.parametrize(
    "options",
    [{"solver": "lbfgs"}, {"centers": np.zeros((8, 3))}, {"fixed": "metrics"}, {"feature_alpha": 1}, {"max_error": 1}],
    ids=str,
)
def test_what_layers_cannot_do_is_refused(wave, options):
    for layers in ({"hidden": (4,)}, {"n_components": 2}):
        with pytest.raises(ValueError, match=f"{next(iter(options))}.* cannot go with hidden layers or n_components"):
            HyperBFRegressor(**layers, **options).fit(*wave[:2])


def test_gradients_bad_sizes_and_a_ruinous_rate_are_refused(wave):
    X, y, *_ = wave
    with pytest.raises(ValueError, match="gradients cannot go with hidden layers"):
        HyperBFRegressor(hidden=(4,)).fit(X, y, gradients=X)
    for hidden in (28, (0,), (2.5,)):
        with pytest.raises(ValueError, match=r"'hidden' parameter .* such as \(28, 28\)"):
            HyperBFRegressor(hidden=hidden).fit(X, y)
    with pytest.raises(ValueError, match="layers of"):
        HyperBFRegressor(8, hidden=(10**6, 10**6, 8)).fit(X, y)
    with pytest.raises(ValueError, match="diverged"):
        HyperBFRegressor(learning_rate=1e3, **SMALL).fit(X, y)


def test_asking_for_no_layers_is_the_default_fit(wave):
    default, bare = (
        HyperBFRegressor(effort=0.05, random_state=0, **options).fit(wave[0][:80], wave[1][:80])
        for options in ({}, {"hidden": (), "n_components": None})
    )
    np.testing.assert_equal(bare.network_.__getstate__(), default.network_.__getstate__())
    assert default.network_.hidden == ()


@pytest.mark.parametrize("instruction_set", isa.SUPPORTED)
@pytest.mark.parametrize("penalty", [0.3, 1e-4])
def test_soap_is_adam_along_axes_that_make_the_covariances_diagonal(monkeypatch, ridge, instruction_set, penalty):
    """Step by step, for the first hidden layer. The axes come from the native memory, and all else from NumPy."""
    monkeypatch.setattr(isa, "ACTIVE", instruction_set)
    monkeypatch.setattr("hbfast.training.solvers.adam.MAX_ROUND_ROWS", 1)
    X, Y = (ridge[0][:100] - ridge[0].mean(axis=0)) / ridge[0].std(axis=0), ridge[1][:100, None] - 50
    data = ScaledDataset(Dataset(X, Y), Scaling(ColumnMap.identity(12), ColumnMap.identity(1)))
    options = {"max_iter": 70, "batch_size": 100, "learning_rate": 0.01, "alpha": 0.0, "metric_alpha": penalty}
    plan = unsearched_plan(HyperBFOptions(hidden=(5,), rank=2, n_units=7, **options), 100, 12)
    start = first_state(data, plan, np.random.default_rng(0))
    before = start.parameters._replace(linear=np.full((7, 1), 1e-5))  # so that the gradient soon leaps
    objective = Objective(data, plan, replace(start, parameters=before), Resources(), "float64")
    solver, axes, (mean, squares) = Adam(objective, 0), (np.eye(13), np.eye(10)), np.zeros((2, 13, 10))
    left_covariance, n_spikes = np.zeros((13, 13)), 0
    for step in range(1, 71):
        by_first = plan.evaluator(before, data.scaling.inputs).loss_and_gradient(X, Y, None, "auto", 1)[1].layers[0]
        decay = 2 * objective.penalty.layer_decay * before.layers[0].factors
        (gradient,) = Layer(by_first.factors / 100 + decay, by_first.shifts / 100).matrix()
        along = axes[0] @ gradient @ axes[1].T
        left_covariance = 0.97 * left_covariance + gradient @ gradient.T
        limits = 4 * (np.sqrt(squares) + 1e-10) if step > 1 else np.inf
        n_spikes, along = n_spikes + np.count_nonzero(np.abs(along) > limits), along.clip(-limits, limits)
        gradient = axes[0].T @ along @ axes[1]
        mean += (gradient - mean) * 0.02 / (1 - 0.98**step)
        squares += (along**2 - squares) * 0.1 / (1 - 0.9**step)
        move = (
            axes[0].T @ (axes[0] @ (0.95 * mean + 0.05 * gradient) @ axes[1].T / (np.sqrt(squares) + 1e-10)) @ axes[1]
        )
        rate = 0.01 * min(step / 71 / tuning.WARM_UP, (1 - step / 71) / (1 - tuning.WARM_UP)) ** 1.5
        solver.advance()
        after, memory = solver.state().parameters, solver.state().memory
        assert_close(before.layers[0].matrix()[0] - after.layers[0].matrix()[0], rate * move, 1e-4)
        turned = memory["left axes 1"], memory["right axes 1"]
        squares = (turned[0] @ axes[0].T) ** 2 @ squares @ (axes[1] @ turned[1].T) ** 2
        before, axes = after, turned
    for each in axes:
        assert_close(each @ each.T, np.eye(len(each)), 1e-12)
    before, after = (np.log(np.diag(each)).sum() for each in (left_covariance, axes[0] @ left_covariance @ axes[0].T))
    least = np.linalg.slogdet(left_covariance)[1]  # only the eigenvectors reach it
    assert after - least < 0.4 * (before - least)
    assert n_spikes or penalty > 0.1
