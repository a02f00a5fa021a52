"""The plain RBF network: round units that stay where they are put."""

import sys
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from hbfast.estimators.base import AUTO, NetworkEstimator, unless_auto
from hbfast.estimators.targets import Classifier, Regressor
from hbfast.kernels.layout import Basis
from hbfast.network.inputs import as_numbers
from hbfast.training import plain
from hbfast.training.ranks import Ranks

SHARED_DOCS = """
    Parameters
    ----------
    n_units : int or "auto"
        "auto" is four times the square root of the number of rows, at most 1,024.
    centers : "kmeans", "random", "all" or an array (K, n_features) in the units of X
        "all" puts a unit on each distinct row; a regressor then interpolates exactly.
    metric : "global" or "spherical"
        One width, or one per unit that follows the spacing of the centres.
    width : float, array (K,) or "auto"
        sigma in q = |u - centre|^2 / (2 sigma^2), in scaled features. "auto" chooses on held-out rows.
    alpha : float or "auto"
        The ridge on the weights. "auto" chooses on held-out rows, and is 0 for interpolation.
    basis, scale, backend, n_threads, random_state
        As for `HyperBFRegressor`.
    dtype : "auto", float32 or float64
        The arithmetic of prediction; "auto" is float64. Fitting is always in float64.
    verbose : bool
        Report what was chosen.
{own}
    Attributes
    ----------
    network_ : Network
    n_units_, width_, alpha_
        What was used, whether given or chosen.
    feature_importances_ : array (n_features,)
    """


class PlainRBF(NetworkEstimator):
    _parameter_constraints: ClassVar[dict[str, Any]] = NetworkEstimator._parameter_constraints | {
        "centers": [StrOptions({"kmeans", "random", "all"}), "array-like"],
        "metric": [StrOptions({"global", "spherical"})],
        "width": [AUTO, Interval(Real, 0, None, closed="neither"), "array-like"],
        "alpha": [AUTO, Interval(Real, 0, None, closed="left")],
    }
    metric: str
    width: Any
    alpha: float | str

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, comm: Any = None) -> Self:
        """Train on arrays or memory maps. With an mpi4py `comm`, each rank passes its own rows."""
        ranks = Ranks(comm)
        with self._fitting():
            problem = self._problem(*self._check(X, y, sample_weight, ranks, reset=True), ranks, True, "float64")
            settings = self._settings()
            plain.require_room(settings, problem.rows.n_total)
            problem, parameters, self.alpha_, sample = plain.fit(problem, settings, self._seed(ranks))
            self._adopt(problem, parameters, self.metric, sample)
            self.width_ = 1 / (np.sqrt(2) * self.network_.factors)
        if self.verbose and ranks.rank == 0:
            print(
                f"{self.n_units_} units, width {np.median(self.width_):.3g}, alpha {self.alpha_:.3g}", file=sys.stderr
            )
        return self

    def _settings(self) -> plain.PlainSettings:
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
        return plain.PlainSettings(n_units, centers, self.metric, width, unless_auto(self.alpha), self.scale)

    def _check_settings(self, n_rows: int) -> None:
        plain.require_room(self._settings(), n_rows)


class RBFRegressor(Regressor, PlainRBF):
    __doc__ = "A plain RBF network for numeric targets, with weights from a ridge solve.\n" + SHARED_DOCS.format(own="")

    def __init__(
        self,
        n_units: int | str = "auto",
        *,
        centers: Any = "kmeans",
        metric: str = "global",
        width: Any = "auto",
        alpha: float | str = "auto",
        basis: str | Basis = "gaussian",
        scale: bool = True,
        dtype: Any = "auto",
        backend: str = "auto",
        n_threads: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self._store(locals())


class RBFClassifier(Classifier, PlainRBF):
    __doc__ = "A plain RBF network trained on softmax cross-entropy.\n" + SHARED_DOCS.format(
        own="""    class_weight : dict, "balanced" or None
"""
    )
    _parameter_constraints: ClassVar[dict[str, Any]] = PlainRBF._parameter_constraints | {
        "class_weight": [None, dict, StrOptions({"balanced"})]
    }

    def __init__(
        self,
        n_units: int | str = "auto",
        *,
        centers: Any = "kmeans",
        metric: str = "global",
        width: Any = "auto",
        alpha: float | str = "auto",
        basis: str | Basis = "gaussian",
        scale: bool = True,
        dtype: Any = "auto",
        backend: str = "auto",
        n_threads: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
        class_weight: dict[Any, float] | str | None = None,
    ) -> None:
        self._store(locals())
