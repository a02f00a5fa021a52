"""The migration from format 1, which held no plan and no training state. Both are rebuilt from what it did hold."""

from dataclasses import replace
from typing import Any

import numpy as np

from hbfast import tuning
from hbfast.data.centers import spacing
from hbfast.data.moments import Moments
from hbfast.data.scaled import Scaling
from hbfast.data.scaling import reciprocal, spreads
from hbfast.estimators.hyperbf import HyperBF
from hbfast.estimators.parameters import check_parameters
from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.losses import CrossEntropy, SquaredError
from hbfast.network.metrics import METRICS
from hbfast.network.parameters import Parameters
from hbfast.selection.options import HyperBFOptions, unsearched_plan
from hbfast.selection.plain.options import RBFOptions, unsearched_plain_plan
from hbfast.training.plan import PENALTIES, HyperBFPlan, RBFPlan
from hbfast.training.start import starting_factors
from hbfast.training.state import NO_PARAMETERS, State


def complete(estimator: Any) -> None:
    if hasattr(estimator, "columns_"):
        estimator.target_names_ = estimator.columns_["targets"]
    if hasattr(estimator, "classes_"):
        estimator.class_count_ = np.zeros(len(estimator.classes_))
    if isinstance(estimator, HyperBF):
        estimator.n_samples_seen_ = getattr(estimator, "n_samples_seen_", 0)
        estimator.plan_ = _hyperbf_plan(estimator)
        estimator.validation_error_, estimator.search_results_ = None, []
        estimator._state = _state(estimator, estimator.plan_)
    else:
        estimator.plan_, estimator.validation_error_ = _plain_plan(estimator), None


def _hyperbf_plan(estimator: Any) -> HyperBFPlan:
    """The network's size and transform, as one member, and the penalties that it ended with."""
    network = estimator.network_
    try:
        check_parameters(estimator, estimator._constraints)
        given = estimator._options()
    except ValueError:  # they were changed after the fit
        given = HyperBFOptions(loss=CrossEntropy() if hasattr(estimator, "classes_") else SquaredError())
    options = replace(
        given,
        basis=network.basis,
        n_units=network.n_units,
        metric=network.metric,
        rank=METRICS[network.metric].rank(network.factors) or tuning.RANK,
        linear=network.linear is not None,
    )
    return replace(
        unsearched_plan(options, max(estimator.n_samples_seen_, 1), network.n_features),
        alpha=estimator.alpha_,
        metric_alpha=estimator.metric_alpha_,
        feature_alpha=estimator.feature_alpha_,
        searched=tuple(name for name in PENALTIES if getattr(given, name) is None),
        stiffens=False,
        input_transform=network.input_transform if given.scale else None,
    )


def _state(estimator: Any, plan: HyperBFPlan) -> State:
    """Points around the centres stand in for the rows, from which the scales were measured."""
    network = estimator.network_
    targets, zoom = ColumnMap.identity(1), 1.0
    if not plan.loss.classifies:
        parameters = Parameters(network.centers, network.factors, network.weights, network.bias, network.linear)
        in_u = plan.evaluator(parameters, ColumnMap.identity(network.centers.shape[1]))
        centers = np.resize(network.centers, (max(network.n_units, 64), plan.n_dims))
        around = np.median(spacing(network.centers)) * np.random.default_rng(0).normal(size=centers.shape)
        outputs = in_u.evaluate(Quantity.OUTPUTS, centers + around / np.sqrt(plan.n_dims))
        targets = ColumnMap.of(np.median(outputs, axis=0), reciprocal(Moments.of(outputs).deviation))
    if not plan.scale:
        zoom = float(2.0 ** -np.round(np.log2(spreads(network.centers).max() or 1.0)))
    return State(
        scaling=Scaling(ColumnMap.identity(0), targets, zoom),
        parameters=NO_PARAMETERS,
        factor_scale=float(np.median(starting_factors(zoom * network.centers, plan))),
        n_rows_seen=estimator.n_samples_seen_,
        mean_weight=None,
    )


def _plain_plan(estimator: Any) -> RBFPlan:
    """One width for all units, since others will stand elsewhere. The number of rows was not recorded."""
    network, centers = estimator.network_, estimator.centers
    options = RBFOptions(
        loss=estimator._loss(),
        basis=network.basis,
        n_units=network.n_units,
        alpha=estimator.alpha_,
        scale=estimator.scale,
        centers=centers if isinstance(centers, str) else np.asarray(centers, float),
        metric=network.metric,
        width=float(np.median(estimator.width_)),
    )
    return unsearched_plain_plan(options, 0, network.n_features)
