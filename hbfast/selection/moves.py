"""Changes to a plan that may suit the data better. Each is read off the best trial so far."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import compose, principal_axes, reciprocal
from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.network.parameters import Parameters
from hbfast.network.sensitivity import input_gradients
from hbfast.selection.options import HyperBFOptions
from hbfast.selection.trials import seen_by
from hbfast.training.plan import HyperBFPlan


class Moves:
    """Each public method returns a new plan, or None where it does not apply."""

    def __init__(
        self,
        plan: HyperBFPlan,
        found: Parameters,
        loss: float,
        sample: ScaledDataset,
        options: HyperBFOptions,
        rows: Batch,
    ) -> None:
        """`found` came of following `plan` on a fold that includes `rows`, and has this held-out `loss`."""
        self._plan, self._found, self._loss, self._options, self._rows = plan, found, loss, options, rows
        self._data, self._standard = seen_by(plan, sample), sample.scaling.inputs.transform

    def linear(self) -> HyperBFPlan | None:
        """Only where there is no linear model to blend with."""
        applies = self._options.linear is None and not (self._plan.linear or self._options.leaves_all_open)
        return replace(self._plan, linear=True) if applies else None

    def other_metric(self) -> HyperBFPlan | None:
        if self._options.metric is not None or self._plan.n_dims not in tuning.SWAPPING_DIMS:
            return None
        return replace(self._plan, metric="full" if self._plan.metric == "lowrank" else "diag")

    def preconditioned(self) -> HyperBFPlan | None:
        """Dear for large units, and repaid only where a closer fit is a better one."""
        turning = replace(self._plan, preconditions=True)
        possible = turning.turns_axes(turning.shape(turning.n_dims, self._data.rows.n_outputs))
        return turning if possible and not self._plan.preconditions and self._loss < tuning.SLIGHT_LOSS else None

    def focused(self) -> HyperBFPlan | None:
        """Stretch each dimension by how much the output changes along it."""
        if not self._options.may_stretch:
            return None
        sizes = sum((some**2).sum(axis=0) for some in self._gradients()) ** tuning.STRETCHING_POWER
        return self._followed_by(sizes / np.sqrt(np.mean(sizes**2))) if sizes.any() else None

    def rotated(self) -> HyperBFPlan | None:
        """Likewise in all directions, by the gradients' mean outer product (Radhakrishnan et al. 2024)."""
        if not self._options.may_rotate or not 1 < self._plan.n_dims <= tuning.MAX_ROTATED_DIMS:
            return None
        energies, directions = np.linalg.eigh(sum(some.T @ some for some in self._gradients()))
        sizes = energies.clip(min=tuning.RANK_TOLERANCE * abs(energies[-1])) ** tuning.STRETCHING_POWER
        if not sizes.any():
            return None
        return self._followed_by(directions * (sizes / np.sqrt(np.mean(sizes**2))) @ directions.T)

    def sharper(self) -> HyperBFPlan | None:
        return self._stretch_rough_features(tuning.SHARPENING[0])

    def much_sharper(self) -> HyperBFPlan | None:
        return self._stretch_rough_features(tuning.SHARPENING[1])

    def _stretch_rough_features(self, factor: float) -> HyperBFPlan | None:
        if not self._options.may_stretch or not 0 < self._rough_features.sum() < len(self._rough_features):
            return None
        stretched = self._data.scaling.inputs.transform.T * np.where(self._rough_features, factor, 1)
        return replace(self._plan, input_transform=stretched.T)

    def _followed_by(self, matrix: np.ndarray) -> HyperBFPlan:
        """No direction is squeezed away, wave after wave, since other parts of a blend may need it."""
        relative = compose(reciprocal(self._standard), compose(self._data.scaling.inputs.transform, matrix))
        if relative.ndim == 1:
            relative = relative.clip(min=tuning.LEAST_STRETCH)
        else:
            left, sizes, right = np.linalg.svd(relative, full_matrices=False)
            relative = left * sizes.clip(min=tuning.LEAST_STRETCH) @ right
        return replace(self._plan, input_transform=compose(self._standard, relative))

    def _gradients(self) -> Iterator[np.ndarray]:
        """d(output)/du at some of the rows."""
        u = self._data.inputs(self._rows.take(slice(tuning.GRADIENT_ROWS)))
        in_u = partial(self._plan.evaluator, inputs=ColumnMap.identity(u.shape[1]))
        return input_gradients(in_u, self._found.with_outputs(self._plan.loss.contrasts), u, 1)

    @cached_property
    def _rough_features(self) -> np.ndarray:
        """Features along which neighbouring rows have like residuals: detail finer than the units."""
        X, loss = self._rows.X, self._plan.loss
        outputs = self._plan.evaluator(self._found, self._data.scaling.inputs).evaluate(Quantity.OUTPUTS, X)
        residuals = loss.link(outputs) - loss.ideal(self._data.targets(self._rows), outputs.shape[1])
        residuals = residuals.clip(*np.quantile(residuals, [tuning.CLIPPED_TAIL, 1 - tuning.CLIPPED_TAIL]))
        residuals -= residuals.mean(axis=0)
        if not residuals.any():
            return np.zeros(X.shape[1], bool)
        in_order = (residuals[np.argsort(column, kind="stable")] for column in X.T)
        scores = np.array([np.vdot(each[1:], each[:-1]) for each in in_order]) * np.sqrt(len(X)) / np.sum(residuals**2)
        return scores > max(tuning.ROUGH_EVIDENCE, scores.max() / 2)


MOVES = [move for name, move in vars(Moves).items() if not name.startswith("_")]


def whitened(plan: HyperBFPlan, options: HyperBFOptions, sample: ScaledDataset, rows: Batch) -> HyperBFPlan | None:
    """With correlations removed, if the features have any to speak of."""
    u = seen_by(plan, sample).inputs(rows.take(slice(tuning.WHITENING_ROWS)))
    if not options.may_rotate or min(u.shape) > tuning.MAX_WHITENED_DIMS:
        return None
    variances, directions = principal_axes(u)
    if len(variances) == 0:
        return None
    if variances[0] < tuning.WHITENING_RATIO * variances[-1] and len(variances) > u.shape[1] / 2:
        return None
    matrix = directions / np.sqrt(variances)
    if len(variances) == u.shape[1]:
        matrix = matrix @ directions.T  # back to the features' own axes
    return replace(plan, input_transform=compose(sample.scaling.inputs.transform, matrix))
