"""From the best trial on a sample to the plan for all the rows, within what is left of the budget."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from hbfast import tuning
from hbfast.network.metrics import METRICS
from hbfast.selection.options import HyperBFOptions, default_plan, obeying
from hbfast.selection.pace import paced, with_cheap_preconditioner
from hbfast.training.plan import PENALTIES, HyperBFPlan

Enlargement = Callable[[HyperBFPlan], HyperBFPlan]
CHOICES = (*PENALTIES, "basis", "metric", "linear", "input_transform")


def wider(plan: HyperBFPlan) -> HyperBFPlan:
    doubled = replace(plan, n_units=2 * plan.n_units)
    if not doubled.skips:
        return doubled
    return replace(
        plan,
        n_units=tuning.FIELD_WIDENING * plan.n_units,
        batch_size=None,
        n_steps=min(plan.n_steps, tuning.FIELD_TRIAL_STEPS),
    )


def longer(plan: HyperBFPlan) -> HyperBFPlan:
    return replace(plan, n_steps=2 * plan.n_steps)


def sized_like(sized: HyperBFPlan, tried: HyperBFPlan, n_outputs: int) -> HyperBFPlan:
    """Another trial's choices, with as many units as `sized` has and for no more work."""
    plan = replace(sized, **{name: getattr(tried, name) for name in CHOICES})
    saving = sized.work(sized.n_rows, n_outputs) / plan.work(sized.n_rows, n_outputs)
    return replace(plan, n_steps=math.ceil(min(saving, 1) * plan.n_steps))


@dataclass(frozen=True)
class Sizing:
    options: HyperBFOptions
    n_rows: int
    n_outputs: int
    budget: float
    loss: float  # of the best trial

    @property
    def growths(self) -> list[Enlargement]:
        may_widen = self.options.n_units is None and self.options.solver != "lm"
        return [grow for grow, may in ((wider, may_widen), (longer, self.options.max_iter is None)) if may]

    @property
    def _noisy(self) -> bool:
        """Noise is so much of the error that members which differ little gain nothing to speak of."""
        return self.loss > tuning.NOISY_LOSS

    @property
    def _patience(self) -> float:
        """Effort beyond the usual goes as much to training each parameter for longer as to having more of them."""
        return math.sqrt(max(self.options.effort, 1))

    def for_all_rows(self, tried: HyperBFPlan) -> HyperBFPlan:
        return paced(obeying(self.options, replace(tried, batch_size=None, n_passes=tuning.MIN_PASSES)), self.n_rows)

    def averaged(self, plan: HyperBFPlan, still_helping: list[Enlargement], gain: float) -> HyperBFPlan:
        """Where noise is the limit, several fits of about the size that did best. `gain` was the last doubling's."""
        if self.options.solver not in (None, "adam"):
            return self.for_all_rows(plan)
        for grow in still_helping * min(int(gain / tuning.GAIN_PER_GROWTH), tuning.UNTRIED_GROWTHS):
            larger, most_crowded = grow(plan), max(self._crowding(plan), tuning.MAX_MEMBER_CROWDING)
            enough = min(tuning.FEWEST_MEMBERS, self._useful_members(larger))
            if self._affordable(larger) >= enough and self._crowding(larger) <= most_crowded:
                plan = larger
        # While parameters are few beside the rows, more units are safe untried.
        while wider in self.growths and self._crowding(larger := wider(plan)) <= tuning.CROWDING_PER_MEMBER:
            if larger.skips or self._affordable(larger) < tuning.FEWEST_MEMBERS:
                break
            plan = larger
        # An average gains from members that are each a little longer trained, and larger, than is best alone.
        # Clear labels gain most from units, as longer training only adds confidence. Noisy ones gain little.
        for_labels = (wider, wider, longer) if self.loss < tuning.NOISY_LABELS else (longer,)
        for grow in for_labels if plan.loss.classifies else (longer, longer, wider):
            wanted = self._useful_members(plan)
            applies = grow in self.growths and grow(plan).skips == plan.skips and (wanted > 1 or grow is longer)
            # Where the rows have been seen often enough, only more units can help, and they may take all there is.
            seen = self._n_passes(plan) >= tuning.ENOUGH_PASSES
            needed = wanted * (1 / tuning.SPARE_BUDGET if seen else tuning.SPARE_BUDGET)
            if applies and (grow is wider or not seen) and self._affordable(grow(plan)) >= needed:
                plan = grow(plan)
        n_members = max(min(2 * int(self._affordable(plan) / 2 + 0.25), self._useful_members(plan)), 1)
        if not self._noisy and longer in self.growths:
            spare = min(max(self._affordable(plan) / n_members, 1), self._patience)
            plan = replace(plan, n_steps=math.ceil(spare * plan.n_steps))
        return replace(self.for_all_rows(plan), n_members=n_members)

    def large(self, plan: HyperBFPlan, still_widening: bool) -> HyperBFPlan:
        """Where it is not, as many units as can be trained well, in about the trial's proportion to the steps."""
        reach = (self.budget / plan.work(self.n_rows, self.n_outputs)) ** tuning.UNITS_BY_WORK
        reach = min(reach, (tuning.MAX_EXTRAPOLATION if still_widening else 2) * self._patience)
        closeness = max(tuning.SLIGHT_LOSS / (self.loss + 1e-300), 1) ** tuning.ROWS_BY_CLOSENESS
        most_units = reach * plan.n_units * (wider in self.growths)
        return self._widened(plan, most_units, tuning.MAX_CROWDING, closeness * tuning.ROWS_PER_PARAMETER)

    def field(self, plan: HyperBFPlan, noise_share: float) -> HyperBFPlan:
        """For fine detail in few dimensions, where more units cost little, as many as the noise allows.

        The error that they can remove falls as 1 / units, and the noise that they take in rises with them.
        """
        # The trials were far too small to overfit, so their penalties say nothing.
        usual = default_plan(self.options, self.n_rows, plan.n_features)
        plan = replace(plan, **{name: getattr(usual, name) for name in PENALTIES})
        crowding = tuning.FIELD_BOLDNESS * math.sqrt(self._crowding(plan) * (1 / noise_share - 1))
        return self._widened(plan, math.inf, min(crowding, tuning.MAX_FIELD_CROWDING), tuning.FIELD_ROWS_PER_PARAMETER)

    def _widened(
        self, plan: HyperBFPlan, most_units: float, most_crowded: float, rows_per_parameter: float
    ) -> HyperBFPlan:
        """One network takes all of the budget, unless the rows cannot feed more units and members can share it."""
        if self.options.solver not in (None, "adam"):
            return self.for_all_rows(plan)
        plan, crowded = plan if plan.preconditions else with_cheap_preconditioner(plan, self.n_rows), False
        while (larger := replace(plan, n_units=16 * math.ceil(plan.n_units / 16 * 2**0.25))).n_units <= most_units:
            crowded = self._crowding(larger) > most_crowded
            if crowded or self._affordable(self._trained_well(larger, rows_per_parameter)) < 1:
                break
            plan = larger
        n_members = int(self._affordable(self._trained_well(plan, rows_per_parameter)) + 0.25) if crowded else 1
        n_members = max(min(n_members, self._useful_members(plan)), 1)
        for _ in range(3):  # the batch, and with it the cost of a row, depends on the length
            plan = replace(plan, n_steps=math.ceil(plan.n_steps * self._affordable(plan) / n_members))
        excess = self._n_passes(plan) / (tuning.MAX_PASSES * self._patience)
        if excess > 1:
            n_members = min(int(n_members * excess), self._useful_members(plan))
            plan = replace(plan, n_steps=math.ceil(plan.n_steps / excess))
        return replace(self.for_all_rows(plan), n_members=n_members)

    def _trained_well(self, plan: HyperBFPlan, rows_per_parameter: float) -> HyperBFPlan:
        usual_batch = replace(plan, batch_size=None).batch_rows(self.n_rows)
        return replace(
            plan, n_steps=math.ceil(self._patience * rows_per_parameter * plan.n_parameters(1) / usual_batch)
        )

    def _affordable(self, plan: HyperBFPlan) -> float:
        """How many members the budget buys."""
        return self.budget / self.for_all_rows(plan).work(self.n_rows, self.n_outputs)

    def _n_passes(self, plan: HyperBFPlan) -> float:
        return plan.n_steps * replace(plan, batch_size=None).batch_rows(self.n_rows) / self.n_rows

    def _crowding(self, plan: HyperBFPlan) -> float:
        return plan.n_parameters(self.n_outputs) / (self.n_rows * self.n_outputs)

    def _useful_members(self, plan: HyperBFPlan) -> int:
        if self.options.n_units is not None or METRICS[plan.metric].shared:
            return 1
        n_pairs = tuning.MAX_MEMBERS // 2
        if self._noisy:
            n_pairs = min(int(self._crowding(plan) * self.n_outputs / tuning.CROWDING_PER_MEMBER / 2), n_pairs)
        return max(round(2 * n_pairs * self._patience), 1)
