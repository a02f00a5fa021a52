"""Changes to a recipe that may suit the data better. Each is read off the best trial so far."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.network.metrics import METRICS
from hbfast.network.parameters import Parameters
from hbfast.training import scaling
from hbfast.training.problem import Problem
from hbfast.training.recipe import Recipe, Settings
from hbfast.training.rows import Batch

MAX_ROTATED_DIMS = 128
SMALL_LOSS = 0.02


class Moves:
    """Each public method returns a new recipe, or None where it does not apply."""

    def __init__(
        self, recipe: Recipe, found: Parameters, loss: float, problem: Problem, settings: Settings, sample: Batch
    ) -> None:
        """`found` came of following `recipe` on rows that include `sample`, and has this held-out `loss`."""
        self._recipe, self._found, self._loss, self._settings, self._sample = recipe, found, loss, settings, sample
        self._problem = replace(problem, inputs=recipe.inputs)

    def stiffen(self) -> Recipe | None:
        return scaled_penalties(self._recipe, self._settings, 8) if self._loss > SMALL_LOSS / 10 else None

    def loosen(self) -> Recipe | None:
        return scaled_penalties(self._recipe, self._settings, 1 / 8) if self._loss < SMALL_LOSS else None

    def sparsify(self) -> Recipe | None:
        if self._settings.feature_alpha is not None or self._recipe.feature_alpha or self._recipe.n_dims < 16:
            return None
        return replace(self._recipe, feature_alpha=0.2)

    def add_linear(self) -> Recipe | None:
        return replace(self._recipe, linear=True) if self._settings.linear is None and not self._recipe.linear else None

    def swap_metric(self) -> Recipe | None:
        if self._settings.metric is not None or not 2 < self._recipe.n_dims <= 20:
            return None
        return replace(self._recipe, metric="full" if self._recipe.metric == "lowrank" else "diag")

    def whiten(self) -> Recipe | None:
        return whitened(self._recipe, self._settings, self._sample, 0.5)

    def focus(self) -> Recipe | None:
        """Stretch each dimension by how much the output changes along it."""
        if not may_rescale(self._settings) or not self._gradients.any():
            return None
        sizes = np.sqrt(np.mean(self._gradients**2, axis=0))
        return self._then(sizes / np.sqrt(np.mean(sizes**2)))

    def turn(self) -> Recipe | None:
        """Likewise in all directions, by the gradients' mean outer product (Radhakrishnan et al. 2024)."""
        if (
            not may_rotate(self._settings)
            or not self._gradients.any()
            or not 1 < self._recipe.n_dims <= MAX_ROTATED_DIMS
        ):
            return None
        energies, directions = np.linalg.eigh(self._gradients.T @ self._gradients)
        sizes = energies.clip(min=0) ** 0.375
        return self._then(directions * (sizes / np.sqrt(np.mean(sizes**2))) @ directions.T)

    def sharpen(self) -> Recipe | None:
        return self._stretch_rough_features(6)

    def sharpen_much(self) -> Recipe | None:
        return self._stretch_rough_features(40)

    def _then(self, matrix: np.ndarray) -> Recipe:
        return replace(self._recipe, inputs=scaling.compose(self._recipe.inputs, matrix))

    def _stretch_rough_features(self, factor: float) -> Recipe | None:
        if not may_rescale(self._settings) or not 0 < self._rough_features.sum() < len(self._rough_features):
            return None
        offset, transform, _ = self._recipe.inputs
        stretched = (transform.T * np.where(self._rough_features, factor, 1)).T
        return replace(self._recipe, inputs=ColumnMap.of(offset, stretched))

    @cached_property
    def _gradients(self) -> np.ndarray:
        """d(output)/du at some of the rows, one per line."""
        u = self._recipe.inputs.apply(self._sample.X[:512])
        in_u = replace(self._problem, inputs=ColumnMap.identity(u.shape[1]))
        return in_u.gradients(self._found, METRICS[self._recipe.metric], u).reshape(-1, u.shape[1])

    @cached_property
    def _rough_features(self) -> np.ndarray:
        """Features along which neighbouring rows have like residuals: detail finer than the units."""
        X, Y, _ = self._sample
        outputs = self._problem.evaluate(Quantity.OUTPUTS, self._found, METRICS[self._recipe.metric], X)
        residuals = self._problem.residuals(outputs, Y)
        residuals = residuals.clip(*np.quantile(residuals, [0.01, 0.99]))
        residuals -= residuals.mean(axis=0)
        if not residuals.any():
            return np.zeros(X.shape[1], bool)
        in_order = (residuals[np.argsort(column, kind="stable")] for column in X.T)
        scores = np.array([np.vdot(each[1:], each[:-1]) for each in in_order]) * np.sqrt(len(X)) / np.sum(residuals**2)
        return scores > max(4, scores.max() / 2)


MOVES = [move for name, move in vars(Moves).items() if not name.startswith("_")]


def may_rescale(settings: Settings) -> bool:
    """Round units, and metrics held fixed, mean something only in the plain standardised features."""
    return settings.scale and settings.metric not in ("global", "spherical") and "metrics" not in settings.fixed


def may_rotate(settings: Settings) -> bool:
    return may_rescale(settings) and settings.metric != "diag"


def scaled_penalties(recipe: Recipe, settings: Settings, factor: float) -> Recipe | None:
    if settings.alpha is not None and settings.metric_alpha is not None:
        return None
    return replace(
        recipe,
        alpha=recipe.alpha * (factor if settings.alpha is None else 1),
        metric_alpha=recipe.metric_alpha * (factor if settings.metric_alpha is None else 1),
    )


def whitened(recipe: Recipe, settings: Settings, sample: Batch, power: float) -> Recipe | None:
    """With correlations removed in part (`power` 0.5) or wholly (1), if the features have any to speak of."""
    u = recipe.inputs.apply(sample.X[:4096])
    if not may_rotate(settings) or min(u.shape) > 1024:
        return None
    variances, directions = scaling.principal_axes(u)
    if len(variances) == 0 or (variances[0] < 10 ** (2 * power) * variances[-1] and len(variances) > u.shape[1] / 2):
        return None
    sizes = variances ** (-power / 2)
    matrix = directions * sizes / np.sqrt(np.mean(sizes**2 * variances))
    if len(variances) == u.shape[1]:
        matrix = matrix @ directions.T  # back to the features' own axes
    return replace(recipe, inputs=scaling.compose(recipe.inputs, matrix))
