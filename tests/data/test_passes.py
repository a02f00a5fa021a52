import numpy as np
import pytest

from hbfast import HyperBFRegressor
from hbfast.data.dataset import Dataset
from hbfast.data.passes import Passes


@pytest.mark.parametrize("batch_size", [1, 77, 3000, 40_000, 10**6])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_windows_of_a_pass_hold_every_row_once_and_whole_batches(monkeypatch, batch_size, weighted):
    monkeypatch.setattr("hbfast.data.passes.WINDOW_BYTES", 1 << 17)
    numbers = np.arange(100_003.0)[:, None]
    weights = numbers[:, 0] % 7 if weighted else np.ones(len(numbers))
    passes = Passes(Dataset(numbers, numbers, weights), batch_size, 0, lambda X: None)
    step, seen = passes.n_steps, []
    while step < 2 * passes.n_steps:
        window = passes.window_at(step)
        assert len(window.batch.X) <= 1.05 * batch_size * len(window.first_pass)
        step += len(window.first_pass)
        seen.append(window.batch.X[:, 0])
    np.testing.assert_array_equal(np.sort(np.concatenate(seen)), numbers[weights > 0, 0])


@pytest.mark.parametrize(
    ("n_rows", "batch_size", "window_bytes"),
    [
        (1, 1, 1 << 24),
        (100, 64, 1 << 24),
        (1009, 10, 1 << 24),
        (5003, 700, 4000),
        (5003, 30, 4000),
        (600_001, 10**6, 1 << 20),
    ],
)
def test_a_pass_of_adam_takes_each_row_exactly_once(monkeypatch, n_rows, batch_size, window_bytes):
    """At no rate to speak of, the losses of a pass add up to the targets' variance, which is scaled to 1."""
    monkeypatch.setattr("hbfast.data.passes.WINDOW_BYTES", window_bytes)
    monkeypatch.setattr("hbfast.training.solvers.adam.MAX_ROUND_ROWS", 1)
    X, y = np.random.default_rng(0).standard_t(2, (2, n_rows))
    options = {"batch_size": batch_size, "learning_rate": 1e-30, "dtype": "float64"}
    model = HyperBFRegressor(1, metric="diag", max_iter=2, **options).fit(X[:, None], y)
    assert model.n_iter_ == 2
    np.testing.assert_allclose(np.reshape(model.loss_curve_, (2, -1)).mean(axis=1), n_rows > 1, atol=1e-9)
