"""Labels, targets and weights in the containers of each library."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import hbfast
from hbfast import HyperBFRegressor, RBFClassifier, RBFRegressor

X = np.linspace(0, 1, 20)[:, None]


def encoded(values):
    return pa.chunked_array([pa.array(some).dictionary_encode() for some in (values[:2], values[2:])])


CONTAINERS = {
    "Arrow dictionary": lambda values: pa.array(values).dictionary_encode(),
    "chunked Arrow dictionary": encoded,
    "Arrow table": lambda values: pa.table({"y": encoded(values)}),
    "pandas Categorical": pd.Categorical,
    "Arrow-backed pandas": lambda values: pd.Series(pd.arrays.ArrowExtensionArray(encoded(values))),
    "polars": pl.Series,
    "masked": lambda values: np.ma.array([each or values[0] for each in values], mask=[not each for each in values]),
    "list with NaN": lambda values: [each or np.nan for each in values],
    "objects": lambda values: np.array(values, object),
}
FOR_TEXT = {
    "objects with pd.NA": lambda values: np.array([each or pd.NA for each in values], object),
    "NumPy strings": lambda values: np.array(values, np.dtypes.StringDType(na_object=None)),
    "polars Enum": lambda values: pl.Series(values, dtype=pl.Enum(["a", "b"])),
    "polars through Arrow": lambda values: pa.table(pl.DataFrame(pl.Series("y", values, pl.Categorical)))["y"],
}


@pytest.mark.parametrize(
    ("container", "pair"), [*((name, [1, 2]) for name in CONTAINERS), *((name, "ab") for name in CONTAINERS | FOR_TEXT)]
)
def test_a_missing_label_is_refused_with_its_row(container, pair):
    whole = np.repeat([*pair], 10).tolist()
    labels = (CONTAINERS | FOR_TEXT)[container]([*whole[:3], None, *whole[4:]])
    model = RBFClassifier(2, width=1.0, alpha=1.0).fit(X, whole)
    for call in (
        lambda: model.fit(X, labels),
        lambda: model.score(X, labels),
        lambda: hbfast.HyperBFClassifier().fit(X, whole, X_val=X, y_val=labels),
        lambda: HyperBFRegressor().fit(X, X[:, 0], groups=labels),
        lambda: hbfast.compare(X, labels, task="classification"),
    ):
        with pytest.raises(ValueError, match=r"missing label at row 3|masked"):
            call()


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_missing_target_or_weight_is_refused(container):
    amounts = CONTAINERS[container]([1.5, 2.5, 1.5, None] * 5)
    for call in (
        lambda: RBFRegressor().fit(X, amounts),
        lambda: RBFRegressor().fit(X, X[:, 0], amounts),
        lambda: hbfast.compare(X, amounts),
    ):
        with pytest.raises(ValueError, match=r"NaN.* row 3|masked|sample_weight must have shape"):
            call()


def test_a_network_refuses_a_null_in_a_dictionary():
    with pytest.raises(ValueError, match=r"NaN in column 'x' \(first at row 2"):
        hbfast.Network([[0.0]], 1.0, [[2.0]], metric="global").predict(pa.table({"x": encoded([1.0, 2.0, None, 3.0])}))


def test_listed_labels_beyond_the_digits_of_a_float_stay_apart():
    classes = [1, 2**63 + 1, 2**63 + 2]
    labels = [classes[row // 7] for row in range(20)]
    assert RBFClassifier(6).fit(X, labels).predict(X[[0, 10, 19]]).tolist() == classes
