import numpy as np
import pytest
from scipy.stats import gmean, sem

from hbfast.data.dataset import Batch, Dataset
from hbfast.data.scaled import ScaledDataset, Scaling
from hbfast.kernels.layout import ColumnMap
from hbfast.losses import SquaredError
from hbfast.validation.groups import Grouping
from hbfast.validation.scoring import Scorer
from hbfast.validation.splits import Split, split_of


def unscaled(X, y, weights=None, n_outputs=None):
    identity = Scaling(ColumnMap.identity(X.shape[1]), ColumnMap.identity(1))
    return ScaledDataset(Dataset(X, y[:, None], weights, n_outputs=n_outputs), identity)


def folds_of(data, groups=None):
    return split_of(data.rows, data.rows.take(slice(None)), groups, data.scaling.inputs, np.random.default_rng(0)).folds


def scattered(n_rows):
    return np.random.default_rng(0).random((n_rows, 3))


@pytest.mark.parametrize(
    ("n_rows", "n_folds", "size"), [(10, 5, 2), (1000, 4, 200), (5000, 1, 1000), (70_000, 1, 8750)]
)
def test_folds_part_the_rows_and_hold_each_out_at_most_once(n_rows, n_folds, size):
    numbers = np.arange(float(n_rows))
    pairs = folds_of(unscaled(scattered(n_rows), numbers))
    assert [len(held_out.X) for _, held_out in pairs] == [size] * n_folds
    assert len(np.unique([held_out.Y for _, held_out in pairs])) == n_folds * size
    for pair in pairs:
        np.testing.assert_array_equal(np.sort(Batch.join(list(pair)).Y[:, 0]), numbers)


@pytest.mark.parametrize("n_groups", [2, 7, 300])
def test_given_groups_are_never_on_both_sides(n_groups):
    groups = np.arange(3000) % n_groups
    folds = folds_of(unscaled(scattered(3000), 1.0 * groups), groups)
    assert len(folds) == {2: 2, 7: 5, 300: 1}[n_groups]
    for train, held_out in folds:
        assert len(held_out.Y) and len(train.Y) and not np.isin(held_out.Y, train.Y).any()


def test_a_rare_class_is_in_every_fold_and_gets_more_of_them():
    rare = 1.0 * (np.arange(5000) < 30)
    folds = folds_of(unscaled(scattered(5000), rare, n_outputs=2))
    assert [held_out.Y.sum() for _, held_out in folds] == pytest.approx([6] * 5, abs=1)


def judging(n_rows, grouping=None, weights=None):
    data = unscaled(scattered(n_rows), np.zeros(n_rows), weights)
    split = Split(
        [(rows := data.rows.take(slice(None)), rows)], grouping or Grouping.by(np.arange(n_rows)), n_rows, rows
    )
    return Scorer(data, SquaredError(), split)


def test_a_sure_gain_is_the_mean_less_its_paired_standard_errors_among_groups():
    old, new = np.random.default_rng(0).exponential(size=(2, 1, 50))
    expected = (np.mean(old - new) - 2 * sem(old - new, axis=1, ddof=0)[0]) / old.mean()
    assert judging(50).sure_gain(old, new, 2) == pytest.approx(expected)
    in_threes = judging(150, Grouping.by(np.arange(150) // 3))
    assert in_threes.sure_gain(old.repeat(3, axis=1), new.repeat(3, axis=1), 2) == pytest.approx(expected)


def test_errors_along_lines_and_between_them_count_in_proportion():
    in_lines = np.arange(40) < 10
    folds, scores = judging(40, Grouping(np.arange(40), in_lines)), np.where([in_lines], 50.0, 0.01)
    assert folds.noise(scores) == pytest.approx(0.01)
    assert folds.loss(scores) == pytest.approx(gmean([0.01, 50], weights=[0.5, 0.5]))


def test_one_heavy_row_is_not_all_that_counts():
    assert judging(100, weights=np.r_[1e9, np.ones(99)]).loss(np.r_[0.0, np.ones(99)][None]) > 0.9
