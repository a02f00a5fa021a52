"""What a fit may spend: work, which is counted in multiply-adds."""

import math
import time
from dataclasses import replace

from hbfast import tuning
from hbfast.data.dataset import Dataset
from hbfast.selection.options import HyperBFOptions
from hbfast.training.plan import HyperBFPlan
from hbfast.training.resources import Resources

SMALL_FINISH_BUDGET, MAX_FINISH_BUDGET = (
    0.18 * tuning.CORE_SECOND,
    8 * tuning.CORE_SECOND,
)  # it grows as the rows cubed, as its cost
FINISH_ITERATIONS = (40, 200)  # fewer do not beat more of Adam, and more gain little
LIMIT_BUDGETS, LEAST_LIMIT_BUDGET = 6, 12 * tuning.CORE_SECOND  # times the usual one
SMALL_ROWS, SMALL_DIMS, SMALL_BUDGET = 600, 4, 0.5 * tuning.CORE_SECOND  # a small fit should feel immediate
WIDTH_POWER, MAX_DIMS = 0.35, 64  # wide problems need more, but not in proportion
TIME_MARGIN = 0.75  # of the time left that is planned for, since speeds vary and error bars are still to be fitted


class Budget:
    """The work of one fit. It is counted and not timed, so that choices repeat, unless there is a deadline."""

    def __init__(self, work: float, dataset: Dataset, resources: Resources) -> None:
        self.spent, self._work, self._dataset, self._resources = 0.0, work, dataset, resources
        self._started = time.monotonic()

    @property
    def total(self) -> float:
        """Every rank must ask."""
        return min(self._work, self.spent + self._in_time())

    @property
    def left(self) -> float:
        return max(self.total - self.spent, 0)

    def part(self, share: float) -> "Budget":
        """Of what is left, to be spent apart."""
        work = share * self.left
        self._work -= work
        return Budget(work, self._dataset, self._resources)

    def shortened(self, plan: HyperBFPlan) -> HyperBFPlan:
        """A run of a given length, cut to end by any deadline. If it were stopped, its rate would not have fallen."""
        (n_rows, n_outputs), in_time = (self._dataset.n_rows, self._dataset.n_outputs), self._in_time()
        work = plan.n_members * plan.work(n_rows, n_outputs)
        if (
            plan.solver != "adam"
            or plan.parts
            or work + plan.lm_iterations * plan.lm_work(n_rows, n_outputs) <= in_time
        ):
            return plan
        n_steps = int(plan.total_steps(n_rows) * min(in_time / work, 1)) + 1
        return replace(plan, n_steps=n_steps, n_passes=0, lm_iterations=0, lm_below=None)

    def _in_time(self) -> float:
        """The work that can be done before any deadline, at the pace so far."""
        monitor = self._resources.monitor
        if monitor.deadline == math.inf or monitor.checkpoint:  # a fit that is resumed must choose as before
            return math.inf
        now, guess = time.monotonic(), tuning.CORE_SECOND * self._resources.n_threads / 2
        pace = self.spent / (now - self._started) if self.spent else guess
        return self._dataset.agreed(TIME_MARGIN * pace * max(monitor.deadline - now, 0))


def usual_work(rows: Dataset) -> float:
    """At an effort of 1. It grows as the square root of the rows, and more slowly with the width of the problem."""
    width = min(rows.n_features, MAX_DIMS) * math.sqrt(rows.n_outputs) / SMALL_DIMS
    return SMALL_BUDGET * math.sqrt(1 + rows.n_rows / SMALL_ROWS) * max(width, 1) ** WIDTH_POWER


def limit_budget(plan: HyperBFPlan, rows: Dataset) -> float:
    """A limit that is met ends the work sooner, so it may have more."""
    return plan.effort * max(LIMIT_BUDGETS * usual_work(rows), LEAST_LIMIT_BUDGET)


def finish_iterations(plan: HyperBFPlan, rows: Dataset, effort: float) -> int:
    """How long a Levenberg-Marquardt finish can afford to be; 0 if too short, or if it could fit noise."""
    size, n_rows = plan.n_members * plan.n_parameters(rows.n_outputs), rows.n_rows * rows.values_per_target
    budget = min(SMALL_FINISH_BUDGET * (n_rows / SMALL_ROWS) ** 3, MAX_FINISH_BUDGET)
    fewest, most = FINISH_ITERATIONS
    count = int(min(effort * budget / plan.lm_work(n_rows, rows.n_outputs), max(effort, 1) * most))
    return count if count >= fewest and size <= tuning.MAX_FINISH_CROWDING * n_rows * rows.n_outputs else 0


def with_finish_if_exact(plan: HyperBFPlan, options: HyperBFOptions, rows: Dataset) -> HyperBFPlan:
    """Where no search has looked at the noise, Adam's last loss decides."""
    count = finish_iterations(plan, rows, options.effort) if options.may_finish and not plan.has_layers else 0
    return replace(plan, lm_iterations=count, lm_below=tuning.NOISE_FREE_LOSS if count else None)
