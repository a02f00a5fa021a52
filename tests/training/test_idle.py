"""Finding idle units, moving them and leaving them out."""

from dataclasses import replace

import numpy as np
import oracle
import pytest
from oracle import assert_close

from hbfast import HyperBFRegressor, Network
from hbfast.data.dataset import Dataset
from hbfast.data.scaled import ScaledDataset, Scaling
from hbfast.kernels.layout import ColumnMap
from hbfast.network.parameters import Parameters
from hbfast.selection.options import HyperBFOptions, unsearched_plan
from hbfast.training.idle import activity_of, relocate
from hbfast.training.pruning import pruned
from hbfast.training.resources import Resources
from hbfast.training.runs import objective_for
from hbfast.training.state import State


def posed(net, X, Y, weights=None, **options):
    data = ScaledDataset(
        Dataset(X, Y, weights), Scaling(ColumnMap.identity(X.shape[1]), ColumnMap.identity(Y.shape[1]))
    )
    plan = unsearched_plan(HyperBFOptions(n_units=net.n_units, metric=net.metric, dtype="float64", **options), *X.shape)
    state = State(scaling=data.scaling, parameters=Parameters(*(getattr(net, name) for name in oracle.LEARNED)))
    return objective_for(data, plan, state, Resources(n_threads=2))


def as_network(parameters, metric):
    return Network(*parameters[:3], bias=parameters.bias, linear=parameters.linear, metric=metric)


def idle_share(model, X, error):
    net = model.network_
    return np.mean(net.activations(X).std(axis=0) * np.abs(net.weights[:, 0]) < 0.01 * error)


@pytest.mark.parametrize(("n_units", "narrowing"), [(13, 1), (700, 30)], ids=["dense", "skipping"])
def test_a_survey_has_each_units_weighted_mean_and_contribution(n_units, narrowing):
    rng = np.random.default_rng(0)
    net = oracle.random_network(rng, n_units, 2, 3, "full", transform="none")
    net, X, Y = (
        oracle.rebuilt(net, factors=narrowing * net.factors),
        rng.normal(size=(999, 2)),
        rng.normal(size=(999, 3)),
    )
    objective = posed(net, X, Y, rng.uniform(0.1, 2, 999))
    sample, values = objective.data.rows.summary, np.exp(-oracle.distances(net, X))
    found, means = activity_of(objective, objective.start.parameters, sample), np.average(values, 0, sample.weights)
    assert_close(found.means, means, 1e-7)
    deviations = np.sqrt(np.average((values - means) ** 2, 0, sample.weights))
    assert_close(found.contributions, deviations * np.linalg.norm(net.weights, axis=1), 1e-6)
    assert_close(found.errors, sample.weights * ((oracle.predict(net, X) - Y) ** 2).sum(axis=1), 1e-10)


@pytest.mark.parametrize(("metric", "fixed"), [("full", ()), ("lowrank", ()), ("tied", ()), ("diag", ("metrics",))])
def test_idle_units_go_to_the_error_without_changing_the_function(metric, fixed):
    rng = np.random.default_rng(0)
    net = oracle.random_network(rng, 16, 2, 1, metric, transform="none", rank=4)
    net = oracle.rebuilt(net, weights=np.where(np.arange(16)[:, None] < 2, 1e-9, 1.0))
    X = rng.normal(size=(500, 2))
    objective = posed(net, X, oracle.predict(net, X) + (X[:, :1] > 1.5), fixed=fixed)
    parameters, moved = relocate(objective, objective.start.parameters, rng)
    assert sorted(moved) == [0, 1]
    assert (parameters.centers[moved, 0] > 1.5).all()
    assert np.array_equal(parameters.factors, net.factors) == (metric == "tied" or bool(fixed))
    assert_close(as_network(parameters, metric).predict(X), net.predict(X), 1e-8)


def test_relocation_and_turning_axes_each_pay(monkeypatch):
    X, queries = np.split(np.random.default_rng(0).uniform(-1, 1, (12_000, 3)), [10_000])
    y, truth = (np.tanh(5 * (x[:, 0] + 0.5 * np.sin(3 * x[:, 1]))) + x[:, 2] ** 2 for x in (X, queries))

    def fit():
        model = HyperBFRegressor(96, metric="full", solver="adam", effort=0.4, learning_rate=0.12, random_state=0)
        error = np.std(model.fit(X, y).predict(queries) - truth)
        return error, idle_share(model, X, error)

    error, idle = fit()
    monkeypatch.setattr("hbfast.training.idle.MAX_RELOCATED_SHARE", 0)
    unmoved_error, unmoved_idle = fit()
    monkeypatch.setattr("hbfast.training.plan.MAX_AXES", 0)
    assert error < unmoved_error < 0.9 * fit()[0]
    assert idle < unmoved_idle / 2


@pytest.mark.parametrize("fixed", ["centers", "metrics"])
def test_what_is_fixed_stays_through_a_long_close_fit(fixed):
    X = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
    start, end = (
        HyperBFRegressor(centers=X[:40], metric="full", fixed=fixed, max_iter=passes, random_state=0).fit(
            X, X[:, 0] ** 2
        )
        for passes in (1, 100)
    )
    assert end.score(X, X[:, 0] ** 2) > 0.999
    name = "centers" if fixed == "centers" else "factors"
    np.testing.assert_array_equal(getattr(end.network_, name), getattr(start.network_, name))


def test_pruning_hands_the_work_of_many_quiet_units_to_their_like():
    """Each of 200 faint copies of a unit is idle, but together they matter."""
    rng = np.random.default_rng(0)
    net = oracle.random_network(rng, 8, 2, 1, "diag", transform="none")
    units, X = np.r_[np.arange(8), np.zeros(200, int)], rng.normal(size=(2000, 2))
    weights = np.r_[np.ones(8), np.full(200, 0.002)][:, None]
    net = oracle.rebuilt(net, centers=net.centers[units], factors=net.factors[units], weights=weights)
    objective = posed(net, X, net.predict(X) + 0.1 * rng.normal(size=(2000, 1)))
    kept = pruned(objective.data, objective.plan, objective.start, Resources()).parameters
    assert len(kept.centers) == 8
    assert np.std(as_network(kept, "diag").predict(X) - net.predict(X)) < 0.014


def test_idle_units_are_left_out_only_where_the_size_is_automatic(wave):
    X, y, queries, truth = wave
    noisy = y + 0.5 * np.random.default_rng(1).normal(size=500)
    model = HyperBFRegressor(metric="full", random_state=0).fit(X, noisy)
    whole = HyperBFRegressor(plan=replace(model.plan_, prunes=False), random_state=0).fit(X, noisy)
    assert model.n_units_ < whole.n_units_ == model.plan_.n_units * model.plan_.n_members
    assert model.score(queries, truth) == pytest.approx(whole.score(queries, truth), abs=0.01)
    assert idle_share(model, X, 0.5) <= 0.1
    assert HyperBFRegressor(64, random_state=0).fit(X, noisy).n_units_ == 64
