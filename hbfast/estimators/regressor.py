"""Regression: what targets are, and the predictions with their derivatives and error bars."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.moments import Moments, r_squared
from hbfast.estimators.base import NetworkEstimator, Targets
from hbfast.estimators.fitting import Result
from hbfast.estimators.parameters import SHARE
from hbfast.losses import Loss, SquaredError
from hbfast.network import inputs
from hbfast.runtime.ranks import Ranks
from hbfast.runtime.threads import resolve_threads
from hbfast.uncertainty.bars import ErrorBars
from hbfast.uncertainty.calibration import calibrate_on
from hbfast.uncertainty.novelty import novel_deviations
from hbfast.wording import counted


class Regressor(RegressorMixin, NetworkEstimator):
    error_bars_: ErrorBars | None

    def predict(self, X: Any, return_std: bool = False, *, out: np.ndarray | None = None) -> Any:
        """Predict the targets, which are the network's outputs, or under `loss="poisson"` their exponentials.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            In the columns that the model was fitted on.
        return_std : bool, default=False
            Whether to give the standard deviation of a new observation too.
        out : ndarray, default=None
            Where to write the predictions, as floats. It may be a memory map, but not overlap X.

        Returns
        -------
        predictions : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            With as many dimensions as y had.
        std : ndarray of that shape
            If it was asked for. It holds both the noise and the model's own error.

        Examples
        --------
        >>> hbfast.RBFRegressor(8).fit(X, y).predict(X[:5]).shape
        (5,)
        >>> mean, std = hbfast.RBFRegressor().fit(X, y).predict([[0.0, 0.0], [3.0, 0.0]], return_std=True)
        >>> bool(std[0] < 0.01 < std[1])
        True
        """
        table = self._fitted_queries(X)
        shape = (len(table), self.network_.n_outputs)[: self.y_ndim_]
        out = np.empty(shape) if out is None else out
        inputs.check_out(out, shape, table)
        if not return_std:
            for rows, outputs in self._chunks_of_outputs(table):
                out[rows] = self.plan_.loss.link(outputs if self.y_ndim_ == 2 else outputs[:, 0])
            return out
        evaluate, deviations = partial(self._error_bars().with_deviations, **self._for_error_bars()), np.empty(shape)
        for rows, found in self._evaluated(table, evaluate):
            widened = np.hypot(found[1], self._novel_deviations(table[rows]))
            out[rows], deviations[rows] = (each.reshape(-1, *shape[1:]) for each in (found[0], widened))
        return out, deviations

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Give the range in which a new observation will lie. It is as likely to fall below as above.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            In the columns that the model was fitted on.
        coverage : float, default=0.9
            The share of observations that the intervals are to hold.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_outputs, 2)
            The lower and upper ends. They need not be equally far from the prediction.

        Examples
        --------
        >>> low, high = hbfast.RBFRegressor().fit(X[:100], y[:100]).predict_interval(X[100:], 0.95).T
        >>> bool(np.mean((low <= y[100:]) & (y[100:] <= high)) > 0.8)
        True
        """
        if not SHARE.accepts(coverage):
            raise ValueError(f"coverage must be {SHARE.description}, such as 0.9, not {coverage!r}.")
        table, bars = self._fitted_queries(X), self._error_bars()
        ends = np.empty((len(table), self.network_.n_outputs, 2))
        evaluate = partial(bars.with_intervals, coverage=coverage, **self._for_error_bars())
        for rows, found in self._evaluated(table, evaluate):
            ends[rows] = bars.widened(found[1], self._novel_deviations(table[rows]), coverage)
        return ends if self.y_ndim_ == 2 else ends[:, 0]

    def calibrate(self, X: Any, y: Any) -> Self:
        """Take the error bars from these rows, where the fit held none out or the errors have changed since.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            Rows that the model was not trained on, like those to be predicted. A few hundred give steady intervals.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their targets.

        Returns
        -------
        self
            With the same network.

        Examples
        --------
        >>> model = hbfast.HyperBFRegressor(8, metric="full").fit(X[:100], y[:100])
        >>> model.calibrate(X[100:], y[100:]).predict_interval(X[:3]).shape
        (3, 2)
        """
        table, targets = self._fitted_queries(X), inputs.as_columns(self._targets(y))
        if targets.shape != (len(table), self.network_.n_outputs) or len(table) < tuning.MIN_ROWS_TO_JUDGE:
            raise ValueError(
                f"calibrate needs at least {tuning.MIN_ROWS_TO_JUDGE} rows, each with "
                f"{counted(self.network_.n_outputs, 'target')}, but X has {counted(len(table), 'row')} and y has the "
                f"shape {np.shape(y)}."
            )
        inputs.has_missing_targets(targets, "y")
        some = np.sort(np.random.default_rng(0).permutation(len(table))[: tuning.CALIBRATION_ROWS])
        rows = Batch(inputs.as_table(self._encoded(table[some])), targets[some].astype(np.float64), None)
        with self._fitting():
            self.error_bars_ = calibrate_on(rows, **self._for_error_bars())
            self._discount_novelty(table[some])
        return self

    def jacobian(self, X: Any) -> np.ndarray:
        """Compute the exact derivatives of `predict` by the columns of X, in your own units.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            In the columns that the model was fitted on.

        Returns
        -------
        ndarray of shape (n_samples, n_features) or (n_samples, n_outputs, n_features)
            The first for a y of one dimension. It is NaN by a gap or a category, and per day by a date.

        Examples
        --------
        >>> hbfast.RBFRegressor().fit(X, y).jacobian([[0.0, 0.0]]).round(1) + 0
        array([[3., 0.]])
        """
        table, network, loss = self._fitted_queries(X), self.network_, self.plan_.loss
        running: dict[str, Any] = {"backend": self.backend, "n_threads": self.n_threads}

        def by_inputs(rows: np.ndarray) -> np.ndarray:
            found = network.jacobian(rows, **running)
            return found * loss.link(network.predict(rows, **running))[:, :, None] if loss.logarithmic else found

        jacobians = np.empty((len(table), network.n_outputs, self.n_features_in_))
        for rows, found in self._evaluated(table, by_inputs, network.n_outputs * network.n_features):
            is_plain = self.encoder_ is None and not np.isnan(table[rows]).any()
            jacobians[rows] = found if is_plain else self._encoder().by_columns(table[rows], found)
        return jacobians if self.y_ndim_ == 2 else jacobians[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute R^2, a chunk of rows at a time.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            In the columns that the model was fitted on.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The true targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Zero or more for each row. None weights all rows alike.

        Returns
        -------
        float
            The mean over outputs.

        Examples
        --------
        >>> hbfast.RBFRegressor().fit(X, y).score(X, y) > 0.9
        True
        """
        of_targets, of_errors = [], []
        for outputs, given, weights in self._scored(X, y, sample_weight):
            targets = inputs.as_columns(given)
            if targets.shape != outputs.shape:
                raise ValueError(f"y must have {counted(outputs.shape[1], 'column')}, not {targets.shape[1]}.")
            of_targets.append(Moments.of(targets, weights))
            of_errors.append(Moments.of(targets - self.plan_.loss.link(outputs), weights))
        return r_squared(of_targets, of_errors)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _adopt(self, result: Result) -> None:
        super()._adopt(result)
        self.error_bars_ = result.error_bars

    def _error_bars(self) -> ErrorBars:
        if self.error_bars_ is None:
            raise ValueError(
                "This model has no error bars, since its fit held no rows out. Call its calibrate(X, y) on rows that "
                "it has not seen, or fit afresh with the size left to be chosen."
            )
        return self.error_bars_

    def _discount_novelty(self, values: np.ndarray) -> None:
        """The error bars come from these coded rows, which may have had new levels or later dates themselves."""
        if self.error_bars_ is not None and len(values) >= tuning.MIN_ROWS_TO_JUDGE:
            novelty = Moments.of(self._novel_deviations(values)).root_mean_square
            self.error_bars_ = replace(self.error_bars_, novelty=novelty)

    def _novel_deviations(self, values: np.ndarray) -> np.ndarray:
        if self.encoder_ is None and not np.isnan(values).any():
            return np.zeros((len(values), 1))
        return novel_deviations(values, self._encoder(), self._error_bars(), **self._for_error_bars())

    def _for_error_bars(self) -> dict[str, Any]:
        return {"network": self.network_, "loss": self.plan_.loss, "n_threads": resolve_threads(self.n_threads)}

    def _check_targets(self, y: Any) -> np.ndarray:
        targets = inputs.as_numbers(y, "y")
        if targets.ndim not in (1, 2) or 0 in targets.shape[1:]:
            raise ValueError(f"y must have shape (n_samples,) or (n_samples, n_outputs), not {targets.shape}.")
        return targets

    def _encode(self, y: np.ndarray, weights: np.ndarray | None, ranks: Ranks, reset: bool, streams: bool) -> Targets:
        table = inputs.as_columns(y)
        if reset:
            self.y_ndim_ = y.ndim
        elif table.shape[1] != self.network_.n_outputs:
            raise ValueError(
                f"y has {counted(table.shape[1], 'output')}, but the network has {self.network_.n_outputs}."
            )
        return table, weights, table.shape[1]

    def _encode_validation(self, y: np.ndarray, n_targets: int) -> tuple[np.ndarray, np.ndarray | None]:
        table = inputs.as_columns(y)
        if table.shape[1] != n_targets:
            raise ValueError(f"y_val has {counted(table.shape[1], 'column')}, but y has {n_targets}.")
        return table, None

    def _loss(self) -> Loss:
        return SquaredError()
