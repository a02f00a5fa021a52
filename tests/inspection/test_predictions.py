import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from hbfast import HyperBFRegressor, RBFClassifier, RBFRegressor, plot


@pytest.fixture(autouse=True)
def closing():
    yield
    pyplot.close("all")


def test_a_slice_draws_the_prediction_in_its_interval(wave):
    X, y, *_ = wave
    model = RBFRegressor(16, random_state=0).fit(X, np.c_[y, 2 * y])
    ax = plot.slice_along(model, 1, at=[[0.3, 9, -0.2]], coverage=0.8, output=1)
    steps, drawn = ax.lines[0].get_data()
    line = np.c_[np.full(len(steps), 0.3), steps, np.full(len(steps), -0.2)]
    band, ends = ax.collections[0].get_paths()[0].vertices[:, 1], model.predict_interval(line, 0.8)[:, 1]
    assert steps[0] < X[:, 1].min() < X[:, 1].max() < steps[-1]
    assert np.array_equal(drawn, model.predict(line)[:, 1])
    assert set(band) == set(ends.ravel())


def test_a_slice_of_a_table_holds_the_commonest_level(wave):
    X, y, *_ = wave
    table = pd.DataFrame({"kind": np.where(X[:, 1] > 0.5, "a", "b"), "$x^": X[:, 0]})
    model = HyperBFRegressor(4, metric="diag", random_state=0).fit(table, y)
    ax = plot.slice_along(model, "$x^", table, y)
    steps, drawn = ax.lines[0].get_data()
    ax.figure.canvas.draw()
    assert np.array_equal(drawn, model.predict(pd.DataFrame({"kind": "b", "$x^": steps})))
    for arguments, message in [(("kind", table), "numeric column"), (("$x^",), "X is needed")]:
        with pytest.raises(ValueError, match=message):
            plot.slice_along(model, *arguments)


def test_predictions_stand_against_their_targets(wave):
    X, y, T, truth = wave
    model = RBFRegressor(16, random_state=0).fit(X, y)
    dots = plot.predicted_against_true(model, T, truth).collections[0].get_offsets()
    assert sorted(dots.tolist()) == sorted(np.c_[truth, model.predict(T)].tolist())
    with pytest.raises(ValueError, match="fitted regressor"):
        plot.predicted_against_true(RBFClassifier(4).fit(X, y > 0), T, truth)


def test_many_units_are_dots_but_for_the_strongest_and_colours_have_a_bar(wave):
    X, y, *_ = wave
    model = HyperBFRegressor(200, metric="diag", max_iter=2, random_state=0).fit(X, y)
    ax = plot.units(model, X, np.where(y > 0, "up", "down"))
    assert [len(ax.collections[1].get_paths()), len(ax.lines[1].get_xdata())] == [40, 160]
    assert [label.get_text() for label in ax.figure.axes[1].get_yticklabels()] == ["down", "up"]
    assert plot.units(model, X, y).figure.axes[1].get_ylim() == (y.min(), y.max())
