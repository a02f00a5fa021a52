"""Summing the parts of a plan into one network, and going on from it."""

from dataclasses import replace

import numpy as np
import pytest

import hbfast
from hbfast import HyperBFRegressor, RBFRegressor
from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.network.evaluation import Evaluator
from hbfast.network.metrics import METRICS
from hbfast.network.parameters import Parameters
from hbfast.training.merging import Frame, reframed
from hbfast.training.plan import Part

RNG = np.random.default_rng(0)
SIZES = np.array([1e-9, 1, 1e9, 1])
TRANSFORMS = {
    "standard": 1 / SIZES,
    "stretched": [40, 1, 0.01, 1] / SIZES,
    "rotated": RNG.normal(size=(4, 4)) / SIZES[:, None],
    "rotated otherwise": RNG.normal(size=(4, 4)) / SIZES[:, None],
    "reduced": RNG.normal(size=(4, 2)) / SIZES[:, None],
    "ignoring one": [1, 1, 1, 0] / SIZES,
    "rotated, ignoring one": RNG.normal(size=(4, 4)) * ([1, 1, 1, 0] / SIZES)[:, None],
}


@pytest.mark.parametrize(
    ("metric", "own", "wide", "common"),
    [
        ("diag", "standard", "diag", "stretched"),
        ("diag", "stretched", "lowrank", "standard"),
        ("diag", "standard", "full", "rotated"),
        ("diag", "reduced", "lowrank", "reduced"),
        ("lowrank", "stretched", "lowrank", "standard"),
        ("lowrank", "standard", "full", "stretched"),
        ("lowrank", "reduced", "full", "rotated"),
        ("full", "rotated", "full", "rotated otherwise"),
        ("full", "reduced", "full", "stretched"),
        ("full", "rotated, ignoring one", "full", "ignoring one"),
    ],
)
def test_units_keep_their_function_in_another_frame(metric, own, wide, common):
    own, common, X = TRANSFORMS[own], TRANSFORMS[common], RNG.normal(size=(50, 4)) * SIZES
    n_dims = own.shape[-1]
    factors = 0.3 * RNG.normal(size=METRICS[metric].factor_shape(5, n_dims, 2))
    centers, weights, linear = (RNG.normal(size=shape) for shape in ((5, n_dims), (5, 2), (n_dims, 2)))
    found = Parameters(centers, np.tril(factors) if metric == "full" else factors, weights, np.ones(2), linear)
    moved = reframed(found, metric, own, Frame(common, METRICS[wide], 2))
    before, after = (
        Evaluator(units, METRICS[name], "matern52", "float64", ColumnMap.of(np.zeros(4), transform))
        for units, name, transform in ((found, metric, own), (moved, wide, common))
    )
    np.testing.assert_allclose(after.evaluate(Quantity.OUTPUTS, X), before.evaluate(Quantity.OUTPUTS, X), atol=1e-9)


@pytest.fixture(scope="module")
def rows():
    X = RNG.uniform(-1, 1, (1200, 3)) * [1, 100, 0.01]
    y = 5 + np.sin(3 * X[:, 0]) + X[:, 1] / 100 + np.abs(100 * X[:, 2])
    return X[:200], y[:200] + 0.02 * RNG.normal(size=200), X[200:], y[200:]


@pytest.fixture(scope="module")
def parts(rows):
    X, y, *_ = rows
    free = HyperBFRegressor(16, metric="full", solver="adam", random_state=0).fit(X, y)
    kriging = RBFRegressor(centers="all", metric="diag", basis="gaussian", random_state=0).fit(X, y)
    line = RBFRegressor(1, basis="gaussian", width=1, alpha=1e30, linear=True, random_state=0).fit(X, y)
    return free, kriging, line


def blend_of(parts, shares):
    chosen = tuple(Part(share, part.plan_) for share, part in zip(shares, parts, strict=True) if share)
    return replace(parts[0].plan_, parts=chosen, linear=bool(shares[2]))


@pytest.mark.parametrize("shares", [(0.5, 0.3, 0.2), (0, 1, 0), (0, 0, 1), (0.9, 0, 0.1), (0, 0.5, 0.5)])
def test_a_blend_is_one_network_with_the_weighted_sum_of_its_parts_outputs(rows, parts, shares, tmp_path):
    X, y, queries, _ = rows
    HyperBFRegressor(plan=blend_of(parts, shares), random_state=0).fit(X, y).save(tmp_path / "model.npz")
    expected = np.dot(shares, [part.predict(queries) for part in parts])
    np.testing.assert_allclose(hbfast.Network.load(tmp_path / "model.npz").predict(queries)[:, 0], expected, atol=1e-7)
    assert hbfast.load(tmp_path / "model.npz").plan_.parts == blend_of(parts, shares).parts


@pytest.mark.parametrize("shares", [(0.5, 0.5, 0), (0, 1, 0), (0, 0, 1)])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_training_goes_on_from_a_blend_and_leaves_krigings_units_alone(rows, parts, shares, method):
    X, y, queries, truth = rows
    model = HyperBFRegressor(plan=replace(blend_of(parts, shares), prunes=True), random_state=0).fit(X, y)
    model.set_params(plan=None, warm_start=True)
    before, n_solved, changed = model.network_, 200 * bool(shares[1]), truth + np.cos(2 * queries[:, 0])
    for _ in range(1 if method == "fit" else 60):
        getattr(model, method)(queries[:800], changed[:800])
    assert model.score(queries[800:], changed[800:]) > 0.98
    np.testing.assert_array_equal(model.network_.centers[:n_solved], before.centers[:n_solved])
    np.testing.assert_allclose(model.network_.weights[:n_solved], before.weights[:n_solved], rtol=1e-12)


@pytest.mark.parametrize("shares", [(0.5, 0.4, 0.1), (0, 1, 0)])
def test_on_too_many_rows_for_kriging_a_plan_takes_a_sample_for_it(parts, shares):
    X = RNG.uniform(-1, 1, (4000, 3))
    plan = blend_of(parts, shares)
    fewer = [Part(share, replace(own, max_nodes=300) if own.n_units is None else own) for share, own in plan.parts]
    model = HyperBFRegressor(plan=replace(plan, parts=tuple(fewer)), random_state=0).fit(X, np.sin(X[:, 0]))
    assert model.n_units_ == 300 + 16 * bool(shares[0]) and model.score(X, np.sin(X[:, 0])) > 0.99


def test_an_option_beside_a_blends_plan_makes_it_one_fit(rows, parts):
    model = HyperBFRegressor(9, plan=blend_of(parts, (0.5, 0.3, 0.2))).fit(*rows[:2])
    assert (model.n_units_, model.plan_.parts) == (9, ())
