from dataclasses import replace

import numpy as np
import oracle
import pytest
from oracle import assert_close
from scipy.special import huber, log_softmax

from hbfast import tuning
from hbfast.data.dataset import Dataset
from hbfast.data.scaled import ScaledDataset, Scaling
from hbfast.kernels import isa
from hbfast.kernels.layout import ColumnMap
from hbfast.losses import CrossEntropy, Huber, SquaredError
from hbfast.network.metrics import METRICS
from hbfast.network.parameters import Parameters
from hbfast.selection.options import HyperBFOptions, unsearched_plan
from hbfast.training.curvature import gauss_newton, leverage
from hbfast.training.objective import Objective
from hbfast.training.resources import Resources
from hbfast.training.solvers.adam import Adam
from hbfast.training.state import State

LOSSES = {"squared_error": SquaredError(), "huber": Huber(0.7), "cross_entropy": CrossEntropy()}


def posed(metric, loss, dtype="float64", repeated=False, n_rows=70, **options):
    """An objective whose penalties are 0.01, 0.02 and 0.03 beside the mean loss."""
    rng = np.random.default_rng(0)
    net = oracle.random_network(rng, 5, 3, 3, metric, transform="none")
    X, weights = rng.normal(size=(n_rows, 3)), rng.integers(0, 4, n_rows)
    Y = rng.integers(3, size=(n_rows, 1)) if loss == "cross_entropy" else rng.normal(size=(n_rows, 3))
    arrays = (X.repeat(weights, axis=0), Y.repeat(weights, axis=0)) if repeated else (X, Y, weights)
    rows = Dataset(*arrays, n_outputs=3)
    data = ScaledDataset(rows, Scaling(ColumnMap.identity(3), ColumnMap.identity(Y.shape[1])))
    alphas = dict(
        zip(["alpha", "metric_alpha", "feature_alpha"], rows.n_rows * np.array([0.01, 0.02, 0.03]), strict=True)
    )
    plan = unsearched_plan(
        HyperBFOptions(n_units=5, metric=metric, loss=LOSSES[loss], **alphas, **options), rows.n_rows, 3
    )
    start = State(scaling=data.scaling, parameters=Parameters(*(getattr(net, name) for name in oracle.LEARNED)))
    return Objective(data, plan, start, Resources(), dtype), net, (X, Y, weights)


def at_start(objective, change=0):
    return objective.value_and_gradient(objective.to_vector(objective.start.parameters) + change, objective.penalty)


@pytest.mark.parametrize("instruction_set", isa.SUPPORTED)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-7)])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_value_is_the_mean_loss_plus_the_penalties(monkeypatch, instruction_set, dtype, tolerance, loss):
    monkeypatch.setattr(isa, "ACTIVE", instruction_set)
    objective, net, (X, Y, weights) = posed("full", loss, dtype)
    outputs = oracle.predict(net, X)
    losses = {
        "squared_error": lambda: ((outputs - Y) ** 2).sum(axis=1),
        "huber": lambda: 2 * huber(0.7, outputs - Y).sum(axis=1),
        "cross_entropy": lambda: -log_softmax(outputs, axis=1)[np.arange(70), Y[:, 0]],
    }[loss]()
    columns = np.sqrt((net.factors**2).sum(axis=1) + 1e-6) - 1e-3
    penalty = (
        0.01 * (np.sum(net.weights**2) + np.sum(net.linear**2)) + 0.02 * np.sum(net.factors**2) + 0.03 * columns.sum()
    )
    value, _ = at_start(objective)
    assert value == pytest.approx(np.average(losses, weights=weights) + penalty, rel=tolerance)
    assert_close(objective.plan.loss.value(outputs, Y), losses, 1e-12)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("metric", METRICS)
def test_the_gradient_matches_finite_differences_with_every_penalty_on(metric, loss):
    objective, *_ = posed(metric, loss)
    steps = 1e-6 * np.eye(objective.free.sum())
    differences = [at_start(objective, h)[0] - at_start(objective, -h)[0] for h in steps]
    assert_close(at_start(objective)[1], np.array(differences) / 2e-6, 1e-7)


@pytest.mark.parametrize("loss", LOSSES)
def test_whole_weights_equal_repeated_rows(loss):
    weighted, repeated = (np.hstack(at_start(posed("full", loss, repeated=repeats)[0])) for repeats in (False, True))
    assert_close(weighted, repeated, 1e-6)


@pytest.mark.parametrize("instruction_set", isa.SUPPORTED)
@pytest.mark.parametrize("metric", METRICS)
def test_the_native_loop_is_adam_on_the_same_objective(monkeypatch, instruction_set, metric):
    monkeypatch.setattr(isa, "ACTIVE", instruction_set)
    objective, *_ = posed(metric, "squared_error", max_iter=20, batch_size=100, learning_rate=0.01)
    solver = Adam(objective, seed=0, batch_weight=1.0)
    while not solver.done:
        solver.advance()
    vector, first, second = objective.to_vector(objective.start.parameters), 0, 0
    for step in range(1, 21):
        gradient = objective.value_and_gradient(vector, objective.penalty)[1]
        first, second = 0.95 * first + 0.05 * gradient, 0.97 * second + 0.03 * gradient**2
        rates = step / tuning.OPEN_WARM_UP_STEPS * 0.01 * objective.scales
        vector = vector - rates * first / (1 - 0.95**step) / np.sqrt(second / (1 - 0.97**step))
    assert_close(objective.to_vector(solver.state().parameters), vector, 1e-5)


@pytest.mark.parametrize("fixed", [(), ("centers",), ("metrics",)])
@pytest.mark.parametrize("loss", ["squared_error", "cross_entropy"])
@pytest.mark.parametrize("metric", METRICS)
def test_gauss_newton_matches_a_jacobian_by_complex_steps(metric, loss, fixed):
    objective, net, (X, _, weights) = posed(metric, loss, fixed=fixed)
    start = objective.start.parameters
    vector = objective.to_vector(start)

    def slope(direction):
        moved = zip(oracle.LEARNED, start, objective.from_vector(vector + direction), strict=False)
        return oracle.predict(net, X, **{name: old + 1e-30j * (new - old) for name, old, new in moved}).imag / 1e-30

    J = np.array([slope(direction) for direction in np.eye(len(vector))])
    p = np.exp(log_softmax(oracle.predict(net, X), axis=1))[:, :, None]
    curvature = p * np.eye(3) - p * p.mT if loss == "cross_entropy" else np.tile(2 * np.eye(3), (70, 1, 1))
    expected = np.einsum("pna,nab,qnb,n->pq", J, curvature, J, weights / weights.sum(), optimize=True)
    assert_close(gauss_newton(objective, start), expected, 1e-6)


def test_leverage_is_the_trace_of_the_hat_matrix_per_target():
    objective, *_ = posed("full", "squared_error", n_rows=25, fixed=("centers",))
    start = objective.start.parameters
    curvature = gauss_newton(objective, start)
    hat = np.linalg.solve(curvature + np.diag(objective.penalty_terms(start, objective.penalty)[1]), curvature)
    expected = np.trace(hat) / (3 * objective.data.rows.n_rows)
    assert leverage(objective, start, objective.penalty) == pytest.approx(expected, rel=0.01)
    assert expected < objective.crowding / 2


@pytest.mark.parametrize("instruction_set", isa.SUPPORTED)
@pytest.mark.parametrize(("metric", "fixed"), [("full", ()), ("diag", ("centers",)), ("lowrank", ("metrics",))])
def test_turning_axes_is_adam_on_the_gradient_along_orthonormal_axes(monkeypatch, instruction_set, metric, fixed):
    """Step by step: the axes come from the native memory, and the moments from NumPy, in the parameters' own frame."""
    monkeypatch.setattr(isa, "ACTIVE", instruction_set)
    monkeypatch.setattr(tuning, "TURNING_LOSS", np.inf)
    monkeypatch.setattr("hbfast.training.solvers.adam.MAX_ROUND_ROWS", 1)
    objective, *_ = posed(metric, "squared_error", max_iter=60, batch_size=100, learning_rate=0.01, fixed=fixed)
    objective.plan = replace(objective.plan, preconditions=True)
    solver, before, kind = Adam(objective, seed=0), objective.start.parameters, objective.metric
    scales, n = objective.step_sizes(before)[0], objective.layout.shape.shifts_start
    first, second, axes = np.zeros((5, n)), np.zeros((5, n, n)), np.tile(np.eye(n), (5, 1, 1))
    for step in range(1, 61):
        gradient = np.zeros(len(objective.free))
        gradient[objective.free] = objective.value_and_gradient(objective.to_vector(before), objective.penalty)[1]
        parts = np.split(gradient, np.cumsum([part.size for part in before.last_layer])[:3])
        slopes = scales * Parameters(
            *(part.reshape(old.shape) for part, old in zip(parts[:3], before, strict=False)), None, None
        ).units(kind)
        outer = slopes[:, :, None] * slopes[:, None] * (np.eye(n) if step == 1 else 1)  # the first step is plain
        first += (slopes - first) * 0.05 / (1 - 0.95**step)
        second += (outer - second) * 0.03 / (1 - 0.97**step)
        variances = np.einsum("kia,kab,kib->ki", axes, second, axes)
        along = np.matvec(axes, first) / np.sqrt(variances.clip(min=1e-7 * variances.sum(axis=1, keepdims=True)))
        rate = 0.01 * min(step / 61 / tuning.WARM_UP, (1 - step / 61) / (1 - tuning.WARM_UP))
        solver.advance()
        after, memory = solver.state().parameters, solver.state().memory["units"]
        assert_close(before.units(kind) - after.units(kind), rate * scales * np.matvec(axes.mT, along), 0.03)
        before, axes = after, memory[:, -n * n :].reshape(5, n, n) if step > 1 else axes
    assert_close(axes @ axes.mT, np.tile(np.eye(n), (5, 1, 1)), 1e-10)
    off_diagonal = [np.abs(matrices * (1 - np.eye(n))).sum() for matrices in (axes @ second @ axes.mT, second)]
    assert off_diagonal[0] < 0.6 * off_diagonal[1]
