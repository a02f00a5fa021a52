import numpy as np
import pytest
from oracle import assert_close

from hbfast.data.dataset import Batch
from hbfast.data.duplicates import merged, places


@pytest.mark.parametrize("n_dims", [1, 2, 20])
@pytest.mark.parametrize("jitter", [0, 1e-12, 1e-6])
def test_rows_listed_several_times_share_a_place(n_dims, jitter):
    rng = np.random.default_rng(0)
    station = np.arange(40).repeat(rng.integers(1, 5, 40))
    u = (rng.random((40, n_dims)) / 2 + np.arange(40)[:, None])[station] + jitter * rng.normal(
        size=(len(station), n_dims)
    )
    found = places(u)
    assert np.array_equal(found[:, None] == found, station[:, None] == station)


@pytest.mark.parametrize(
    "u",
    [
        np.geomspace(1e-12, 1, 200)[:, None],
        np.random.default_rng(0).random((3000, 2)),
        np.r_[np.random.default_rng(0).random((12, 2)), [[1e30, 0]]],
        np.c_[5000 * np.random.default_rng(0).random((25, 2)).repeat(10, axis=0), np.tile(np.linspace(0, 1, 10), 25)],
    ],
    ids=["graded", "scattered", "beside a wild row", "boreholes"],
)
def test_distinct_rows_stay_apart(u):
    assert len(np.unique(places(u))) == len(u)


def test_twins_merge_at_their_weighted_mean():
    X = np.array([[0.0], [5.0], [1e-8], [2.0], [9.0]])
    found = merged(Batch(X, np.arange(5.0)[:, None], np.array([1, 1, 3, 1, 2.0])), X)
    assert_close(np.hstack(found[:2]), np.array([[0.75e-8, 1.5], [5, 1], [2, 3], [9, 4]]), 1e-15)
    assert found.weights.tolist() == [4, 1, 1, 2]
