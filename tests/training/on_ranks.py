"""What each rank runs for test_mpi.py. A failed assertion aborts them all."""

import sys
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from mpi4py import MPI
from mpi4py.util import pkl5
from scipy import sparse
from sklearn.base import clone

from hbfast import HyperBFClassifier, HyperBFRegressor, RBFClassifier, RBFRegressor, tuning
from hbfast.data.dataset import Dataset
from hbfast.data.scaled import ScaledDataset, Scaling
from hbfast.kernels import spatial
from hbfast.kernels.layout import ColumnMap
from hbfast.runtime.ranks import Ranks
from hbfast.selection import trials
from hbfast.selection.options import HyperBFOptions, unsearched_plan
from hbfast.training.objective import Objective
from hbfast.training.resources import Resources
from hbfast.training.solvers import lbfgs
from hbfast.training.start import first_state
from hbfast.validation.scoring import Scorer

comm = MPI.COMM_WORLD
X = np.random.default_rng(0).uniform(-1, 1, (1200, 2))
y = np.sin(3 * X[:, 0]) + X[:, 1] ** 2
X, y = X[np.argsort(y)], np.sort(y) + 0.02 * np.cos(np.arange(1200) ** 2)
labels = np.array(["low", "middle", "highest"])[np.digitize(y, [0, 1])]
# Uneven, each with its own range of targets; a third rank is empty.
mine = [slice(0, 200), slice(200, None), slice(0, 0)][comm.rank]


def fits(model, targets, least, part=mine, weights=None, n_threads=1):
    model = clone(model).set_params(n_threads=n_threads, random_state=comm.rank)
    model.fit(X[part], targets[part], weights, comm=comm)
    assert model.score(X, targets) > least, (model, model.score(X, targets))
    assert len(set(comm.allgather(model.network_.predict(X).tobytes()))) == 1
    return model


def gradient():
    unscaled = Scaling(ColumnMap.identity(2), ColumnMap.identity(1))
    alone = ScaledDataset(Dataset(X, y[:, None]), unscaled)
    together = ScaledDataset(Dataset(X[mine], y[mine, None], ranks=Ranks(comm)), unscaled)
    plan = unsearched_plan(HyperBFOptions(alpha=100, metric_alpha=100, feature_alpha=100), 1200, 2)
    start = first_state(alone, plan, np.random.default_rng(0))
    objectives = [Objective(each, plan, start, Resources(), "float64") for each in (alone, together)]
    one, many = (each.value_and_gradient(each.to_vector(start.parameters) + 0.1, each.penalty) for each in objectives)
    np.testing.assert_allclose(np.hstack(many), np.hstack(one), rtol=1e-12)


def solvers():
    for solver, max_iter in (("adam", 60), ("lbfgs", 60), ("lm", 10), ("gd", 600)):
        fits(HyperBFRegressor(12, metric="full", solver=solver, max_iter=max_iter), y, 0.95)
    fits(HyperBFRegressor(12, metric="tied", early_stopping=True), y, 0.95)
    wide, tied = np.c_[X, X**2, X**3], HyperBFRegressor(12, metric="tied", max_iter=60, random_state=0)
    assert tied.fit(wide[mine], y[mine], comm=comm).score(wide, y) > 0.95
    fits(HyperBFRegressor(500, metric="diag", max_iter=40), y, 0.95)
    fits(RBFRegressor(40), y, 0.99, weights=None if comm.rank else np.full(200, 2.0))
    fits(RBFRegressor(centers="all", alpha=1e-3, width=1), y, 0.99)
    with (
        patch.object(tuning, "SUMMARY_ROWS", 256),
        patch("hbfast.training.plain.many_rows.UNITS_PER_COLUMN", 1),
        patch("hbfast.data.passes.WINDOW_BYTES", 4000),
    ):
        fits(RBFRegressor(30), y, 0.99)
        fits(HyperBFRegressor(12, metric="full", max_iter=60), y, 0.95)


def other_rounding():
    """Rank 1 stands for another CPU, with its differences magnified. They must not change the fit."""
    minimize, penalty_terms, order_units = lbfgs.minimize, Objective.penalty_terms, spatial.order_units

    def stops_sooner(*arguments, options, **others):
        return minimize(*arguments, options=options | {"maxiter": 2}, **others)

    def other_penalty(*arguments):
        value, curvatures = penalty_terms(*arguments)
        return value + np.cos(1e9 * value), 2 * curvatures

    for model, targets in (
        *((HyperBFRegressor(6, metric="diag", solver=name, max_iter=20), y) for name in ("lbfgs", "lm", "gd")),
        *((HyperBFRegressor(256, metric="diag", solver=name, max_iter=3), y) for name in ("lbfgs", "adam")),
        (RBFClassifier(10, basis="gaussian", width=1.0, alpha=1.0), labels),
    ):
        expected = fits(model, targets, 0.1).network_.weights
        with ExitStack() as stack:
            if comm.rank == 1:
                stack.enter_context(patch.object(lbfgs, "minimize", stops_sooner))
                stack.enter_context(patch.object(Objective, "penalty_terms", other_penalty))
                stack.enter_context(patch.object(spatial, "order_units", lambda *given: order_units(*given)[::-1]))
            np.testing.assert_allclose(fits(model, targets, 0.1).network_.weights, expected, rtol=1e-6, atol=1e-9)


def long_messages():
    """Through pkl5, which has no limit of 2 GB. It sends arrays of this size apart from their pickle."""
    ranks, values = Ranks(comm), np.arange(50_000.0)
    assert isinstance(ranks._comm, pkl5.Comm)
    np.testing.assert_array_equal(ranks.gather(values + comm.rank), [values + rank for rank in range(comm.size)])
    np.testing.assert_array_equal(ranks.first(values + comm.rank), values)


def two_threads_each():
    for model in (
        HyperBFRegressor(200, metric="full", batch_size=600, max_iter=30),
        HyperBFRegressor(200, metric="tied", batch_size=600, max_iter=30),
        HyperBFRegressor(40, metric="lowrank", hidden=(40,), n_components=2, batch_size=600, max_iter=60),
        HyperBFRegressor(12, metric="full", solver="lm", max_iter=5),
        RBFRegressor(40),
    ):
        one, two = (fits(model, y, 0.8, n_threads=n_threads).predict(X) for n_threads in (1, 2))
        np.testing.assert_array_equal(one, two)


def plans_and_warm_starts():
    model = fits(HyperBFRegressor(12, effort=0.1, basis="gaussian", warm_start=True), y, 0.99)
    np.testing.assert_array_equal(fits(HyperBFRegressor(plan=model.plan_), y, 0.99).predict(X), model.predict(X))
    assert model.fit(X[mine], (y + X[:, 1])[mine], comm=comm).score(X, y + X[:, 1]) > 0.99
    assert len(set(comm.allgather(model.predict(X).tobytes()))) == 1
    with pytest.raises(ValueError, match="diverged"):
        HyperBFRegressor(8, metric="diag", learning_rate=1e3, random_state=0).fit(X[mine], y[mine], comm=comm)


def classes_and_empty_parts():
    for part in (mine, slice(0, 1200 * (comm.rank == 1))):
        for model in (
            HyperBFClassifier(12, metric="full", max_iter=30, class_weight="balanced"),
            RBFClassifier(20, basis="gaussian", width=1.0),
        ):
            assert fits(model, labels, 0.9, part).classes_.tolist() == ["highest", "low", "middle"]
        fits(HyperBFRegressor(12, max_iter=40, effort=0.1, basis="gaussian"), y, 0.9, part)


def shared_search():
    with patch.object(trials, "_attempt", wraps=trials._attempt) as attempt:
        model = fits(HyperBFRegressor(effort=0.1, basis="gaussian"), y, 0.99)
    counts = comm.allgather(attempt.call_count)
    assert min(counts) > sum(counts) / 3 > len(model.search_results_) / 3
    groups = (np.arange(1200) % 30).astype(str)[mine]
    model = HyperBFRegressor(12, effort=0.1, early_stopping=True, basis="gaussian", random_state=0).fit(
        X[mine], y[mine], groups=groups, comm=comm
    )
    assert model.score(X, y) > 0.98
    given = {"X_val": X[::7], "y_val": y[::7]} if comm.rank else {}
    model = HyperBFRegressor(12, effort=0.1, basis="gaussian", random_state=0).fit(
        X[mine], y[mine], 1e9 * (np.arange(1200) == 5)[mine] + 1, comm=comm, **given
    )
    assert model.validation_error_ == pytest.approx(np.sqrt(np.mean((model.predict(X[::7]) - y[::7]) ** 2)))
    fits(
        HyperBFRegressor(12, metric="full", effort=0.3), np.c_[y, X] @ np.cos(np.arange(90.0) ** 2).reshape(3, 30), 0.98
    )
    with pytest.raises(ValueError, match="whether there are groups"):
        model.fit(X[mine], y[mine], groups=groups if comm.rank else None, comm=comm)


def stopped_by_one_rank():
    calls = []
    model = HyperBFRegressor(8, metric="diag", max_iter=50, callback=lambda *_: calls.append(1) or comm.rank == 1)
    assert len(model.fit(X[mine], y[mine], comm=comm).loss_curve_) == len(calls) == 1
    with pytest.raises(ValueError, match="whether there is a max_time"):
        model.set_params(max_time=5 if comm.rank else None).fit(X[mine], y[mine], comm=comm)


def other_scores():
    """Rank 1 alone sees no gain in any trial, and would end the search sooner."""
    model = HyperBFRegressor(effort=0.2, basis="gaussian")
    with patch.object(Scorer, "sure_gain", (lambda *_: 0) if comm.rank else Scorer.sure_gain):
        fits(model, y, 0.98)


def tables():
    rng = np.random.default_rng(0)
    shops, worth = rng.integers(60, size=1200), rng.normal(size=60)
    table = pd.DataFrame({"a": X[:, 0], "shop": [f"s{shop}" for shop in shops], "id": np.arange(1200)})
    table.loc[1100:, "shop"], table.loc[1190:, "a"] = "late", np.nan  # on the last rank alone
    target = np.sin(3 * X[:, 0]) + np.where(table.shop == "late", 3, worth[shops])
    for part in (np.array_split(np.arange(1200), comm.size)[comm.rank], np.arange(1200 * (comm.rank == 1))):
        model = HyperBFRegressor(12, metric="diag", effort=0.3, random_state=0).fit(
            table.iloc[part], target[part], comm=comm
        )
        assert len(set(comm.allgather(model.predict(table).tobytes()))) == 1
        assert (model.score(table, target) > 0.95, model.feature_importances_[2]) == (True, 0)
    words = sparse.csr_array((np.ones(1200), (range(1200), 100 * shops)))
    part = np.arange(1200 * (comm.rank == 1))
    fitted = RBFRegressor(4, basis="cubic", alpha=1.0).fit(words[part], worth[shops][part], comm=comm)
    assert fitted.score(words, worth[shops]) > 0.95
    with pytest.raises(ValueError, match=r"On rank 1: Column 'a' has '\$5'"):
        model.fit(table.assign(a=["$5" if comm.rank == 1 else 1, *X[1:, 0]]), target, comm=comm)


def surrogates():
    exact, slopes = np.sin(3 * X[:, 0]) + X[:, 1] ** 2, np.c_[3 * np.cos(3 * X[:, 0]), 2 * X[:, 1]]
    noisy = exact + 0.3 * np.random.default_rng(1).normal(size=len(X))
    model = HyperBFRegressor(16, metric="full", n_threads=1, random_state=0).fit(
        X[mine], noisy[mine], gradients=slopes[mine], comm=comm
    )
    assert np.std(model.jacobian(X) - slopes) < 0.1
    some = np.arange(len(X))[mine][::40]
    model = HyperBFRegressor(effort=0.3, n_threads=1, random_state=0).fit(
        X[some], exact[some], gradients=slopes[some], comm=comm
    )
    assert np.std(model.jacobian(X) - slopes) < 0.05
    assert len(set(comm.allgather(model.predict_interval(X).tobytes()))) == 1
    model = HyperBFRegressor(max_error=0.01, n_threads=1, random_state=0).fit(X[mine], exact[mine], comm=comm)
    assert np.abs(model.predict(X) - exact).max() <= 0.01
    assert len(set(comm.allgather(model.predict_interval(X).tobytes()))) == 1


def bad_input():
    last = comm.rank == 1
    for kind in (HyperBFRegressor, RBFRegressor):
        for model, features, weights, message in (
            (kind(), X * (np.inf if last else 1), None, "On rank 1: X has infinity"),
            (kind(), X, np.full(1200, -1 if last else 1), "On rank 1: sample_weight is negative"),
            (kind(), X, np.zeros(1200), "all zero"),
            (kind(), X[:, : 1 + last], None, "agree on the columns"),
            (kind(), X[last:], None, "On rank 1: X and y"),
            (kind(8 + last), X, None, "agree on n_units"),
            (kind(-1 if last else 8), X, None, "On rank 1: .*n_units"),
        ):
            with pytest.raises((ValueError, TypeError), match=message):
                model.fit(features, y, weights, comm=comm)
    with pytest.raises(ValueError, match="diverged"):
        HyperBFRegressor(8, metric="diag", solver="gd", learning_rate=99, random_state=0).fit(
            X[mine], y[mine], comm=comm
        )
    with pytest.raises(ValueError, match="type of the labels"):
        HyperBFClassifier().fit(X, labels if last else y > 0, comm=comm)
    with pytest.raises(OSError, match="On rank 0"):
        HyperBFRegressor(checkpoint="no/such/folder").fit(X, y, comm=comm)


def checkpoints():
    model = HyperBFRegressor(12, metric="full", max_iter=40)
    whole = fits(model, y, 0.9).predict(X)
    for _ in range(2):
        np.testing.assert_array_equal(
            fits(model.set_params(checkpoint="c", checkpoint_interval=0), y, 0.9).predict(X), whole
        )
    with pytest.raises(ValueError, match="other data"):
        fits(model, y + (comm.rank == 1), 0.9)


for scenario in sys.argv[1:]:
    globals()[scenario]()
if all(comm.allgather(True)) and comm.rank == 0:
    print("finished on", comm.size)
