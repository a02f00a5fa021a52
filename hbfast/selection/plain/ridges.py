"""The ridge for each output that does best on held-out rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hbfast import tuning
from hbfast.selection.plain.criterion import charged

# For some ridges, the errors and excess that a `Trial` has for one, side by side.
Scores = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Ridges(NamedTuple):
    """For each output, as in a `Trial`."""

    alphas: np.ndarray
    errors: np.ndarray
    excess: np.ndarray


def best_ridges(scores: Scores, size: float, strides: Sequence[int], margin: float, *, shared: bool) -> Ridges:
    """The largest that is within a `margin` of any, since a smaller can be wild just beyond the rows.

    Only rows held out singly count: the gaps are the basis's concern, and a ridge that served them would blur
    the rows. Powers of ten are swept at the first of the `strides`, and refined at the others.
    """
    tried: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    wanted = list(tuning.RIDGE_POWERS[:: strides[0]])
    for stride in (*strides[1:], 0):
        if wanted:
            side_by_side = scores(size * 10.0 ** np.array(wanted))
            by_ridge = (np.split(part, len(wanted), axis=-1) for part in side_by_side)
            tried |= zip(wanted, zip(*by_ridge, strict=True), strict=True)
        powers = np.array(sorted(tried, reverse=True))
        errors, excess = (np.array([tried[power][part] for power in powers]) for part in (0, 1))
        values = charged(errors[:, 0], excess)
        values = np.log(values.sum(axis=1, keepdims=True) if shared else values)
        chosen = np.broadcast_to((values <= values.min(axis=0) + margin).argmax(axis=0), excess.shape[1])
        near = {int(power) + step for power in powers[chosen] for step in (-stride, stride)}
        wanted = sorted(near.intersection(tuning.RIDGE_POWERS) - tried.keys())
    outputs = np.arange(len(chosen))
    return Ridges(size * 10.0 ** powers[chosen], errors[chosen, :, outputs].T, excess[chosen, outputs])
