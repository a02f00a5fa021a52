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
