"""All that is decided before a run starts, what it costs, and its defaults from the data's shape."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hbfast.kernels import spatial
from hbfast.kernels.layout import TILE_ROWS, Basis, ColumnMap, Shape
from hbfast.network.metrics import METRICS
from hbfast.training.limits import require_memory

RANK = 4
SKIPPING_STEPS = 1200  # of batches many times the usual size
MAX_FULL_DIMS = 10  # beyond this a low-rank metric does as well for less
# Work is counted in multiply-adds, never timed, so that choices repeat. A core does about this many a second.
CORE_SECOND = 7e10


@dataclass(frozen=True)
class Settings:
    """What the user asked for. None leaves a choice to hbfast."""

    n_units: int | None = None
    metric: str | None = None
    rank: int = RANK
    linear: bool | None = None
    centers: np.ndarray | None = None  # in the user's units
    fixed: tuple[str, ...] = ()
    alpha: float | None = None
    metric_alpha: float | None = None
    feature_alpha: float | None = None
    solver: str | None = None
    max_iter: int | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    early_stopping: bool = False
    loss: str | None = None
    scale: bool = True
    dtype: str | None = None


@dataclass(frozen=True)
class Recipe:
    inputs: ColumnMap
    metric: str
    rank: int
    n_units: int  # of one member
    linear: bool
    alpha: float
    metric_alpha: float
    feature_alpha: float
    n_steps: int
    stiffens: bool  # no search has chosen the penalties, so they follow the loss instead
    n_members: int = 1  # fits from different starts, averaged into one network
    lm_iterations: int = 0  # a Levenberg-Marquardt finish after Adam

    @property
    def n_dims(self) -> int:
        return len(self.inputs.origin)

    def shape(self, n_outputs: int, basis: str | Basis = "gaussian") -> Shape:
        rank = self.rank * (self.metric == "lowrank")
        return Shape(self.n_dims, n_outputs, METRICS[self.metric].triangular, rank, basis, "float32")

    def n_parameters(self, n_outputs: int) -> int:
        metric = METRICS[self.metric]
        n_factors = (1 if metric.isotropic else self.shape(1).n_factors) * (1 if metric.shared else self.n_units)
        return n_factors + self.n_units * (self.n_dims + n_outputs) + (1 + self.linear * self.n_dims) * n_outputs

    def skips(self, basis: str | Basis) -> bool:
        """Whether units are so many, for so few dimensions, that most are far from any row."""
        return spatial.can_skip(self.shape(1, basis), self.n_units) and self.n_units >= 20**self.n_dims

    def row_cost(self, n_outputs: int) -> float:
        """Multiply-adds for one row's gradient in one member, with the work around the kernels."""
        shape = self.shape(n_outputs)
        per_unit = 2 * shape.n_factors + (3 + shape.rank) * self.n_dims + 3 * n_outputs + 16
        return 16 * math.ceil(self.n_units / 16) * per_unit + 50 * self.n_dims + 150 * n_outputs + 600

    def lm_cost(self, n_rows: int, n_outputs: int) -> float:
        """One iteration, in the same units; it runs in float64 on one core's BLAS."""
        size = self.n_parameters(n_outputs)
        return n_rows * n_outputs * size * (1.6 * size + 700) + 0.8 * size**3 + 1e8


def batch_rows(settings: Settings, n_rows: int, skips: bool = False) -> int:
    """Batches grow with the data, so that from a million rows a step has 64 pieces for threads to share."""
    wanted = max(n_rows / 240, min(n_rows / 24, 4096) if skips else min(n_rows / 16, 256))
    return min(n_rows, settings.batch_size or TILE_ROWS * min(max(round(wanted / TILE_ROWS), 2), 128))


def default_recipe(settings: Settings, inputs: ColumnMap, n_rows: int) -> Recipe:
    n_dims = len(inputs.origin)
    # Under Huber's loss a wild target pulls for ever, and only the penalty stops a unit from following it.
    stiffness = 10 if settings.loss == "huber" else 1

    def given(value: float | None, default: float) -> float:
        return default if value is None else value

    return Recipe(
        inputs,
        metric=settings.metric or ("full" if n_dims <= MAX_FULL_DIMS else "lowrank"),
        rank=settings.rank,
        n_units=settings.n_units or min(n_rows, 16 * min(max(round(math.sqrt(n_rows) / 32), 1), 4)),
        linear=bool(settings.linear),
        alpha=given(settings.alpha, 0.05 * stiffness),
        metric_alpha=given(settings.metric_alpha, 0.005 * stiffness),
        feature_alpha=given(settings.feature_alpha, 0.0),
        stiffens=(settings.alpha, settings.metric_alpha, settings.feature_alpha) == (None,) * 3 and stiffness == 1,
        n_steps=min(max(round(70 * math.sqrt(n_rows)), 500), 12000),
    )


def with_steps_for(recipe: Recipe, settings: Settings, n_rows: int, basis: str | Basis) -> Recipe:
    """The steps of the run on all rows: `max_iter` passes if given, and otherwise at least two."""
    steps_per_pass = n_rows / batch_rows(settings, n_rows, recipe.skips(basis))
    if settings.max_iter is not None:
        return replace(recipe, n_steps=max(1, math.floor(settings.max_iter * steps_per_pass)))
    n_steps = min(recipe.n_steps, SKIPPING_STEPS) if recipe.skips(basis) else recipe.n_steps
    return replace(recipe, n_steps=max(n_steps, math.floor(2 * steps_per_pass)))


def require_room(settings: Settings, n_rows: int, n_features: int, n_outputs: int) -> None:
    recipe = default_recipe(settings, ColumnMap.identity(n_features), n_rows)
    request = f"{recipe.n_units:,} units with metric={recipe.metric!r} on {n_features:,} columns"
    # Adam's arrays, their float64 copies and the pieces' moments come to about this per parameter.
    n_bytes = 120 * max(recipe.n_units, 16) * recipe.shape(n_outputs).block_size
    require_memory(n_bytes, request, "Use metric='lowrank' or 'diag', or fewer units.")
    if settings.solver == "lm":
        size = recipe.n_parameters(n_outputs)
        require_memory(48 * size**2, f"solver='lm' with {size:,} parameters", "Use solver='adam' or 'lbfgs'.")
