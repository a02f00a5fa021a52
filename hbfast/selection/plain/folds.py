"""Folds that hold rows out both singly and in blocks, and the search for a ridge on them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.selection.plain.criterion import charged
from hbfast.selection.plain.gaps import Groups

# For some ridges, the errors and excess that a `Trial` has for one, side by side.
Scores = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Ridges(NamedTuple):
    """For each output, as in a `Trial`."""

    alphas: np.ndarray
    errors: np.ndarray
    excess: np.ndarray


class Folds:
    """Half of any blocks are held out whole, and the other rows singly but for their copies.

    Rows that are not `tame` are never held out, or their errors would be all that counts.
    """

    def __init__(self, sample: Batch, groups: Groups, tame: np.ndarray, rng: np.random.Generator) -> None:
        copies = groups.copies
        n_parts = copies.max() + 1 if copies.max() < tuning.TINY_ROWS else tuning.MAX_FOLDS
        fold, in_block = rng.permutation(copies.max() + 1)[copies] % n_parts, np.zeros(len(copies), bool)
        if groups.blocks is not None:
            turns = rng.permutation(groups.blocks.max() + 1)[groups.blocks]
            in_block = turns % 2 == 0
            fold = np.where(in_block, turns // 2 % n_parts, fold)
        n_folds = min(math.ceil(tuning.PLAIN_HELD_OUT * n_parts / len(fold)), n_parts)
        fold = np.where(tame, fold, n_folds)
        self.held_out = [np.flatnonzero(fold == number) for number in range(n_folds)]
        self.rest, judged = np.flatnonzero(fold >= n_folds), np.concatenate(self.held_out)
        weights = sample.masses[judged]
        parts = [part for part in (~in_block[judged], in_block[judged]) if weights @ part > 0]
        self._shares = np.array([part / (weights @ part) for part in parts])
        self.copies = copies[judged]
        self.n_judged = len(np.unique(self.copies))
        self.margin = min(tuning.RIDGE_MARGIN / self.n_judged, tuning.MAX_MARGIN)  # between models that differ little

    def means(self, by_fold: list[np.ndarray]) -> np.ndarray:
        """Of weighted scores, over the rows held out singly and over those in blocks."""
        return self._shares @ np.concatenate(by_fold)

    def best_ridges(self, scores: Scores, size: float, strides: Sequence[int], *, shared: bool) -> Ridges:
        """The largest that is as good as any, since a smaller can be wild just beyond the rows.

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
            chosen = np.broadcast_to((values <= values.min(axis=0) + self.margin).argmax(axis=0), excess.shape[1])
            near = {int(power) + step for power in powers[chosen] for step in (-stride, stride)}
            wanted = sorted(near.intersection(tuning.RIDGE_POWERS) - tried.keys())
        outputs = np.arange(len(chosen))
        return Ridges(size * 10.0 ** powers[chosen], errors[chosen, :, outputs].T, excess[chosen, outputs])
