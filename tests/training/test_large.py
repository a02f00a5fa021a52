"""Rows on disk. Windows and chunks are made small, so that small files count as large."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from hbfast import HyperBFClassifier, HyperBFRegressor, RBFClassifier, RBFRegressor, tuning
from hbfast.network import inputs
from hbfast.selection import candidates


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr("hbfast.data.passes.WINDOW_BYTES", 1 << 17)
    monkeypatch.setattr("hbfast.data.passes.WINDOW_RUNS", 16)
    monkeypatch.setattr(inputs, "CHUNK_BYTES", 1 << 19)
    monkeypatch.setattr("hbfast.data.dataset.SEARCH_ROWS", 2048)
    monkeypatch.setattr(tuning, "CALIBRATION_ROWS", 512)


def table(n_rows, dtype="f8"):
    X = np.random.default_rng(0).uniform(-1, 1, (n_rows, 6)).astype(dtype)
    return X, (np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2]).astype(dtype)


def peak_bytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def on_disk(tmp_path, name, array):
    np.save(tmp_path / f"{name}.npy", array)
    return np.load(tmp_path / f"{name}.npy", mmap_mode="r")


@pytest.mark.parametrize(
    ("model", "dtype", "least"),
    [
        (HyperBFRegressor(16, max_iter=1, basis="gaussian", effort=0.02), "f2", 0.99),
        (
            HyperBFRegressor(8, metric="lowrank", hidden=(8,), n_components=4, max_iter=1, early_stopping=True),
            "f4",
            0.99,
        ),
        (HyperBFRegressor(8, metric="diag", solver="lbfgs", max_iter=5), ">f8", 0.3),
        (HyperBFClassifier(16, metric="full", max_iter=1, class_weight="balanced"), "f4", 0.95),
        (RBFRegressor(24, basis="gaussian"), "f4", 0.35),
    ],
    ids=str,
)
def test_a_memory_map_is_never_copied_whole(tmp_path, model, dtype, least):
    X, y = table(1_200_000, dtype)
    y = y > 0 if isinstance(model, HyperBFClassifier) else y
    X, y, weights = (on_disk(tmp_path, *pair) for pair in (("X", X), ("y", y), ("w", X[:, 5] > -0.9)))
    out = np.memmap(tmp_path / "out", y.dtype, "w+", shape=y.shape)
    model.fit(X[:30], y[:30])  # imports allocate too
    tracemalloc.start()
    score = model.set_params(random_state=0).fit(X, y, weights).score(X, y)
    model.predict(X, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(X)  # less than one column of float64
    assert score > least
    np.testing.assert_array_equal(out[-1000:], model.predict(X[-1000:]).astype(out.dtype))


@pytest.mark.parametrize("model", [HyperBFRegressor(16, max_iter=2, effort=0.2), RBFClassifier(8)], ids=str)
def test_disk_and_memory_give_the_same_bits(tmp_path, model):
    X, y = table(20_000, "f4")
    y = y > 0 if isinstance(model, RBFClassifier) else y
    in_memory = model.set_params(random_state=0).fit(X, y).network_.predict(X)
    mapped = model.fit(on_disk(tmp_path, "X", X), on_disk(tmp_path, "y", y)).network_.predict(X)
    np.testing.assert_array_equal(mapped, in_memory)


def test_sorted_rows_train_as_well_as_shuffled_ones():
    X, y = table(60_000)
    noisy = y + 0.1 * np.random.default_rng(1).normal(size=len(y))

    def error(order):
        model = HyperBFRegressor(32, metric="full", max_iter=10, random_state=0).fit(X[order], noisy[order])
        return np.std(model.predict(X) - noisy)

    assert max(error(np.argsort(noisy)), error(np.argsort(X[:, 0]))) < 1.03 * error(slice(None))


def test_a_feature_that_the_sample_misses_is_kept():
    X, y = table(100_000)
    X[:, 5] = np.arange(len(X)) == 77_777
    assert HyperBFRegressor(4, metric="diag", max_iter=1, random_state=0).fit(X, y).network_.input_transform[5] > 0


def test_a_late_infinity_is_found_and_placed():
    X, y = table(50_000)
    classifier = HyperBFClassifier(4, metric="diag", max_iter=1).fit(X, y > 0)
    X[43_210, 4] = np.inf
    for call in (lambda: HyperBFRegressor().fit(X, y), lambda: classifier.predict(X)):
        with pytest.raises(ValueError, match=r"infinity in column 4 \(first at row 43210\)"):
            call()


@pytest.mark.parametrize(
    ("model", "shape", "advice"),
    [
        (HyperBFRegressor(metric="full"), (1000, 50_000), "lowrank"),
        (RBFRegressor(centers="all"), (10_000_000, 2), "kmeans"),
        (HyperBFRegressor(20_000, metric="full", solver="lm"), (100_000, 8), "adam"),
    ],
    ids=str,
)
def test_what_cannot_fit_is_refused_before_the_rows_are_read(model, shape, advice):
    with pytest.raises(ValueError, match=f"would need about [0-9,]+ GB.*{advice}"):
        model.fit(np.broadcast_to(np.nan, shape), np.broadcast_to(np.nan, shape[0]))


@pytest.mark.parametrize("metric", ["diag", "auto"])
def test_memory_follows_the_model_and_not_outputs_times_columns(monkeypatch, metric):
    monkeypatch.setattr(candidates, "FIRST_STEPS", 2)
    X, Y = np.random.default_rng(0).normal(size=(2, 300, 120))
    model = HyperBFRegressor(4, metric=metric, max_iter=1, effort=0.02, random_state=0).fit(X[:9], Y[:9])
    assert peak_bytes(lambda: model.fit(X, Y)) < 256 * 120 * 120 * 8  # the Jacobians at 256 rows


def test_levenberg_marquardt_holds_no_more_than_it_asks_for_on_any_number_of_threads():
    X, y = table(600)
    model = HyperBFRegressor(50, metric="full", solver="lm", max_iter=1, n_threads=8)
    model.fit(X[:9], y[:9])
    assert peak_bytes(lambda: model.fit(X, y)) < 32 * model.network_.n_parameters**2


@pytest.mark.parametrize("skips", [False, True])
def test_wide_rows_give_the_same_bits_wherever_and_however_they_lie(tmp_path, skips):
    X = np.random.default_rng(0).random((4000, 40), np.float32)
    y, model = np.sin(5 * X[:, 0]) + X[:, 1], HyperBFRegressor(256 if skips else 8, metric="diag", max_iter=8)
    plan = replace(model.fit(X[:300], y[:300]).plan_, input_transform=np.eye(40, 2) if skips else None, metric="full")
    model = HyperBFRegressor(plan=plan, n_components="auto" if skips else 4, random_state=0)
    expected = model.fit(X, y).predict(X)
    for other in (np.asfortranarray(X), on_disk(tmp_path, "X", X)):
        np.testing.assert_array_equal(model.fit(other, y).predict(X), expected)


@pytest.mark.parametrize("options", [{"width": 1.0, "alpha": 1e-3, "linear": False}, {}], ids=["given", "searched"])
def test_plain_rbf_needs_no_memory_in_outputs_squared(options, monkeypatch):
    monkeypatch.setattr("hbfast.selection.plain.choice.output_emphasis", lambda *_: np.ones(4000))  # it is slow
    rng = np.random.default_rng(0)
    X = rng.random((24, 1))
    Y, model = np.sin(3 * X * rng.random(4000)), RBFRegressor(4, basis="gaussian", random_state=0, **options)
    assert peak_bytes(lambda: model.fit(X, Y)) < 8 * 4000**2
    assert model.score(X, Y) > 0.99
