"""Held-out rows that stand for new points, and the scores of outputs on them."""

import math

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.groups import Grouping, fingerprints, grouping_of
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import tame_rows
from hbfast.losses import Loss


class Folds:
    """Pairs of rows to fit and rows to judge by. Outputs on the latter are taken for all folds together.

    Where gradients are given, they are judged too, and the outputs are followed by their Jacobians.
    """

    def __init__(
        self,
        data: ScaledDataset,
        loss: Loss,
        pairs: list[tuple[Batch, Batch]],
        grouping: Grouping | None = None,
        n_observations: float | None = None,
    ) -> None:
        """`grouping` is that of the rows to judge by. `constant` has the scores of ignoring the features."""
        self.pairs, self.kind, judged = pairs, loss, Batch.join([held_out for _, held_out in pairs])
        self.targets, weights = data.targets(judged), judged.masses
        weights = weights.clip(max=tuning.MAX_JUDGED_WEIGHT * judged.heavy_weight())
        self.groups, in_lines = grouping or Grouping.by(np.arange(len(weights)))
        self.weights = weights / weights.mean()
        parts = [weights * part for part in (~in_lines, in_lines) if part.any()]
        self._parts = np.array([part / part.sum() for part in parts])
        say = tuning.LINES_SAY[data.n_dims > tuning.MAX_SURVEY_DIMS]
        self._says = np.array([1 - say, say] if self.has_lines else [1.0])
        self._n_observations = n_observations or len(weights) * data.rows.observations_per_row
        levels = (loss.baseline(data.targets(train), train.weights, data.rows.n_outputs) for train, _ in pairs)
        constant = np.repeat(list(levels), [len(held_out.X) for _, held_out in pairs], axis=0)
        self._n_outputs, self._scales, self._jacobians = data.rows.n_outputs, data.jacobian_scales, judged.jacobians
        self.constant = self.scores(np.pad(constant, [(0, 0), (0, 0 if self._scales is None else len(self._scales))]))

    @property
    def has_lines(self) -> bool:
        return len(self._parts) > 1

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        """A line of them for the targets, and another for any gradients."""
        values, jacobians = np.hsplit(outputs, [self._n_outputs])
        found = [self.kind.validation_score(values, self.targets)]
        if self._scales is not None and self._jacobians is not None and not np.isnan(self._jacobians).all():
            misses = self._scales[:, 1] * jacobians - self._scales[:, 0] * self._jacobians
            found.append(self.kind.validation_score(np.where(np.isnan(self._jacobians), 0, misses), np.zeros(1)))
        return np.array(found) + tuning.ERROR_FLOOR

    def loss(self, scores: np.ndarray) -> float:
        """Gains along any lines, between them and on gradients each count in proportion, so that none drowns others."""
        means = self._parts @ scores.T
        return float(np.exp(np.mean(self._says @ np.log(means.clip(min=tuning.NEAR_FLOOR * means[-1])))))

    def near_loss(self, scores: np.ndarray) -> float:
        """Of the targets along any lines, where it shows the noise."""
        return float(self._parts[0] @ scores[0])

    def honest(self, loss: float, flattery: float) -> float:
        """The loss on new rows, of a fit to which these have lent so many nats by helping to choose it."""
        return self.kind.worsened(loss, flattery / self._n_observations)

    def sure_gain(self, old: np.ndarray, new: np.ndarray, n_errors: float) -> float:
        """The share by which the loss falls, less that many standard errors, so that luck is not chased."""
        gains = np.bincount(self.groups, self._parts[0] * (old - new)[0]) / self.near_loss(old)
        return 1 - self.loss(new) / self.loss(old) - n_errors * float(gains.std()) * math.sqrt(len(gains))


def folds_of(data: ScaledDataset, loss: Loss, groups: np.ndarray | None, rng: np.random.Generator) -> Folds | None:
    """One fold of a fifth, or more where that says too little. None if the rows are too few to hold any out."""
    rows = data.rows.take(slice(None))
    if groups is None and data.rows.observations_per_row >= tuning.REPEATS_PER_PLACE:
        return _sharing_counts(data, loss, rows, rng)
    u = data.inputs(rows)
    grouping = grouping_of(rows, u, loss.classifies, rng) if groups is None else Grouping.by(groups)
    if grouping.n_groups < (tuning.MIN_SEARCH_GROUPS if groups is None else 2):
        return None
    most = min(tuning.MAX_HELD_OUT, max(tuning.SAMPLE_VALUES // data.rows.n_outputs, tuning.ENOUGH_HELD_OUT))
    n_parts = min(max(tuning.MAX_FOLDS, len(u) // most), grouping.n_groups)
    # A wild row's error would be all that counts.
    parts = np.where(tame_rows(u), (grouping.turns(rows.Y, rng) * n_parts + 1e-9).astype(int), -1)
    n_folds = min(math.ceil(n_parts * _share_needed(rows, loss, grouping) - 0.25), tuning.MAX_FOLDS, n_parts)
    folds = [parts == part for part in range(max(n_folds, 1)) if part in parts]
    held_out = [np.sort(rng.permutation(np.flatnonzero(fold))[: 2 * most]) for fold in folds]
    judged = np.concatenate(held_out)
    pairs = [(rows.take(~fold), rows.take(some)) for fold, some in zip(folds, held_out, strict=True)]
    return Folds(data, loss, pairs, Grouping.by(grouping.numbers[judged])._replace(in_lines=grouping.in_lines[judged]))


def _sharing_counts(data: ScaledDataset, loss: Loss, rows: Batch, rng: np.random.Generator) -> Folds:
    """Rows that count trials are on both sides, with their trials dealt out as if each were a row."""
    counts = np.round(rows.weighted(np.full(len(rows.X), data.rows.observations_per_row))).clip(1, 1e15)
    dealt = rng.multinomial(counts.astype(np.int64), [1 / tuning.MAX_FOLDS] * tuning.MAX_FOLDS).T
    n_folds = math.ceil(tuning.MAX_FOLDS * tuning.ENOUGH_HELD_OUT / len(counts))
    sides = [(counts - some, 1.0 * some) for some in dealt[:n_folds] if 0 < some.sum() < counts.sum()]
    pairs = [(_counted(rows, train), _counted(rows, held_out)) for train, held_out in sides]
    places = Grouping.by(fingerprints(np.concatenate([held_out.X for _, held_out in pairs])))
    return Folds(data, loss, pairs, places, sum(held_out.sum() for _, held_out in sides))


def _counted(rows: Batch, counts: np.ndarray) -> Batch:
    return rows._replace(weights=counts).take(counts > 0)


def _share_needed(rows: Batch, loss: Loss, grouping: Grouping) -> float:
    """For enough groups, enough lines, and enough rows outside the commonest class."""
    shares = [tuning.ENOUGH_HELD_OUT / len(rows.X), tuning.ENOUGH_GROUPS / grouping.n_groups]
    if grouping.in_lines.any():
        shares.append(tuning.ENOUGH_LINES / len(np.unique(grouping.numbers[grouping.in_lines])))
    if loss.classifies:
        shares.append(tuning.ENOUGH_GROUPS / max(len(rows.X) - np.bincount(rows.Y[:, 0].astype(int)).max(), 1))
    return max(shares)
