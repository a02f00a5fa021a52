"""The plain RBF network: round units that stay where they are put."""

import sys
from typing import Any, ClassVar, Self

import numpy as np

from hbfast.estimators import docs, fitting
from hbfast.estimators.base import NetworkEstimator
from hbfast.estimators.classifier import CLASS_WEIGHT, Classifier
from hbfast.estimators.parameters import (
    ARRAY,
    AUTO,
    BOOLEAN,
    NONE,
    NOT_NEGATIVE,
    POSITIVE,
    Constraints,
    instance_of,
    one_of,
    unless_auto,
)
from hbfast.estimators.regressor import Regressor
from hbfast.kernels.bases import Basis
from hbfast.network.inputs import as_numbers
from hbfast.runtime.ranks import Ranks
from hbfast.selection.plain.options import RBFOptions, require_plain_room, unsearched_plain_plan
from hbfast.training.plan import RBFPlan


class PlainRBF(NetworkEstimator):
    _constraints: ClassVar[Constraints] = {
        **NetworkEstimator._constraints,
        "centers": [one_of(["kmeans", "random", "all"]), ARRAY],
        "metric": [one_of(["global", "spherical", "diag"])],
        "width": [AUTO, POSITIVE, ARRAY],
        "alpha": [AUTO, NOT_NEGATIVE],
        "linear": [AUTO, BOOLEAN],
        "plan": [NONE, instance_of(RBFPlan, "the plan_ of a plain RBF estimator")],
    }

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        comm: Any = None,
    ) -> Self:
        """Place the units, choose their basis, width and ridge unless those are given, and solve for the weights.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            An array, a memory map, or a pandas, polars or Arrow table. It may have gaps, text and dates.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Targets, or for a classifier one label for each row.
        sample_weight : array-like of shape (n_samples,), default=None
            Zero or more for each row. None weights all rows alike.
        groups : array-like of shape (n_samples,), default=None
            A label for each row, such as its patient or site, if new rows will come from other groups. The search
            then holds out whole groups. None finds duplicates, clusters and lines in X.
        X_val : table or array-like of shape (n_validation, n_features), default=None
            Rows like those to be predicted, such as later dates. They are not trained on: the search judges by them,
            in place of held-out rows.
        y_val : array-like, default=None
            Their targets.
        comm : mpi4py communicator, default=None
            Each rank passes its own rows, and all end with the same model.

        Returns
        -------
        self
            The fitted estimator. A fit that fails leaves it as it was.

        Examples
        --------
        >>> hbfast.RBFRegressor(20).fit(X, y).n_units_
        20
        """
        ranks = Ranks(comm)
        with self._fitting():
            dataset = self._dataset(X, y, sample_weight, ranks, reset=True, groups=groups)
            dataset.validation, coded = self._validation(X_val, y_val, dataset)
            result = fitting.fit_plain(dataset, self._options(), self._resources(ranks), bool(self.verbose))
            self._adopt(result)
            factors = result.state.scaling.to_users(result.state.parameters).factors  # without any trend
            self.width_ = 1 / (np.sqrt(2) * (factors[0] if factors.ndim == 2 else factors))
            self.alpha_ = self.plan_.alpha * result.penalty_unit
            self._discount_novelty(coded)
            self._warn_if_useless(result, dataset)
        if self.verbose and ranks.rank == 0:
            basis = self.plan_.basis if isinstance(self.plan_.basis, str) else "own"
            chosen = f"{self.n_units_} {basis} units, width {np.median(self.width_):.3g}, alpha {self.alpha_:.3g}"
            print(chosen + " and a linear term" * self.plan_.linear, file=sys.stderr)
        return self

    def _options(self) -> RBFOptions:
        n_units, centers, width = unless_auto(self.n_units), self.centers, unless_auto(self.width)
        if not isinstance(centers, str):
            centers = self._given_centers()
            n_units = len(centers)
        elif centers == "all" and n_units is not None:
            raise ValueError("centers='all' makes one unit per distinct row, so n_units must be 'auto'.")
        if width is not None:
            width = as_numbers(width, "width").astype(np.float64)
            if not (np.isfinite(width) & (width > 0)).all():
                raise ValueError("width must be finite and above zero.")
        return RBFOptions(
            loss=self._loss(),
            basis=unless_auto(self.basis),
            linear=unless_auto(self.linear),
            n_units=n_units,
            alpha=unless_auto(self.alpha),
            scale=self.scale,
            dtype=self._dtype(),
            centers=centers,
            metric=self.metric,
            width=width if np.ndim(width) or width is None else float(width),
            plan=self.plan,
        )

    def _check_options(self, n_rows: int) -> None:
        require_plain_room(unsearched_plain_plan(self._options(), n_rows, self.n_features_in_), n_rows)


class RBFRegressor(Regressor, PlainRBF):
    __doc__ = docs.RBF_REGRESSOR

    def __init__(
        self,
        n_units: int | str = "auto",
        *,
        centers: Any = "kmeans",
        metric: str = "global",
        width: Any = "auto",
        alpha: float | str = "auto",
        basis: str | Basis = "auto",
        linear: bool | str = "auto",
        plan: RBFPlan | None = None,
        scale: bool = True,
        dtype: Any = "auto",
        backend: str = "auto",
        n_threads: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self._store(locals())


class RBFClassifier(Classifier, PlainRBF):
    __doc__ = docs.RBF_CLASSIFIER
    _constraints: ClassVar[Constraints] = {**PlainRBF._constraints, **CLASS_WEIGHT}

    def __init__(
        self,
        n_units: int | str = "auto",
        *,
        centers: Any = "kmeans",
        metric: str = "global",
        width: Any = "auto",
        alpha: float | str = "auto",
        basis: str | Basis = "auto",
        linear: bool | str = "auto",
        plan: RBFPlan | None = None,
        scale: bool = True,
        dtype: Any = "auto",
        backend: str = "auto",
        n_threads: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
        class_weight: dict[Any, float] | str | None = None,
    ) -> None:
        self._store(locals())
