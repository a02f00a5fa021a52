"""Finding the rows that give each other away, and holding them out together."""

import numpy as np
import pytest
from scipy.signal import lfilter

from hbfast.data.dataset import Batch, Dataset
from hbfast.data.duplicates import fingerprints
from hbfast.validation.groups import block_length, grouping_of, with_holes
from hbfast.validation.splits import rows_to_hold_out

RNG = np.random.default_rng(0)


def grouped(X, y=None):
    y = X[:, 0] if y is None else y
    return grouping_of(Batch(X, y[:, None], None), X, False, np.random.default_rng(1))


def is_together(numbers, truth):
    return len(np.unique(np.c_[truth, numbers], axis=0)) == len(np.unique(truth))


@pytest.mark.parametrize("n_dims", [1, 2, 5, 40])
@pytest.mark.parametrize("draw", [RNG.random, RNG.standard_normal])
def test_scattered_rows_are_held_out_singly(n_dims, draw):
    found = grouped(draw((2000, n_dims)))
    assert found.n_groups > 1700 and not found.in_lines.any()


@pytest.mark.parametrize(("n_dims", "jitter"), [(2, 0), (2, 1e-4), (4, 0.01), (40, 0.03)])
@pytest.mark.parametrize("copied", [200, 30])
def test_copies_and_near_copies_are_one_group(n_dims, jitter, copied):
    source = np.r_[np.arange(200), np.arange(copied).repeat(4)]
    found = grouped(
        RNG.normal(size=(200, n_dims))[source] + jitter * RNG.normal(size=(len(source), n_dims)), 1.0 * source
    )
    alone = [np.ptp(found.numbers[source == each]) == 0 for each in range(copied)]
    assert np.mean(alone) > 0.85 and found.n_groups > 120


def test_half_of_a_surveys_lines_are_held_out_whole():
    line = np.arange(12).repeat(100)
    found = grouped(np.c_[line + 0.005 * RNG.normal(size=1200), np.tile(np.linspace(0, 11, 100), 12)])
    assert found.in_lines.sum() == 600
    assert is_together(found.numbers[found.in_lines], line[found.in_lines])
    assert found.n_groups == 606


def test_replicates_in_a_few_places_are_held_out_singly():
    X = np.arange(5.0).repeat(40)[:, None]
    assert grouped(X, RNG.normal(size=200)).n_groups == grouped(X).n_groups == 200


def test_fingerprints_tell_all_but_copies_apart():
    table = np.stack(np.meshgrid(*[np.arange(-20.0, 20)] * 3), axis=-1).reshape(-1, 3)
    assert len(np.unique(fingerprints(table))) == len(table)
    np.testing.assert_array_equal(fingerprints(table), fingerprints(table.astype("f4") * np.where(table, 1, -1)))


@pytest.mark.parametrize("most_rows", [100_000, 1000])
def test_a_held_out_share_has_no_copy_among_the_rest_however_many_the_rows(monkeypatch, most_rows):
    monkeypatch.setattr("hbfast.data.dataset.SEARCH_ROWS", most_rows)
    source = RNG.integers(3000, size=6000)
    X = RNG.random((3000, 3))[source]
    held_out = rows_to_hold_out(Dataset(X, X[:, :1]), 0.2, RNG)
    assert len(held_out) == pytest.approx(1200, rel=0.15)
    assert not np.isin(source[held_out], np.delete(source, held_out)).any()


@pytest.mark.parametrize(("n_groups", "share", "count"), [(2, 0.01, 1), (2, 0.9, 1), (50, 0.1, 5)])
def test_a_held_out_share_is_whole_groups_and_leaves_some(n_groups, share, count):
    X, groups = RNG.random((500, 2)), np.arange(500) % n_groups
    held_out = rows_to_hold_out(Dataset(X, X, groups=groups), share, RNG)
    assert (len(np.unique(groups[held_out])), len(held_out)) == (count, count * 500 // n_groups)


def drifting(n_rows, n_dims):
    return lfilter([1], [1, -0.93], np.random.default_rng(0).normal(size=(n_rows, n_dims)), axis=0) / 2.7


def test_a_log_is_held_out_in_blocks_but_not_once_it_is_shuffled():
    X = drifting(4000, 6)
    numbers = grouped(X).numbers
    assert 40 <= numbers.max() < 200 and np.mean(np.diff(numbers) == 0) > 0.9
    assert grouped(np.random.default_rng(0).permutation(X)).n_groups > 3500


def test_sorted_rows_and_grids_are_no_log():
    X = np.random.default_rng(0).normal(size=(3000, 1)) + 0.3 * np.random.default_rng(1).normal(size=(3000, 5))
    assert block_length(X[X[:, 0].argsort()]) == block_length(1.0 * np.indices([7] * 4).reshape(4, -1).T) == 1


def test_points_on_a_globe_are_held_out_singly():
    X = np.random.default_rng(0).normal(size=(5000, 3))
    found = grouped(X / np.linalg.norm(X, axis=1, keepdims=True))
    assert found.n_groups > 4500 and not found.in_lines.any()


def test_only_a_real_hole_gets_patches_held_out():
    rng = np.random.default_rng(0)
    square, cloud = rng.random((3000, 2)), rng.normal(size=(3000, 2))
    ring = square[np.hypot(*(square - 0.5).T) > 0.2]
    shares = [with_holes(grouped(X), X, rng).in_lines.mean() for X in (square, cloud, ring)]
    assert shares[0] == shares[1] == 0 < shares[2] <= 0.5


@pytest.mark.parametrize("n_dims", [3, 30])
def test_near_duplicates_stay_on_one_side_among_more_rows_than_are_linked(n_dims):
    rng = np.random.default_rng(0)
    source = rng.permutation(np.arange(15_000).repeat(4))
    X = rng.normal(size=(15_000, n_dims))[source] + 1e-3 * rng.normal(size=(60_000, n_dims))
    held_out = rows_to_hold_out(Dataset(X, X[:, :1]), 0.05, rng, lines=False)
    assert len(held_out) == pytest.approx(3000, rel=0.2)
    assert np.isin(source[held_out], np.delete(source, held_out)).mean() < 0.1


def test_a_long_log_is_held_out_in_blocks():
    X = drifting(50_000, 6)
    held_out = rows_to_hold_out(Dataset(X, X[:, :1]), 0.1, np.random.default_rng(0), lines=False)
    assert len(held_out) == pytest.approx(5000, rel=0.3) and np.mean(np.diff(held_out) == 1) > 0.9
