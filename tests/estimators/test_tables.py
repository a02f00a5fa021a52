"""Estimators on tables with gaps, text and dates."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import hbfast
from hbfast import HyperBFClassifier, HyperBFRegressor, RBFClassifier, RBFRegressor, plot

pytestmark = pytest.mark.filterwarnings("error")


def quick(**options):
    return HyperBFRegressor(**{"n_units": 16, "metric": "diag", "random_state": 0} | options)


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def mixed(rng):
    shops = rng.integers(40, size=1000)
    X = pd.DataFrame(
        {
            "size": rng.random(1000),
            "colour": rng.choice(["red", "green", "blue"], 1000),
            "shop": pd.Categorical(shops),
            "open": rng.random(1000) < 0.5,
            "when": pd.Timestamp("2024-03-01", tz="Europe/Oslo") + pd.to_timedelta(rng.integers(2000, size=1000), "h"),
            "wait": pd.to_timedelta(rng.integers(100, size=1000), "s"),
        }
    )
    X.loc[::7, "size"] = np.nan
    y = (2 * X["size"]).fillna(3) + (X.colour == "red") + 0.5 * X["open"] + rng.normal(size=40)[shops]
    return X, (y + 1.5 * (X["when"].dt.hour > 11) + 0.1 * rng.normal(size=1000)).to_numpy()


@pytest.mark.parametrize("kind", [HyperBFRegressor, HyperBFClassifier, RBFRegressor, RBFClassifier])
def test_every_estimator_learns_a_mixed_table_and_saves_its_encoder(kind, mixed, tmp_path):
    (X, y), model = mixed, kind(**{"effort": 0.1} if hasattr(kind(), "effort") else {"n_units": 48}, random_state=0)
    y = y > np.median(y) if is_classifier(model) else y
    model.fit(X[:500], y[:500]).save(tmp_path / "model.npz")
    assert model.score(X[800:], y[800:]) > 0.9
    for again in (hbfast.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(again.predict(X), model.predict(X))
        assert again.plan_ == model.plan_
    outputs = model.network_.predict(model.encode(X))
    np.testing.assert_array_equal(outputs.argmax(axis=1) if is_classifier(model) else outputs[:, 0], model.predict(X))


def test_any_library_unit_zone_or_order_of_columns_gives_the_same_numbers(mixed):
    X, y = mixed
    expected = (model := quick(max_iter=1).fit(X, y)).encode(X)
    as_text = X.astype({"shop": str})
    forms = [
        pa.table(X.set_index(X.index[::-1] ** 2)),
        pl.from_pandas(as_text).with_columns(
            pl.col("when").dt.cast_time_unit("ns"), pl.col("colour").cast(pl.Categorical)
        ),
        X.assign(when=X["when"].dt.tz_convert("Asia/Tokyo").dt.as_unit("s"), wait=X["wait"].dt.as_unit("ms")),
        X.astype({"colour": object, "open": "boolean", "size": "Float64"}),
        as_text.convert_dtypes(dtype_backend="pyarrow"),
        X.astype({"shop": float, "when": str, "open": str}),
        X.assign(when=X["when"].dt.tz_localize(None), other=1).iloc[:, ::-1],
    ]
    for form in forms:
        np.testing.assert_allclose(model.encode(form), expected, rtol=1e-13, atol=1e-9)
        for row in (0, 5):
            np.testing.assert_allclose(model.encode(form[row : row + 1])[0], expected[row], rtol=1e-13, atol=1e-9)
    np.testing.assert_array_equal(quick(max_iter=1).fit(forms[0], y).predict(X), model.predict(X))
    with pytest.raises(ValueError, match=r"must have the columns \['shop'\]"):
        model.predict(X.drop(columns="shop"))


def test_finite_numbers_pass_untouched_and_an_identifier_among_them_is_ignored(wave):
    X, y = wave[0][np.argsort(wave[1])], np.sort(wave[1])
    assert quick(max_iter=1).fit(X, y).encode(X).base is X
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(row_id=range(500))
    with pytest.warns(UserWarning, match="'row_id' is left out"):
        model = quick().fit(table, y)
    np.testing.assert_array_equal(model.network_.predict(table.assign(row_id=7))[:, 0], model.predict(table))
    with pytest.raises(ValueError, match="in that order"):
        model.network_.predict(pa.table(table.iloc[:, ::-1]))
    with pytest.raises(ValueError, match="dates or times"):
        model.network_.predict(pl.from_pandas(table).with_columns(pl.col("row_id").cast(pl.Date)))


def test_surprises_give_predictions_and_one_warning(mixed, wave):
    X, y = mixed
    model, new = quick().fit(X, y), X[:50].assign(colour=["pink"] * 3 + ["red"] * 47, open=[None] + [True] * 49)
    with pytest.warns(
        UserWarning, match="'colour' has an unseen category in 3 rows; column 'open' has a gap in 1 "
    ) as seen:
        predicted = model.predict(new)
    assert len(seen) == 1
    assert np.abs(predicted - model.predict(new.assign(colour="red", open=True))).max() < 1.5
    model, row = quick().fit(*wave[:2]), np.array([[0.5, np.nan, 0.5]])
    with pytest.warns(UserWarning, match="'x1' has a gap in 1 row"):
        assert model.predict(row) == pytest.approx(np.sin(1.5), abs=0.1)
    with pytest.raises(ValueError, match="NaN"):
        model.network_.predict(row)


def test_all_columns_with_problems_are_named_at_once(mixed):
    X = mixed[0].assign(price=[*map(str, range(999)), "$2,875"], size=[np.inf, *range(999)])
    with pytest.raises(ValueError, match=r"'size' has 'inf' in row 0.*'price' has '\$2,875' in row 999.*astype"):
        quick().fit(X, mixed[1])
    with pytest.raises(ValueError, match="1,000 different labels in 1,000 rows"):
        RBFClassifier().fit(mixed[0], [f"id{row}" for row in range(1000)])


def test_thousands_of_levels_make_few_inputs_and_do_not_flatter_validation(rng):
    shops, x = rng.integers(2000, size=12_000), rng.random(12_000)
    X = pd.DataFrame({"x": x, "shop": shops.astype(str), "noise": rng.integers(2000, size=12_000).astype(str)})
    y = 10 * np.sin(4 * x) + rng.normal(size=2000)[shops] + 0.5 * rng.normal(size=12_000)
    X = X.astype({"shop": "category", "noise": "category"})
    with pytest.warns(UserWarning, match="'noise' is left out"):
        model = HyperBFRegressor(effort=0.25, random_state=0).fit(X[:9000], y[:9000])
    assert model.network_.n_features == 2
    with pytest.warns(UserWarning, match="unseen"):
        error = rmse(model.predict(X[9000:]) - y[9000:])
    assert 0.95 * error < model.validation_error_ < 0.7


@pytest.mark.parametrize("by", ["copies", "groups"])
def test_no_row_learns_its_own_target_from_its_copies_or_group(rng, by):
    people = np.repeat(np.arange(300), 4)
    x = rng.random(300)[people] if by == "copies" else rng.random(1200)
    X, y = pd.DataFrame({"x": x, "person": pd.Categorical(people)}), 3 * x + rng.normal(size=300)[people]
    model = HyperBFRegressor(8, random_state=0).fit(X, y, groups=people if by == "groups" else None)
    assert model.validation_error_ > 0.85


def test_a_column_of_levels_alone_is_learned(rng):
    levels = rng.integers(100, size=3000)
    X, y = pd.DataFrame({"level": [f"k{level}" for level in levels]}), rng.normal(size=100)[levels]
    assert quick().fit(X, y).score(X, y) > 0.99


def test_heavy_tails_get_an_input_of_their_own(rng):
    X = np.c_[rng.random(3000), rng.lognormal(0, 2, 3000), np.where(rng.random(3000) < 0.1, np.nan, 1)]
    y = np.sin(5 * X[:, 0]) + 0.3 * np.log(X[:, 1]) + 0.2 * rng.normal(size=3000)
    model = quick().fit(X[:2400], y[:2400])
    assert [(type(each).__name__, each.column) for each in model.plan_.inputs if type(each).__name__ != "Value"] == [
        ("Compressed", 1),
        ("Gap", 2),
    ]
    assert rmse(model.predict(X[2400:]) - y[2400:]) < 0.3


@pytest.mark.parametrize("other", [["p", "q"], [0.0, np.nan]], ids=str)
def test_a_sharp_peak_keeps_its_slope_beside_text_or_a_missing_value(rng, other):
    x, kind = rng.random(900), rng.integers(2, size=900)
    X, peak = pd.DataFrame({"x": x, "kind": np.array(other)[kind]}), np.exp(-(((x - 0.4) / 0.06) ** 2))
    model = quick().fit(X[:600], (peak + kind + 0.03 * rng.normal(size=900))[:600])
    slope = (-2 * (x - 0.4) / 0.06**2 * peak)[600:]
    assert rmse(model.jacobian(X[600:])[:, 0] - slope) < 0.2 * rmse(slope)


@pytest.mark.parametrize("n_levels", [20, 70])
def test_interpolation_passes_through_the_rows_of_a_table(rng, n_levels):
    levels, x = np.arange(350) % n_levels, rng.random(350)
    X = pd.DataFrame({"x": np.r_[np.nan, x[1:]], "material": pd.Categorical(levels)})
    y = (x > 0.5) + rng.normal(size=n_levels)[levels] + 0.1 * rng.normal(size=350)
    model = RBFRegressor(centers="all", random_state=0).fit(X, y)
    for each in (model, RBFRegressor(plan=model.plan_).fit(X, y)):
        np.testing.assert_allclose(each.predict(X), y, atol=1e-3)


def test_interpolation_reports_its_error_on_new_rows_of_a_table(rng):
    levels, x = rng.integers(110, size=1330), rng.random(1330)
    X = pd.DataFrame({"x": x, "material": pd.Categorical(levels)})
    y = x + rng.normal(size=110)[levels] + rng.normal(size=1330)
    model = RBFRegressor(centers="all", alpha=1.0, random_state=0).fit(X[:330], y[:330])
    seen = np.isin(levels[330:], levels[:330])
    assert model.validation_error_ == pytest.approx(rmse(model.predict(X[330:][seen]) - y[330:][seen]), rel=0.12)


def test_cycles_carry_on_after_the_last_training_date(rng):
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=1500)})
    y = 2 * (X.day.dt.day_of_week > 4) + np.cos(X.day.dt.day_of_year / 58.1) + 0.1 * rng.normal(size=1500)
    assert rmse(HyperBFRegressor(random_state=0).fit(X[:1100], y[:1100]).predict(X[1100:]) - y[1100:]) < 0.25


def test_importances_name_the_columns_and_follow_permutation_importance(mixed, rng):
    X, y = mixed[0].assign(gain=np.where(rng.random(1000) < 0.04, rng.uniform(5e3, 9e4, 1000), 0)), mixed[1]
    model = quick().fit(X, y := y + 7 * (X.gain > 0))
    expected = permutation_importance(model, X, y, random_state=0).importances_mean
    np.testing.assert_allclose(model.feature_importances_, expected / expected.sum(), atol=0.04)
    assert plot.feature_importances(model).get_yticklabels()[-1].get_text() == "gain"
    assert plot.units(model, X, y, features=("size", "gain")).get_xlabel() == "size"


def test_among_many_columns_the_important_ones_are_found(rng):
    X = rng.normal(size=(600, 80))
    importances = RBFRegressor(8, linear=True).fit(X, X[:, 70] * 2 + X[:, 5]).feature_importances_
    np.testing.assert_allclose(importances[[70, 5]], [0.8, 0.2], atol=0.06)


def test_plans_warm_starts_streams_centres_and_validation_keep_the_inputs(mixed):
    X, y = mixed
    model = quick().fit(X, y)
    np.testing.assert_array_equal(
        HyperBFRegressor(plan=model.plan_, random_state=0).fit(X, y).predict(X), model.predict(X)
    )
    other = HyperBFRegressor(plan=model.plan_).fit(X[X.colour != "blue"], y[X.colour != "blue"])
    assert other.network_.n_features == model.network_.n_features
    with pytest.raises(ValueError, match="'colour' is no number"):
        HyperBFRegressor(plan=model.plan_).fit(X.assign(colour=1.0), y)
    inputs = model.set_params(warm_start=True).encode(X)
    np.testing.assert_array_equal(model.fit(X[:500], y[:500]).partial_fit(X[500:], y[500:]).encode(X), inputs)
    assert model.score(X, y) > 0.95
    assert quick(n_units="auto", centers=X[:9]).fit(X, y).n_units_ == 9
    model = quick().fit(X[:800], y[:800], X_val=X[800:], y_val=y[800:])
    assert model.validation_error_ == pytest.approx(rmse(model.predict(X[800:]) - y[800:]))


def test_encoding_as_rows_are_read_gives_the_same_bits(mixed, monkeypatch):
    expected = quick(max_iter=5).fit(*mixed).predict(mixed[0])
    monkeypatch.setattr("hbfast.data.tables.choice.MAX_ENCODED_VALUES", 0)
    monkeypatch.setattr("hbfast.network.inputs.CHUNK_BYTES", 30_000)
    np.testing.assert_allclose(quick(max_iter=5).fit(*mixed).predict(mixed[0]), expected, rtol=1e-9)


def test_sparse_and_masked_arrays_are_accepted(mixed, wave):
    X, y = mixed[0][["colour", "open"]], mixed[1]
    dense, thin = (make_pipeline(OneHotEncoder(sparse_output=kind), quick()).fit(X, y) for kind in (False, True))
    np.testing.assert_array_equal(thin.predict(X), dense.predict(X))
    with pytest.raises(ValueError, match="made dense"):
        quick().partial_fit(sparse.csr_array((10**6, 10**9)), np.zeros(10**6))
    masked = np.ma.masked_greater(wave[0], 0.9)
    model = quick(max_iter=1).fit(masked, wave[1])
    np.testing.assert_array_equal(model.predict(masked), model.predict(masked.filled(np.nan)))


def test_what_cannot_be_taken_is_refused_with_the_way_out(rng):
    X, y = pl.DataFrame({"x": rng.random(50), "vector": list(rng.random((50, 3)))}), rng.random(50)
    with pytest.raises(TypeError, match=r"Pass X.collect\(\)"):
        quick().fit(X.lazy(), y)
    for table in (X, X.to_pandas(), X.to_arrow()):
        with pytest.raises(TypeError, match=r"column number 2.*a column of its own"):
            quick().fit(table, y)
    for labels in (rng.random((50, 3)) < 0.5, [["a", "b"], ["b"]] * 25):
        with pytest.raises(ValueError, match=r"several labels.*MultiOutputClassifier"):
            HyperBFClassifier().fit(X[["x"]], labels)


def test_compare_encodes_for_its_networks_and_gives_others_the_table(mixed):
    rival = make_pipeline(FunctionTransformer(lambda table: table[["open"]]), LinearRegression())
    with warnings.catch_warnings(action="ignore"):
        *networks, other = hbfast.compare(*mixed, max_rows=500, n_units=[8], metrics=["diag"], others={"line": rival})
    assert networks[-1].test_error < 0.3 * other.test_error


def test_levels_beyond_the_digits_of_a_float_stay_apart(rng):
    X = pd.DataFrame({"x": rng.random(90), "key": pd.Categorical(2**60 + np.arange(90) % 3)})
    expected = (model := quick(max_iter=1).fit(X, X.x)).encode(X)
    for form in (X, X.astype({"key": int}), pa.table(X.astype({"key": int}))):
        np.testing.assert_array_equal(np.vstack([model.encode(form[:1]), model.encode(form[1:])]), expected)


@pytest.mark.parametrize("columns", [["id", "x"], ["x", "shop"]], ids=str)
def test_the_ranges_of_the_inputs_are_those_of_the_training_rows(rng, columns):
    shops = rng.integers(150, size=600)
    X = pd.DataFrame({"id": np.arange(1, 601), "x": rng.random(600), "shop": pd.Categorical(shops)})[columns]
    with warnings.catch_warnings(action="ignore"):  # that the id is left out
        model = quick(max_iter=2).fit(X, X.x + rng.standard_cauchy(150).clip(-9, 9)[shops])
    inputs = model.encode(X)
    np.testing.assert_array_equal(model.network_.input_ranges.T, [inputs.min(axis=0), inputs.max(axis=0)])


def test_a_plan_finds_its_columns_by_name(mixed, tmp_path):
    X, y = mixed[0].assign(until=lambda table: table["when"] + 1000 * table["wait"]), mixed[1]
    (model := quick().fit(X, y)).save(tmp_path / "model.npz")
    following = HyperBFRegressor(plan=hbfast.load(tmp_path / "model.npz").plan_, random_state=0)
    assert following.fit(X.iloc[:, ::-1], y).score(X, y) > 0.97
    assert following.network_.feature_names == model.network_.feature_names
    with pytest.warns(UserWarning, match="'new' is left out, since the plan has no input for it"):
        following.fit(X.assign(new=y), y)
    with pytest.raises(ValueError, match=r"must have the columns \['colour'\]"):
        following.fit(X.rename(columns={"colour": "hue"}), y)


@pytest.mark.parametrize("model", [quick(max_iter=1), RBFRegressor(8)], ids=str)
def test_a_plan_for_plain_numbers_refuses_another_order(model, wave):
    X = pd.DataFrame(wave[0], columns=["a", "b", "c"])
    with pytest.raises(ValueError, match=r"for the columns \['a', 'b', 'c'\], in that order"):
        type(model)(plan=model.fit(X, wave[1]).plan_).fit(X[["b", "a", "c"]], wave[1])


@pytest.mark.parametrize("options", [{"centers": "all"}, {"centers": "all", "metric": "diag"}, {}], ids=str)
def test_plain_rbf_ignores_an_identifier_and_keeps_its_range(wave, options):
    table = pd.DataFrame(wave[0][:100], columns=["a", "b", "c"]).assign(id=range(1, 101))
    with pytest.warns(UserWarning, match="'id' is left out"):
        model = RBFRegressor(random_state=0, **options).fit(table, wave[1][:100])
    np.testing.assert_array_equal(model.predict(table.assign(id=7)), model.predict(table))
    assert model.network_.input_ranges[3].tolist() == [1, 100]
