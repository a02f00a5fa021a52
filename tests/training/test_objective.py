from dataclasses import replace

import numpy as np
import oracle
import pytest
from oracle import assert_close
from scipy.special import huber, log_softmax

from hbfast.kernels import isa
from hbfast.kernels.layout import ColumnMap, Loss
from hbfast.network.metrics import METRICS
from hbfast.network.parameters import Parameters
from hbfast.training.objective import Objective
from hbfast.training.penalty import Penalty
from hbfast.training.problem import Problem
from hbfast.training.rows import Rows
from hbfast.training.solvers.adam import Adam, Schedule
from hbfast.training.solvers.lm import gauss_newton

LOSSES = ["squared_error", "huber", "cross_entropy"]


def posed(metric, loss, penalty=Penalty(0.01, 0.02, 0.03), fixed=()):  # noqa: B008
    rng = np.random.default_rng(0)
    net = oracle.random_network(rng, 5, 3, 3, metric, transform="none")
    X, weights = rng.normal(size=(70, 3)), rng.integers(0, 4, 70)
    Y = rng.integers(3, size=(70, 1)) if loss == "cross_entropy" else rng.normal(size=(70, 3))
    problem = Problem(
        Rows(X, Y, weights), ColumnMap.identity(3), ColumnMap.identity(Y.shape[1]), Loss(loss, 0.7), 3, dtype="float64"
    )
    start = Parameters(*(getattr(net, name) for name in oracle.LEARNED))
    return Objective(problem, METRICS[metric], start, penalty, fixed), net, (X, Y, weights)


@pytest.mark.parametrize("instruction_set", isa.SUPPORTED)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-7)])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_value_is_the_mean_loss_plus_the_penalties(monkeypatch, instruction_set, dtype, tolerance, loss):
    monkeypatch.setattr(isa, "ACTIVE", instruction_set)
    objective, net, (X, Y, weights) = posed("full", loss)
    objective = replace(objective, problem=replace(objective.problem, dtype=dtype))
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
    value, _ = objective.value_and_gradient(objective.to_vector(objective.start))
    assert value == pytest.approx(np.average(losses, weights=weights) + penalty, rel=tolerance)
    assert_close(objective.problem.losses(outputs, Y), losses, 1e-12)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("metric", METRICS)
def test_the_gradient_matches_finite_differences_with_every_penalty_on(metric, loss):
    objective, *_ = posed(metric, loss)
    vector = objective.to_vector(objective.start)
    steps = 1e-6 * np.eye(len(vector))
    differences = [
        objective.value_and_gradient(vector + h)[0] - objective.value_and_gradient(vector - h)[0] for h in steps
    ]
    assert_close(objective.value_and_gradient(vector)[1], np.array(differences) / 2e-6, 1e-7)


@pytest.mark.parametrize("loss", LOSSES)
def test_whole_weights_equal_repeated_rows(loss):
    objective, _, (X, Y, weights) = posed("full", loss)
    repeated = replace(objective.problem, rows=Rows(np.repeat(X, weights, axis=0), np.repeat(Y, weights, axis=0)))
    vector = objective.to_vector(objective.start)
    for actual, expected in zip(
        objective.value_and_gradient(vector),
        replace(objective, problem=repeated).value_and_gradient(vector),
        strict=True,
    ):
        assert_close(actual, expected, 1e-6)


@pytest.mark.parametrize("instruction_set", isa.SUPPORTED)
@pytest.mark.parametrize("metric", METRICS)
def test_the_native_loop_is_adam_on_the_same_objective(monkeypatch, instruction_set, metric):
    monkeypatch.setattr(isa, "ACTIVE", instruction_set)
    objective, *_ = posed(metric, "squared_error")
    solver = Adam(objective, Schedule(20, objective.problem.rows.n_total, 0.01, seed=0, decays=False))
    while not solver.done:
        solver.advance()
    rates = 0.01 * objective.to_vector(
        Parameters.from_rows(*objective.step_sizes(), objective.layout, objective.metric.contract)
    )
    vector, first, second = objective.to_vector(objective.start), 0, 0
    for step in range(1, 21):
        gradient = objective.value_and_gradient(vector)[1]
        first, second = 0.9 * first + 0.1 * gradient, 0.99 * second + 0.01 * gradient**2
        vector = vector - step / 50 * rates * first / (1 - 0.9**step) / np.sqrt(second / (1 - 0.99**step))
    assert_close(objective.to_vector(solver.parameters()), vector, 1e-5)


@pytest.mark.parametrize("fixed", [(), ("centers",), ("metrics",)])
@pytest.mark.parametrize("loss", ["squared_error", "cross_entropy"])
@pytest.mark.parametrize("metric", METRICS)
def test_gauss_newton_matches_a_jacobian_by_complex_steps(metric, loss, fixed):
    objective, net, (X, _, weights) = posed(metric, loss, fixed=fixed)
    vector = objective.to_vector(objective.start)

    def slope(direction):
        moved = zip(oracle.LEARNED, objective.start, objective.from_vector(vector + direction), strict=True)
        return oracle.predict(net, X, **{name: old + 1e-30j * (new - old) for name, old, new in moved}).imag / 1e-30

    J = np.array([slope(direction) for direction in np.eye(len(vector))])
    p = np.exp(log_softmax(oracle.predict(net, X), axis=1))[:, :, None]
    curvature = p * np.eye(3) - p * p.mT if loss == "cross_entropy" else np.tile(2 * np.eye(3), (70, 1, 1))
    expected = np.einsum("pna,nab,qnb,n->pq", J, curvature, J, weights / weights.sum(), optimize=True)
    assert_close(gauss_newton(objective, objective.start), expected, 1e-6)
