"""Classification: what labels are, and what the network's outputs mean."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d

from hbfast.data import labels as labelling
from hbfast.estimators.base import NetworkEstimator, Targets
from hbfast.estimators.parameters import NONE, Constraints, instance_of, one_of
from hbfast.losses import CrossEntropy, Loss
from hbfast.network import inputs
from hbfast.runtime.ranks import Ranks

CLASS_WEIGHT: Constraints = {"class_weight": [NONE, instance_of(dict, "a dict"), one_of(["balanced"])]}


class Classifier(ClassifierMixin, NetworkEstimator):
    class_weight: Any
    classes_: np.ndarray
    class_count_: np.ndarray

    def predict(self, X: Any, *, out: np.ndarray | None = None) -> np.ndarray:
        """Predict the likeliest class of each row.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            In the columns that the model was fitted on.
        out : ndarray, default=None
            Where to write the result, of a type that holds the classes. It may be a memory map, but not overlap X.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.

        Examples
        --------
        >>> hbfast.RBFClassifier(8).fit(X, labels).predict([[0.8, 0.0]]).tolist()
        ['up']
        """
        table = self._fitted_queries(X)
        if out is None:
            out = np.empty(len(table), self.classes_.dtype)
        elif (
            not isinstance(out, np.ndarray)
            or out.shape != (len(table),)
            or not out.flags.writeable
            or not np.array_equal(self.classes_.astype(out.dtype), self.classes_)
        ):
            raise ValueError(
                f"out must be a writeable array of shape ({len(table)},) whose type holds {self.classes_}."
            )
        inputs.require_apart(out, table)
        for rows, outputs in self._chunks_of_outputs(table):
            out[rows] = self.classes_[outputs.argmax(axis=1)]
        return out

    def predict_proba(self, X: Any, *, out: np.ndarray | None = None) -> np.ndarray:
        """Predict the probability of each class, the softmax of the network's outputs.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            In the columns that the model was fitted on.
        out : ndarray, default=None
            Where to write the result, as floats. It may be a memory map, but not overlap X.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> hbfast.RBFClassifier(8).fit(X, labels).predict_proba(X[:3]).sum(axis=1)
        array([1., 1., 1.])
        """
        table = self._fitted_queries(X)
        shape = (len(table), len(self.classes_))
        out = np.empty(shape) if out is None else out
        inputs.check_out(out, shape, table)
        for rows, outputs in self._chunks_of_outputs(table):
            out[rows] = self.plan_.loss.link(outputs)
        return out

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Predict the logarithm of each class's probability, without underflow.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            In the columns that the model was fitted on.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> hbfast.RBFClassifier(8).fit(X, labels).predict_log_proba(X[:3]).shape
        (3, 2)
        """
        return log_softmax(self._outputs(X), axis=1)

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the network's outputs, the logits.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            In the columns that the model was fitted on.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            For two classes, just the log odds of the second.

        Examples
        --------
        >>> hbfast.RBFClassifier(8).fit(X, labels).decision_function([[0.8, 0.0]]) > 0
        array([ True])
        """
        outputs = self._outputs(X)
        return outputs[:, 1] - outputs[:, 0] if outputs.shape[1] == 2 else outputs

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy, a chunk of rows at a time.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            In the columns that the model was fitted on.
        y : array-like of shape (n_samples,)
            The true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Zero or more for each row. None weights all rows alike.

        Returns
        -------
        float
            The weighted share of rows whose class is predicted.

        Examples
        --------
        >>> hbfast.RBFClassifier().fit(X, labels).score(X, labels) > 0.9
        True
        """
        right = total = 0.0
        for outputs, labels, weights in self._scored(X, y, sample_weight):
            if isinstance(labels[0], str) != isinstance(self.classes_[0], str):
                raise ValueError(f"y has labels such as {labels[0]!r}, but the classes are {self.classes_}.")
            right += weights @ (self.classes_[outputs.argmax(axis=1)] == labels)
            total += weights.sum()
        return float(right / total)

    def _outputs(self, X: Any) -> np.ndarray:
        found = [outputs for _, outputs in self._chunks_of_outputs(self._fitted_queries(X))]
        return np.concatenate([np.empty((0, len(self.classes_))), *found])

    def _check_targets(self, y: Any) -> np.ndarray:
        if _has_several_labels(y):
            raise ValueError(
                "y should be a 1d array, but its rows have several labels. Give each label a column of 0 and 1, and "
                "wrap the classifier in scikit-learn's MultiOutputClassifier."
            )
        # First, since scikit-learn would turn pandas' nullable integers into floats.
        labels = labelling.as_labels(y, "y")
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

    def _encode(self, y: np.ndarray, weights: np.ndarray | None, ranks: Ranks, reset: bool, streams: bool) -> Targets:
        labels, counts = labelling.count_labels(y, weights, ranks)
        if reset and not streams:
            labelling.require_classes(len(labels), sum(ranks.gather(len(y))), "y")
            self.classes_ = labels
        counts = labelling.counts_by_class(labels, counts, self.classes_)
        self.class_count_ = counts + self.class_count_ if streams and not reset else counts
        row_weights: Any = weights
        if self.class_weight is not None:
            factors = labelling.class_factors(self.class_weight, self.classes_, self.class_count_)
            row_weights = labelling.weighted(y, weights, self.classes_, factors)
        return labelling.numbered(y, self.classes_), row_weights, len(self.classes_)

    def _encode_validation(self, y: np.ndarray, n_targets: int) -> tuple[np.ndarray, np.ndarray | None]:
        if strangers := set(y.tolist()) - set(self.classes_[self.class_count_ > 0].tolist()):
            raise ValueError(f"y_val has the labels {sorted(strangers, key=str)}, which y lacks. Drop those rows.")
        numbers = labelling.numbered(y, self.classes_)[:]
        if self.class_weight is None:
            return numbers, None
        factors = labelling.class_factors(self.class_weight, self.classes_, self.class_count_)
        return numbers, labelling.weighted(y, None, self.classes_, factors)[:]

    def _loss(self) -> Loss:
        return CrossEntropy()


def _has_several_labels(y: Any) -> bool:
    if len(shape := list(getattr(y, "shape", []))) > 1:
        return shape[1] > 1
    rows = islice(y, 64) if isinstance(y, Iterable) else ()
    return any(isinstance(row, set) or np.size(row) != 1 for row in rows)
