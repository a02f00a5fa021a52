"""What the user asked of a plain RBF network, and the plan that follows from that alone."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hbfast import tuning
from hbfast.kernels.bases import Basis, grows, traits_of
from hbfast.network.metrics import METRICS
from hbfast.runtime.memory import require_memory
from hbfast.selection.options import Options
from hbfast.training.plan import RBFPlan

PLAIN_UNITS_PER_ROOT_ROW = 4  # by default
SPARSE_KRIGING_UNITS = 2048  # placed ones, where kriging has too many rows
SPLINE, GAUSSIAN = "thin_plate", "gaussian"
SPLINES, BELLS = (SPLINE, "cubic"), ("matern52", GAUSSIAN)  # what "auto" chooses among, the safest first


@dataclass(frozen=True, kw_only=True)
class RBFOptions(Options):
    centers: str | np.ndarray = "kmeans"
    metric: str = "global"
    width: float | np.ndarray | None = None
    linear: bool | None = None
    plan: RBFPlan | None = None

    @property
    def on_every_row(self) -> bool:
        return isinstance(self.centers, str) and self.centers == "all"

    @property
    def learns_lengths(self) -> bool:
        return not METRICS[self.metric].isotropic

    @property
    def may_stretch(self) -> bool:
        """A basis, a width or a metric that is given is meant for the features as they are."""
        return self.scale and self.basis is None and self.width is None and self.metric == "global"

    @property
    def settles_all(self) -> bool:
        """Interpolation has no ridge to choose, and a basis that grows no width."""
        has_ridge = self.alpha is not None or (self.on_every_row and not (self.loss.classifies or self.learns_lengths))
        needs_no_width = self.basis is not None and traits_of(self.basis).power and not self.learns_lengths
        return has_ridge and (self.width is not None or bool(needs_no_width))

    @property
    def bases(self) -> tuple[str | Basis, ...]:
        """Those left to choose among. A given width, or size and metric, means Gaussians; a spline has no width."""
        if self.basis is not None or self.width is not None or (self.n_units and self.metric != "global"):
            return (self.basis or GAUSSIAN,)
        if self.linear is False or self.metric == "spherical":
            return BELLS
        return (SPLINE, *BELLS) if self.learns_lengths else SPLINES + BELLS


def unsearched_plain_plan(options: RBFOptions, n_rows: int, n_features: int) -> RBFPlan:
    """The plan given, or else one from the data's shape. Whatever else the options set is obeyed."""
    changes = options.given()
    if options.plan is None:
        plan = _default_plan(options, n_rows, n_features)
    else:
        plan = options.checked(options.plan, n_features)
        if (plan.n_units is None) != options.on_every_row and changes.keys() & {"centers", "n_units"}:
            if not options.learns_lengths:
                raise ValueError(
                    "A plan's width does not carry over between centers='all' and other centres. Drop the plan."
                )
            changes.pop("centers", None)
        if "metric" in changes and options.width is None and options.learns_lengths == METRICS[plan.metric].isotropic:
            raise ValueError("A plan's width does not carry over between metric='diag' and others. Drop the plan.")
        if options.n_units not in (None, plan.n_units) and not isinstance(plan.centers, str):
            changes = {"centers": options.centers} | changes
        if options.alpha is not None:
            changes["output_alphas"] = None
    if options.plan is None and plan.n_units is not None and options.on_every_row:
        del changes["centers"]
    plan = replace(plan, **changes)
    return _checked(replace(plan, linear=True) if grows(plan.basis) and options.linear is None else plan)


def require_plain_room(plan: RBFPlan, n_rows: int) -> None:
    if plan.n_units is None:
        advice = "Use centers='kmeans' with a few thousand units, or a HyperBF network."
        require_memory((12 if plan.interpolates else 48) * n_rows**2, f"Interpolating {n_rows:,} rows", advice)
    else:
        advice = "Use fewer units, or a HyperBF network, which solves no linear system."
        require_memory(48 * plan.n_units**2, f"A plain RBF network of {plan.n_units:,} units", advice)


def _default_plan(options: RBFOptions, n_rows: int, n_features: int) -> RBFPlan:
    wanted = np.clip(round(PLAIN_UNITS_PER_ROOT_ROW * math.sqrt(n_rows)), *tuning.PLAIN_UNITS)
    n_units, centers = max(min(int(wanted), n_rows), 1), options.centers
    if options.on_every_row and options.learns_lengths and n_rows > tuning.MAX_KRIGING_NODES:
        n_units, centers = SPARSE_KRIGING_UNITS, "kmeans"
    on_every_row = isinstance(centers, str) and centers == "all"
    return RBFPlan(
        n_rows=n_rows,
        n_features=n_features,
        loss=options.loss,
        basis=options.bases[0],
        metric=options.metric,
        alpha=0.0 if on_every_row and not options.loss.classifies else tuning.ALPHA,
        scale=options.scale,
        dtype=options.dtype,
        n_units=None if on_every_row else n_units,
        centers=centers,
        width=None,
        linear_alpha=tuning.ALPHA * options.loss.classifies,
    )


def _checked(plan: RBFPlan) -> RBFPlan:
    metric = METRICS[plan.metric]
    if traits_of(plan.basis).power and not plan.linear:
        raise ValueError(f"basis={plan.basis!r} needs its linear term. Leave linear='auto'.")
    if traits_of(plan.basis).power and metric.isotropic and not metric.shared:
        raise ValueError(f"basis={plan.basis!r} has no width for its units to differ in. Use metric='global'.")
    if not metric.isotropic and np.shape(np.asarray(plan.width)) not in ((), (plan.n_features,)):
        raise ValueError(f"With metric='diag', width must be one number or one for each of {plan.n_features} features.")
    return plan
