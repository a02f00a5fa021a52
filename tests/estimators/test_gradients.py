"""Fitting given gradients, and giving them back."""

import numpy as np
import pandas as pd
import pytest
from oracle import assert_close

import hbfast
from hbfast import HyperBFClassifier, HyperBFRegressor, RBFRegressor

UNITS = np.array([1e3, 1, 1e-4])


def f(X):
    a, b, c = (X / UNITS).T
    return 50 * np.sin(2 * a * b + c) * np.exp(b / 2)


def gradient(X):
    return np.stack([f(X + 1e-30j * step).imag / 1e-30 for step in np.eye(3)], axis=1)


def drawn(n_rows, seed=0):
    X = UNITS * np.random.default_rng(seed).uniform(-1, 1, (n_rows, 3))
    return X, f(X), gradient(X)


def errors(model):
    """Of the values and of the Jacobian, over their spreads."""
    X, y, G = drawn(1000, 9)
    return np.array(
        [np.std(model.predict(X) - y) / y.std(), np.std(UNITS * (model.jacobian(X) - G)) / np.std(UNITS * G)]
    )


def sized(**options):
    return HyperBFRegressor(16, metric="full", random_state=0, **options)


@pytest.fixture(scope="module")
def kriged():
    X, y, G = drawn(30)
    return HyperBFRegressor(random_state=0).fit(X, y, gradients=G)


def test_a_small_design_is_kriged_through_its_gradients(kriged):
    X, y, _ = drawn(30)
    assert any(each["share"] and "with gradients" in each["candidate"] for each in kriged.search_results_)
    assert (errors(kriged) < errors(HyperBFRegressor(random_state=0).fit(X, y)) / 4).all()


def test_its_plan_repeats_it_and_it_is_saved_and_trained_further(kriged, tmp_path):
    X, y, G = drawn(30)
    kriged.save(tmp_path / "model.npz")
    again = hbfast.load(tmp_path / "model.npz")
    followed = HyperBFRegressor(plan=again.plan_, random_state=0).fit(X, y, gradients=G)
    assert np.array_equal(followed.predict(X), kriged.predict(X))
    X, y, G = drawn(300, 1)
    assert (errors(again.set_params(warm_start=True).fit(X, y, gradients=G)) < errors(kriged)).all()


def test_one_wild_gradient_does_not_hide_which_candidate_is_best():
    X, y, G = drawn(60)
    G[0, 1] = -99999
    assert errors(HyperBFRegressor(random_state=0).fit(X, y, gradients=G))[0] < 0.2


def test_outputs_may_differ_in_what_is_known():
    X, y, G = drawn(25)
    given = np.stack([G, -2 * G], axis=1)
    given[:, 0, 1] = given[::2, 1] = np.nan
    model, (T, truth, _) = HyperBFRegressor(random_state=0).fit(X, np.c_[y, -2 * y], gradients=given), drawn(500, 9)
    assert model.jacobian(T).shape == (500, 2, 3)
    assert model.score(T, np.c_[truth, -2 * truth]) > 0.98


@pytest.mark.parametrize(
    "options", [{}, {"solver": "lbfgs", "max_iter": 300}, {"solver": "lm", "max_iter": 30}], ids=str
)
def test_each_solver_gains_from_them_though_half_are_unknown(options):
    ratios = []
    for X, y, G in (drawn(100, seed) for seed in range(3)):  # any one fit may end in a poor minimum
        G[np.random.default_rng(1).random(G.shape) < 0.5] = np.nan
        ratios.append(errors(sized(**options).fit(X, y, gradients=G)) / errors(sized(**options).fit(X, y)))
    assert (np.median(ratios, axis=0) < 0.7).all()


def test_exact_gradients_make_up_for_noisy_targets_and_noisy_ones_do_little_harm():
    X, y, G = drawn(1000)
    rng = np.random.default_rng(1)
    noisy_y, noisy_G = y + 5 * rng.normal(size=1000), G + 2 * G.std(axis=0) * rng.normal(size=G.shape)
    assert (errors(sized().fit(X, noisy_y, gradients=G)) < 0.5 * errors(sized().fit(X, noisy_y))).all()
    assert (errors(sized().fit(X, y, gradients=noisy_G)) < 2 * errors(sized().fit(X, y))).all()


def test_gradients_on_disk_are_read_in_windows_with_their_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("hbfast.data.passes.WINDOW_BYTES", 50_000)
    X, y, G = drawn(4000)
    weights = np.arange(4000) % 5 > 0
    np.save(tmp_path / "G.npy", np.where(weights[:, None], G, 1e9))
    mapped = np.load(tmp_path / "G.npy", mmap_mode="r")
    one, two = (sized(n_threads=count, max_iter=20).fit(X, y, weights, gradients=mapped) for count in (1, 2))
    assert np.array_equal(one.predict(X), two.predict(X))
    assert errors(one)[1] < 0.8 * errors(sized(max_iter=20).fit(X, y, weights))[1]


def test_none_known_is_none_given_and_a_frames_columns_go_by_name():
    X, y, G = drawn(100)
    assert np.array_equal(sized().fit(X, y, gradients=np.nan * G).predict(X), sized().fit(X, y).predict(X))
    X, G = (pd.DataFrame(each, columns=list("abc")) for each in (X, G))
    assert np.array_equal(*(sized().fit(X, y, gradients=each).predict(X) for each in (G, G[list("cab")])))


def test_faulty_gradients_are_refused_with_the_cause():
    X, y, G = drawn(200)
    for faulty, message in [
        (-G, r"gradients disagree with y.* -(1|0\.9).*a force is minus"),
        (G * [1, 1, 57.3], r"follows 0\.01\d* times the gradient by column 2"),
        (G * UNITS, "disagree with y"),
        (0 * G, "all zero"),
        (G.T, r"shape \(200, 3\).*not \(3, 200\)"),
        (G[1:], r"shape \(200, 3\)"),
        (np.where(np.arange(200)[:, None] == 41, [0, np.inf, 0], G), r"infinity for column 1 \(first at row 41\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            sized().fit(X, y, gradients=faulty)
    for model, table, targets, message in [
        (sized(), X, 0 * y, "y is constant"),
        (HyperBFClassifier(), X, y > 0, "need a regressor"),
        (sized(loss="quantile"), X, y, "need a regressor with"),
        (sized(basis=hbfast.Basis(np.exp, np.exp)), X, y, "second derivative"),
        (sized(), np.where(X > 900, np.nan, X), y, "without gaps"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(table, targets, gradients=G)


def test_true_gradients_beside_a_jump_or_a_fine_ripple_are_taken():
    X = np.random.default_rng(0).uniform(-1, 1, (60, 2))
    jump = sized().fit(X, np.sign(X[:, 0]) - 0.1 * X[:, 0], gradients=np.tile([-0.1, 0], (60, 1)))
    ripple = sized().fit(X, X[:, 0] + 0.01 * np.sin(99 * X[:, 1]), gradients=np.c_[np.ones(60), np.cos(99 * X[:, 1])])
    assert jump.score(X, np.sign(X[:, 0])) > 0.7
    assert ripple.score(X, X[:, 0]) > 0.99


@pytest.mark.parametrize("model", [RBFRegressor(12), HyperBFRegressor(4, metric="full", loss="poisson")], ids=str)
def test_the_jacobian_of_a_table_is_that_of_predict_by_its_own_columns(model):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.uniform(0, 30, 400), "D")
    table = pd.DataFrame(
        {"a": rng.normal(size=400), "kind": rng.choice(list("xy"), 400), "b": rng.lognormal(0, 2, 400)}
    )
    table = table.assign(day=days, a=table.a.where(table.index != 0))
    y = 4 + np.sin(table.a.fillna(0)) + np.tanh(table.b) + np.sin(2 * np.pi * table.day.dt.hour / 24)
    found, rows = model.set_params(random_state=0).fit(table, y).jacobian(table[:20]), table[1:20]
    assert np.isnan(found).sum(axis=0).tolist() == [1, 20, 0, 0]
    for place, step, size in ((0, 1e-6, 1e-6), (2, 1e-6, 1e-6), (3, pd.Timedelta(1, "s"), 1 / 86400)):
        name = table.columns[place]
        ends = [model.predict(rows.assign(**{name: rows[name] + sign * step})) for sign in (1, -1)]
        assert_close(found[1:, place], np.subtract(*ends) / (2 * size), 1e-4)


def test_a_plan_of_kriging_without_gradients_refuses_them_and_one_with_them_repeats():
    X = np.random.default_rng(0).uniform(-1, 1, (20, 2))
    y, G = np.sin(3 * X[:, 0]) * X[:, 1], np.c_[3 * np.cos(3 * X[:, 0]) * X[:, 1], np.sin(3 * X[:, 0])]
    without, given = (HyperBFRegressor(random_state=0).fit(X, y, gradients=each) for each in (None, G))
    with pytest.raises(ValueError, match="chosen without gradients"):
        HyperBFRegressor(plan=without.plan_).fit(X, y, gradients=G)
    again = HyperBFRegressor(plan=given.plan_, random_state=0).fit(X, y, gradients=G)
    np.testing.assert_array_equal(again.predict(X / 2), given.predict(X / 2))
