"""What all four estimators share: checking input, the fitted network, and saving."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from hbfast import tuning
from hbfast.data import labels as labelling
from hbfast.data.dataset import Batch, Dataset, Derived
from hbfast.data.disk import DiskArray
from hbfast.data.scaling import with_medians
from hbfast.estimators.features import TableEstimator
from hbfast.estimators.fitting import Result
from hbfast.estimators.parameters import (
    AUTO,
    BOOLEAN,
    COUNT,
    NONE,
    WHOLE,
    Constraints,
    check_parameters,
    describe,
    instance_of,
    one_of,
    unless_auto,
)
from hbfast.estimators.saving import is_fitted_attribute, save
from hbfast.kernels.backends import BACKENDS, resolve_backend
from hbfast.kernels.bases import BASES, Basis
from hbfast.network import inputs
from hbfast.network.validation import checked_dtype, frozen
from hbfast.runtime.affinity import unbound
from hbfast.runtime.blas import single_threaded_blas
from hbfast.runtime.ranks import Ranks
from hbfast.runtime.threads import resolve_threads
from hbfast.training.resources import Resources
from hbfast.training.state import State
from hbfast.wording import counted

MAX_VALIDATION_ROWS = 16384  # of the user's own; more tell nothing
Targets = tuple[np.ndarray | Derived, np.ndarray | Derived | None, int]  # with their weights, and how many outputs


class NetworkEstimator(TableEstimator):
    """A subclass says what its targets are, and how it is trained."""

    _constraints: ClassVar[Constraints] = {
        "n_units": [AUTO, COUNT],
        "basis": [AUTO, one_of(BASES), instance_of(Basis, "a hbfast.Basis")],
        "scale": [BOOLEAN],
        "backend": [one_of(BACKENDS)],
        "n_threads": [NONE, COUNT],
        "random_state": [NONE, WHOLE, instance_of(np.random.RandomState | np.random.Generator, "a NumPy generator")],
        "verbose": [BOOLEAN, WHOLE],
    }
    n_units: Any
    centers: Any
    basis: str | Basis
    alpha: Any
    metric: Any
    dtype: Any
    backend: str
    n_threads: int | None
    random_state: Any
    verbose: bool
    _state: State | None = None  # what training further needs beside the network

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model, with its plan, to one `.npz` file for `hbfast.load` or `Network.load`.

        Parameters
        ----------
        path : str or path-like
            Used exactly as given. An existing file is replaced only once the new one is whole.

        Examples
        --------
        >>> model = hbfast.RBFRegressor(8).fit(X, y)
        >>> model.save("model.npz")
        >>> hbfast.load("model.npz").plan_ == model.plan_
        True
        """
        check_is_fitted(self)
        # A user's subclass is saved as the estimator that it extends.
        kind = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("hbfast."))
        save(self, kind.__name__, kind().get_params(), path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep each of the constructor's arguments, untouched, under its own name."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """A fit that fails or is interrupted leaves the estimator as it was."""
        before = dict(vars(self))
        try:
            with single_threaded_blas(), unbound():
                yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _dataset(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        ranks: Ranks,
        *,
        reset: bool,
        streams: bool = False,
        groups: Any = None,
    ) -> Dataset:
        """Check parameters and input, on all ranks together. Arrays keep their type and their place."""
        with ranks.failing_together():
            check_parameters(self, self._constraints)
            resolve_backend(self.backend, self.basis), resolve_threads(self.n_threads), self._dtype()
            if y is None:
                raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
            if reset:
                self._forget(keeping="classes_" * streams)
            min_rows = int(ranks.size == 1)
            table = self._first_table(X, min_rows) if reset else self._queries(X, min_rows)
            targets, n_rows = self._targets(y), table.shape[0]
            if len(targets) != n_rows:
                raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(targets)}.")
            weights = None if sample_weight is None else inputs.as_sample_weight(sample_weight, n_rows)
            groups = None if groups is None else labelling.as_groups(groups, n_rows)
            if not (self.encoder_ or self._planned_inputs() or (reset and getattr(table, "array", None) is None)):
                self._check_options(n_rows)
            described = self._described() if ranks.size > 1 else {}
            lacks_targets = inputs.has_missing_targets(targets, "y", self._leaves_targets_out() and not streams)
            self._loss().check_targets(targets)
        ranks.require_same("the estimator", type(self).__name__)
        ranks.require_same("the columns of X", self._feature_names() or table.shape[1])
        ranks.require_same("the shape of a row of y", targets.shape[1:])
        ranks.require_same("whether there are groups", groups is not None)
        if not any(ranks.gather(n_rows)):
            raise ValueError("No rank has any rows.")
        for name, value in described.items():
            ranks.require_same(name, value)
        Y, row_weights, n_outputs = self._encode(targets, weights, ranks, reset, streams)
        lacks_targets = any(ranks.gather(lacks_targets))
        numbered = None if groups is None else labelling.numbered_groups(groups, ranks)

        def dataset_of(values: Any) -> Dataset:
            names = self._feature_names()
            rows = Dataset(
                values, Y, row_weights, ranks=ranks, n_outputs=n_outputs, feature_names=names, groups=numbered
            )
            if reset or not streams:
                inputs.require_some_weight(rows.n_rows)
            rows.lacks_targets = lacks_targets
            if lacks_targets and (counts := (~np.isnan(rows.summary.Y)).sum(axis=0)).min() < tuning.MIN_ROWS_TO_JUDGE:
                raise ValueError(f"Column {counts.argmin()} of y is NaN in nearly all rows. Fit it by itself.")
            return rows

        if reset:
            return self._first_rows(table, dataset_of, ranks, streams)
        return self._further_rows(table, dataset_of, ranks)

    def _forget(self, keeping: str) -> None:
        for name in [name for name in vars(self) if is_fitted_attribute(name) and name != keeping]:
            delattr(self, name)

    def _targets(self, y: Any) -> Any:
        return y if isinstance(y, DiskArray) else self._check_targets(y)

    def _discount_novelty(self, values: np.ndarray) -> None:
        """Only regressors have error bars."""

    def _leaves_targets_out(self) -> bool:
        return False

    def _validation(self, X: Any, y: Any, dataset: Dataset) -> tuple[Batch | None, np.ndarray]:
        """A sample of the rows to judge by that any ranks were given, and their coded values."""
        coded = []
        ranks, rows, summary = dataset.ranks, dataset.take(slice(0))._replace(weights=None), dataset.summary
        with ranks.failing_together():
            if (X is None) != (y is None):
                raise ValueError("X_val and y_val go together. Give both, or neither.")
            if X is not None:
                values, targets = self._queries(X, min_rows=int(ranks.size == 1)), self._targets(y)
                if len(targets) != len(values):
                    raise ValueError(f"X_val has {counted(len(values), 'row')}, but y_val has {len(targets)}.")
                inputs.count_gaps(values, "X_val", self._feature_names())
                inputs.has_missing_targets(targets, "y_val", self._leaves_targets_out())
                self._loss().check_targets(targets)
                size = MAX_VALIDATION_ROWS // ranks.size + 1
                some = np.sort(np.random.default_rng(0).choice(len(values), min(size, len(values)), replace=False))
                Y, weights = self._encode_validation(targets[some], dataset.n_targets)
                coded, table = [values[some]], self._encoded(values[some], np.median(summary.X, axis=0))
                rows = Batch(inputs.as_table(table), inputs.as_table(Y), weights)
        rows = Batch.join(ranks.gather(rows))
        return (rows, np.concatenate([*chain(*ranks.gather(coded))])) if len(rows.X) else (None, np.empty(0))

    def _resources(self, ranks: Ranks) -> Resources:
        """With random_state=None the seed is from the system, so that NumPy's global state is left alone."""
        state = self.random_state
        if state is None or isinstance(state, np.random.Generator):
            seed = np.random.default_rng(state).integers(1 << 31)
        else:
            seed = check_random_state(state).randint(1 << 31)
        return Resources(resolve_threads(self.n_threads), self.backend, ranks.first(int(seed)))

    def _adopt(self, result: Result) -> None:
        chosen = tuple(each.unfitted() for each in self.encoder_.inputs) if self.encoder_ else ()
        self.network_ = result.network
        self.plan_ = replace(result.plan, feature_names=self._feature_names() or (), inputs=chosen)
        projection = self.encoder_ and self.encoder_.projection
        self.feature_importances_ = projection.importances(result.importances) if projection else result.importances
        self.n_units_, self.validation_error_ = result.network.n_units, result.validation_error

    def _warn_if_useless(self, result: Result, dataset: Dataset) -> None:
        varies = np.ptp(with_medians(dataset.summary.Y), axis=0).any()
        if varies and not result.beats_constant and dataset.ranks.rank == 0:
            warnings.warn(
                "The model does no better than a constant, as far as these rows can show. Either X says little "
                "about y, or there are too few rows to learn how. Look for wild values in y, too.",
                stacklevel=3,
            )
        elif (noise := result.noise_outputs) and dataset.ranks.rank == 0:
            shown = ", ".join(map(str, noise[:20])) + f" and {len(noise) - 20} more" * (len(noise) > 20)
            where, advice = (
                (" when the plan was made", "fit without the plan")
                if self.plan is not None
                else ("", "fit each by itself, with more effort")
            )
            warnings.warn(
                f"No model did better than a constant on the columns {shown} of y{where}, so each is "
                f"predicted by its mean. If X does say something about them, {advice}.",
                stacklevel=3,
            )

    def _chunks_of_outputs(self, values: Any) -> Iterator[tuple[slice, np.ndarray]]:
        return self._evaluated(values, partial(self.network_.predict, backend=self.backend, n_threads=self.n_threads))

    def _scored(self, X: Any, y: Any, sample_weight: Any) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Outputs, targets and weights, a chunk at a time."""
        table, targets = self._fitted_queries(X), self._targets(y)
        if len(targets) != len(table) or not len(table):
            raise ValueError(
                f"X and y need the same number of samples, above zero, not {len(table)} and {len(targets)}."
            )
        inputs.has_missing_targets(targets, "y")
        weights = inputs.as_sample_weight(1 if sample_weight is None else sample_weight, len(table))
        inputs.require_some_weight(largest := float(weights.max()))
        for rows, outputs in self._chunks_of_outputs(table):
            yield outputs, targets[rows], weights[rows].astype(np.float64) / largest

    def _dtype(self) -> str | None:
        return None if unless_auto(self.dtype) is None else checked_dtype(self.dtype).name

    def _given_centers(self) -> np.ndarray:
        if inputs.column_names(self.centers, "centers") not in (None, names := self._feature_names()) and names:
            raise ValueError(f"centers must have the columns of X, in order: {list(names)}.")
        if self.encoder_:
            given = self.encoder_(self._queries(self.centers))
            centers = frozen(given, "centers", given.shape)
        else:
            centers = frozen(self.centers, "centers", ("K", self.n_features_in_))
        if unless_auto(self.n_units) not in (None, len(centers)):
            raise ValueError(f"n_units is {self.n_units}, but {len(centers)} centers were given.")
        return centers

    def _described(self) -> dict[str, Any]:
        """The parameters that shape the result, as JSON."""
        incidental = (
            "n_threads",
            "verbose",
            "random_state",
            "checkpoint",
            "checkpoint_interval",
            "callback",
            "max_time",
        )
        return {name: describe(value) for name, value in self.get_params().items() if name not in incidental}

    def _check_options(self, n_rows: int) -> None:
        """Refuse what contradicts itself or cannot fit in memory, before any pass over the rows."""
        raise NotImplementedError

    def _check_targets(self, y: Any) -> np.ndarray:
        raise NotImplementedError

    def _encode(self, y: np.ndarray, weights: np.ndarray | None, ranks: Ranks, reset: bool, streams: bool) -> Targets:
        raise NotImplementedError

    def _encode_validation(self, y: np.ndarray, n_targets: int) -> tuple[np.ndarray, np.ndarray | None]:
        raise NotImplementedError
