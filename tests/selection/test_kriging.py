"""The marginal likelihood and held-out errors in closed form, against their definitions."""

from dataclasses import replace

import numpy as np
import pytest
from oracle import BASES, assert_close
from scipy.linalg import null_space
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel

from hbfast import RBFRegressor, tuning
from hbfast.data.dataset import Batch, Dataset
from hbfast.selection.plain.likelihood import Likelihood
from hbfast.selection.plain.options import RBFOptions, unsearched_plain_plan
from hbfast.training.coordinates import standardised
from hbfast.training.plain.nodes import NodeSystem


def posed(**options):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (40, 3))
    nodes = Batch(X, np.c_[np.sin(2 * X[:, 0]) + X[:, 1], rng.normal(size=40)], rng.uniform(0.5, 2, 40))
    plan = unsearched_plain_plan(RBFOptions(centers="all", **options), 40, 3)
    return standardised(Dataset(*nodes), plan), plan, nodes


def kriged(X, y, **options):
    return RBFRegressor(centers="all", metric="diag", random_state=0, **options).fit(X, y)


@pytest.mark.parametrize("basis", ["gaussian", "matern52", "cubic", "multiquadric"])
def test_the_likelihood_is_that_of_the_contrasts_and_has_its_gradient(basis):
    data, plan, nodes = posed(basis=basis)
    likelihood, logs = Likelihood(data, plan, [nodes], np.array([3.0, 1.0]), 1), np.array([-0.3, -1, 0.2, -3])
    z = data.inputs(nodes) * np.exp(logs[:3])
    contrasts = null_space(np.c_[np.ones(40), z][:, : 1 + 3 * plan.linear].T)
    between = BASES[basis](cdist(z, z) ** 2) * (-1 if basis == "multiquadric" else 1)
    covariance = contrasts.T @ (between + np.diag(np.exp(-3) / nodes.weights)) @ contrasts
    t = contrasts.T @ data.targets(nodes)
    misfits = (t * np.linalg.solve(covariance, t)).sum(axis=0)
    expected = (len(t) * np.log(misfits) + np.linalg.slogdet(covariance)[1]) / 2 @ [0.75, 0.25]
    value, gradient = likelihood.deviance_and_gradient(logs)
    assert value == pytest.approx(expected, rel=1e-10)
    assert_close(gradient, approx_fprime(logs, lambda at: likelihood.deviance_and_gradient(at)[0]), 1e-5)


@pytest.mark.parametrize(("basis", "alpha"), [("thin_plate", 0), ("cubic", 0.1), ("gaussian", 0.01)])
def test_held_out_residuals_are_those_of_fitting_again(basis, alpha):
    data, plan, nodes = posed(basis=basis)
    plan, groups = replace(plan, width=1.3), [np.array([7]), np.array([3, 7, 30, 11]), np.array([0])]
    system, expected = NodeSystem(data, plan, nodes, alpha, 1), []
    for group in groups:
        rest, left_out = nodes.take(np.delete(np.arange(40), group)), nodes.take(group)
        centers, factor, weights, bias, linear, _ = NodeSystem(data, plan, rest, alpha, 1).fit(data.targets(rest))
        u = data.inputs(left_out)
        outputs = BASES[basis]((factor * cdist(u, centers)) ** 2) @ weights + bias + (u @ linear if plan.linear else 0)
        expected.append(data.targets(left_out) - outputs)
    assert_close(system.held_out(system.fit(data.targets(nodes)), groups), np.vstack(expected), 1e-9)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_kriging_finds_the_lengths_and_noise_that_a_gaussian_process_does():
    rng = np.random.default_rng(0)
    X, lengths = rng.uniform(-1, 1, (700, 2)), np.array([0.3, 1.2])
    field = np.linalg.cholesky(RBF(lengths)(X) + 1e-8 * np.eye(700)) @ rng.normal(size=700)
    y = field + 0.05 * rng.normal(size=700)
    model = kriged(X[:350], y[:350], scale=False)
    peer = GaussianProcessRegressor(1.0 * RBF([1, 1]) + WhiteKernel(0.1), normalize_y=True).fit(X[:350], y[:350])
    assert model.network_.basis == "gaussian"
    assert model.width_ == pytest.approx(peer.kernel_.k1.k2.length_scale, rel=0.15)
    assert np.std(model.predict(X[350:]) - field[350:]) < 1.05 * np.std(peer.predict(X[350:]) - field[350:])
    assert model.validation_error_ == pytest.approx(np.std(model.predict(X[350:]) - y[350:]), rel=0.2)


def test_kriging_gives_each_output_the_ridge_that_its_noise_needs(wave):
    X, _, queries, truth = wave
    clean = np.sin(3 * X[:150, 0]) + X[:150, 1] ** 2
    model = kriged(X[:150], np.c_[clean, 1e-3 * (clean + 0.2 * np.random.default_rng(1).normal(size=150))])
    errors = np.std(model.predict(queries) / [1, 1e-3] - truth[:, None], axis=0)
    assert errors[0] < 0.01
    assert errors[1] < 0.12


def test_kriging_without_a_ridge_passes_through_the_rows(wave):
    X, y = wave[2][:150], wave[3][:150]
    assert_close(kriged(X, y, alpha=0, basis="gaussian").predict(X), y, 1e-5)


def test_past_its_budget_kriging_places_fewer_units(wave, monkeypatch):
    X, y, queries, truth = wave
    monkeypatch.setattr(tuning, "MAX_KRIGING_NODES", 400)
    monkeypatch.setattr("hbfast.selection.plain.options.SPARSE_KRIGING_UNITS", 60)
    model = kriged(X, y)
    assert model.n_units_ == 60
    assert model.width_[2] > 5 * model.width_[0]
    assert model.score(queries, truth) > 0.999
    np.testing.assert_array_equal(kriged(X, y, plan=model.plan_).predict(X), model.predict(X))
