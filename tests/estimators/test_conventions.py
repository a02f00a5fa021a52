import pickle
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.ensemble import BaggingClassifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import hbfast
from hbfast import HyperBFClassifier, HyperBFRegressor, RBFClassifier, RBFRegressor

KINDS = [HyperBFRegressor, HyperBFClassifier, RBFRegressor, RBFClassifier]
CLASSIFIERS = [HyperBFClassifier(12, metric="full", random_state=0), RBFClassifier(20, width=2.0, random_state=0)]
REPEATS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "Rows are drawn at random; test_objective.py has it."
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [HyperBFRegressor(effort=0.05), HyperBFClassifier(effort=0.05), RBFRegressor(), RBFClassifier(12)],
    expected_failed_checks=lambda _: REPEATS,
)
def test_scikit_learns_checks(estimator, check, request):
    # The search has a say in what is learned, and meets odd rows. It never sees input's form, or the interface.
    if not re.search(r"_train]|_one_label|fit2d_1|idempotent|class_weight|multioutput|_int]", request.node.name):
        given = {"n_units": 10, "metric": "global", "alpha": 0.05, "width": 4.0}
        estimator = clone(estimator).set_params(**{name: given[name] for name in given.keys() & estimator.get_params()})
    check(estimator)


@pytest.fixture(params=KINDS)
def case(request, wave):
    brief = {"effort": 0.2} if hasattr(request.param(), "effort") else {}
    model = request.param(12, basis="gaussian", random_state=0, **brief)
    return model, wave[0], np.where(wave[1] > 0.3, "up", "down") if is_classifier(model) else wave[1]


def test_pipelines_and_grid_searches_work(case):
    model, X, y = case
    pipeline = make_pipeline(StandardScaler(), model.set_params(metric="spherical"))
    grid = GridSearchCV(pipeline, {f"{type(model).__name__.lower()}__n_units": [1, 30]}, cv=2, error_score="raise").fit(
        X, y
    )
    assert grid.best_estimator_[-1].n_units_ == 30
    check_dataframe_column_names_consistency(type(model).__name__, model)


def test_zero_weights_and_the_weights_scale_change_nothing(case):
    model, X, y = case
    weights = np.random.default_rng(0).uniform(0.5, 2, 500)
    expected = model.fit(X, y, weights).network_.predict(X)
    places = np.arange(0, 500, 5)
    padded = np.insert(X, places, 1e6, axis=0), np.insert(y, places, "up" if is_classifier(model) else 1e6)
    for scale in (3e-200, 1e200):
        np.testing.assert_array_equal(
            model.fit(*padded, scale * np.insert(weights, places, 0)).network_.predict(X), expected
        )


def test_scores_match_scikit_learns(case):
    model, X, y = case
    weights, score = X[:, 2] ** 2, accuracy_score if is_classifier(model) else r2_score
    assert model.fit(X, y).score(X, y, weights) == pytest.approx(
        score(y, model.predict(X), sample_weight=weights), rel=1e-12
    )


def test_any_form_of_array_gives_the_same_fit(case):
    model, X, y = case
    X, model = np.round(50 * X), model.set_params(metric="spherical")
    expected = model.fit(X, y).predict(X)
    for form in (
        np.asfortranarray(X),
        np.repeat(X, 2, axis=0)[::2],
        X.astype(">f8"),
        X.astype("i2"),
        X.astype("f2"),
        pd.DataFrame(X),
    ):
        np.testing.assert_array_equal(model.fit(form, y).predict(form), expected)


def test_saving_and_pickling_keep_the_whole_estimator(case, tmp_path):
    model, X, y = case
    X = pd.DataFrame(X, columns=["a", "b", "é"])
    model.set_params(centers=X[:12].to_numpy(), **{"class_weight": {"up": 2}} if is_classifier(model) else {})
    model.fit(X, pd.Series(y)).save(tmp_path / "model.npz")
    for again in (hbfast.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert type(again) is type(model)
        np.testing.assert_equal(again.get_params(), model.get_params())
        for name in vars(model).keys() - {"network_", "_state", "error_bars_"}:
            np.testing.assert_equal(getattr(again, name), getattr(model, name))
        np.testing.assert_array_equal(again.predict(X), model.predict(X))
        if getattr(model, "error_bars_", None):
            np.testing.assert_array_equal(again.predict_interval(2 * X), model.predict_interval(2 * X))
    np.testing.assert_array_equal(hbfast.Network.load(tmp_path / "model.npz").predict(X), model.network_.predict(X))


def test_bad_input_names_its_cause_and_leaves_the_earlier_fit(case):
    model, X, y = case
    frame = pd.DataFrame(X, columns=["age", "depth", "size"])
    expected = model.set_params(metric="spherical").fit(frame, y).predict(frame)
    for call, message in [
        (
            lambda: model.fit(frame.assign(depth=frame.depth.where(frame.index != 41, np.inf)), y),
            r"infinity in column 'depth' \(first at row 41\)",
        ),
        (lambda: model.fit(X + np.inf, y), "X has infinity"),
        (lambda: model.fit(X, np.full(500, np.nan)), "y has NaN"),
        (lambda: model.fit(X, y[1:]), "500 and 499"),
        (lambda: model.fit(X, y, -np.ones(500)), "negative"),
        (lambda: model.fit(X, y, np.zeros(500)), "all zero"),
        (lambda: model.predict(frame[["size", "age", "depth"]]), "same order"),
        (lambda: model.predict(frame.assign(size=np.inf)), "infinity in column 'size'"),
        (lambda: model.predict(frame.assign(size="big")), "'size' has 'big' in row 0"),
        (lambda: clone(model).set_params(centers=X[:5]).fit(X, y), "5 centers"),
        (lambda: clone(model).set_params(centers=frame.iloc[:12, ::-1]).fit(frame, y), "columns of X"),
        (lambda: clone(model).set_params(dtype="int8").fit(X, y), "dtype"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    np.testing.assert_array_equal(model.predict(frame), expected)


@pytest.mark.parametrize("model", CLASSIFIERS, ids=str)
@pytest.mark.parametrize(
    "classes",
    [
        np.array([-1, 7, 2**62 + 1]),
        np.array([False, True]),
        np.array([b"a", b"b"]),
        np.array([3, 5], object),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
        np.array(["only"]),
    ],
    ids=str,
)
def test_labels_of_any_type_come_back_as_given(model, classes, wave, tmp_path):
    X = wave[0]
    labels = classes[((X[:, 0] + 1) / 2 * len(classes)).astype(int)]
    model.fit(X, labels).save(tmp_path / "model.npz")
    predicted = hbfast.load(tmp_path / "model.npz").predict(X)
    assert predicted.dtype == classes.dtype
    assert np.mean(predicted == labels) > 0.9


@pytest.mark.parametrize("model", CLASSIFIERS, ids=str)
def test_pandas_labels_keep_their_values_and_missing_or_continuous_ones_are_refused(model, wave):
    X, y = wave[:2]
    assert model.fit(X, pd.Series(2**60 + (y > 0), dtype="Int64")).classes_.tolist() == [2**60, 2**60 + 1]
    assert model.fit(X, pd.cut(y, 3)).score(X, pd.cut(y, 3)) > 0.85
    for labels in (
        y.astype(object),
        ["a", np.nan] * 250,
        np.array([1, np.nan] * 250, object),
        pd.Series(["a", None] * 250),
    ):
        with pytest.raises(ValueError, match="NaN"):
            model.fit(X, labels)


@pytest.mark.parametrize("kind", [HyperBFClassifier, RBFClassifier])
def test_a_class_with_one_sample_is_kept(kind, wave):
    X, labels = wave[0][:100], np.r_[2, wave[1][1:100] > 0.3]
    model = kind(random_state=0).fit(X, labels)
    assert model.predict_proba(X).shape == (100, 3)
    assert model.score(X, labels) > 0.9


@pytest.mark.parametrize("model", CLASSIFIERS, ids=str)
def test_class_weights_are_sample_weights(model, wave):
    X, labels = wave[0], (wave[1] > 1).astype(int)
    balanced = (250 / np.bincount(labels))[labels]
    for class_weight, weights in (({1: 5}, 1 + 4 * labels), ("balanced", balanced)):
        by_class = clone(model).set_params(class_weight=class_weight).fit(X, labels)
        np.testing.assert_allclose(by_class.predict_proba(X), model.fit(X, labels, weights).predict_proba(X), atol=1e-9)
    with pytest.raises(ValueError, match="class_weight names"):
        clone(model).set_params(class_weight={"1": 5}).fit(X, labels)


@pytest.mark.parametrize("model", CLASSIFIERS, ids=str)
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_label_of_zero_weight_stays_a_class_and_is_never_predicted(model, class_weight, wave):
    X, labels = wave[0], np.digitize(wave[1], [0, 1])
    model = clone(model).set_params(class_weight=class_weight).fit(X, labels, labels != 1)
    assert (model.classes_.tolist(), model.class_count_[1]) == ([0, 1, 2], 0)
    assert model.predict_proba(X)[:, 1].mean() < 0.01
    assert model.score(X[labels != 1], labels[labels != 1]) > 0.97


def test_bagging_works_though_a_bag_may_miss_a_class(wave):
    X, rare = wave[0][:120], np.arange(120) < 2
    bag = BaggingClassifier(HyperBFClassifier(4, metric="diag", max_iter=50), random_state=0).fit(X, rare)
    assert min(each.class_count_[1] for each in bag.estimators_) == 0
    assert bag.decision_function(X).shape == (120,)


def test_out_may_not_overlap_x(case):
    model, X, y = case
    X, y = X.copy(), (y == "up") * 1 if is_classifier(model) else y
    before = X.copy()
    model.set_params(metric="spherical").fit(X, y)
    with pytest.raises(ValueError, match="share memory"):
        model.predict(X, out=X[:, 0])
    if is_classifier(model):
        with pytest.raises(ValueError, match="share memory"):
            model.predict_proba(X, out=X[:, :2])
    np.testing.assert_array_equal(X, before)


@pytest.mark.parametrize("kind", KINDS)
def test_every_parameter_is_checked(kind, wave):
    for name in kind().get_params():
        with pytest.raises(ValueError, match=name):
            kind(**{name: object()}).fit(wave[0], wave[1] > 0)
    for name, value in (("n_units", 0), ("n_units", 2.5), ("alpha", np.nan), ("alpha", -1), ("metric", "ful")):
        with pytest.raises(TypeError, match=f"The '{name}' parameter of {kind.__name__} must be .*, not {value!r}"):
            kind(**{name: value}).fit(wave[0], wave[1] > 0)
