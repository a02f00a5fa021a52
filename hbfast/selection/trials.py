"""Trying candidates on the folds of a sample, on all threads and ranks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hbfast.data.dataset import Dataset
from hbfast.data.scaled import ScaledDataset
from hbfast.kernels.driver import Quantity
from hbfast.selection.budget import Budget
from hbfast.selection.solved import tuned, tuning_work
from hbfast.training.blend import train_blend
from hbfast.training.coordinates import standardised, transformed
from hbfast.training.plan import HyperBFPlan, Plan, RBFPlan
from hbfast.training.resources import Resources
from hbfast.training.runs import run_afresh
from hbfast.training.state import State
from hbfast.validation.scoring import Scorer
from hbfast.validation.splits import Split

T = TypeVar("T")
Change = Callable[["Trial"], "Candidate | None"]
RUN_WORK = 2e8  # around any run: finding its start, and scoring it


@dataclass(frozen=True)
class Candidate:
    """Each fold has its own plan, since a transform that is learned on one has seen the others' held-out rows."""

    name: str
    plans: tuple[Any, ...]
    changes: tuple[Change, ...] = ()  # that are yet to be tried, in this order
    width: float = 0.0  # its units, before rounding
    growth: float = 0.0  # the power of the work by which those grow
    gain: float | None = None  # the share of the loss that its last growth removed, if that has been tried
    noise: float = math.inf  # the most that the targets can hold, as a share of their variance, by its trial

    @property
    def plan(self) -> Any:
        return self.plans[0]

    @property
    def is_trained(self) -> bool:
        return isinstance(self.plan, HyperBFPlan)

    def changed(self, how: str, **fields: Any) -> "Candidate":
        return replace(self, name=f"{self.name}, {how}", plans=tuple(replace(own, **fields) for own in self.plans))


class Trial(NamedTuple):
    candidate: Candidate
    folds: list[Dataset]  # that it was trained on
    states: list[State]
    outputs: np.ndarray  # on the held-out rows
    scores: np.ndarray
    loss: float
    beats_constant: bool

    @property
    def plan(self) -> Any:
        return self.candidate.plan

    @property
    def leaves_rows_out(self) -> bool:
        """Whether it is a kriging of only some of its rows."""
        return self.plan.n_units is None and self.plan.max_nodes < self.folds[0].n_rows


class Trials:
    """The `split` is of some of the `dataset`'s rows. `default` is the plan that follows from the options alone."""

    def __init__(
        self, dataset: Dataset, split: Split, default: HyperBFPlan, budget: Budget, resources: Resources
    ) -> None:
        self.dataset, self.split, self.budget, self.monitor = dataset, split, budget, resources.monitor
        self.data: ScaledDataset = standardised(dataset, default)
        self.scorer, self.folds = (
            Scorer(self.data, default.loss, split),
            [dataset.subset(own) for own, _ in split.folds],
        )
        self.n_threads = resources.n_threads
        self.tried: dict[str, Trial | None] = {}  # None for one that failed
        self.default, self._resources = default, replace(resources, backend="auto", monitor=resources.monitor.quiet())

    def work(self, candidate: Candidate) -> float:
        n_rows, n_outputs, plan = self.folds[0].n_rows, self.dataset.n_outputs, candidate.plan
        once = 0 if candidate.is_trained else tuning_work(plan, self.folds)
        return once + len(self.folds) * (RUN_WORK + plan.work(n_rows, n_outputs))

    def run(self, candidates: Sequence[Candidate]) -> list[Trial | None]:
        """With the same results on every rank, so that all go on to choose alike."""
        self.budget.spent += sum(map(self.work, candidates))
        ready = self._shared([partial(self._tuned, candidate) for candidate in candidates])
        jobs = [partial(self._fit, plan, fold) for own in ready if own for fold, plan in enumerate(own.plans)]
        fits = iter(self._shared(jobs))
        found = [self._scored(own, list(islice(fits, len(self.folds)))) if own else None for own in ready]
        for candidate, trial in zip(candidates, found, strict=True):
            self.tried[candidate.name] = trial
            self.monitor.say(f"{candidate.name}: {f'held-out loss {trial.loss:.4g}' if trial else 'failed'}")
        return found

    def _tuned(self, candidate: Candidate, resources: Resources) -> Candidate:
        if candidate.is_trained:
            return candidate
        plan = tuned(candidate.plan, self.folds, self.split, self.scorer, resources)
        return replace(candidate, plans=(plan,) * len(self.folds))

    def _fit(self, plan: Plan, fold: int, resources: Resources) -> tuple[State, np.ndarray]:
        """All trials start as member 0 does, so that they differ by their plans and less by luck."""
        rows, held_out = self.folds[fold], self.split.folds[fold][1]
        if isinstance(plan, RBFPlan):
            state = train_blend(rows, plan := self.default.with_parts([(1.0, plan)]), resources)
        else:
            assert isinstance(plan, HyperBFPlan)
            data = transformed(rows, plan)
            state = replace(run_afresh(data, plan, resources), scaling=data.scaling, memory={})
        evaluate = partial(plan.evaluator(state.parameters, state.scaling.inputs).evaluate, X=held_out.X)
        wanted = [Quantity.OUTPUTS] + [Quantity.JACOBIANS] * (self.data.jacobian_scales is not None)
        return state, np.hstack([evaluate(quantity, n_threads=resources.n_threads) for quantity in wanted])

    def _scored(self, candidate: Candidate, fits: list[tuple[State, np.ndarray] | None]) -> Trial | None:
        if not all(fits):
            return None
        (states, by_fold), scorer = zip(*filter(None, fits), strict=True), self.scorer
        with np.errstate(all="ignore"):
            scores = self.dataset.agreed(scorer.scores(outputs := np.concatenate(by_fold)))
            loss, constant = self.dataset.agreed([scorer.loss(each) for each in (scores, scorer.constant)])
            noise = self.dataset.agreed(scorer.noise(scores))
        found = Trial(replace(candidate, noise=noise), self.folds, list(states), outputs, scores, loss, loss < constant)
        return found if math.isfinite(loss) else None

    def _shared(self, jobs: Sequence[Callable[[Resources], T]]) -> list[T | None]:
        return self.dataset.share(partial(_attempt, self._resources), jobs, self.n_threads)


def _attempt(resources: Resources, job: Callable[[Resources], T], n_threads: int) -> T | None:
    try:
        with np.errstate(all="ignore"):
            return job(replace(resources, n_threads=n_threads))
    except (ValueError, ArithmeticError):
        return None
