"""Matrices too sparse to be made dense."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

import hbfast
from hbfast import HyperBFClassifier, HyperBFRegressor, RBFClassifier, RBFRegressor
from hbfast.cli.main import main

pytestmark = pytest.mark.filterwarnings("error")


def documents(n_classes, n_columns, n_rows=3000):
    """A third of the words are the class's own."""
    rng = np.random.default_rng(0)
    y, words = rng.integers(n_classes, size=n_rows), rng.integers(n_columns, size=(n_classes + 1, 150))
    cells = words[np.where(rng.random((n_rows, 12)) < 1 / 3, y[:, None], -1), rng.integers(150, size=(n_rows, 12))]
    return sparse.csr_array((np.ones(cells.size), cells.ravel(), np.arange(n_rows + 1) * 12), (n_rows, n_columns)), y


@pytest.fixture(scope="module")
def shops():
    """Indicators of 500 shops among 1,500 columns, beside an amount in large units."""
    rng = np.random.default_rng(0)
    shop, x = rng.integers(500, size=4000), rng.uniform(-1, 1, 4000)
    X = sparse.hstack(
        [sparse.csr_array((np.ones(4000), (range(4000), shop)), (4000, 1500)), 1e4 * x[:, None]], format="csr"
    )
    y = rng.normal(size=500)[shop] + 2 * x**2 + x + 0.3 * rng.normal(size=4000)
    return X, y, HyperBFRegressor(effort=0.15, random_state=0).fit(X[:3000], y[:3000])


@pytest.mark.parametrize(("model", "n_classes"), [(HyperBFClassifier(effort=0.1), 5), (RBFClassifier(16), 2)], ids=str)
def test_hashed_words_are_learned_in_little_memory(model, n_classes):
    X, y = documents(n_classes, 1 << 20)
    tracemalloc.start()
    score = model.set_params(random_state=0).fit(X[:2000], y[:2000]).score(X[2000:], y[2000:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0.95 and peak < 1e8


def test_common_columns_get_curves_and_the_error_is_that_of_new_rows(shops):
    X, y, model = shops
    line = Ridge(tol=1e-10).fit(X[:3000], y[:3000])
    error, linear = (np.std(each.predict(X[3000:]) - y[3000:]) for each in (model, line))
    assert error < 0.8 * linear and model.validation_error_ == pytest.approx(error, rel=0.25)
    assert model.feature_importances_.argmax() == 1500 and model.feature_importances_.sum() == pytest.approx(1)


def test_any_form_of_the_rows_and_the_saved_model_predict_alike(shops, tmp_path, capsys):
    X, _, model = shops
    model.save(path := tmp_path / "model.npz")
    expected, halves = model.predict(X[:50]), sparse.coo_matrix(X[:50] / 2)
    twice = sparse.coo_matrix((np.tile(halves.data, 2), np.tile(halves.coords, 2)), halves.shape)
    for rows in (X[:50].tocsc(), X[:50].toarray(), twice):
        np.testing.assert_array_equal(hbfast.load(path).predict(rows), expected)
    np.testing.assert_array_equal(model.network_.predict(model.encode(X[:50]))[:, 0], expected)
    assert main(["info", str(path)]) == 0 and "1,501" in capsys.readouterr().out
    with pytest.raises(ValueError, match="expecting 1501 features"):
        model.predict(X[:, :500])
    with pytest.raises(ValueError, match="X has NaN"):
        model.predict(X[:2] * np.nan)


def test_the_jacobian_is_by_the_matrix_columns(shops):
    X, _, model = shops
    rows = X[:5].toarray()
    for column, step in ((7, 1e-5), (1500, 0.1)):
        above, below = (model.predict(rows + sign * step * (np.arange(1501) == column)) for sign in (1, -1))
        np.testing.assert_allclose(model.jacobian(X[:5])[:, column], (above - below) / 2 / step, rtol=1e-4)


def test_a_plan_and_further_training_take_such_rows(shops):
    X, y, model = shops
    again = HyperBFRegressor(plan=model.plan_, random_state=0).fit(X[1000:].toarray(), y[1000:])
    assert again.partial_fit(X[:500], y[:500]).score(X[500:1000], y[500:1000]) > 0.7


def test_rows_of_no_weight_and_copies_give_nothing_away():
    (X, _), y = documents(2, 5000, 400), np.random.default_rng(1).normal(size=400)
    X, weights = sparse.vstack([X] * 3, format="csr"), np.tile(np.arange(400) >= 20, 3)
    with pytest.warns(UserWarning, match="no better than a constant"):
        models = [
            RBFRegressor(4, random_state=0).fit(X, np.where(weights, np.tile(y, 3), hidden), weights)
            for hidden in (0, 1e3)
        ]
    assert models[0].validation_error_ > 0.9
    np.testing.assert_array_equal(*(model.predict(X) for model in models))


def test_the_units_of_the_columns_do_not_matter():
    X, y = documents(2, 5000, 600)
    units = 10.0 ** np.random.default_rng(0).choice([-200, 0, 4, 200], 5000)
    own, other = (RBFRegressor(4, random_state=0).fit(each, y).encode(each)[:, -1] for each in (X, X * units))
    np.testing.assert_allclose(own, other, atol=0.2)
    assert np.corrcoef(other, y)[0, 1] > 0.9


def test_a_small_matrix_is_made_dense_so_that_its_columns_can_interact():
    X, y = documents(2, 900, 100)
    assert RBFRegressor(4, basis="cubic", alpha=1.0, linear=True).fit(X, y).encoder_ is None
