"""Kriging through gradients, against a Gaussian process written out in full."""

from dataclasses import replace

import numpy as np
import oracle
import pytest
from oracle import assert_close

from hbfast.data.dataset import Batch, Dataset
from hbfast.selection.plain.hermite import HermiteLikelihood
from hbfast.selection.plain.options import RBFOptions, unsearched_plain_plan
from hbfast.training.coordinates import standardised
from hbfast.training.plain.fit import solve
from hbfast.training.plain.hermite import DERIVATIVES
from hbfast.training.resources import Resources

pytestmark = pytest.mark.parametrize("basis", DERIVATIVES)


def posed(basis, n_outputs):
    rng = np.random.default_rng(0)
    X, G = rng.normal(size=(12, 3)), rng.normal(size=(12, 3 * n_outputs))
    G[:, 0] = G[3, -1] = np.nan
    nodes = Batch(X, rng.normal(size=(12, n_outputs)), None, G)
    plan = unsearched_plain_plan(RBFOptions(basis=basis, centers="all", metric="diag"), 12, 3)
    return standardised(Dataset(*nodes), plan), plan, nodes


def test_the_network_is_the_mean_of_the_process(basis):
    data, plan, (X, Y, _, G) = posed(basis, 1)
    plan = replace(plan, width=np.array([0.7, 1.0, 2.0]), alpha=0.0, jacobian_alpha=0.0)
    scales, (rows, dims), step = data.scaling.inputs.transform / plan.width / 2**0.5, np.nonzero(~np.isnan(G)), 1e-4
    # Each observation is a difference of values at nearby points.
    points = np.vstack([X, *(X[rows] + sign * step * np.eye(3)[dims] for sign in (1, -1))])
    apart = np.eye(len(rows)) / (2 * step)
    observing = np.block([[np.eye(12), np.zeros((12, 2 * len(rows)))], [np.zeros((len(rows), 12)), apart, -apart]])

    def covariances(at):
        return oracle.BASES[basis]((((at[:, None] - points) * scales) ** 2).sum(axis=2)) @ observing.T

    ones = observing.sum(axis=1, keepdims=True)
    system = np.block([[observing @ covariances(points), ones], [ones.T, np.zeros((1, 1))]])
    *weights, bias = np.linalg.solve(system, np.r_[Y[:, 0], G[rows, dims], 0])
    queries = np.random.default_rng(1).normal(size=(50, 3))
    network = solve(data, plan, Resources()).to_network(plan)
    assert_close(network.predict(queries)[:, 0], covariances(queries) @ weights + bias, 1e-4)


def test_outputs_pass_through_what_is_known_of_each(basis):
    data, plan, (X, Y, _, G) = posed(basis, 3)
    plan = replace(plan, width=np.full(3, 0.7), alpha=0.0, jacobian_alpha=0.0)
    network = solve(data, plan, Resources()).to_network(plan)
    assert_close(network.predict(X), Y, 1e-8)
    assert_close(network.jacobian(X).reshape(G.shape)[~np.isnan(G)], G[~np.isnan(G)], 1e-7)


def test_the_likelihoods_gradient_matches_finite_differences(basis):
    data, plan, nodes = posed(basis, 3)
    likelihood = HermiteLikelihood(data, plan, nodes._replace(weights=np.linspace(0.5, 2, 12)), 1)
    logs, at = np.array([-0.3, 0.1, -0.6, -3, -2]), likelihood.deviance_and_gradient
    assert_close(at(logs)[1], [(at(logs + step)[0] - at(logs - step)[0]) / 2e-6 for step in 1e-6 * np.eye(5)], 1e-6)
