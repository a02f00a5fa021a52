"""Estimators whose units learn their centres and metrics."""

import math
import os
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from hbfast import tuning
from hbfast.data.dataset import Dataset
from hbfast.data.jacobians import with_jacobians
from hbfast.data.labels import as_labels
from hbfast.estimators import docs, fitting
from hbfast.estimators.base import NetworkEstimator
from hbfast.estimators.classifier import CLASS_WEIGHT, Classifier
from hbfast.estimators.features import checked_table
from hbfast.estimators.parameters import (
    ARRAY,
    AUTO,
    BOOLEAN,
    COUNT,
    COUNTS,
    NONE,
    NOT_NEGATIVE,
    POSITIVE,
    SHARE,
    Allowed,
    Constraints,
    instance_of,
    one_of,
    unless_auto,
)
from hbfast.estimators.regressor import Regressor
from hbfast.estimators.streams import FirstRows
from hbfast.kernels.bases import Basis, traits_of
from hbfast.losses import LOSSES, Loss, Quantile, SquaredError
from hbfast.network.metrics import METRICS
from hbfast.runtime.ranks import Ranks
from hbfast.selection.memory import require_room
from hbfast.selection.options import HyperBFOptions, unsearched_plan
from hbfast.training.plan import PENALTIES, HyperBFPlan, RBFPlan
from hbfast.training.solvers import SOLVERS
from hbfast.wording import counted

FIXABLE = ("centers", "metrics")


class HyperBF(NetworkEstimator):
    _early: FirstRows | None = None
    _constraints: ClassVar[Constraints] = {
        **NetworkEstimator._constraints,
        "metric": [AUTO, one_of(METRICS)],
        "effort": [POSITIVE],
        "rank": [COUNT],
        "hidden": [AUTO, NONE, COUNTS],
        "n_components": [AUTO, NONE, COUNT],
        "linear": [AUTO, BOOLEAN],
        "centers": [NONE, ARRAY],
        "fixed": [instance_of(tuple | list, "a tuple"), one_of(FIXABLE)],
        **{name: [AUTO, NOT_NEGATIVE] for name in PENALTIES},
        "solver": [AUTO, one_of(SOLVERS)],
        "max_iter": [AUTO, COUNT],
        "learning_rate": [AUTO, POSITIVE],
        "batch_size": [AUTO, COUNT],
        "early_stopping": [BOOLEAN],
        "warm_start": [BOOLEAN],
        "plan": [NONE, instance_of(HyperBFPlan, "the plan_ of a HyperBF estimator")],
        "checkpoint": [NONE, instance_of(str | os.PathLike, "a path")],
        "checkpoint_interval": [NOT_NEGATIVE],
        "max_time": [NONE, POSITIVE],
        "callback": [NONE, Allowed("a function of the progress and the held-out loss", callable)],
    }
    hidden: Any
    n_components: Any
    solver: str
    warm_start: bool
    checkpoint: str | os.PathLike[str] | None
    checkpoint_interval: float
    max_time: float | None
    callback: Callable[[float, float], Any] | None
    max_error: float | None = None  # a regressor's
    loss_curve_: list[float]

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        gradients: Any = None,
        comm: Any = None,
    ) -> Self:
        """Choose a plan, unless one is given, and train by it. With `warm_start`, train the fitted network further.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            An array, a memory map, a sparse matrix, or a pandas, polars or Arrow table with gaps, text and dates.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Targets, of which some of several may be NaN; or for a classifier one label for each row.
        sample_weight : array-like of shape (n_samples,), default=None
            Zero or more for each row; a whole number counts as so many copies. None weights all rows alike.
        groups : array-like of shape (n_samples,), default=None
            A label for each row, such as its patient or site, if new rows will come from other groups. The search
            and early stopping then hold out whole groups. None finds copies, clusters and lines in X.
        X_val : table or array-like of shape (n_validation, n_features), default=None
            Rows like those to be predicted, such as later dates. They are not trained on: the search and early
            stopping judge by them, in place of held-out rows.
        y_val : array-like, default=None
            Their targets.
        gradients : array-like of shape (n_samples, n_features) or (n_samples, n_outputs, n_features), default=None
            For a regressor, dy/dX at each row in your own units, with NaN for what is unknown. It may be a memory map.
        comm : mpi4py communicator, default=None
            Each rank passes its own rows, and all end with the same model.

        Returns
        -------
        self
            The fitted estimator. A fit that fails leaves it as it was.

        Examples
        --------
        >>> hbfast.HyperBFRegressor(8, metric="full").fit(X, y).n_units_
        8
        """
        started, ranks, earlier = time.monotonic(), Ranks(comm), self._earlier() if self.warm_start else None
        if earlier:
            self._require_fresh_fit_for_limit("a warm start")
        with self._fitting():
            dataset = self._dataset(X, y, sample_weight, ranks, reset=earlier is None, groups=groups)
            dataset = self._with_gradients(dataset, gradients)
            (dataset.validation, coded), resources = self._validation(X_val, y_val, dataset), self._resources(ranks)
            result = fitting.fit(dataset, self._options(), resources, self._watching(resources.seed, started), earlier)
            self._record(result, earlier)
            self._discount_novelty(coded)
            self._warn_if_useless(result, dataset)
            if ranks.rank == 0 and (complaint := _complaint(result)):
                warnings.warn(complaint, ConvergenceWarning, stacklevel=2)
        return self

    def _with_gradients(self, dataset: Dataset, gradients: Any) -> Dataset:
        dataset.ranks.require_same("whether there are gradients", gradients is not None)
        if gradients is None:
            return dataset
        with dataset.ranks.failing_together():
            if not self._loss().squares:
                raise ValueError("gradients need a regressor with loss='squared_error' or 'huber'.")
            if isinstance(self._options().basis or getattr(self.plan, "basis", None), Basis):
                raise ValueError("gradients need the second derivative of the basis, which a hbfast.Basis lacks.")
            if self._has_layers(dataset):
                raise ValueError("gradients cannot go with hidden layers or n_components. Fit afresh, without either.")
            if dataset.lacks_targets:
                raise ValueError("gradients cannot go with NaN in y. Drop those rows, or fit each output by itself.")
            if self.encoder_:
                raise ValueError("gradients need an X of finite numbers, without gaps, categories or dates.")
        return with_jacobians(dataset, gradients)

    def _has_layers(self, dataset: Dataset) -> bool:
        if self.warm_start and hasattr(self, "plan_"):
            return self.plan_.has_layers
        return unsearched_plan(self._options(), dataset.n_rows, dataset.n_features).has_layers

    def _require_fresh_fit_for_limit(self, action: str) -> None:
        if self._holds_every_row():
            raise ValueError(f"max_error cannot be kept by {action}. Fit afresh on all the rows, or set it to None.")

    def _holds_every_row(self) -> bool:
        return self.max_error is not None or getattr(self.plan, "max_error", None) is not None

    def _leaves_targets_out(self) -> bool:
        """Kriging and the linear model solve for all outputs on the same rows."""
        has_solved_part = self.plan is not None and any(isinstance(own, RBFPlan) for _, own in self.plan.parts)
        return not (has_solved_part or self._holds_every_row())

    def _has_partial_fit(self) -> bool:
        if self.solver not in ("auto", "adam"):
            raise AttributeError(f"partial_fit needs solver='adam' or 'auto', not {self.solver!r}.")
        return True

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        ranks, earlier = Ranks(), self._earlier()
        self._require_fresh_fit_for_limit("partial_fit")
        if self._early:
            later = FirstRows.of(table := checked_table(X, 1, self), self._targets(y), sample_weight)
            places, earlier = self._places(X, table) or range(table.shape[1]), None
            X, y, sample_weight = self._early.followed_by(later, places)
        dataset = self._dataset(X, y, sample_weight, ranks, reset=earlier is None, streams=True)
        if dataset.n_rows:
            self._record(fitting.partial_fit(dataset, self._options(), self._resources(ranks), earlier), earlier)
        if earlier is None and dataset.n_rows < tuning.ROWS_TO_SETTLE and (table := checked_table(X, 1)).array is None:
            first = FirstRows.of(table, self._targets(y), sample_weight)
            self._early = first.copy() if len(first.weights) < tuning.ROWS_TO_SETTLE else None
        return self

    def _options(self) -> HyperBFOptions:
        fixed = (self.fixed,) if isinstance(self.fixed, str) else tuple(self.fixed)
        if not set(fixed) <= set(FIXABLE):
            raise ValueError(f"fixed may hold 'centers' and 'metrics', not {self.fixed!r}.")
        if self.basis != "auto" and traits_of(self.basis).power:
            raise ValueError(
                f"basis={self.basis!r} grows with distance, so it has no width or shape for a HyperBF unit to learn. "
                "Use it with RBFRegressor or RBFClassifier, or take 'matern52', which is the nearest to it."
            )
        centers = None if self.centers is None else self._given_centers()
        return HyperBFOptions(
            loss=self._loss(),
            basis=unless_auto(self.basis),
            n_units=unless_auto(self.n_units) if centers is None else len(centers),
            alpha=unless_auto(self.alpha),
            scale=self.scale,
            dtype=self._dtype(),
            metric=unless_auto(self.metric),
            rank=self.rank,
            hidden=None if AUTO.accepts(self.hidden) else tuple(map(int, self.hidden or ())),
            n_components=None if AUTO.accepts(self.n_components) else int(self.n_components or 0),
            linear=unless_auto(self.linear),
            centers=centers,
            fixed=fixed,
            metric_alpha=unless_auto(self.metric_alpha),
            feature_alpha=unless_auto(self.feature_alpha),
            solver=unless_auto(self.solver),
            max_iter=unless_auto(self.max_iter),
            learning_rate=unless_auto(self.learning_rate),
            batch_size=unless_auto(self.batch_size),
            early_stopping=self.early_stopping,
            effort=float(self.effort),
            max_error=self.max_error and float(self.max_error),
            plan=self.plan,
        )

    def _check_options(self, n_rows: int) -> None:
        require_room(unsearched_plan(self._options(), max(n_rows, 1), self.n_features_in_), max(n_rows, 1), 1)

    def _earlier(self) -> fitting.Earlier | None:
        if self._state is None:
            return None
        return fitting.Earlier(
            self.plan_, self._state.with_network(self.network_, self.plan_), self.network_.input_ranges
        )

    def _watching(self, seed: int, started: float) -> fitting.Watching:
        settings = {} if self.checkpoint is None else self._described()
        settings["estimator"] = type(self).__name__
        settings["random_state"] = None if self.random_state is None else f"one that gives the seed {seed}"
        deadline = started + (self.max_time or math.inf)
        return fitting.Watching(
            bool(self.verbose), self.checkpoint, self.checkpoint_interval, settings, self.callback, deadline
        )

    def _record(self, result: fitting.Result, earlier: fitting.Earlier | None) -> None:
        plan, state = result.plan, result.state
        self._adopt(result)
        has_trend = self.encoder_ and self.encoder_.trend  # which the network has, and training must not see
        self._state, self._early = state if has_trend else state.without_network(), None
        self.search_results_ = list(result.search_results)
        self.metric_, self.backend_ = plan.metric, result.backend
        self.solver_ = plan.solver + "+lm" * state.finished
        self.alpha_, self.metric_alpha_, self.feature_alpha_ = (
            float(result.penalty_unit * state.penalty_factor * strength)
            for strength in (plan.alpha, plan.metric_alpha, plan.feature_alpha)
        )
        self.loss_curve_ = (self.loss_curve_ if earlier else []) + state.loss_curve
        self.validation_curve_ = np.reshape(result.validation_curve, (-1, 2))
        self.n_iter_, self.n_samples_seen_ = state.n_iterations, state.n_rows_seen


def _complaint(result: fitting.Result) -> str | None:
    """If a limit on the errors was not met, or not soundly."""
    limit, worst = result.plan.max_error, result.worst_error
    if worst is None or (worst <= limit and not result.fits_noise):
        return None
    reached = f"the worst error is {worst:.3g}, with {counted(result.network.n_units, 'unit')}"
    if not result.fits_noise:
        advice = "effort" if result.plan.prunes else "n_units"
        return f"max_error={limit:g} was not met: {reached}. Raise {advice} or the limit, and look for jumps in y."
    verdict = "was met, but only" if worst <= limit else "was not met, and could be only"
    return (
        f"max_error={limit:g} {verdict} by fitting noise, or detail finer than the rows: {reached}, and held-out rows "
        f"have an RMS error of {result.validation_error:.3g}. Raise the limit, or give more rows."
    )


class HyperBFRegressor(Regressor, HyperBF):
    __doc__ = docs.HYPERBF_REGRESSOR
    _constraints: ClassVar[Constraints] = {
        **HyperBF._constraints,
        "loss": [one_of(name for name, kind in LOSSES.items() if not kind.classifies)],
        "huber_delta": [POSITIVE],
        "quantile": [SHARE],
        "max_error": [NONE, POSITIVE],
    }
    loss: str
    huber_delta: float

    def __init__(
        self,
        n_units: int | str = "auto",
        *,
        effort: float = 1.0,
        metric: str = "auto",
        rank: int = tuning.RANK,
        hidden: Sequence[int] | str | None = "auto",
        n_components: int | str | None = "auto",
        basis: str | Basis = "auto",
        linear: bool | str = "auto",
        centers: Any = None,
        fixed: tuple[str, ...] | str = (),
        alpha: float | str = "auto",
        metric_alpha: float | str = "auto",
        feature_alpha: float | str = "auto",
        solver: str = "auto",
        max_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        early_stopping: bool = False,
        warm_start: bool = False,
        plan: HyperBFPlan | None = None,
        scale: bool = True,
        dtype: Any = "auto",
        backend: str = "auto",
        n_threads: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_interval: float = 60.0,
        max_time: float | None = None,
        callback: Callable[[float, float], Any] | None = None,
        random_state: Any = None,
        verbose: bool = False,
        loss: str = "squared_error",
        huber_delta: float = tuning.HUBER_DELTA,
        quantile: float = 0.5,
        max_error: float | None = None,
    ) -> None:
        self._store(locals())

    @available_if(HyperBF._has_partial_fit)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take one pass of Adam over these rows.

        The first 64 rows or more fix the scaling and the starting units, and the first call fixes the categories.
        Weights count against those of earlier calls.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            An array, a memory map, or a pandas, polars or Arrow table. It may have gaps, text and dates.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Zero or more for each row. None weights all rows alike.

        Returns
        -------
        self
            The fitted estimator. A fit that fails leaves it as it was.

        Examples
        --------
        >>> model = hbfast.HyperBFRegressor(8)
        >>> model.partial_fit(X[:100], y[:100]).partial_fit(X[100:], y[100:]).n_samples_seen_
        200
        """
        with self._fitting():
            return self._partial_fit(X, y, sample_weight)

    def _adopt(self, result: fitting.Result) -> None:
        super()._adopt(result)
        self.max_error_ = result.worst_error

    def _loss(self) -> Loss:
        """A plan's loss stands in for the default one, and its parameter for a default parameter."""
        follows = self.plan is not None and self.loss == SquaredError.name and not self.plan.loss.classifies
        loss = self.plan.loss if follows else LOSSES[self.loss]()
        if self.quantile != Quantile.quantile and not isinstance(loss, Quantile):
            raise ValueError(f"quantile={self.quantile} has no effect without loss='quantile'. Give that too.")
        if self._holds_every_row() and not loss.quadratic:
            raise ValueError(f"max_error limits every row's error, and cannot go with loss={loss.name!r}.")
        given = {field.name: value for field in fields(loss) if (value := getattr(self, field.name)) != field.default}
        return replace(loss, **given)


class HyperBFClassifier(Classifier, HyperBF):
    __doc__ = docs.HYPERBF_CLASSIFIER
    _constraints: ClassVar[Constraints] = {**HyperBF._constraints, **CLASS_WEIGHT}

    def __init__(
        self,
        n_units: int | str = "auto",
        *,
        effort: float = 1.0,
        metric: str = "auto",
        rank: int = tuning.RANK,
        hidden: Sequence[int] | str | None = "auto",
        n_components: int | str | None = "auto",
        basis: str | Basis = "auto",
        linear: bool | str = "auto",
        centers: Any = None,
        fixed: tuple[str, ...] | str = (),
        alpha: float | str = "auto",
        metric_alpha: float | str = "auto",
        feature_alpha: float | str = "auto",
        solver: str = "auto",
        max_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        early_stopping: bool = False,
        warm_start: bool = False,
        plan: HyperBFPlan | None = None,
        scale: bool = True,
        dtype: Any = "auto",
        backend: str = "auto",
        n_threads: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_interval: float = 60.0,
        max_time: float | None = None,
        callback: Callable[[float, float], Any] | None = None,
        random_state: Any = None,
        verbose: bool = False,
        class_weight: dict[Any, float] | str | None = None,
    ) -> None:
        self._store(locals())

    @available_if(HyperBF._has_partial_fit)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Take one pass of Adam over these rows.

        The first 64 rows or more fix the scaling and the starting units, and the first call fixes the categories.
        Weights count against those of earlier calls.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            An array, a memory map, or a pandas, polars or Arrow table. It may have gaps, text and dates.
        y : array-like of shape (n_samples,)
            The labels.
        classes : array-like, default=None
            All the labels that will ever come. The first call needs them.
        sample_weight : array-like of shape (n_samples,), default=None
            Zero or more for each row. None weights all rows alike.

        Returns
        -------
        self
            The fitted estimator. A fit that fails leaves it as it was.

        Examples
        --------
        >>> model = hbfast.HyperBFClassifier(8).partial_fit(X[:100], labels[:100], classes=["down", "up"])
        >>> model.partial_fit(X[100:], labels[100:]).n_samples_seen_
        200
        """
        with self._fitting():
            classes = None if classes is None else as_labels(classes, "classes")
            if hasattr(self, "network_"):
                if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
                    raise ValueError(f"classes={classes!r} is not the same as before: {self.classes_}.")
            elif classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            else:
                self.classes_ = np.unique(classes)
            return self._partial_fit(X, y, sample_weight)
