import numpy as np
import pytest
from scipy.stats import sem

from hbfast.data.dataset import Batch
from hbfast.selection.folds import folds, simplest_good, sure_gain


@pytest.mark.parametrize(("n_rows", "n_folds", "size"), [(10, 5, 2), (503, 4, 100), (3000, 1, 600), (60_000, 1, 8192)])
def test_folds_part_the_rows_and_hold_each_out_at_most_once(n_rows, n_folds, size):
    numbers = np.arange(float(n_rows))
    pairs = folds(Batch(numbers[:, None], -numbers[:, None], numbers + 1), np.random.default_rng(0))
    assert [len(held_out.X) for _, held_out in pairs] == [size] * n_folds
    assert len(np.unique([held_out.X for _, held_out in pairs])) == n_folds * size
    for pair in pairs:
        X, Y, weights = Batch.join(list(pair))
        np.testing.assert_array_equal(np.sort(X[:, 0]), numbers)
        np.testing.assert_array_equal([-Y[:, 0], weights - 1], [X[:, 0]] * 2)


def test_a_sure_gain_is_the_mean_less_its_paired_standard_errors():
    old, new = np.random.default_rng(0).exponential(size=(2, 50))
    assert sure_gain(old, new, 2) == pytest.approx(np.mean(old - new) - 2 * sem(old - new, ddof=0))


def test_the_simplest_choice_stands_unless_surely_beaten():
    luck = np.resize([1.0, -1.0], 100)  # a standard error of 0.1
    scores = {"simple": np.full(100, 5.0), "middling": 4.9 + luck / 2, "flexible": 4.85 + luck}
    assert [simplest_good(scores, n_errors) for n_errors in (2, 1.2, 0)] == ["simple", "middling", "flexible"]
