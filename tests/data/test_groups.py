"""Finding the rows that give each other away, and holding them out together."""

import numpy as np
import pytest

from hbfast import tuning
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.groups import fingerprints, grouping_of
from hbfast.data.holdout import rows_to_hold_out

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
    monkeypatch.setattr(tuning, "SEARCH_ROWS", most_rows)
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
