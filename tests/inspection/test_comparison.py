import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.dummy import DummyRegressor

import hbfast
from hbfast import plot
from hbfast.inspection.comparison import _is_beyond_luck


@pytest.fixture(scope="module")
def data():
    X = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (600, 4)), columns=list("abcd"))
    return X, np.tanh(5 * (X.a - X.b))


@pytest.fixture(scope="module")
def comparison(data):
    return hbfast.compare(*data, n_units=[2, 8], metrics=["global", "full"], others={"mean": DummyRegressor()})


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_hyperbf_is_set_against_plain_rbf_at_equal_units_and_parameters(comparison, data):
    table = comparison.to_dataframe()
    plain = table[table.model == "plain RBF"].set_index("n_units").test_error
    full = table[table.model == "HyperBF full"].iloc[-1]
    assert full.n_parameters == 8 * (4 + 10 + 1) + 1
    assert (full.plain_error_at_equal_units, full.plain_error_at_equal_parameters) == (plain[8], plain[24])
    assert full.test_error < plain.min()
    assert pd.isna(full.plain_units_to_match)
    round_units = table[table.model == "HyperBF global"].iloc[0]
    assert round_units.plain_units_to_match == plain.index[plain <= round_units.test_error].min()
    assert table.iloc[-1].test_error == pytest.approx(data[1].std(), rel=0.1)
    assert all(words in str(comparison) for words in ("over 480", "HyperBF beats plain RBF", "mean"))


def test_a_gap_that_luck_could_make_names_no_winner():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (100, 2))
    result = hbfast.compare(X, X[:, 0] + rng.normal(size=100), n_units=[4], metrics=["diag"])
    assert not result.is_clear
    assert result.verdict.startswith("HyperBF and plain RBF are level, as far as 20 test rows can show")


def test_a_useless_yardstick_casts_no_doubt_on_the_data(recwarn):
    X = np.random.default_rng(0).normal(size=(150, 12))
    result = hbfast.compare(X, X[:, 0] - X[:, 1], n_units=[1], metrics=["full"])
    assert result.is_clear
    assert [str(each.message) for each in recwarn] == []


def test_a_lead_on_every_row_is_clear_however_uneven():
    rng = np.random.default_rng(0)
    assert _is_beyond_luck(np.r_[1e6, np.ones(19)], rng)
    assert not _is_beyond_luck(np.r_[1e6, np.resize([1.0, -1.0], 19)], rng)
    assert not _is_beyond_luck(np.zeros(20), rng)


def test_text_targets_are_compared_by_error_rate(data):
    result = hbfast.compare(data[0], np.where(data[1] > 0, "a", "b"), n_units=[4], metrics=["diag"], max_rows=300)
    assert (result.measure, result.n_train, result.n_test) == ("error rate", 240, 60)
    assert max(entry.test_error for entry in result if entry.is_hyperbf) < 0.15


def test_numbers_held_as_objects_are_not_taken_for_classes(data):
    assert hbfast.compare(data[0][:50], data[1][:50].astype(object), n_units=4, metrics="diag").measure == "RMSE"


def test_ellipses_are_where_a_unit_falls_to_half_in_the_users_units():
    factor = [[[2, 0, 0], [1.5, 1, 0], [0.5, -1, 1]]]
    options = {"input_offset": [1e6, 0, 5], "input_transform": [0.01, 1, 20], "feature_names": list("abc")}
    net = hbfast.Network([[0.5, 1, -1]], factor, [1], **options)
    ax = plot.units(net, features=("c", 0))
    outlines = ax.collections[0]
    on_curve = (outlines.get_transform() - ax.transData).transform(outlines.get_paths()[0].vertices[:-1:3])
    X = np.column_stack([on_curve[:, 1], np.ones(len(on_curve)), on_curve[:, 0]])
    np.testing.assert_allclose(net.predict(X), 0.5, atol=1e-3)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("c", "a")


def test_above_hidden_layers_ellipses_are_where_a_unit_of_the_first_has_doubled():
    first = [[[2, 0.5], [-1, 1]]], [[0.3, -2]]
    net = hbfast.Network([[0.0]], 1.0, [1], metric="global", hidden=[first], input_transform=[0.01, 20])
    ax = plot.units(net)
    outlines = ax.collections[0]
    on_curve = (outlines.get_transform() - ax.transData).transform(outlines.get_paths()[0].vertices[:-1:3])
    np.testing.assert_allclose(net.transform(on_curve) + np.sqrt(3), 2, atol=1e-3)
    assert ax.get_title() == "the first hidden layer"


def test_each_picture_draws_its_numbers_on_the_given_axes(comparison, data):
    model = hbfast.HyperBFRegressor(8, random_state=0).fit(*data)
    axes = pyplot.subplots(5)[1]
    assert plot.loss_curve(model, ax=axes[0]).lines[0].get_ydata().tolist() == model.loss_curve_
    assert [bar.get_width() for bar in plot.feature_importances(model, ax=axes[1]).patches] == sorted(
        model.feature_importances_
    )
    assert len(plot.units(model, *data, ax=axes[2]).collections[1].get_paths()) == 8
    plain = [entry for entry in comparison if entry.model == "plain RBF"]
    assert list(plot.error_against_size(comparison, ax=axes[3]).lines[0].get_xdata()) == [
        entry.n_parameters for entry in plain
    ]
    times = plot.error_against_time(comparison, ax=axes[4]).lines[0].get_xdata()
    assert list(times) == sorted(entry.fit_seconds for entry in plain)
    assert all(ax.has_data() for ax in axes)
