"""Plans: all that is decided before training starts."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hbfast import tuning
from hbfast.data.centers import POOLED_ROWS
from hbfast.data.tables.inputs import Inputs
from hbfast.kernels import spatial
from hbfast.kernels.bases import Basis
from hbfast.kernels.contract import TILE_ROWS
from hbfast.kernels.layers import LayerShape
from hbfast.kernels.layout import ColumnMap, Shape
from hbfast.losses import Loss
from hbfast.network.evaluation import Evaluator
from hbfast.network.metrics import METRICS
from hbfast.network.parameters import Parameters

SMALL_BATCHES = (16, 256)  # on little data: so many to a pass, of up to so many rows
ROW_WORK = (50, 150, 600)  # around the kernels, for each row: per dimension, per output and once
STEP_WORK, TURNING_WORK = 40, 12  # for each unit in each step: per parameter, and per pair of them if its axes turn
SKIPPING_STEP_WORK = 5000  # where far units are skipped: for each one's box and scattered sums, in each step
LM_WORK = (1.6, 700, 0.8, 1e8)  # an iteration: per entry of the product, of the Jacobian and of the solve, and once
SKIPPING_UNITS_PER_AXIS = 20  # from here most units are far from any row, and training is planned for that
STEPS_PER_PASS = 240  # batches grow with the data, so that from a million rows a step has 64 pieces to share
MAX_AXES = 128  # their memory and cost grow as the square
SOLVE_WORK = 500  # for each entry of a matrix, in forming it and around the solve
LAYER_WORK = (1.2, 15, 2.5)  # per multiply-add of a row, per column, and in a step per parameter and axis
PENALTIES = ("alpha", "metric_alpha", "feature_alpha")
SILENCING_RIDGE = 1e30  # on the one unit that a linear model must have
LIKE_HIDDEN = ("lowrank", "multiquadric")  # the metric and the basis of a last layer


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Plan:
    """What every plan holds."""

    n_rows: int  # that it was made for
    n_features: int
    loss: Loss
    basis: str | Basis
    metric: str
    alpha: float
    scale: bool
    dtype: str | None  # None: each stage takes what suits it
    feature_names: tuple[str, ...] = ()  # of the columns of X, if they had any
    inputs: tuple[Inputs, ...] = ()  # what a table's columns give, unless they are the features themselves
    validation: str | None = None  # "folds" for trials beside the fit, or "holdout" for rows that it leaves out

    @property
    def top_is_layer(self) -> bool:
        """Whether the last layer trains as the hidden ones do."""
        return False

    @property
    def has_units(self) -> bool:
        return True

    @property
    def has_prior(self) -> bool:
        return False

    @property
    def centers_are_rows(self) -> bool:
        """Whether training rows can be read back from the network."""
        return False

    def evaluator(self, parameters: Parameters, inputs: ColumnMap) -> Evaluator:
        return Evaluator(parameters, METRICS[self.metric], self.basis, "float64", inputs)

    def __eq__(self, other: object) -> bool:
        pairs = ((getattr(self, field.name), getattr(other, field.name)) for field in fields(self))
        return type(other) is type(self) and all(
            own == theirs if isinstance(own, tuple) else np.array_equal(own, theirs) for own, theirs in pairs
        )

    def __repr__(self) -> str:
        return _call(self, self._shown_fields())

    def _shown_fields(self) -> dict[str, str]:
        return {field.name: _shown(getattr(self, field.name)) for field in fields(self)}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RBFPlan(Plan):
    """How a plain RBF network is fitted: an estimator's `plan_`. docs/api.md lists the fields.

    Examples
    --------
    >>> plan = hbfast.RBFRegressor(20).fit(X[:100], y[:100]).plan_
    >>> hbfast.RBFRegressor(plan=plan).fit(X, y).n_units_
    20
    """

    n_units: int | None  # None: one on each distinct row
    centers: str | np.ndarray  # a way to place them, or where they are in the units of X
    width: float | np.ndarray | None
    relative_width: float = 1.0  # without a `width`: at 1, a unit falls to half at its neighbours
    stretch: np.ndarray | None = None  # a factor on each scaled feature
    linear: bool = False
    linear_alpha: float = 0.0  # its own ridge, unless there is a unit on each row
    output_alphas: np.ndarray | None = None  # in place of `alpha`, where outputs differ in their noise
    jacobian_alpha: float | None = None  # the ridge on given gradients, if kriging is to pass through them
    max_nodes: int | None = None  # of more rows, kriging in a blend takes a sample

    @property
    def has_units(self) -> bool:
        return not self.is_linear_model

    @property
    def has_prior(self) -> bool:
        """Whether the ridge is kriging's, on a^T G a, even where the units are fewer than the rows."""
        return self.max_nodes is not None

    @property
    def is_linear_model(self) -> bool:
        return self.alpha >= SILENCING_RIDGE

    @property
    def is_pooled(self) -> bool:
        """Whether each centre stands for several rows, so that the network gives none of them away."""
        return isinstance(self.centers, str) and self.centers == "pooled"

    @property
    def centers_are_rows(self) -> bool:
        if self.is_pooled or self.is_linear_model or not isinstance(self.centers, str):
            return False
        return self.n_units is None or self.centers == "random" or POOLED_ROWS * self.n_units > self.n_rows

    def work(self, n_rows: int, n_outputs: int) -> float:
        """The multiply-adds of a fit, in the kernels' float32, of which one in float64 counts as two."""
        if self.n_units is None:
            size = min(n_rows, self.max_nodes or n_rows) * (1 + self.n_features * (self.jacobian_alpha is not None))
            size = min(size, tuning.MAX_HERMITE_VALUES) if self.jacobian_alpha is not None else size
            return size**2 * (size / 2 + SOLVE_WORK + 4 * n_outputs)
        size = self.n_units + self.linear * min(self.n_features, n_rows)
        per_row = size * (2 * size + SOLVE_WORK / 4 + 4 * n_outputs)
        if not self.loss.quadratic:  # each iteration reads all the values again
            reading = SOLVE_WORK / (16 if n_rows * size <= tuning.MAX_KEPT_VALUES else 2)
            per_row += tuning.TRIAL_SOFTMAX_STOP[0] * (size * (8 * n_outputs + reading) + SOLVE_WORK * (4 + n_outputs))
        return size**3 + n_rows * per_row

    @property
    def interpolates(self) -> bool:
        """Whether the weights solve a square system, which with a ridge only nearly passes through the rows."""
        return self.n_units is None and not self.loss.classifies

    def alphas(self, n_outputs: int) -> np.ndarray:
        if self.output_alphas is not None and len(self.output_alphas) == n_outputs:
            return self.output_alphas
        return np.full(n_outputs, self.alpha)


class Part(NamedTuple):
    """Of a blend: free units, kriging, or a linear model."""

    share: float
    plan: Any


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HyperBFPlan(Plan):
    """How a HyperBF network is trained: an estimator's `plan_`. docs/api.md lists the fields.

    Examples
    --------
    >>> plan = hbfast.HyperBFRegressor(8).fit(X[:100], y[:100]).plan_
    >>> hbfast.HyperBFRegressor(plan=plan).fit(X, y).plan_ == plan
    True
    """

    metric_alpha: float
    feature_alpha: float
    searched: tuple[str, ...] = ()  # the penalties that a search chose
    stiffens: bool  # the penalties rise with the noise
    relaxes: bool  # and fall where there is next to none
    n_units: int  # of one member
    n_members: int = 1  # fits from different starts, averaged into one network
    prunes: bool = False  # units that do nothing are left out at the end
    rank: int  # of a low-rank metric, and of hidden units
    hidden: tuple[int, ...] = ()  # the units in each hidden layer
    n_components: int = 0  # of the learned projection, if there is one
    linear: bool
    centers: np.ndarray | None  # where they start, in the units of X
    fixed: tuple[str, ...]
    input_transform: np.ndarray | None = None  # in the units of X; None to standardise and no more
    input_spreads: np.ndarray | None = None  # of what that transform gave, and is to give again on other rows
    effort: float = 1.0  # that `n_steps` stands for
    solver: str
    n_steps: int  # Adam's, or another solver's iterations
    n_passes: int  # Adam takes at least so many
    batch_size: int | None  # None: it grows with the rows
    learning_rate: float | None  # None: the solver's own
    preconditions: bool = False  # once the fit is close, Adam works along each unit's own axes
    early_stopping: bool
    lm_iterations: int = 0  # a Levenberg-Marquardt finish after Adam
    lm_below: float | None = None  # if only where Adam's loss ends under this
    max_error: float | None = None  # in the units of y; rounds of training, and if it `prunes` of growth, go on to it
    output_emphasis: np.ndarray | None = None  # 0 for an output that is left to its mean; None if all count alike
    for_gradients: bool = False  # its parts were chosen on rows that had them
    parts: tuple[Part, ...] = ()  # if any, the network is their sum, and the fields above describe that

    def with_parts(self, parts: Sequence[tuple[float, Any]]) -> "HyperBFPlan":
        """The plan for their sum. Its fields describe that, and otherwise follow the first trained part, or this."""
        plans = [plan for _, plan in parts]
        trained, with_units = (
            [each for each in plans if isinstance(each, HyperBFPlan)],
            [each for each in plans if each.has_units],
        )
        if len(plans) == len(trained) == 1:
            return trained[0]
        plan = replace(
            trained[0] if trained else self,
            parts=tuple(Part(*part) for part in parts),
            basis=with_units[0].basis if with_units else "gaussian",
            metric=common_metric(with_units),
            linear=any(each.linear for each in plans),
            n_members=sum(each.n_members for each in trained) or 1,
        )
        transform = plan.input_transform
        is_square = (
            transform is None or transform.ndim == 1 or (plan.n_dims == plan.n_features and transform.any(axis=1).all())
        )
        if trained and (is_square or not _differ_by_rotation(with_units)):
            return plan
        return replace(plan, input_transform=None, input_spreads=None, hidden=(), n_components=0)

    @property
    def is_closed_form(self) -> bool:
        """Whether it has only kriging and a linear model, which take no steps."""
        return bool(self.parts) and not any(isinstance(own, HyperBFPlan) for _, own in self.parts)

    @property
    def centers_are_rows(self) -> bool:
        stay_on_rows = "centers" in self.fixed and self.centers is None
        return stay_on_rows or any(own.centers_are_rows for _, own in self.parts)

    @property
    def has_layers(self) -> bool:
        return bool(self.hidden or self.n_components)

    @property
    def top_is_layer(self) -> bool:
        return self.has_layers and (self.metric, self.basis, self.linear) == (*LIKE_HIDDEN, False)

    @property
    def layer_shapes(self) -> tuple[LayerShape, ...]:
        """Of one member, as it is trained."""
        shapes = [LayerShape(1, self.n_features, self.n_components, 0)] if self.n_components else []
        for depth, n_units in enumerate((*self.hidden, self.n_units) if self.top_is_layer else self.hidden):
            limit = tuning.HIDDEN_LIMIT if self.hidden and not depth else None
            shapes.append(LayerShape(1, shapes[-1].n_units if shapes else self.n_features, n_units, self.rank, limit))
        return tuple(shapes)

    @property
    def n_dims(self) -> int:
        """That the last layer sees."""
        if self.has_layers:
            return (self.n_components, *self.hidden)[-1]
        return self.n_features if self.input_transform is None else self.input_transform.shape[-1]

    @cached_property
    def skips(self) -> bool:
        """Whether units are so many, for so few dimensions, that most are far from any row."""
        shape = self.shape(self.n_dims, 1)
        may = spatial.can_skip(shape, self.n_units) and not self.has_layers
        return may and self.n_units >= SKIPPING_UNITS_PER_AXIS**self.n_dims

    def shape(self, n_dims: int, n_outputs: int) -> Shape:
        metric = METRICS[self.metric]
        return Shape(n_dims, n_outputs, metric.triangular, self.rank * metric.has_rank, self.basis, "float32")

    def turns_axes(self, shape: Shape) -> bool:
        """Copies of one factor must stay equal, so they keep to the parameters' own axes."""
        metric = METRICS[self.metric]
        may = self.preconditions and not (metric.shared or metric.isotropic or self.top_is_layer)
        return may and shape.shifts_start <= MAX_AXES

    def n_parameters(self, n_outputs: int) -> int:
        """Of one member."""
        metric, n_dims, below = METRICS[self.metric], self.n_dims, sum(each.size for each in self.layer_shapes)
        if self.top_is_layer:
            return below + (1 + self.n_units) * n_outputs
        n_factors = (1 if metric.isotropic else self.shape(n_dims, 1).n_factors) * (
            1 if metric.shared else self.n_units
        )
        return below + n_factors + self.n_units * (n_dims + n_outputs) + (1 + self.linear * n_dims) * n_outputs

    def batch_rows(self, n_rows: int) -> int:
        n_batches, enough = tuning.SMALL_SKIPPING_BATCHES if self.skips else SMALL_BATCHES
        n_tiles = round(max(n_rows / STEPS_PER_PASS, min(n_rows / n_batches, enough)) / TILE_ROWS)
        return min(n_rows, self.batch_size or TILE_ROWS * int(np.clip(n_tiles, *tuning.BATCH_TILES)))

    def total_steps(self, n_rows: int) -> int:
        return max(self.n_steps, self.n_passes * math.ceil(n_rows / self.batch_rows(n_rows)))

    def work(self, n_rows: int, n_outputs: int) -> float:
        """The multiply-adds of one member's run of Adam, with the work around the kernels."""
        shape = self.shape(self.n_dims, n_outputs)
        per_unit = 2 * shape.n_factors + (3 + shape.rank) * shape.n_dims + 3 * n_outputs + 16
        n_units, n_parameters = 16 * math.ceil(self.n_units / 16), shape.shifts_start
        n_visited: float = n_units
        if spatial.can_skip(shape, n_units) and not self.has_layers:  # those along the edge of a tile's rows
            n_visited *= (tuning.MIN_SKIPPING_UNITS / n_units) ** (1 / max(shape.n_dims, 2))
        around = float(np.dot(ROW_WORK, [self.n_features if self.has_layers else shape.n_dims, n_outputs, 1]))
        per_row = n_visited * per_unit + around + 3 * self.linear * shape.n_dims * n_outputs
        per_step: float = n_parameters * (STEP_WORK + TURNING_WORK * n_parameters * self.turns_axes(shape))
        per_step += SKIPPING_STEP_WORK * self.skips
        per_row, per_step = (
            (per_row, n_units * per_step) if not self.top_is_layer else (around + 4 * self.n_units * n_outputs, 0)
        )
        for depth, layer in enumerate(self.layer_shapes):
            products, columns, turning = LAYER_WORK
            n_axes = sum(side for side in (layer.n_inputs, layer.n_columns) if side <= tuning.MAX_SIDE)
            per_row += products * (3 if depth else 2) * layer.size + columns * layer.n_columns
            per_step += layer.size * (STEP_WORK + turning * n_axes)
        return self.total_steps(n_rows) * (per_row * self.batch_rows(n_rows) + per_step)

    def lm_work(self, n_rows: float, n_outputs: int) -> float:
        """The multiply-adds of one iteration of Levenberg-Marquardt on all members."""
        size, (product, jacobian, solve, overhead) = self.n_members * self.n_parameters(n_outputs), LM_WORK
        return n_rows * n_outputs * size * (product * size + jacobian) + solve * size**3 + overhead

    def _shown_fields(self) -> dict[str, str]:
        """A part shows only what sets it apart from the whole."""
        whole = super()._shown_fields() | {"parts": "()"}

        def briefly(part: Part) -> str:
            own = {name: text for name, text in part.plan._shown_fields().items() if whole.get(name) != text}
            return f"Part(share={part.share:.4g}, plan={_call(part.plan, own)})"

        return whole | {"parts": _one_to_a_line(map(briefly, self.parts))} if self.parts else whole


def common_metric(plans: Sequence[Any]) -> str:
    """The cheapest that holds all their units."""
    metrics = {plan.metric for plan in plans} - {"diag"}
    return "full" if len(metrics) > 1 or _differ_by_rotation(plans) else next(iter(metrics), "diag")


def _differ_by_rotation(plans: Sequence[Any]) -> bool:
    transforms: list[Any] = [getattr(plan, "input_transform", None) for plan in plans]
    alike = all(np.array_equal(each, transforms[0]) for each in transforms)
    return not alike and any(np.ndim(each) == 2 for each in transforms)


def _call(plan: Plan, shown: dict[str, str]) -> str:
    return type(plan).__name__ + _one_to_a_line(f"{name}={text}" for name, text in shown.items())


def _one_to_a_line(texts: Iterable[str]) -> str:
    lines = "".join(f"\n{text}," for text in texts)
    return "(" + lines.replace("\n", "\n    ") + "\n" * bool(lines) + ")"


def _shown(value: Any) -> str:
    if isinstance(value, tuple) and value and isinstance(value[0], Inputs):
        return _one_to_a_line(map(repr, value))
    if isinstance(value, np.ndarray):
        short = value.ndim <= 1 and value.size <= 10
        return f"[{', '.join(map(_shown, np.ravel(value).tolist()))}]" if short else f"<array of shape {value.shape}>"
    return f"{value:.4g}" if isinstance(value, float) else repr(value)
