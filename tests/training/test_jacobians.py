"""The objective with given gradients, against the oracle and finite differences."""

import numpy as np
import oracle
import pytest
from oracle import assert_close
from scipy.special import huber

from hbfast.data.dataset import Dataset
from hbfast.data.scaled import ScaledDataset, Scaling
from hbfast.kernels import isa
from hbfast.kernels.layout import ColumnMap
from hbfast.losses import Huber, SquaredError
from hbfast.network.parameters import Parameters
from hbfast.selection.options import HyperBFOptions, unsearched_plan
from hbfast.training.curvature import gauss_newton
from hbfast.training.objective import Objective
from hbfast.training.penalty import Penalty
from hbfast.training.resources import Resources
from hbfast.training.state import State


class Posed:
    """Random rows, a third of whose derivatives are unknown, and a random network on scaled targets."""

    def __init__(self, metric, n_dims=3, n_outputs=2, n_units=19, n_rows=75, delta=np.inf, **options):
        rng = np.random.default_rng(0)
        self.net = net = oracle.random_network(rng, n_units, n_dims, n_outputs, metric, **options)
        self.X, self.Y = rng.normal(size=(n_rows, net.n_features)), rng.normal(size=(n_rows, n_outputs))
        self.G = rng.normal(size=(n_rows, n_outputs, net.n_features))
        self.G[rng.random(self.G.shape) < 1 / 3] = np.nan
        self.weights, self.delta = rng.choice([0.5, 1.5], n_rows), delta
        self.scales, self.target_scales = rng.uniform(0.5, 2, self.G.shape[1:]), rng.uniform(0.5, 2, n_outputs)

    def objective(self, dtype="float64", **resources):
        net, rows = self.net, Dataset(self.X, self.Y, self.weights, self.G.reshape(len(self.G), -1))
        rows.jacobian_scales = self.scales.ravel()
        targets = ColumnMap.of(0 * self.target_scales, self.target_scales)
        data = ScaledDataset(rows, Scaling(ColumnMap.of(net.input_offset, net.input_transform), targets))
        loss = SquaredError() if self.delta == np.inf else Huber(self.delta)
        options = HyperBFOptions(n_units=net.n_units, metric=net.metric, basis=net.basis, loss=loss, rank=2)
        start = State(scaling=data.scaling, parameters=Parameters(*(getattr(net, name) for name in oracle.LEARNED)))
        return Objective(data, unsearched_plan(options, *self.X.shape), start, Resources(**resources), dtype)

    def residuals(self, parameters):
        net = oracle.rebuilt(self.net, **parameters.last_layer._asdict())
        by_features = self.scales * (oracle.jacobian(net, self.X) / self.target_scales[:, None] - self.G)
        by_values = oracle.predict(net, self.X) - self.Y * self.target_scales
        return np.c_[by_values, np.nan_to_num(by_features).reshape(len(self.X), -1)]

    def loss(self, parameters):
        return np.average(2 * huber(min(self.delta, 1e9), self.residuals(parameters)).sum(axis=1), weights=self.weights)


def assert_matches_the_oracle(posed, objective, tolerance):
    vector = objective.to_vector(objective.start.parameters)
    value, gradient = objective.value_and_gradient(vector, Penalty())
    assert value == pytest.approx(posed.loss(objective.start.parameters), rel=tolerance)
    steps = 1e-6 * np.random.default_rng(1).normal(size=(6, len(vector)))
    ends = [[posed.loss(objective.from_vector(vector + sign * step)) for step in steps] for sign in (1, -1)]
    assert_close(steps @ gradient * 1e6, np.subtract(*ends) / 2e-6, tolerance)


@pytest.mark.parametrize("instruction_set", isa.SUPPORTED)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-6)])
@pytest.mark.parametrize("metric", oracle.METRICS)
def test_the_gradient_matches_finite_differences(monkeypatch, instruction_set, dtype, tolerance, metric):
    monkeypatch.setattr(isa, "ACTIVE", instruction_set)
    assert_matches_the_oracle(posed := Posed(metric), posed.objective(dtype), tolerance)


@pytest.mark.parametrize(
    "options",
    [
        *({"basis": basis} for basis in ["inverse_multiquadric", "matern52", "wendland"]),
        {"transform": "matrix"},
        {"linear": False, "n_outputs": 1},
        {"n_dims": 1},
        {"n_dims": 11, "n_outputs": 5},
        {"delta": 0.7},
        {"n_rows": 1, "n_units": 1},
    ],
    ids=str,
)
def test_it_does_so_for_any_basis_shape_and_loss(options):
    assert_matches_the_oracle(posed := Posed("full", **options), posed.objective(), 1e-6)


@pytest.mark.parametrize(("metric", "basis"), [("full", "gaussian"), ("lowrank", "matern52")])
def test_it_does_so_in_numbas_kernels(metric, basis):
    assert_matches_the_oracle(posed := Posed(metric, basis=basis), posed.objective(backend="numba"), 1e-6)


def test_it_does_so_where_far_units_are_skipped():
    posed = Posed("diag", n_dims=2, n_outputs=1, n_units=300, n_rows=400)
    posed.net = oracle.rebuilt(posed.net, factors=60 * posed.net.factors)
    objective = posed.objective()
    assert objective.mean_loss.reach
    assert_matches_the_oracle(posed, objective, 1e-5)


def test_thread_count_does_not_change_the_gradient():
    posed = Posed("full", n_rows=3000, n_units=64)
    objectives = posed.objective("float32"), posed.objective("float32", n_threads=3)
    one, three = (each.value_and_gradient(each.to_vector(each.start.parameters), Penalty()) for each in objectives)
    assert one[0] == three[0]
    assert np.array_equal(one[1], three[1])


@pytest.mark.parametrize("transform", ["diagonal", "matrix"])
def test_gauss_newton_takes_in_the_derivatives_residuals(transform):
    posed = Posed("full", n_units=3, transform=transform)
    objective, roots = posed.objective(), np.sqrt(posed.weights / posed.weights.sum())[:, None]
    vector = objective.to_vector(objective.start.parameters)
    ends = [
        [
            (roots * posed.residuals(objective.from_vector(vector + sign * step))).ravel()
            for step in 1e-6 * np.eye(len(vector))
        ]
        for sign in (1, -1)
    ]
    jacobian = np.subtract(*ends) / 2e-6
    assert_close(gauss_newton(objective, objective.start.parameters), 2 * jacobian @ jacobian.T, 1e-5)
