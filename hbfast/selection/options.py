"""What the user asked for, and the plan that follows from that alone."""

import math
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from hbfast import tuning
from hbfast.kernels.bases import Basis
from hbfast.losses import Loss, SquaredError
from hbfast.network.metrics import METRICS
from hbfast.selection.pace import paced, with_cheap_preconditioner
from hbfast.training.plan import LIKE_HIDDEN, PENALTIES, HyperBFPlan, Part, Plan
from hbfast.wording import counted

METRIC_ALPHA = 0.005  # as light
ROUND_LM_ITERATIONS = 120  # in one round on the way to a tight max_error
ROBUST_PENALTY_FACTOR = 10  # a wild target pulls for ever, and only the penalty stops a unit from following it
MAX_FULL_DIMS = 10  # beyond this a low-rank metric does as well for less
ROOT_ROWS_PER_BLOCK, MAX_FIRST_BLOCKS = 32, 4  # blocks of 16 units: few enough for quick trials
ITERATIONS = {"lbfgs": 1000, "lm": 200, "gd": 2000}  # where each has about levelled off
STEPS_PER_ROOT_ROW, STEPS = 70, (500, 12000)  # as the budget grows
MIN_PASSES = 2  # so that no row goes unseen, however many there are
SKIPPING_STEPS = 1200  # of batches many times the usual size
FREE_BASES = ("gaussian", "inverse_multiquadric")  # what "auto" tries for smooth rows, and for rough ones

SomePlan = TypeVar("SomePlan", bound=Plan)


@dataclass(frozen=True, kw_only=True)
class Options:
    """None leaves a choice to hbfast. The defaults are the estimators' own."""

    loss: Loss = SquaredError()  # noqa: RUF009 - it is frozen
    basis: str | Basis | None = None
    n_units: int | None = None
    alpha: float | None = None
    scale: bool = True
    dtype: str | None = None
    plan: Any = None

    def given(self) -> dict[str, Any]:
        """Those that are not at their default, but for the plan."""
        defaults = vars(type(self)(plan=self.plan))
        return {name: value for name, value in vars(self).items() if not np.array_equal(value, defaults[name])}

    def checked(self, plan: SomePlan, n_features: int) -> SomePlan:
        """A plan from other rows, if it suits these."""
        if plan.n_features != n_features:
            raise ValueError(f"The plan is for {counted(plan.n_features, 'feature')}, but X has {n_features}.")
        if plan.loss.classifies != self.loss.classifies:
            kind = "classifier" if plan.loss.classifies else "regressor"
            raise ValueError(f"The plan is a {kind}'s, and only a {kind} can follow it.")
        return plan


@dataclass(frozen=True, kw_only=True)
class HyperBFOptions(Options):
    metric: str | None = None
    rank: int = tuning.RANK
    hidden: tuple[int, ...] | None = None
    n_components: int | None = None  # 0 for no projection
    linear: bool | None = None
    centers: np.ndarray | None = None  # in the units of X
    fixed: tuple[str, ...] = ()
    metric_alpha: float | None = None
    feature_alpha: float | None = None
    solver: str | None = None
    max_iter: int | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    early_stopping: bool = False
    effort: float = 1.0
    max_error: float | None = None
    plan: HyperBFPlan | None = None

    @property
    def bases(self) -> tuple[str | Basis, ...]:
        return (self.basis,) if self.basis else FREE_BASES

    @property
    def limit(self) -> float | None:
        """On each row's error, from the options or their plan."""
        return self.max_error or (self.plan.max_error if self.plan else None)

    @property
    def leaves_all_open(self) -> bool:
        """Whether nothing is asked that only free units could obey."""
        harmless = {"loss", "basis", "linear", "scale", "dtype", "effort", "hidden", "n_components"}
        return self.given().keys() <= harmless and not self.asks_for_layers

    @property
    def may_add_layers(self) -> bool:
        """Whether nothing is asked that describes one layer of classic units, or that layers cannot go with."""
        classic = (self.n_units, self.metric, self.basis, self.centers, self.feature_alpha, self.max_error)
        return (
            all(each is None for each in classic) and not (self.linear or self.fixed) and self.solver in (None, "adam")
        )

    @property
    def sets_the_run(self) -> bool:
        """Whether the final fit is to be run otherwise than trials are."""
        return bool(self.solver not in (None, "adam") or self.max_iter or self.learning_rate or self.batch_size)

    @property
    def asks_for_layers(self) -> bool:
        return bool(self.hidden or self.n_components)

    def with_penalties_times(self, factor: float) -> "HyperBFOptions":
        return replace(self, **{name: factor * value for name in PENALTIES if (value := getattr(self, name))})

    @property
    def may_stretch(self) -> bool:
        """Round units, and metrics held fixed, mean something only in the plain standardised features."""
        return self.scale and not (self.metric and METRICS[self.metric].isotropic) and "metrics" not in self.fixed

    @property
    def may_rotate(self) -> bool:
        return self.may_stretch and self.metric != "diag"

    @property
    def may_finish(self) -> bool:
        untouched = self.solver is None and self.max_iter is None and not self.early_stopping
        return untouched and self.loss.quadratic and self.dtype != "float32"


def unsearched_plan(options: HyperBFOptions, n_rows: int, n_features: int) -> HyperBFPlan:
    """The plan given, or else one from the data's shape. Whatever else the options set is obeyed.

    Where an option asks for one layer of trained units, a plan of layers or in closed form has nothing to hand on.
    """
    if options.plan is not None:
        plan = options.checked(options.plan, n_features)
        is_overridden = plan.is_closed_form and obeying(replace(options, effort=1.0), plan) != plan
        loses_layers = plan.has_layers and not (options.asks_for_layers or options.may_add_layers)
        if not (is_overridden or loses_layers):
            return _following(plan, options)
    return with_cheap_preconditioner(paced(default_plan(options, n_rows, n_features), n_rows), n_rows)


def limit_plan(options: HyperBFOptions, n_rows: int, n_features: int) -> HyperBFPlan:
    """For each round on the way to `max_error`. Penalties must not rise with an error that is to be removed."""
    plan = unsearched_plan(replace(options, effort=1.0), min(n_rows, tuning.POOL_ROWS), n_features)
    effort = options.given().get("effort", plan.effort)
    patience = math.sqrt(max(effort, 1) / max(plan.effort, 1))  # less effort is fewer rounds, since brief ones mislead
    return replace(
        plan,
        effort=effort,
        n_steps=math.ceil(patience * plan.n_steps),
        n_members=1,
        stiffens=False,
        preconditions=True,
        early_stopping=False,
        lm_iterations=ROUND_LM_ITERATIONS * options.may_finish if options.plan is None else plan.lm_iterations,
    )


def _following(plan: HyperBFPlan, options: HyperBFOptions) -> HyperBFPlan:
    """A blend becomes one fit of free units if an option overrides it."""
    effort = options.given().get("effort", plan.effort)
    plan, parts = _with_effort(plan, effort), [Part(share, _with_effort(own, effort)) for share, own in plan.parts]
    if (obeyed := obeying(options, plan)) != plan:
        return replace(obeyed, parts=())
    return replace(plan, parts=tuple(parts))


def _with_effort(plan: Any, effort: float) -> Any:
    if not isinstance(plan, HyperBFPlan):
        return plan
    return replace(plan, effort=effort, n_steps=math.ceil(effort / plan.effort * plan.n_steps))


def default_plan(options: HyperBFOptions, n_rows: int, n_features: int) -> HyperBFPlan:
    """Still to be `paced`."""
    caution = ROBUST_PENALTY_FACTOR if options.loss.robust else 1
    n_blocks = np.clip(round(math.sqrt(n_rows) / ROOT_ROWS_PER_BLOCK), 1, MAX_FIRST_BLOCKS)
    plan = HyperBFPlan(
        n_rows=n_rows,
        n_features=n_features,
        loss=options.loss,
        basis=options.bases[0],
        metric="full" if (options.n_components or n_features) <= MAX_FULL_DIMS else "lowrank",
        alpha=tuning.ALPHA * caution,
        scale=options.scale,
        dtype=options.dtype,
        metric_alpha=METRIC_ALPHA * caution,
        feature_alpha=0.0,
        stiffens=not options.loss.robust,
        relaxes=True,
        n_units=min(n_rows, 16 * int(n_blocks)),
        prunes=True,
        rank=options.rank,
        linear=False,
        centers=None,
        fixed=(),
        solver="adam",
        n_steps=math.ceil(options.effort * _adam_steps(n_rows)),
        n_passes=MIN_PASSES,
        batch_size=None,
        learning_rate=None,
        early_stopping=False,
    )
    if options.hidden:  # the last layer is one more like them, unless the options say that it is not
        metric, basis = LIKE_HIDDEN
        is_alike = options.metric in (None, metric)
        plan = replace(plan, n_units=options.hidden[-1], metric=metric, basis=basis if is_alike else plan.basis)
    plan = obeying(options, plan)
    if plan.skips and plan.n_passes and plan.n_steps:  # its batches are many times the usual size
        return replace(plan, n_steps=min(plan.n_steps, math.ceil(options.effort * SKIPPING_STEPS)))
    return plan


def obeying(options: HyperBFOptions, plan: HyperBFPlan) -> HyperBFPlan:
    """`plan`, changed wherever the options say otherwise."""
    changes = {name: value for name, value in options.given().items() if name != "max_iter"}
    max_iter, solver = options.max_iter, options.solver or plan.solver
    if solver in ITERATIONS and (max_iter or solver != plan.solver):
        changes |= {"n_steps": max_iter or math.ceil(options.effort * ITERATIONS[solver]), "n_passes": 0}
    elif max_iter:
        changes |= {"n_steps": 0, "n_passes": max_iter}
    elif solver != plan.solver:
        changes |= {"n_steps": _adam_steps(plan.n_rows), "n_passes": MIN_PASSES}
    if solver != plan.solver:
        changes["learning_rate"] = options.learning_rate
    if options.n_units or METRICS[options.metric or plan.metric].shared:
        changes["n_members"] = 1
    if options.n_units:
        changes["prunes"] = False
    if options.n_units not in (None, plan.n_units) and options.centers is None:
        changes["centers"] = None
    if penalties := [changes[name] for name in PENALTIES if name in changes]:
        changes |= {"stiffens": False, "relaxes": plan.relaxes and not any(penalties)}
        changes["searched"] = tuple(name for name in plan.searched if name not in changes)
    if not options.may_finish:
        changes |= {"lm_iterations": 0, "lm_below": None}
    rotates = plan.input_transform is not None and plan.input_transform.ndim == 2
    if not (options.may_rotate if rotates else options.may_stretch):
        changes |= {"input_transform": None, "input_spreads": None}
    if options.asks_for_layers and not plan.has_layers:  # what a search chose for one layer does not carry over
        changes |= {"n_members": 1, "feature_alpha": options.feature_alpha or 0.0}
    return suited_to_layers(replace(plan, **changes))


def suited_to_layers(plan: HyperBFPlan) -> HyperBFPlan:
    """If it has any. They learn the transform of the features, and only Adam trains them."""
    if not plan.has_layers:
        return plan
    for refused, is_asked in (
        (f"solver={plan.solver!r}", plan.solver != "adam"),
        ("centers", plan.centers is not None),
        ("fixed", plan.fixed),
        ("feature_alpha", plan.feature_alpha),
        ("max_error", plan.max_error),
    ):
        if is_asked:
            raise ValueError(
                f"{refused} cannot go with hidden layers or n_components. Leave it out, or fit afresh with "
                "hidden=() and n_components=None."
            )
    if plan.n_members > 1 and not plan.top_is_layer:
        raise ValueError(
            f"Fits with hidden layers or n_components can be averaged, as n_members={plan.n_members} asks, only with "
            "metric='lowrank', basis='multiquadric' and no linear term."
        )
    return replace(
        plan,
        prunes=False,
        input_transform=None,
        input_spreads=None,
        lm_iterations=0,
        lm_below=None,
    )


def _adam_steps(n_rows: int) -> int:
    return int(np.clip(round(STEPS_PER_ROOT_ROW * math.sqrt(n_rows)), *STEPS))
