"""Estimators from files of each format. `tests/network` has the files, and tests their networks."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from sklearn.base import clone

import hbfast

FILES = Path(__file__).parents[1] / "network"
X = np.random.default_rng(0).uniform(-1, 1, (400, 3))
Y = np.sin(3 * X[:, 0]) + X[:, 1] ** 2 + 0.05 * np.random.default_rng(1).normal(size=400)


@pytest.mark.parametrize("name", ["regressor", "classifier", "plain", "unscaled", "table_regressor", "table_plain"])
def test_format_1_keeps_every_attribute_and_gains_a_plan(name, tmp_path):
    with np.load(FILES / "format_1" / f"{name}.npz") as arrays:
        saved = json.loads(arrays["header"].item())["estimator"]
    hbfast.load(FILES / "format_1" / f"{name}.npz").save(tmp_path / "again.npz")
    model = hbfast.load(tmp_path / "again.npz")
    assert saved["fitted"].keys() < vars(model).keys()
    plain_values = {
        key: value for key, value in (saved["fitted"] | saved["parameters"]).items() if not isinstance(value, dict)
    }
    assert {key: getattr(model, key) for key in plain_values} == plain_values
    assert (model.plan_.n_units, model.plan_.metric, model.plan_.alpha) == (
        model.n_units_,
        model.network_.metric,
        model.alpha_,
    )


def test_a_model_of_format_1_trains_further_and_lends_its_plan():
    model = hbfast.load(FILES / "format_1" / "unscaled.npz").set_params(warm_start=True)
    assert model.score(1e4 * X, Y) == pytest.approx(0.9954835696400735, rel=1e-9)
    assert clone(model).set_params(plan=model.plan_).fit(1e4 * X, Y).score(1e4 * X, Y) > 0.99
    for train in (model.partial_fit, model.fit, model.fit, model.fit, model.partial_fit):
        assert train(1e4 * X, Y).score(1e4 * X, Y) > 0.99
    classifier = hbfast.load(FILES / "format_1" / "classifier.npz")
    labels = classifier.predict(X)
    assert classifier.partial_fit(X, labels, sample_weight=np.full(400, 1e-9)).score(X, labels) > 0.95


def test_a_barely_trained_stream_and_a_single_unit_of_format_1_go_on_learning():
    stream, line = (hbfast.load(FILES / "format_1" / f"{name}.npz") for name in ("stream", "one_unit"))
    for _ in range(60):
        stream.partial_fit(X, Y)
    assert stream.score(X, Y) > 0.97
    assert line.partial_fit(X, X @ [1, 2, 3]).score(X, X @ [1, 2, 3]) > 0.999
    assert line.plan_.fixed == ("metrics",)


@pytest.mark.parametrize("name", ["regressor", "classifier", "plain", "blend", "spline"])
def test_files_of_format_2_always_load_and_train_further(name):
    model = hbfast.load(FILES / "format_2" / f"{name}.npz")
    expected = json.loads((FILES / "format_2" / "expected.json").read_text())[name]
    np.testing.assert_allclose(model.network_.predict(X[:3]), expected, rtol=1e-9)
    targets = Y > 0 if name == "classifier" else Y
    assert type(model)(plan=model.plan_, random_state=0).fit(X, targets).score(X, targets) > 0.9
    assert not hasattr(model, "partial_fit") or model.partial_fit(X, targets).score(X, targets) > 0.8


def test_an_encoder_of_format_2_always_loads():
    model, saved = (
        hbfast.load(FILES / "format_2" / "table.npz"),
        json.loads((FILES / "format_2" / "table.json").read_text()),
    )
    assert {type(each).__name__ for each in model.plan_.inputs} == {
        "Value",
        "Gap",
        "Compressed",
        "Indicators",
        "Cycle",
        "Effect",
    }
    np.testing.assert_allclose(model.predict(pa.table(saved["rows"])), saved["expected"], rtol=1e-9)


def test_a_model_of_release_0_2_0_reads_a_date_with_points_day_first():
    model = hbfast.load(FILES / "format_2" / "dates_with_points.npz")  # of the days since 1 January 2022
    assert model.predict(pa.table({"day": ["05.03.22"]})) == pytest.approx([63], abs=0.1)


@pytest.mark.parametrize("name", ["noisy_bars", "exact_bars"])
def test_error_bars_of_format_2_always_load(name):
    model = hbfast.load(FILES / "format_2" / f"{name}.npz")
    saved = json.loads((FILES / "format_2" / "error_bars.json").read_text())[name]
    np.testing.assert_allclose(model.predict(saved["rows"], return_std=True), saved["with_std"], rtol=1e-6)
    np.testing.assert_allclose(model.predict_interval(saved["rows"]), saved["intervals"], rtol=1e-6)


@pytest.fixture
def edited(tmp_path):
    """Load a model after a change to the estimator in its header."""
    hbfast.HyperBFRegressor(4, metric="diag", max_iter=1).fit(X, Y).save(tmp_path / "model.npz")

    def load(change):
        arrays = dict(np.load(tmp_path / "model.npz"))
        header = json.loads(arrays["header"].item())
        change(header["estimator"])
        np.savez(tmp_path / "edited.npz", **arrays | {"header": np.array(json.dumps(header).encode())})
        return hbfast.load(tmp_path / "edited.npz")

    return load


@pytest.mark.parametrize(
    "change",
    [
        lambda saved: saved.update(later=1),
        lambda saved: saved["parameters"].update(later=1),
        lambda saved: saved["fitted"].update(encoder_={"record": ["later", {}]}),
        lambda saved: saved["fitted"]["plan_"]["record"][1].update(later=1),
    ],
)
def test_what_a_later_release_adds_is_never_passed_over(edited, change):
    with pytest.raises(ValueError, match="'later', that this release does not know, so upgrade hbfast"):
        edited(change)


def test_a_field_that_an_earlier_release_lacked_takes_its_default(edited):
    assert edited(lambda saved: saved["fitted"]["plan_"]["record"][1].pop("n_members")).plan_.n_members == 1
