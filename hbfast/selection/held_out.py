"""What the search has learned of a blend's errors, for the user and for error bars."""

from typing import Any

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.groups import fingerprints
from hbfast.data.holdout import HeldOut
from hbfast.data.scaling import reciprocal
from hbfast.kernels.driver import Quantity
from hbfast.selection.blend import Blend
from hbfast.selection.outputs import Outputs
from hbfast.selection.trials import Trials


def validation_error(blend: Blend, trials: Trials, outputs: Outputs) -> float:
    folds, sizes = trials.folds, reciprocal(trials.sample.scaling.targets.transform)
    found = blend.outputs[:, : trials.sample.rows.n_outputs]
    if outputs.standard is None:
        return folds.kind.error(found, folds.targets, sizes, folds.weights)
    return outputs.rmse((found - folds.targets) * np.sqrt(folds.weights)[:, None] * sizes)


def held_out_by(blend: Blend, trials: Trials) -> HeldOut:
    """In the targets of the trials' dataset."""
    sample, pairs = trials.sample, trials.folds.pairs
    places, seen = sample.rows.take(slice(None)).X, trials.train.spaced(tuning.SEEN_ROWS)
    marks, place_turns = fingerprints(places), np.full(len(places), -1)
    for turn, (train, _) in enumerate(pairs):
        place_turns[~np.isin(marks, fingerprints(train.X))] = turn
    at_seen: Any = sum(
        share * trial.plan.evaluator(trial.found[0], trial.inputs).evaluate(Quantity.OUTPUTS, seen.X)
        for share, trial in blend.parts
    )
    predictions, seen_predictions = (
        sample.scaling.to_targets(trials.folds.kind.link(each[:, : sample.rows.n_outputs]))
        for each in (blend.outputs, at_seen)
    )
    turns = np.repeat(np.arange(len(pairs)), [len(judged.X) for _, judged in pairs])
    rows = Batch.join([judged for _, judged in pairs])
    return HeldOut(rows, predictions, turns, places, place_turns, trials.folds.groups, rows, seen, seen_predictions)
