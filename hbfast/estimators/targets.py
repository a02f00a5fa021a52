"""Regression and classification: what targets are, and what the network's outputs mean."""

from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, column_or_1d

from hbfast.estimators.base import NetworkEstimator, Targets
from hbfast.kernels.layout import Loss
from hbfast.network import inputs
from hbfast.training.ranks import Ranks
from hbfast.training.rows import Derived, Rows


class Regressor(RegressorMixin, NetworkEstimator):
    def predict(self, X: Any, *, out: np.ndarray | None = None) -> np.ndarray:
        """The network's outputs, with as many dimensions as y had. `out` may be a memory map."""
        table = self._queries(X)
        if out is None:
            outputs = self._outputs(table)
            return outputs[:, 0] if self.y_ndim_ == 1 else outputs
        inputs.check_out(out, (len(table), self.network_.n_outputs)[: self.y_ndim_], table)
        self._outputs(table, out[:, None] if self.y_ndim_ == 1 else out)
        return out

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R^2, averaged over outputs, computed a chunk of rows at a time."""
        sums: Any = 0
        anchor = None
        for outputs, targets, weights in self._scored(X, y, sample_weight):
            targets = targets.reshape(len(targets), -1).astype(np.longdouble)
            if targets.shape != outputs.shape:
                raise ValueError(f"y must have {outputs.shape[1]} columns, not {targets.shape[1]}.")
            anchor = targets[weights.argmax()] if anchor is None else anchor
            terms = np.ones_like(outputs), targets - anchor, (targets - anchor) ** 2, (targets - outputs) ** 2
            sums += np.array([(weights[:, None] * term).sum(axis=0) for term in terms])
        total, first, second, errors = sums
        variation = second - first**2 / total
        # As in scikit-learn, a constant target scores 1 if met exactly and otherwise 0.
        return float(np.mean(np.where(variation > 0, 1 - errors / np.where(variation > 0, variation, 1), errors == 0)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _check_targets(self, y: Any) -> np.ndarray:
        targets = inputs.as_numbers(y, "y")
        if targets.ndim not in (1, 2) or 0 in targets.shape[1:]:
            raise ValueError(f"y must have shape (n_samples,) or (n_samples, n_outputs), not {targets.shape}.")
        return targets

    def _encode(self, y: np.ndarray, weights: np.ndarray | None, ranks: Ranks, reset: bool) -> Targets:
        table = y[:, None] if y.ndim == 1 else y
        if reset:
            self.y_ndim_ = y.ndim
        elif table.shape[1] != self.network_.n_outputs:
            raise ValueError(f"y has {table.shape[1]} outputs, but the network has {self.network_.n_outputs}.")
        return table, weights

    def _loss(self) -> Loss:
        return Loss()

    def _n_outputs(self, rows: Rows) -> int:
        return rows.n_targets


class Classifier(ClassifierMixin, NetworkEstimator):
    class_weight: Any

    def predict(self, X: Any, *, out: np.ndarray | None = None) -> np.ndarray:
        """The likeliest class of each row. `out` may be a memory map of a type that holds the classes."""
        table = self._queries(X)
        if out is None:
            out = np.empty(len(table), self.classes_.dtype)
        elif (
            not isinstance(out, np.ndarray)
            or out.shape != (len(table),)
            or not np.array_equal(self.classes_.astype(out.dtype), self.classes_)
        ):
            raise ValueError(f"out must be an array of shape ({len(table)},) whose type holds {self.classes_}.")
        for rows, outputs in self._chunks_of_outputs(table):
            out[rows] = self.classes_[outputs.argmax(axis=1)]
        return out

    def predict_proba(self, X: Any, *, out: np.ndarray | None = None) -> np.ndarray:
        """The softmax of the network's outputs, one column per class of `classes_`."""
        table = self._queries(X)
        shape = (len(table), len(self.classes_))
        out = np.empty(shape) if out is None else out
        inputs.check_out(out, shape, table)
        for rows, outputs in self._chunks_of_outputs(table):
            out[rows] = softmax(outputs, axis=1)
        return out

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return log_softmax(self._outputs(self._queries(X)), axis=1)

    def decision_function(self, X: Any) -> np.ndarray:
        """The network's outputs; for two classes, the log odds of the second."""
        outputs = self._outputs(self._queries(X))
        return outputs[:, 1] - outputs[:, 0] if outputs.shape[1] == 2 else outputs

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, computed a chunk of rows at a time."""
        right = total = 0.0
        for outputs, labels, weights in self._scored(X, y, sample_weight):
            if isinstance(labels[0], str) != isinstance(self.classes_[0], str):
                raise ValueError(f"y has labels such as {labels[0]!r}, but the classes are {self.classes_}.")
            right += weights @ (self.classes_[outputs.argmax(axis=1)] == labels)
            total += weights.sum()
        return float(right / total)

    def _check_targets(self, y: Any) -> np.ndarray:
        listed_nan = isinstance(y, list | tuple) and any(isinstance(label, float) and label != label for label in y)
        if listed_nan or np.ma.is_masked(y) or (hasattr(y, "isna") and np.asarray(y.isna()).any()):
            raise ValueError("y has missing labels (NaN). Drop those rows.")
        labels = np.asarray(y)  # first, since scikit-learn would turn pandas' nullable integers into floats
        labels = labels if labels.ndim == 1 else column_or_1d(labels, warn=True)
        if labels.dtype.hasobject and (
            fractions := [label for label in labels if isinstance(label, float) and label % 1]
        ):
            raise ValueError(f"Unknown label type: y is continuous or has NaN, such as {fractions[0]}.")
        inputs.require_finite(labels, "y")
        for rows in inputs.row_chunks(len(labels), 2) if labels.dtype.kind == "f" else ():
            if (labels[rows] % 1).any():
                raise ValueError("Unknown label type: y is continuous. Use a regressor, or give the classes names.")
        return labels

    def _encode(self, y: np.ndarray, weights: np.ndarray | None, ranks: Ranks, reset: bool) -> Targets:
        with ranks.failing_together():
            found = _count_labels(y, weights)
        found_on_ranks = [pair for pair in ranks.gather(found) if len(pair[0])]
        inputs.require_some_weight(len(found_on_ranks))
        if len({isinstance(labels[0], str) for labels, _ in found_on_ranks}) > 1:
            raise ValueError("Ranks must agree on the type of the labels, but some have text and some do not.")
        present, numbers = np.unique(np.concatenate([labels for labels, _ in found_on_ranks]), return_inverse=True)
        masses = np.bincount(numbers, np.concatenate([mass for _, mass in found_on_ranks]))
        if reset:
            self.classes_ = present
        elif unknown := [label for label in present.tolist() if label not in self.classes_.tolist()]:
            raise ValueError(f"y has the labels {unknown}, which are not among the classes {self.classes_.tolist()}.")
        classes = self.classes_

        def number(labels: np.ndarray) -> np.ndarray:
            # Only rows of zero weight can have a label that is not a class.
            return np.searchsorted(classes, labels).clip(max=len(classes) - 1)

        numbered = Derived(lambda labels: number(labels).astype(np.float32)[:, None], (y,))
        if self.class_weight is None:
            return numbered, weights
        factors = np.ones(len(classes))
        if self.class_weight == "balanced":
            factors[number(present)] = masses.sum() / masses
        else:
            factors[:] = [self.class_weight.get(label, 1.0) for label in classes.tolist()]
            strangers = [label for label in self.class_weight if label not in classes.tolist()]
            if strangers and len(self.class_weight) - len(strangers) < len(classes):
                raise ValueError(f"class_weight names {strangers}, which are not among the classes {classes.tolist()}.")
            if not (np.isfinite(factors).all() and factors.min() >= 0):
                raise ValueError(f"class_weight must be finite and zero or more, not {self.class_weight}.")
        given = np.broadcast_to(1.0, len(y)) if weights is None else weights
        return numbered, Derived(lambda labels, weights: factors[number(labels)] * weights, (y, given))

    def _loss(self) -> Loss:
        return Loss("cross_entropy")

    def _n_outputs(self, rows: Rows) -> int:
        return len(self.classes_)


def _count_labels(y: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The labels that rows of positive weight have, and the weight of each."""
    labels = y[:0]
    masses: np.ndarray = np.zeros(0)
    for rows in inputs.row_chunks(len(y), 8):
        mass = np.ones(rows.stop - rows.start) if weights is None else weights[rows]
        try:
            labels, numbers = np.unique(np.concatenate([labels, y[rows][mass > 0]]), return_inverse=True)
        except TypeError as error:
            raise ValueError(f"y mixes types of label, or has missing ones: {error}.") from None
        masses = np.bincount(numbers, np.concatenate([masses, mass[mass > 0]]))
    return labels, masses
