"""Frames of each library, as they reach an estimator."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hbfast import RBFRegressor

pytestmark = pytest.mark.filterwarnings("error")


def fitted(X, y):
    return RBFRegressor(4, basis="gaussian", linear=True, width=1.0, alpha=1e-3, random_state=0).fit(X, y)


def test_column_names_that_mix_text_and_numbers_are_refused(wave):
    mixed = pd.DataFrame(wave[0], columns=["a", 0, "b"])
    named = mixed.set_axis(mixed.columns.astype(str), axis=1)
    model = fitted(named, wave[1])
    assert model.feature_names_in_.tolist() == ["a", "0", "b"]
    for call in (lambda X: fitted(X, wave[1]), model.predict, model.network_.predict, model.network_.jacobian):
        with pytest.raises(TypeError, match=r"such as 0.*astype\(str\)"):
            call(mixed[["b", 0, "a"]])


def through_parquet(frame):
    frame.to_parquet(sink := pa.BufferOutputStream())
    return pq.read_table(pa.BufferReader(sink.getvalue()))


def arrow_backed(frame):
    return pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype)


@pytest.mark.parametrize("first", [1, 2**60, -(2**60)])
@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table, through_parquet, arrow_backed])
def test_integer_categories_stay_categories_and_apart_beside_a_missing_value(convert, first):
    codes = np.arange(80) % 4 - 1
    frame = pd.DataFrame({"key": pd.Categorical.from_codes(codes, first + np.arange(3)), "x": 0.5})
    model = fitted(convert(frame), codes**2)
    assert model.encoder_.columns[0].levels == ("", *map(str, sorted(first + np.arange(3), key=str)))
    nullable = frame.assign(key=pd.array([None, first, first + 1, first + 2] * 20, "Int64"))
    for form in (convert(frame), nullable, arrow_backed(nullable)):
        np.testing.assert_allclose(model.predict(form), codes**2, atol=0.01)
    assert model.predict(convert(frame[3:4])) == pytest.approx(4, abs=0.01)
    with pytest.warns(UserWarning, match="unseen"):
        model.predict(frame.assign(key=first + 3))


def test_a_missing_region_is_not_north_america():
    model = fitted(pd.DataFrame({"region": ["NA", "EU", "AS"] * 20}), [9, 0, 0] * 20)
    with pytest.warns(UserWarning, match="'region' has an unseen category in 2 rows"):
        north, *missing = model.predict(pd.DataFrame({"region": ["NA", None, "?"]}))
    assert (north, max(missing) < 5) == (pytest.approx(9, abs=0.01), True)


def test_a_missing_cell_is_not_taken_for_the_level_na_in_silence():
    model = fitted(pd.DataFrame({"region": ["NA", "Europe", "Asia"] * 20}), [9, 0, 0] * 20)
    with pytest.warns(UserWarning, match="'region' has missing values, which are taken as its level 'NA'"):
        assert model.predict(pd.DataFrame({"region": ["Asia", None]})) == pytest.approx([0, 9], abs=0.01)
