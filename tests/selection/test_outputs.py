"""Many outputs, and unequal ones."""

import numpy as np
import pytest

from hbfast import HyperBFRegressor, RBFRegressor
from hbfast.data.dataset import Dataset
from hbfast.selection.budget import Budget, usual_work
from hbfast.selection.options import HyperBFOptions, unsearched_plan
from hbfast.selection.outputs import outputs_for
from hbfast.selection.signal import output_emphasis
from hbfast.training.resources import Resources

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (3000, 2))
MODES = np.c_[np.sin(2 * X[:, 0]), X[:, 0] * X[:, 1], np.cos(3 * X[:, 1])]
FIELD = 7 + MODES @ RNG.normal(size=(3, 300))
OPTIONS = HyperBFOptions(n_units=64, metric="full")


def n_trained(Y):
    dataset, plan = Dataset(X, Y), unsearched_plan(HyperBFOptions(), *X.shape)
    emphasis = output_emphasis(dataset, OPTIONS, Budget(usual_work(dataset), dataset, Resources()), Resources())
    return outputs_for(dataset, plan, emphasis, Resources()).dataset.n_outputs


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_field_trains_as_its_few_modes_and_comes_back_whole(noise):
    Y = FIELD + noise * RNG.normal(size=FIELD.shape)
    assert 3 <= n_trained(Y) <= (30 if noise else 3)
    model = HyperBFRegressor(effort=0.3, random_state=0).fit(X[:500], Y[:500])
    assert np.std(model.predict(X[500:]) - FIELD[500:]) < 0.02
    assert model.validation_error_ == pytest.approx(noise, abs=0.01)


def test_outputs_that_share_no_modes_all_train():
    assert n_trained(np.sin(X @ RNG.normal(size=(2, 20)) * 8)) == 20


def test_what_happens_in_a_few_rows_is_not_lost_to_the_modes():
    Y = FIELD.copy()
    Y[[1, 2], :150] += 5
    assert n_trained(Y) > 3


@pytest.mark.parametrize("size", [1e-6, 1e3])
def test_outputs_of_pure_noise_are_left_to_their_means_and_spoil_no_other(size):
    Y = np.c_[size * (5 + np.random.default_rng(0).normal(size=(3000, 3))), MODES[:, 1]]
    with pytest.warns(UserWarning, match=r"constant on the columns 0, 1, 2 of y"):
        model = HyperBFRegressor(16, metric="full", random_state=0).fit(X[:200], Y[:200])
    predicted = model.predict(X[200:])
    assert np.std(predicted[:, 3] - Y[200:, 3]) < 0.004
    np.testing.assert_allclose(predicted[:, :3], np.tile(Y[:200, :3].mean(axis=0), (2800, 1)))
    with pytest.warns(UserWarning, match="when the plan was made.* fit without the plan"):
        again = HyperBFRegressor(plan=model.plan_, random_state=0).fit(X[:200], Y[:200])
    np.testing.assert_array_equal(again.predict(X[200:]), predicted)


def test_error_bars_hold_an_output_of_pure_noise():
    Y = np.c_[MODES[:, 1] + 0.01 * RNG.normal(size=3000), 50 * RNG.normal(size=3000)]
    with pytest.warns(UserWarning, match="predicted by its mean"):
        model = HyperBFRegressor(effort=0.2, random_state=0).fit(X[:400], Y[:400])
    np.testing.assert_allclose(np.median(model.predict(X[400:], return_std=True)[1], axis=0), [0.01, 50], rtol=0.3)
    assert model.validation_error_ == pytest.approx(50 / 2**0.5, rel=0.15)


@pytest.mark.parametrize("model", [HyperBFRegressor(24, metric="full", solver="adam"), RBFRegressor(64)], ids=str)
def test_the_units_of_an_output_do_not_change_the_fit(model):
    X = np.random.default_rng(1).uniform(-1, 1, (2000, 6))
    Y = np.c_[X[:, 1] + X[:, 2] ** 2, np.sin(5 * X[:, 0]) * np.cos(3 * X[:, 3])]
    Y += 0.03 * np.random.default_rng(2).normal(size=Y.shape)
    model.set_params(random_state=0)
    same, other = (model.fit(X[:1500], Y[:1500] * units).predict(X[1500:]) / units for units in (1, [2**10, 2**-10]))
    np.testing.assert_allclose(other, same, atol=1e-6)
    assert isinstance(model, RBFRegressor) or np.std(other[:, 1] - Y[1500:, 1]) < 0.15


def test_a_hard_output_in_small_units_is_not_lost_among_the_modes_of_a_field():
    X = np.random.default_rng(1).uniform(-1, 1, (2000, 4))
    field = np.c_[X[:, 1] + X[:, 2] ** 2, X[:, 0] * X[:, 1]] @ np.random.default_rng(2).normal(size=(2, 30))
    Y = np.c_[field, 1e-6 * np.sin(5 * X[:, 0]) * np.cos(3 * X[:, 3])]
    model = HyperBFRegressor(32, metric="full", solver="adam", random_state=0).fit(X[:1500], Y[:1500])
    assert np.all(np.std(model.predict(X[1500:]) - Y[1500:], axis=0) < 0.1 * Y.std(axis=0))
