import numpy as np
import oracle
import pytest
from oracle import assert_close

from hbfast import Network
from hbfast.data import scaling
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.scaled import ScaledDataset, Scaling
from hbfast.kernels.layout import ColumnMap
from hbfast.network import inputs
from hbfast.network.parameters import Parameters

NORMAL = np.random.default_rng(0).normal(size=5000)
ROW = np.arange(5000)


def dataset(X, Y=None, weights=None):
    return Dataset(X, X if Y is None else Y, weights)


@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
def test_the_spread_of_a_normal_column_is_its_deviation(size):
    assert scaling.spreads(size * NORMAL[:, None])[0] == pytest.approx(size * NORMAL.std())


@pytest.mark.parametrize(
    "column",
    [NORMAL + 1e9 * (ROW == 7), NORMAL + 1e4 * (ROW % 2), NORMAL * (ROW % 100 == 0)],
    ids=["wild", "clusters", "rare"],
)
def test_wild_values_gaps_and_rarity_leave_the_spread_near_that_of_the_detail(column):
    assert 0.5 < scaling.spreads(column[:, None])[0] < 5


def test_features_are_centred_on_their_median_and_constants_ignored():
    X = np.column_stack([3 * NORMAL + 1e9, np.full(5000, 4.0), np.where(ROW % 2, 0.3, 0.1 + 0.2), ROW == 1])
    offset, scale, _ = scaling.standardise(dataset(X))
    assert offset[0] == pytest.approx(np.median(X[:, 0]), abs=0.01)
    np.testing.assert_allclose(scale, [1 / X[:, 0].std(), 0, 0, 2], rtol=1e-6)


def test_targets_get_their_weighted_moments_whatever_the_chunks(monkeypatch):
    monkeypatch.setattr(inputs, "CHUNK_BYTES", 1000)
    Y, weights = np.column_stack([NORMAL + 1e12, np.full(5000, 0.1)]), ROW % 4
    mean, deviation = scaling.standardise_targets(dataset(Y, Y, weights))
    repeated = (Y[:, 0] - 1e12).repeat(weights)
    np.testing.assert_allclose(mean, [1e12 + repeated.mean(), 0.1], rtol=1e-15)
    np.testing.assert_allclose(deviation, [repeated.std(), 0], rtol=1e-6)


def test_robust_targets_ignore_outliers():
    Y = (NORMAL + 1e6 * (ROW % 50 == 0))[:, None]
    np.testing.assert_allclose(np.ravel(scaling.robust_targets(Batch(Y, Y, None))), [0, 1], atol=0.06)


@pytest.mark.parametrize("n_rows", [4, 500])
def test_principal_axes_are_those_of_the_singular_values_and_omit_empty_directions(n_rows):
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, (n_rows, 3)) @ rng.uniform(-1, 1, (3, 6))
    variances, directions = scaling.principal_axes(u)
    _, values, vectors = np.linalg.svd(u - u.mean(axis=0))
    assert_close(variances, values[:3] ** 2 / n_rows, 1e-10)
    assert_close(np.abs(vectors[:3] @ directions), np.eye(3), 1e-8)


@pytest.mark.parametrize(
    "transform", [np.array([2.0, 5, 0]), np.array([[1.0, 1000], [0, -1000], [0, 0]])], ids=["diagonal", "matrix"]
)
def test_a_transform_keeps_its_directions_and_spreads_on_other_rows_and_wakes_what_was_constant(transform):
    rows = dataset(50 * np.random.default_rng(1).normal(size=(3000, 3)) + 9)
    wanted = np.array([1.0, 6, 0])[: transform.shape[-1]]
    found = scaling.transfer(scaling.standardise(rows), transform, wanted, rows.summary)
    np.testing.assert_allclose(found.apply(rows.summary.X).std(axis=0), [1, 6, 1], rtol=1e-9)
    assert transform.ndim == 1 or found.transform[0, 1] == -found.transform[1, 1]


def test_parameters_in_either_units_are_the_same_function():
    rng = np.random.default_rng(0)
    net, X = oracle.random_network(rng, 4, 3, 2, "full"), rng.normal(size=(9, 3))
    maps = ColumnMap.of(net.input_offset, net.input_transform), ColumnMap.of(np.array([5.0, -1]), np.array([0.1, 30]))
    zoomed = Scaling(*maps).zoomed(8.0)
    given = Parameters(*(getattr(net, name) for name in oracle.LEARNED))
    centers, factors, weights, bias, linear, _ = scaled = zoomed.from_users(given)
    inner = Network(centers, factors, weights, bias=bias, linear=linear)
    assert_close(inner.predict(zoomed.inputs.apply(X)), zoomed.targets.apply(net.predict(X)), 1e-12)
    for actual, expected in zip(zoomed.to_users(scaled).last_layer, given.last_layer, strict=True):
        assert_close(actual, expected, 1e-12)


def test_premultiplied_rows_are_the_same_rows():
    rng = np.random.default_rng(0)
    inputs = ColumnMap.of(rng.normal(size=4), rng.normal(size=(4, 2)))
    data = ScaledDataset(dataset(rng.normal(size=(50, 4))), Scaling(inputs, ColumnMap.identity(4)))
    ready = data.premultiplied
    assert ready.scaling.inputs.transform.ndim == 1
    assert_close(ready.inputs(ready.rows.summary), data.inputs(data.rows.summary), 1e-14)


def test_all_columns_at_once_get_the_spreads_of_the_formula_for_one():
    def spread(column):
        if len(distinct := np.unique(column)) == 1:
            return 0
        local = np.median(np.diff(np.quantile(distinct, scaling.QUANTILES))) / scaling.NORMAL_GAP
        step = np.quantile(np.diff(distinct), 0.5, method="lower")
        return max(np.clip(column.std(), scaling.MIN_SPREAD * local, scaling.MAX_SPREAD * local), step / 2)

    rng = np.random.default_rng(0)
    for n_rows in (1, 2, 3, 50, 1001):
        table = rng.standard_cauchy((n_rows, 40)) * np.geomspace(0.01, 100, 40)
        table[:, ::2] = table[:, ::2].round()
        np.testing.assert_allclose(scaling.spreads(table), list(map(spread, table.T)), rtol=1e-12)
