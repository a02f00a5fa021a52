"""What the search finds, and what the fitted model says of it."""

from dataclasses import replace

import numpy as np
import pytest

import hbfast
from hbfast import HyperBFClassifier, HyperBFRegressor, RBFRegressor
from hbfast.cli.main import main


def rmse(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2))


@pytest.fixture(scope="module")
def smooth():
    X = np.random.default_rng(0).uniform(-1, 1, (14_000, 6))
    y = np.sin(3 * X[:, 0] * X[:, 1] + X[:, 2:].sum(axis=1))
    return X[:12_000], y[:12_000], X[12_000:], y[12_000:]


@pytest.fixture(scope="module")
def layered(smooth):
    return HyperBFRegressor(effort=0.15, random_state=0).fit(*smooth[:2])


def test_layers_win_on_a_smooth_function_of_several_variables_unless_ruled_out(smooth, layered):
    X, y, T, truth = smooth
    classic = HyperBFRegressor(effort=0.15, hidden=(), random_state=0).fit(X, y)
    assert layered.network_.hidden and not classic.network_.hidden
    assert rmse(layered.predict(T), truth) < 0.6 * rmse(classic.predict(T), truth)


def test_a_network_that_outgrows_its_trials_reports_its_own_error(smooth, layered):
    *_, T, truth = smooth
    error = rmse(layered.predict(T), truth)
    of_trials = truth.std() * min(result["validation_loss"] for result in layered.search_results_) ** 0.5
    assert error / 3 < layered.validation_error_ < 3 * error < of_trials / 5  # such errors have heavy tails


def test_a_plan_with_held_out_rows_repeats_its_fit_and_its_error(smooth, layered):
    again = HyperBFRegressor(plan=layered.plan_, random_state=0).fit(*smooth[:2])
    np.testing.assert_array_equal(again.predict_interval(smooth[2]), layered.predict_interval(smooth[2]))
    assert again.validation_error_ == layered.validation_error_


@pytest.mark.parametrize(
    "model", [HyperBFRegressor(effort=0.3), RBFRegressor(), RBFRegressor(centers="all", metric="diag")], ids=str
)
def test_a_plan_gets_error_bars_that_suit_the_new_rows(wave, model):
    X, y, T, truth = wave
    noisier, new = (each + 0.3 * np.random.default_rng(len(each)).normal(size=len(each)) for each in (y, truth))
    follower = type(model)(plan=model.set_params(random_state=0).fit(X, y).plan_, random_state=0).fit(X, noisier)
    low, high = follower.predict_interval(T).T
    assert 0.83 < np.mean((low <= new) & (new <= high)) < 0.97
    assert follower.validation_error_ == pytest.approx(rmse(follower.predict(T), new), rel=0.2)


def test_a_projection_is_found_among_many_columns_though_no_one_of_them_shows_it():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(7000, 40))
    a, b = (X @ rng.normal(size=(40, 2)) / 6).T
    model = HyperBFRegressor(effort=0.3, random_state=0).fit(X[:6000], (np.sin(2 * a) * b)[:6000])
    assert model.plan_.n_components and model.score(X[6000:], (np.sin(2 * a) * b)[6000:]) > 0.95


def test_a_linear_model_is_tried_on_thousands_of_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(350, 10)) @ rng.normal(size=(10, 2500)) + rng.normal(size=(350, 2500))
    y = X @ rng.normal(size=2500)
    assert HyperBFRegressor(effort=0.7, random_state=0).fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.8


@pytest.mark.parametrize("kind", ["kriging", "linear"])
def test_a_closed_form_fit_reports_no_steps_and_its_own_units(kind):
    X = np.random.default_rng(0).random((60, 2))
    y = np.exp(X[:, 0] * X[:, 1]) if kind == "kriging" else X @ [1, 2]
    model = HyperBFRegressor(random_state=0).fit(X, y)
    plan, n_units = model.plan_, 60 * (kind == "kriging")
    assert (model.solver_, plan.solver, plan.n_steps, plan.n_units) == ("direct", "direct", 0, n_units)
    assert HyperBFRegressor(5, plan=plan, random_state=0).fit(X, y).n_units_ == 5
    assert HyperBFRegressor(plan=plan).partial_fit(X, y).solver_ == "adam"


def test_kriging_of_a_small_design_reports_the_error_of_all_its_rows():
    ratios = []
    for seed in range(3):
        X = np.random.default_rng(seed).random((1080, 4))
        y = np.exp(X[:, 0] * X[:, 1]) + np.sin(3 * X[:, 2]) * X[:, 3]
        model = HyperBFRegressor(effort=0.3, random_state=0).fit(X[:80], y[:80])
        ratios.append(model.validation_error_ / rmse(model.predict(X[80:]), y[80:]))
    assert 0.7 < np.prod(ratios) ** (1 / 3) < 1.3


def test_kriging_goes_on_with_a_sample_where_the_rows_are_too_many():
    X = np.random.default_rng(0).random((7000, 3))
    y = np.exp(X[:, 0] * X[:, 1]) + np.sin(3 * X[:, 2])
    model = HyperBFRegressor(effort=0.1, random_state=0).fit(X[:6000], y[:6000])
    assert model.n_units_ < 3000 and rmse(model.predict(X[6000:]), y[6000:]) < 1e-5


class TestPrivacy:
    @staticmethod
    def n_readable(path, X):
        """Of the rows, from the centres or from what the error bars keep."""
        model, found = hbfast.load(path), []
        found.append((model.network_.transform(X), model.network_.centers))
        if bars := getattr(model, "error_bars_", None):
            found.append((bars.remoteness.inputs.apply(X), bars.remoteness.nodes))
        return sum(np.sum(np.abs(rows[:, None] - kept).max(axis=2).min(axis=1) < 1e-6) for rows, kept in found)

    @pytest.mark.parametrize("kind", [HyperBFRegressor, RBFRegressor, hbfast.RBFClassifier, HyperBFClassifier])
    @pytest.mark.parametrize("noise", [0.1, 3])
    @pytest.mark.filterwarnings("ignore:The model does no better")
    def test_no_row_of_noisy_data_is_saved(self, kind, noise, tmp_path):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(150, 3))
        y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + noise * rng.normal(size=150)
        model = kind(random_state=0, **{"effort": 0.4} if hasattr(kind, "partial_fit") else {})
        model.fit(X, y > 0 if hasattr(kind, "predict_proba") else y).save(tmp_path / "model.npz")
        assert self.n_readable(tmp_path / "model.npz", X) == 0 and not model.network_.centers_are_rows

    @pytest.mark.parametrize("model", [HyperBFRegressor(effort=0.4), RBFRegressor()], ids=str)
    def test_a_model_with_a_unit_on_each_row_says_so(self, model, tmp_path, capsys):
        X = np.random.default_rng(0).random((60, 2))
        model.set_params(random_state=0).fit(X, np.exp(X[:, 0] * X[:, 1])).save(path := tmp_path / "model.npz")
        assert self.n_readable(path, X) >= 60
        assert main(["info", str(path)]) == 0 and "holds training rows" in capsys.readouterr().out
        assert "centres are the training rows" in hbfast.export_c(hbfast.Network.load(path), tmp_path)[0].read_text()

    @pytest.mark.parametrize("phase", [0.5, 2.0])
    def test_few_exact_rows_are_not_taken_for_noise_since_their_ends_are_hard_to_predict(self, phase):
        X, queries = np.linspace(0, 10, 9)[:, None], np.linspace(0, 10, 99)[:, None]
        model = RBFRegressor(random_state=0).fit(X, np.sin(X[:, 0] + phase))
        assert model.score(queries, np.sin(queries[:, 0] + phase)) > 0.99


def test_rare_words_are_not_scaled_up_for_a_linear_term():
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((1500, 300)) < np.geomspace(0.3, 0.002, 300))
    model = HyperBFClassifier(effort=0.1, random_state=0).fit(X[:500], (X[:, :40] @ rng.normal(size=40) > 0)[:500])
    assert len(set(model.network_.input_transform.round(9)) - {0}) == 1


@pytest.mark.parametrize(
    "options", [{"max_iter": 1}, {"learning_rate": 1e-4}, {"solver": "gd", "max_iter": 20}], ids=str
)
@pytest.mark.filterwarnings("ignore:The model does no better")
def test_the_error_is_that_of_the_run_that_the_user_set(wave, options):
    X, y, T, truth = wave
    model = HyperBFRegressor(effort=0.15, random_state=0, **options).fit(X, y)
    assert model.validation_error_ == pytest.approx(rmse(model.predict(T), truth), rel=0.25)


def test_another_effort_keeps_a_closed_form_plan():
    X = np.random.default_rng(0).random((60, 2))
    model = HyperBFRegressor(effort=0.4, random_state=0).fit(X, y := np.exp(X[:, 0] * X[:, 1]))
    np.testing.assert_array_equal(HyperBFRegressor(plan=model.plan_, effort=2).fit(X, y).predict(X), model.predict(X))


def test_a_plan_of_layers_streams_and_gives_way_to_options_for_one_layer(smooth, layered):
    X, y, plan = smooth[0][:300], smooth[1][:300], replace(layered.plan_, n_members=2)
    assert HyperBFRegressor(plan=plan).partial_fit(X, y).partial_fit(X, y).network_.hidden
    for options in ({"metric": "diag"}, {"solver": "lbfgs", "max_iter": 30}, {"feature_alpha": 0.2}):
        assert not HyperBFRegressor(plan=plan, **options).fit(X, y).network_.hidden


def test_units_on_the_places_of_replicates_or_left_at_their_start_are_told():
    rng = np.random.default_rng(0)
    X = rng.random((50, 4)).repeat(3, axis=0)
    for model in RBFRegressor(), HyperBFRegressor(8, metric="diag", fixed="centers"):
        assert model.fit(X, X[:, 0] + 0.1 * rng.normal(size=150)).network_.centers_are_rows


def test_exact_rows_do_not_get_so_many_units_that_their_penalties_stay_on():
    X = np.random.default_rng(0).random((3000, 2))
    y = np.tanh(20 * (X[:, 1] - 0.5 - 0.2 * np.sin(6 * X[:, 0])))
    model = HyperBFRegressor(metric="full", effort=0.6, random_state=0).fit(X[:1500], y[:1500])
    assert np.std(model.predict(X[1500:]) - y[1500:]) < 0.003 and model.alpha_ < 1e-3
