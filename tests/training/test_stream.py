import copy

import numpy as np
import pandas as pd
import pytest

from hbfast import HyperBFClassifier, HyperBFRegressor


def small(kind=HyperBFRegressor, **options):
    return kind(12, metric="full", random_state=0, **options)


def test_it_learns_from_batches_even_what_was_constant_in_the_first(wave):
    X, y, queries, truth = wave
    model = HyperBFRegressor(random_state=0).partial_fit(X * [1, 0, 1], np.zeros(500))
    classifier = HyperBFClassifier(random_state=0).partial_fit(X[y > 0], (y > 0)[y > 0], classes=[False, True])
    for rows in np.array_split(np.arange(500), 2) * 60:
        model.partial_fit(X[rows], y[rows])
        classifier.partial_fit(X[rows], y[rows] > 0)
    assert model.score(queries, truth) > 0.95
    assert classifier.score(queries, truth > 0) > 0.9
    with pytest.raises(ValueError, match="not among the classes"):
        classifier.partial_fit(X[:1], [5])


def test_it_takes_single_rows_in_any_units(wave):
    size, offset = 1e-4, 1e4
    X, y, queries, truth = wave[0] + offset, wave[1] * size + offset, wave[2] + offset, wave[3] * size + offset
    fitted, fresh = HyperBFRegressor(effort=0.3, random_state=0).fit(X, y), small()
    assert fitted.partial_fit(X[:1], y[:1]).score(queries, truth) > 0.99
    for row in range(500):
        fresh.partial_fit(X[row, None], y[row, None])
    assert fresh.score(queries, truth) > 0.4
    assert fresh.n_samples_seen_ == 500


def test_every_row_of_a_batch_counts(wave):
    X, y, *_ = wave
    model = small(learning_rate=0.01).fit(X, y)
    after = [
        copy.deepcopy(model).partial_fit(X[:99], y[:99] + (np.arange(99) == row)).predict(X[:1])[0]
        for row in range(100)
    ]
    assert len(set(after)) == 100


def test_rows_kept_at_the_start_are_copies(wave):
    X, y, *_ = wave
    fresh, reusing, buffer = small(), small(), np.empty((10, 4))
    for rows in np.split(np.arange(100), 10):
        fresh.partial_fit(X[rows], y[rows])
        buffer[:] = np.column_stack([X[rows], y[rows]])
        reusing.partial_fit(buffer[:, :3], buffer[:, 3])
    np.testing.assert_array_equal(fresh.predict(X), reusing.predict(X))


@pytest.mark.parametrize("weight", [0, 1e-9])
def test_batches_of_negligible_weight_change_nothing_however_many(wave, weight):
    X, y, *_ = wave
    model = small().fit(X, y)
    before = model.predict(X)
    for _ in range(40):
        model.set_params(batch_size=10).partial_fit(X, y + 9, np.full(500, weight))
    np.testing.assert_allclose(model.predict(X), before, atol=1e-4)


@pytest.mark.parametrize("scale", [1e-100, 1])
def test_batches_count_in_proportion_to_their_weights(wave, scale):
    X, y, *_ = wave
    model = small()
    for _ in range(150):
        model.partial_fit(X[:128], y[:128], np.full(128, 3 * scale)).partial_fit(
            X[:128], y[:128] + 1, np.full(128, scale)
        )
    assert np.mean(model.predict(X[:128]) - y[:128]) == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize(("class_weight", "share"), [({1: 16}, 0.8), ("balanced", 0.5)], ids=str)
def test_class_weights_hold_for_single_rows(class_weight, share):
    X, labels = np.random.default_rng(0).normal(size=(400, 1)), (np.arange(400) % 5 == 0) * 1
    model = small(HyperBFClassifier, class_weight=class_weight, learning_rate=0.01)
    for row in range(400):
        model.partial_fit(X[row, None], labels[row, None], classes=[0, 1])
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(share, abs=0.08)


def test_a_precise_fit_stays_precise_and_still_follows_a_drift():
    X = np.random.default_rng(0).uniform(-1, 1, (800, 2))
    y = np.sin(3 * X[:, 0]) + X[:, 1] ** 2
    model = small().fit(X, y)
    first = np.std(model.predict(X) - y)
    for shift, limit in ((0, 2 * first), (X[:, 1], 0.03)):
        for _ in range(40):
            model.partial_fit(X, y + shift)
        assert np.std(model.predict(X) - y - shift) < limit


@pytest.mark.parametrize(("size", "weight"), [(-30, 1e-9), (1e-6, 1)])
def test_the_first_batch_does_not_fix_the_scale_of_the_targets(wave, size, weight):
    X, y, queries, truth = wave
    model = small().partial_fit(X[:100], size * y[:100], np.full(100, weight))
    for _ in range(60):
        model.partial_fit(X, y)
    assert model.score(queries, truth) > 0.97


@pytest.mark.filterwarnings("ignore:Column")
def test_a_table_that_starts_with_single_rows_still_has_its_categories_learned():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"c": rng.choice(list("xyz"), 600), "u": rng.random(600)})
    y, model = 3 * (X.c == "x") + X.u, HyperBFRegressor(16, random_state=0)
    model.partial_fit(X[:1], y[:1]).partial_fit(X[1:2].iloc[:, ::-1], y[1:2], [2.0]).partial_fit(X[2:], y[2:])
    assert model.n_samples_seen_ == 600
    for _ in range(10):
        model.partial_fit(X, y)
    assert model.score(X, y) > 0.95
