"""A model's errors on held-out rows, each beside that of the best constant on the training rows."""

import warnings
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from hbfast.cli.spool import Spooled
from hbfast.data.dataset import Dataset
from hbfast.data.moments import Moments, r_squared
from hbfast.data.tables.columns import Coded, Column
from hbfast.losses import Loss
from hbfast.network.inputs import as_columns
from hbfast.runtime.ranks import Ranks

SAMPLE_VALUES = 1 << 20  # for the constant, and for the area under the ROC curve


def held_out_scores(
    model: Any, train: Spooled, held_out: Spooled, columns: tuple[Column, ...], ranks: Ranks
) -> dict[str, float]:
    """Over all ranks' rows."""
    loss, n_outputs, Y = model.plan_.loss, model.network_.n_outputs, as_columns(held_out.y)
    size, targets = SAMPLE_VALUES // n_outputs + 1, as_columns(train.y)
    level = loss.baseline(
        Dataset(targets, targets, ranks=ranks).sample(size, np.random.default_rng(0)).Y, None, n_outputs
    )
    n_rows = sum(ranks.gather(len(Y)))
    step, samples = n_rows // size + 1, [np.zeros((0, 1 + n_outputs))]
    names = list(_measures(loss, level[None], np.zeros((1, Y.shape[1]))))
    sums, of_targets, of_errors = np.zeros((len(names), 2)), [], []
    for rows, outputs in _outputs(model, Coded(held_out.X, columns)):
        truth, predicted = Y[rows], loss.link(outputs)
        for side, each in enumerate((outputs, np.broadcast_to(level, outputs.shape))):
            sums[:, side] += [values.sum() for values in _measures(loss, each, truth).values()]
        if loss.classifies:
            samples.append(np.c_[truth[::step, 0], predicted[::step]])
        else:
            of_targets.append(Moments.of(truth))
            of_errors.append(Moments.of(predicted - truth))
    scores = {}
    for name, means in zip(names, ranks.sum(sums) / n_rows, strict=True):
        scores[f"held_out_{name}"], scores[f"constant_{name}"] = (np.sqrt(means) if name == "rmse" else means).tolist()
    if loss.classifies:
        return scores | _area(np.concatenate(ranks.gather(np.concatenate(samples))))
    return scores | {"held_out_r2": r_squared(chain(*ranks.gather(of_targets)), chain(*ranks.gather(of_errors)))}


def _outputs(model: Any, table: Coded) -> Iterator[tuple[slice, np.ndarray]]:
    with warnings.catch_warnings(action="ignore"):  # of gaps that only these rows have
        yield from model._chunks_of_outputs(model._queries(table))


def _measures(loss: Loss, outputs: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
    """Each sums to so many times its mean over the rows."""
    if loss.classifies:
        return {"error_rate": outputs.argmax(axis=1) != targets[:, 0], "log_loss": loss.value(outputs, targets)}
    measures = {"rmse": ((loss.link(outputs) - targets) ** 2).mean(axis=1)}
    if loss.logarithmic:
        measures["deviance"] = loss.value(outputs, targets) / outputs.shape[1]
    elif not loss.squares:
        measures[f"{loss.name}_loss"] = np.array(len(targets) * loss.error(outputs, targets, None))
    return measures


def _area(sample: np.ndarray) -> dict[str, float]:
    """The mean over classes, of each against the rest. `sample` has the class, and then the probabilities."""
    labels = sample[:, 0].astype(np.intp)
    if len(present := np.unique(labels)) < 2:
        return {}
    return {"held_out_auc": float(np.mean([roc_auc_score(labels == each, sample[:, 1 + each]) for each in present]))}
