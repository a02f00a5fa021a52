"""Estimators whose units learn their centres and metrics."""

import os
from dataclasses import fields, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metaestimators import available_if

from hbfast.estimators.base import AUTO, COUNT, NetworkEstimator, unless_auto
from hbfast.estimators.targets import Classifier, Regressor
from hbfast.kernels import isa
from hbfast.kernels.layout import Basis, Loss
from hbfast.network.metrics import METRICS
from hbfast.network.model import Network
from hbfast.training import hyperbf, onward
from hbfast.training.checkpoint import Checkpoint, digest
from hbfast.training.monitor import Monitor
from hbfast.training.problem import Problem
from hbfast.training.ranks import Ranks
from hbfast.training.recipe import RANK, Settings, require_room
from hbfast.training.runs import Fitted

STRENGTH = [AUTO, Interval(Real, 0, None, closed="left")]
POSITIVE = Interval(Real, 0, None, closed="neither")
PENALTIES = ("alpha", "metric_alpha", "feature_alpha")

SHARED_DOCS = """
    Parameters
    ----------
    n_units : int or "auto"
        "auto" chooses on held-out rows, and averages several fits into one network.
    metric : "auto", "global", "spherical", "diag", "full", "tied" or "lowrank"
        With both `n_units` and `metric` given, nothing is searched and one fit runs.
    rank : int
        The rows of U in a "lowrank" metric.
    basis : "gaussian", "inverse_multiquadric", "matern52", "wendland" or a `hbfast.Basis`
    linear : bool or "auto"
        Whether to add a linear term.
    centers : array (K, n_features) or None
        Starting centres, in the units of X.
    fixed : tuple of "centers" and "metrics"
        What training leaves as it starts.
    alpha, metric_alpha, feature_alpha : float or "auto"
        Decay on weights, decay on metrics, and a group lasso that lets a unit ignore features.
    solver : "auto", "adam", "lbfgs", "lm" or "gd"
        "auto" is Adam, followed by Levenberg-Marquardt on small data with next to no noise.
    max_iter : int or "auto"
        Passes over the rows for Adam; iterations for the others.
    learning_rate : float or "auto"
        Adam's peak rate, or gradient descent's omega.
    batch_size : int or "auto"
        Rows in a step of Adam, over all ranks.
    early_stopping : bool
        Hold out a tenth of the rows, stop when they gain no more, and keep the best parameters.
    warm_start : bool
        Train the fitted network further instead of starting afresh.
    scale : bool
        Whether to standardise features, and let the search stretch and rotate them.
    dtype : "auto", float32 or float64
        The kernels' arithmetic. "auto" runs Adam in float32 and all else, prediction too, in float64.
    backend : "auto", "cython" or "numba"
    n_threads : int or None
        None uses the cores this process may use. Any number gives the same bits.
    checkpoint : path or None
        A file from which the same call, repeated after a kill, goes on to the same result.
    checkpoint_interval : float
        Seconds between checkpoints.
    random_state : int, RandomState, Generator or None
    verbose : bool
        Show a progress bar with the loss.
{own}
    Attributes
    ----------
    network_ : Network
        The whole model.
    n_units_, metric_, solver_, backend_, alpha_, metric_alpha_, feature_alpha_
        What was used, whether given or chosen.
    loss_curve_ : list of float
        On scaled targets: per iteration, or for Adam the mean over each of up to 50 stretches.
    n_iter_, n_samples_seen_ : int
    feature_importances_ : array (n_features,)
        The mean size of the output's gradient by each feature, times its spread, less fine ripples.
    """


class HyperBF(NetworkEstimator):
    _parameter_constraints: ClassVar[dict[str, Any]] = NetworkEstimator._parameter_constraints | {
        "metric": [StrOptions({"auto", *METRICS})],
        "rank": [COUNT],
        "linear": [AUTO, "boolean"],
        "centers": [None, "array-like"],
        "fixed": [tuple, list, StrOptions({"centers", "metrics"})],
        **dict.fromkeys(PENALTIES, STRENGTH),
        "solver": [StrOptions({"auto", "adam", "lbfgs", "lm", "gd"})],
        "max_iter": [AUTO, COUNT],
        "learning_rate": [AUTO, POSITIVE],
        "batch_size": [AUTO, COUNT],
        "early_stopping": ["boolean"],
        "warm_start": ["boolean"],
        "checkpoint": [None, str, os.PathLike],
        "checkpoint_interval": [Interval(Real, 0, None, closed="left")],
    }
    solver: str
    fixed: Any
    warm_start: bool
    checkpoint: str | os.PathLike[str] | None
    checkpoint_interval: float
    loss_curve_: list[float]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, comm: Any = None) -> Self:
        """Train on arrays or memory maps. With an mpi4py `comm`, each rank passes its own rows."""
        ranks = Ranks(comm)
        warm = getattr(self, "network_", None) if self.warm_start else None
        with self._fitting():
            checked = self._check(X, y, sample_weight, ranks, reset=warm is None)
            ranks.require_same("the instruction set (set HBFAST_ISA to one that all have)", isa.ACTIVE)
            ranks.require_same("whether there is a checkpoint", self.checkpoint is not None)
            ranks.require_same("whether the start is warm", warm is not None)
            settings = self._settings(warm)
            problem = self._problem(*checked, ranks, warm is None, self._training_dtype())
            require_room(settings, problem.rows.n_total, problem.rows.n_features, problem.n_outputs)
            seed = self._seed(ranks)
            checkpoint = self._open_checkpoint(problem, seed, warm)
            with Monitor(bool(self.verbose) and ranks.rank == 0, checkpoint) as monitor:
                fitted = hyperbf.fit(problem, settings, checkpoint.seed if checkpoint else seed, monitor, warm)
            self._record(fitted, self.loss_curve_ if warm else [])
            self.n_samples_seen_ = problem.rows.n_total
            self._momentum: onward.Momentum | None = None
        return self

    def _has_partial_fit(self) -> bool:
        if self.solver not in ("auto", "adam"):
            raise AttributeError(f"partial_fit needs solver='adam' or 'auto', not {self.solver!r}.")
        return True

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, knows_targets: bool) -> Self:
        network, ranks = getattr(self, "network_", None), Ranks()
        checked = self._check(X, y, sample_weight, ranks, reset=network is None)
        problem = self._problem(*checked, ranks, not knows_targets, self._training_dtype())
        momentum = getattr(self, "_momentum", None)
        settings, n_seen = self._settings(network), getattr(self, "n_samples_seen_", 0)
        fitted, self._momentum = onward.one_pass(problem, settings, self._seed(ranks), network, momentum, n_seen)
        self._record(fitted, self.loss_curve_ if network else [])
        self.n_samples_seen_ = n_seen + problem.rows.n_total
        return self

    def _settings(self, warm: Network | None = None) -> Settings:
        fixed = (self.fixed,) if isinstance(self.fixed, str) else tuple(self.fixed)
        if not set(fixed) <= {"centers", "metrics"}:
            raise ValueError(f"fixed may hold 'centers' and 'metrics', not {self.fixed!r}.")
        given = {field.name: unless_auto(getattr(self, field.name, None)) for field in fields(Settings)}
        settings = replace(Settings(**given), fixed=fixed, dtype=self._dtype())
        if self.centers is not None:
            centers = self._given_centers()
            settings = replace(settings, centers=centers, n_units=len(centers))
        if warm is not None:
            if warm.basis != self.basis:
                raise ValueError(f"Cannot go on from a network with basis={warm.basis!r}. Fit afresh.")
            chosen = {name: getattr(self, f"{name}_") for name in PENALTIES if getattr(settings, name) is None}
            settings = replace(settings, **chosen)
        return settings

    def _check_settings(self, n_rows: int) -> None:
        require_room(self._settings(), max(n_rows, 1), self.n_features_in_, 1)

    def _training_dtype(self) -> str:
        if self.solver == "lm":
            return "float64"
        return self._dtype() or ("float32" if self.solver in ("auto", "adam") else "float64")

    def _open_checkpoint(self, problem: Problem, seed: int, warm: Network | None) -> Checkpoint | None:
        if self.checkpoint is None:
            return None
        from hbfast import __version__

        settings = self._described() | {
            "estimator": type(self).__name__,
            "random_state": None if self.random_state is None else f"one that gives the seed {seed}",
            "hbfast's version": __version__,
            "the instruction set": isa.ACTIVE,
            "the warm start": warm and digest(warm.centers, warm.factors, warm.weights),
        }
        return Checkpoint(self.checkpoint, self.checkpoint_interval, problem.rows, settings, seed)

    def _record(self, fitted: Fitted, earlier_losses: list[float]) -> None:
        problem, recipe, outcome, sample = fitted
        self._adopt(problem, outcome.parameters, recipe.metric, sample)
        self.metric_ = recipe.metric
        self.solver_ = unless_auto(self.solver) or ("adam+lm" if recipe.lm_iterations else "adam")
        self.backend_ = "numba" if problem.backend == "numba" or isinstance(self.basis, Basis) else "cython"
        for name in PENALTIES:
            setattr(self, f"{name}_", float(getattr(recipe, name)))
        self.loss_curve_ = earlier_losses + outcome.loss_curve
        self.n_iter_ = outcome.n_iterations


class HyperBFRegressor(Regressor, HyperBF):
    __doc__ = "A HyperBF network for one or several numeric targets.\n" + SHARED_DOCS.format(
        own="""    loss : "squared_error" or "huber"
    huber_delta : float
        Where Huber's loss turns from square to straight, in spreads of the target.
"""
    )
    _parameter_constraints: ClassVar[dict[str, Any]] = HyperBF._parameter_constraints | {
        "loss": [StrOptions({"squared_error", "huber"})],
        "huber_delta": [POSITIVE],
    }
    loss: str
    huber_delta: float

    def __init__(
        self,
        n_units: int | str = "auto",
        *,
        metric: str = "auto",
        rank: int = RANK,
        basis: str | Basis = "gaussian",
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
        scale: bool = True,
        dtype: Any = "auto",
        backend: str = "auto",
        n_threads: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_interval: float = 60.0,
        random_state: Any = None,
        verbose: bool = False,
        loss: str = "squared_error",
        huber_delta: float = 0.2,
    ) -> None:
        self._store(locals())

    @available_if(HyperBF._has_partial_fit)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One pass of Adam over these rows. The first 64 rows or more fix the scaling and the starting units."""
        with self._fitting():
            return self._partial_fit(X, y, sample_weight, knows_targets=hasattr(self, "network_"))

    def _loss(self) -> Loss:
        return Loss(self.loss, self.huber_delta)


class HyperBFClassifier(Classifier, HyperBF):
    __doc__ = "A HyperBF network with one output per class, trained on softmax cross-entropy.\n" + SHARED_DOCS.format(
        own="""    class_weight : dict, "balanced" or None
"""
    )
    _parameter_constraints: ClassVar[dict[str, Any]] = HyperBF._parameter_constraints | {
        "class_weight": [None, dict, StrOptions({"balanced"})]
    }

    def __init__(
        self,
        n_units: int | str = "auto",
        *,
        metric: str = "auto",
        rank: int = RANK,
        basis: str | Basis = "gaussian",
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
        scale: bool = True,
        dtype: Any = "auto",
        backend: str = "auto",
        n_threads: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_interval: float = 60.0,
        random_state: Any = None,
        verbose: bool = False,
        class_weight: dict[Any, float] | str | None = None,
    ) -> None:
        self._store(locals())

    @available_if(HyperBF._has_partial_fit)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One pass of Adam over these rows. The first call needs all the `classes`."""
        with self._fitting():
            if hasattr(self, "network_"):
                if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
                    raise ValueError(f"classes={classes!r} is not the same as before: {self.classes_}.")
            elif classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            else:
                self.classes_ = np.unique(classes)
            return self._partial_fit(X, y, sample_weight, knows_targets=True)
