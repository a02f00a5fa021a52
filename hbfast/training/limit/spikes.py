"""Finding spikes between the rows. A unit narrower than their spacing can meet a row with its flank, unseen."""

from functools import partial

import numpy as np
from scipy.optimize import nnls
from scipy.spatial import KDTree

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.network.evaluation import Evaluator
from hbfast.network.inputs import row_chunks
from hbfast.network.parameters import Parameters
from hbfast.training.plan import HyperBFPlan
from hbfast.training.state import State

N_PROBES = 512  # random points between the rows, at which a network is checked
MAX_SPIKE_DIMS = 4  # in more dimensions, lines between rows miss the spikes
ALLOWED_BENDS = 3  # about a tilted plane; with 1, smooth functions on scattered rows were taken for spikes
DOUBLINGS, ENCLOSING_PASSES = 12, 2  # of a step in search of a row past a point; and further directions to search in


def spikes_of(state: State, plan: HyperBFPlan, rows: Batch, limit: float, rng: np.random.Generator) -> Batch:
    """Where among these rows the network spikes, with targets interpolated from them. `limit` is on scaled targets.

    It is probed on the crest of every unit, and at random. Where the function bends, interpolation is rough, and
    the point gets little weight.
    """
    u, evaluator = state.scaling.inputs.apply(rows.X), plan.evaluator(state.parameters, ColumnMap.identity(plan.n_dims))
    tree, (one, other) = KDTree(u), u[rng.integers(len(u), size=(2, N_PROBES))]
    points = np.vstack([crests(state.parameters, evaluator, u), (one + other) / 2])
    is_flag = ((u == u.min(axis=0)) | (u == u.max(axis=0))).all(axis=0)
    if is_flag.any():  # nothing lies between two levels
        points[:, is_flag] = u[_nearest(tree, points)[:, 0]][:, is_flag]
    around = _nearest(tree, points, n_near := 2 * tree.m + 3)
    # Among too few rows, or in many dimensions where all are about as far away, a tilted plane would hide the bend.
    judged = partial(_judged, evaluator, limit, len(u) >= n_near and tree.m <= MAX_SPIKE_DIMS)
    around = np.c_[around, _rows_across(tree, points, u[around[:, 0]])]
    suspect = judged(points, u[around])[0]
    points, around = points[suspect], around[suspect]
    for _ in range(ENCLOSING_PASSES):  # the nearest rows may all lie on one line of a table
        around = np.c_[around, _rows_across(tree, points, (_shares(points, u[around]) * u[around]).sum(axis=1))]
    # Outside the rows a network may do anything, so a suspect that is not among them is judged from the nearest mix.
    shares = _shares(points, u[around])
    mixed = (shares * u[around]).sum(axis=1)
    is_among = 2 * np.linalg.norm(mixed - points, axis=1) < np.linalg.norm(u[around[:, 0]] - points, axis=1)
    is_spike, bends = judged(np.where(is_among[:, None], points, mixed), u[around])
    X, Y = ((shares * part[around]).sum(axis=1) for part in rows[:2])
    unknown = None if rows.jacobians is None else np.full((len(X), rows.jacobians.shape[1]), np.nan)
    return Batch(X, Y, limit**2 / (limit**2 + bends**2), unknown).take(is_spike)


def _judged(
    evaluator: Evaluator, limit: float, tilts: bool, points: np.ndarray, around: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Whether an output is further from the plane through the rows around than its bend among them explains; and
    the largest bend, which is the range of what that plane leaves at those rows. Unless it `tilts`, it is level."""
    outputs, *by_row = (evaluator.evaluate(Quantity.OUTPUTS, each) for each in (points, *around.swapaxes(0, 1)))
    middle, at_rows = around.mean(axis=1, keepdims=True), np.stack(by_row, axis=1)
    slopes = tilts * np.linalg.pinv(around - middle, rtol=tuning.RANK_TOLERANCE**0.5) @ at_rows
    outputs, at_rows = outputs - ((points[:, None] - middle) @ slopes)[:, 0], at_rows - (around - middle) @ slopes
    low, high = at_rows.min(axis=1), at_rows.max(axis=1)
    is_far = np.maximum(outputs - high, low - outputs) > limit + (ALLOWED_BENDS if tilts else 1) * (high - low)
    return is_far.any(axis=1), (high - low).max(axis=1)


def _rows_across(tree: KDTree, points: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """For each point, the first row past it as seen from its start, or outside the data just the nearest. Then a row
    further each way, which shows how much a smooth function may bend there."""
    found, steps, pending = _nearest(tree, points), points - starts, np.arange(len(points))
    for doublings in range(DOUBLINGS):
        rows = _nearest(tree, points[pending] + 2**doublings * steps[pending])
        is_past = np.vecdot(tree.data[rows[:, 0]] - points[pending], steps[pending]) > 0
        found[pending[is_past]], pending = rows[is_past], pending[~is_past]
    ends = tree.data[found[:, 0]]
    return np.c_[found, _nearest(tree, 2 * starts - ends), _nearest(tree, 2 * ends - starts)]


def _shares(points: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Of the mix of its rows that is nearest to each point. Among equal mixes, that of the nearest rows."""
    shares = np.empty((*around.shape[:2], 1))
    for own, offsets in zip(shares, around - points[:, None], strict=True):
        offsets /= np.abs(offsets).max() or 1.0
        terms = np.vstack([offsets.T, 0.01 * (offsets**2).sum(axis=1), np.ones(len(offsets))])
        own[:, 0] = nnls(terms, np.eye(len(terms))[-1])[0]
    return shares / shares.sum(axis=1, keepdims=True)


def crests(units: Parameters, evaluator: Evaluator, u: np.ndarray) -> np.ndarray:
    """Each unit's centre, and the highest point on the steepest line up from the row where it is highest.
    All are kept within the rows' box."""
    metric = evaluator.metric
    least, starts = np.full(len(units.centers), np.inf), units.centers.copy()
    for rows in row_chunks(len(u), len(least)):
        q = evaluator.evaluate(Quantity.DISTANCES, u[rows])
        lowest = q.min(axis=0)
        nearer = np.flatnonzero(lowest < least)
        least[nearer], starts[nearer] = lowest[nearer], u[rows][q[:, nearer].argmin(axis=0)]
    steps = units.centers - starts
    for number, offset in enumerate(steps):
        (W,) = metric.stacked(units.take(metric, np.array([number])).factors, 1, u.shape[1])
        pull = W.T @ (W @ offset)
        steps[number] = pull * (pull @ offset) / (np.sum((W @ pull) ** 2) or 1.0)
    return np.vstack([units.centers, starts + steps, starts + steps / 2]).clip(u.min(axis=0), u.max(axis=0))


def _nearest(tree: KDTree, points: np.ndarray, count: int = 1) -> np.ndarray:
    """Or nearly so, in as many dimensions as would make an exact search visit every row."""
    return tree.query(points, range(1, min(count, tree.n) + 1), eps=max(tree.m - 4, 0) / 8)[1]
