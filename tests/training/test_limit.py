import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

import hbfast
from hbfast import HyperBFRegressor
from hbfast.data.dataset import Batch
from hbfast.data.scaled import Scaling
from hbfast.kernels.layout import ColumnMap
from hbfast.network.metrics import triangular
from hbfast.network.parameters import Parameters
from hbfast.training.limit.spikes import spikes_of
from hbfast.training.state import State

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def grid(*sizes):
    return np.stack(np.meshgrid(*(np.linspace(0, 1, size) for size in sizes)), axis=-1).reshape(-1, len(sizes))


def rise(X):
    return 300 + 100 * np.tanh(20 * (X[:, 0] - 0.3 - 0.4 * X[:, 1] ** 2))


def worst(model, X, y):
    return np.abs(model.predict(X) - y).max()


def limited(max_error, **options):
    return HyperBFRegressor(max_error=max_error, random_state=0, **options)


X = grid(60, 50)


def test_every_row_is_within_the_limit_and_a_looser_one_takes_fewer_units():
    loose, tight = (limited(limit).fit(X, rise(X)) for limit in (5, 0.5))
    between = np.random.default_rng(0).random((2000, 2))
    for model in (loose, tight):
        assert worst(model, X, rise(X)) == pytest.approx(model.max_error_)
        assert model.max_error_ <= model.max_error
        assert worst(model, between, rise(between)) < 1.5 * model.max_error
    assert loose.n_units_ < tight.n_units_ < len(X) / 30


def test_one_row_outside_the_sample_is_found_and_met(monkeypatch):
    monkeypatch.setattr(hbfast.tuning, "POOL_ROWS", 300)
    tip = np.linalg.norm(X - X[1234], axis=1)
    assert worst(limited(0.004).fit(X, tip), X, tip) <= 0.004


def test_it_is_repeated_by_its_plan_a_checkpoint_and_any_threads_and_is_saved(tmp_path):
    model = limited(2, n_threads=1, checkpoint=tmp_path / "run.npz").fit(X, rise(X))
    model.save(tmp_path / "model.npz")
    again, expected = hbfast.load(tmp_path / "model.npz"), model.predict(X)
    assert (again.max_error_, again.plan_.n_units) == (model.max_error_, model.n_units_)
    assert np.array_equal(again.predict_interval(X), model.predict_interval(X))
    for other in (HyperBFRegressor(plan=again.plan_, random_state=0, n_threads=2), model):
        assert np.array_equal(other.fit(X, rise(X)).predict(X), expected)


@pytest.mark.parametrize(("n_rows", "limit"), [(6, 1e-3), (200, 1e-6)])
def test_a_few_rows_and_a_tight_limit_are_met(n_rows, limit):
    x = grid(n_rows)
    assert worst(limited(limit).fit(x, np.sin(5 * x[:, 0])), x, np.sin(5 * x[:, 0])) <= limit


@pytest.mark.parametrize("options", [{"metric": "diag"}, {"metric": "tied"}, {"dtype": "float32"}], ids=str)
def test_outputs_share_the_limit_whatever_their_sizes_and_the_options(options):
    Y = np.c_[30 * np.sin(4 * X[:, 0]), X[:, 1] ** 2, 0 * X[:, 0]]
    assert worst(limited(0.1, **options).fit(X, Y), X, Y) <= 0.1


def test_it_holds_for_what_a_table_predicts():
    rng = np.random.default_rng(0)
    levels = rng.integers(30, size=1500)
    table, y = pd.DataFrame({"gas": [f"gas {level}" for level in levels], "t": rng.random(1500)}), np.sin(levels)
    assert worst(limited(0.03).fit(table, y := y + table.t**2), table, y) <= 0.03


def test_noise_is_not_chased_and_the_error_reached_is_told():
    y = np.sin(3 * X[:, 0]) + 0.1 * np.random.default_rng(0).normal(size=len(X))
    with pytest.warns(ConvergenceWarning, match="not met, and could be only by fitting noise") as caught:
        model = limited(0.1).fit(X, y)
    assert f"the worst error is {worst(model, X, y):.3g}" in str(caught[0].message)
    assert worst(model, X, np.sin(3 * X[:, 0])) < 0.1


@pytest.mark.parametrize("seed", range(4))
def test_a_few_rows_of_noise_are_told_from_a_few_exact_ones(seed):
    rng, x = np.random.default_rng(seed), grid(30)
    with pytest.warns(ConvergenceWarning, match="fitting noise"):
        HyperBFRegressor(max_error=0.01, random_state=seed).fit(rng.random((12, 2)), rng.normal(size=12))
    assert HyperBFRegressor(max_error=0.01, random_state=seed).fit(x, np.exp(3 * x[:, 0])).max_error_ <= 0.01


def test_wild_rows_are_not_fitted_in_silence():
    y = np.sin(3 * X[:, 0]) + (np.random.default_rng(0).random(len(X)) < 0.02)
    with pytest.warns(ConvergenceWarning, match="fitting noise|not met"):
        limited(0.05, effort=0.1).fit(X, y)


@pytest.mark.parametrize(("options", "advice"), [({"effort": 0.003}, "effort"), ({"n_units": 5}, "n_units")])
def test_a_limit_out_of_reach_is_told(options, advice):
    with pytest.warns(ConvergenceWarning, match=f"max_error=0.2 was not met: the worst error is .* Raise {advice}"):
        model = limited(0.2, **options).fit(X, rise(X))
    assert model.max_error_ == pytest.approx(worst(model, X, rise(X)))
    assert model.n_units_ == options.get("n_units", model.n_units_)


def test_what_could_not_keep_the_limit_is_refused():
    fitted = limited(50, warm_start=True).fit(X, rise(X))
    for action, message in [
        (limited(0).fit, "'max_error' parameter"),
        (limited(1, loss="huber").fit, "cannot go with loss='huber'"),
        (limited(1).partial_fit, "cannot be kept by partial_fit"),
        (fitted.fit, "cannot be kept by a warm start"),
    ]:
        with pytest.raises(ValueError, match=message):
            action(X, rise(X))
    assert fitted.set_params(max_error=None).fit(X, rise(X)).max_error_ is None


def flame(X):
    """Many outputs with a kink across the fine axis, which is sharpest at one edge."""
    bend = np.hypot(X[:, 0] - 0.37, 0.003 + 0.04 * X[:, 1])
    return np.c_[bend, X[:, 0], np.exp(X[:, 1]), bend * X[:, 1]] @ np.random.default_rng(0).normal(0, 12, (4, 24))


@pytest.mark.parametrize("seed", range(4))
def test_a_table_of_many_outputs_has_no_spike_between_its_rows(seed):
    X, between = grid(50, 12), grid(246, 56)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = HyperBFRegressor(max_error=0.01, effort=0.02, random_state=seed).fit(X, flame(X))
    assert worst(model, between, flame(between)) < 3  # about twice the change from row to row


@pytest.mark.parametrize("seed", range(6))
def test_there_is_no_ringing_beside_a_jump(seed):
    X, between = grid(30, 30), grid(146, 88)
    model = HyperBFRegressor(max_error=0.02, random_state=seed).fit(X, (X[:, 0] > 0.5) + X[:, 1])
    beside = between[np.abs(between[:, 0] - 0.5) > 0.5 / 29]
    assert worst(model, beside, (beside[:, 0] > 0.5) + beside[:, 1]) < 0.48


@pytest.mark.parametrize("n_dims", [1, 2, 3])
def test_a_needle_of_any_shape_is_found_anywhere_between_the_rows(n_dims):
    rng, X = np.random.default_rng(n_dims), grid(*[20, 5, 7][:n_dims])
    plan, rows = limited(9).fit(X, X[:, 0]).plan_, Batch(X, X[:, :1], None)
    scaling = Scaling(ColumnMap.identity(n_dims), ColumnMap.identity(1))
    for _ in range(30):
        sizes, place = np.r_[1e5, 10 ** rng.uniform(0, 5, n_dims - 1)], rng.random((1, n_dims))
        factors = triangular((sizes[:, None] * np.linalg.qr(rng.normal(size=(n_dims, n_dims))).Q)[None])
        for height, expected in ((1.0, True), (0.005, False)):
            units = Parameters(place, factors, np.array([[height]]), np.zeros(1), np.full((n_dims, 1), 50.0))
            assert bool(len(spikes_of(State(scaling=scaling, parameters=units), plan, rows, 0.01, rng).X)) == expected


@pytest.mark.parametrize("shape", [(25, 30), (300, 20)], ids=str)
def test_a_plane_on_few_rows_of_many_features_is_not_taken_for_spikes(shape):
    X = np.random.default_rng(0).random(shape)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # that held-out rows are missed
        assert worst(limited(0.01).fit(X, X.sum(axis=1)), X, X.sum(axis=1)) <= 0.01


def test_a_tied_metric_grows_out_of_a_stall():
    X = np.random.default_rng(0).uniform(-1, 1, (600, 6))
    y = np.sin(2 * X[:, 0] * X[:, 1] + X[:, 2]) + X[:, 3]
    for seed in (0, 6):
        assert (
            HyperBFRegressor(metric="tied", max_error=0.3, effort=0.05, random_state=seed).fit(X, y).max_error_ <= 0.3
        )
