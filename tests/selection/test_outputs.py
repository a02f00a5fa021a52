"""Many outputs, and unequal ones."""

import numpy as np
import pytest

from hbfast import HyperBFRegressor
from hbfast.data.dataset import Dataset
from hbfast.selection.options import HyperBFOptions, unsearched_plan
from hbfast.selection.outputs import outputs_for
from hbfast.training.resources import Resources

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (3000, 2))
MODES = np.c_[np.sin(2 * X[:, 0]), X[:, 0] * X[:, 1], np.cos(3 * X[:, 1])]
FIELD = 7 + MODES @ RNG.normal(size=(3, 300))


def n_trained(Y):
    return outputs_for(Dataset(X, Y), unsearched_plan(HyperBFOptions(), *X.shape), Resources()).dataset.n_outputs


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_field_trains_as_its_few_modes_and_comes_back_whole(noise):
    Y = FIELD + noise * RNG.normal(size=FIELD.shape)
    assert 3 <= n_trained(Y) <= (8 if noise else 3)
    model = HyperBFRegressor(effort=0.3, random_state=0).fit(X[:500], Y[:500])
    assert np.std(model.predict(X[500:]) - FIELD[500:]) < 0.02
    assert model.validation_error_ == pytest.approx(noise, abs=0.01)


def test_outputs_that_share_no_modes_all_train():
    assert n_trained(np.sin(X @ RNG.normal(size=(2, 20)) * 30)) == 20


def test_what_happens_in_a_few_rows_is_not_lost_to_the_modes():
    Y = FIELD.copy()
    Y[[1, 2], :150] += 5
    assert n_trained(Y) > 3


def test_tiny_rough_outputs_do_not_spoil_a_large_smooth_one():
    Y = np.c_[MODES[:, 1], 1e-6 * RNG.normal(size=(3000, 8))]
    model = HyperBFRegressor(16, metric="full", random_state=0).fit(X[:400], Y[:400])
    assert np.std(model.predict(X[400:])[:, 0] - Y[400:, 0]) < 0.004
