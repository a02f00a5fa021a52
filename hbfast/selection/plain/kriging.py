"""Kriging: a unit on every row, with one diagonal metric and a ridge that make the targets likeliest."""

import math
from dataclasses import replace

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.scaled import ScaledDataset
from hbfast.kernels.bases import Basis, grows, traits_of
from hbfast.selection.plain.likelihood import IMPOSSIBLE, Likelihood
from hbfast.selection.plain.options import BELLS, SPLINE, RBFOptions
from hbfast.selection.plain.survey import Survey
from hbfast.training.plain.nodes import solutions
from hbfast.training.plain.units import as_given, stretched, with_round_units
from hbfast.training.plan import RBFPlan
from hbfast.training.resources import Resources

LIKELIHOOD_NODES = 1000  # to refine a rough answer
REFINING_ITERATIONS = 12  # of L-BFGS, from a rough answer


def kriging_plans(
    data: ScaledDataset, plan: RBFPlan, options: RBFOptions, survey: Survey, resources: Resources
) -> list[tuple[float, RBFPlan]]:
    """One for each basis, by its deviance. Where the basis is open, a thin plate on X as given comes last."""
    found = []
    for basis in options.bases:
        own, is_baseline = replace(plan, basis=basis), basis == SPLINE and len(options.bases) > 1
        own = replace(own, linear=options.linear or grows(basis))
        if is_baseline and not survey.may_grow:
            continue
        width = 1 / as_given(data) if is_baseline else options.width
        scales = None if width is None else np.ones(data.n_dims) / (math.sqrt(2) * width)
        likelihood, logs, deviance = _likeliest(
            data, own, survey.nodes, survey.emphasis, scales, options.alpha, resources
        )
        if deviance >= IMPOSSIBLE / 2 and isinstance(basis, Basis):
            raise ValueError("Kriging needs a positive definite basis, and this one is not. Use metric='global'.")
        if options.width is None:
            own = replace(own, width=np.exp(-logs[:-1]) / math.sqrt(2))
        if options.alpha is None:
            # Here q = r^2 / (2 width^2), but a basis that grows measures `alpha` against G of r / width.
            scale = math.sqrt(2) ** (traits_of(basis).power or 0)
            own = survey.with_alphas(own, scale * _ridges(likelihood, logs, data.rows.n_outputs))
        elif options.width is None and not is_baseline:  # the lengths are those for at least this ridge
            own = replace(own, alpha=max(options.alpha, likelihood.least_ridge))
        found.append((math.inf if is_baseline else deviance, own))
    return sorted(found, key=lambda pair: pair[0])


def has_no_noise(data: ScaledDataset, plan: RBFPlan, nodes: Batch, outputs: np.ndarray) -> bool:
    """Whether kriging by this plan all but meets its nodes, and predicts them well enough from each other to show that
    it does not just meet their noise. Only these `outputs` count."""
    plan, targets = with_round_units(plan), data.targets(nodes) * outputs
    tries = solutions(
        stretched(data, plan.stretch), plan, nodes, float(plan.alphas(targets.shape[1]).max()), targets, 1
    )
    if (solution := next(filter(None, tries), None)) is None:
        return False
    system, found, _ = solution
    own, unseen = system.smoothing(found), system.held_out(found, np.arange(len(targets))[:, None])
    # The median, since rows at the rim are extrapolated. It flatters lengths that were fitted to these few rows.
    squares, freedom = np.sum([own**2, unseen**2], axis=2), max(1 - data.n_dims / len(targets), 0)
    limits = outputs.sum() * np.array(tuning.NO_NOISE)
    return bool(squares[0].mean() <= limits[0] and np.median(squares[1]) <= freedom**2 * limits[1])


def smooth_kriging(
    data: ScaledDataset, plan: RBFPlan, nodes: Batch, emphasis: np.ndarray, resources: Resources
) -> RBFPlan:
    """In the safest basis, to tell the features' relative scales and the noise."""
    smooth = replace(plan, basis=BELLS[0], metric="diag", n_units=None, centers="all", linear=False, dtype=None)
    *scales, ridge = np.exp(_likeliest(data, smooth, nodes, emphasis, None, None, resources)[1])
    return replace(smooth, width=1 / (math.sqrt(2) * np.array(scales)), alpha=float(ridge))


def _likeliest(
    data: ScaledDataset,
    plan: RBFPlan,
    nodes: Batch,
    importances: np.ndarray,
    scales: np.ndarray | None,
    ridge: float | None,
    resources: Resources,
) -> tuple[Likelihood, np.ndarray, float]:
    """The logs and their deviance, keeping what is given. Some nodes give a rough answer, which more then refine."""
    free, few = (scales is None, ridge is None), nodes.take(slice(tuning.FIRST_LIKELIHOOD_NODES))
    likelihood = Likelihood(data, plan, [few], importances, 1)
    found = likelihood.maximised(likelihood.start(scales, ridge), free, tuning.LIKELIHOOD_ITERATIONS)
    if len(few.X) < len(nodes.X):
        likelihood = Likelihood(data, plan, _patches(data, nodes), importances, resources.n_threads)
        found = likelihood.maximised(found[0], free, REFINING_ITERATIONS)
    resources.monitor.show(1)
    return likelihood, *found


def _patches(data: ScaledDataset, nodes: Batch) -> list[Batch]:
    """Of many nodes, scattered ones show the broad shape, and close neighbours the detail and the noise."""
    size = LIKELIHOOD_NODES
    if len(nodes.X) <= size:
        return [nodes]
    u = data.inputs(nodes)
    around = [np.argsort(((u - place) ** 2).sum(axis=1), kind="stable")[: size // 2] for place in u[:4]]
    return [nodes.take(rows) for rows in (np.arange(size), *around)]


def _ridges(likelihood: Likelihood, logs: np.ndarray, n_outputs: int) -> np.ndarray:
    """Several outputs may differ in their noise, so each takes the likeliest of some powers of ten."""
    if n_outputs == 1:
        return np.exp(logs[-1:])
    ridges = math.exp(logs[-1]) * 10.0 ** np.array(sorted(range(-16, 17), key=abs))
    ridges = ridges[(ridges >= likelihood.least_ridge / 2) & (ridges <= 2 * tuning.MAX_NUGGET)]
    return ridges[np.argmin([likelihood.deviances(np.r_[logs[:-1], math.log(each)]) for each in ridges], axis=0)]
