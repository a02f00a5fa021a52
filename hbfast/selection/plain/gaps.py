"""Where held-out rows say nothing: in the gaps between the rows."""

import numpy as np
from scipy.spatial.distance import cdist

from hbfast import tuning
from hbfast.data.scaling import principal_axes, tame_rows
from hbfast.kernels.bases import grows, half_height
from hbfast.network.parameters import Parameters
from hbfast.training.plan import RBFPlan

GAP_PLACES = 256  # midpoints of pairs of rows, at which gaps are measured
N_PROBES, PROBE_REACH = 512, 1.5  # points at which outputs are checked, up to so far beside the rows
PROBE_GAPS = 3  # from the nearest row, for a point in their box
OUTER_SHARE = 0.05  # of the rows, from which half of those points lead inwards


def gap_in(u: np.ndarray) -> float:
    """How far points between the rows are from any. Evenly scattered rows are as far from each other."""
    midpoints = u[np.random.default_rng(0).integers(len(u), size=(2, GAP_PLACES))].mean(axis=0)
    return float(np.quantile(_nearest(midpoints, u), tuning.GAP_QUANTILE))


def shortfall(plan: RBFPlan, units: Parameters, u: np.ndarray) -> float:
    """From 0 for units that reach across the gaps, to 1. Others sag there, however well they follow each line."""
    if grows(plan.basis):
        return 0.0
    radius = np.sqrt(half_height(plan.basis)) / np.median(units.factors)
    return float(max(1 - radius / (tuning.GAP_REACH * gap_in(u) + 1e-300), 0))


def probes_among(X: np.ndarray, u: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Points that may well be asked for, however few rows are near: between rows, and in their box as far as
    correlations allow. `u` is `X`, scaled."""
    X, u = X[tame := tame_rows(u)], u[tame]
    count, low, high = N_PROBES // 2, X.min(axis=0), X.max(axis=0)
    variances, directions = principal_axes(u)
    whitener = directions / np.sqrt(variances)
    remoteness = np.linalg.norm((u - u.mean(axis=0)) @ whitener, axis=1)
    outer = rng.choice(np.argsort(remoteness)[-max(2, int(OUTER_SHARE * len(u))) :], count)
    shares = rng.random((count, 1))
    between = shares * X[outer] + (1 - shares) * X[rng.integers(len(X), size=count)]
    shares = rng.random((count, X.shape[1]))
    offsets = shares * u.max(axis=0) + (1 - shares) * u.min(axis=0) - u.mean(axis=0)
    plausible = np.linalg.norm(offsets @ whitener, axis=1) <= PROBE_REACH * remoteness.max()
    plausible &= len(variances) == np.count_nonzero(high > low)
    # Beside the rows a true function may well go on rising, and held-out errors speak for that.
    plausible &= _nearest(offsets + u.mean(axis=0), u) > PROBE_GAPS * gap_in(u)
    return np.vstack([between, (shares * high + (1 - shares) * low)[plausible]])


def _nearest(points: np.ndarray, u: np.ndarray) -> np.ndarray:
    return np.concatenate([cdist(some, u).min(axis=1) for some in np.array_split(points, 8)])
