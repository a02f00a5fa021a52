"""Trying candidates on the folds of a sample, on all threads and ranks, and counting the work."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Dataset
from hbfast.data.leading import led
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import spreads
from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.network.parameters import Parameters
from hbfast.selection.folds import Folds
from hbfast.training.finish import run_lm
from hbfast.training.plan import HyperBFPlan, Plan
from hbfast.training.resources import Resources
from hbfast.training.runs import run_afresh
from hbfast.training.state import State

T = TypeVar("T")


class Trial(NamedTuple):
    """One candidate, tried on each fold. A transform learned on one fold has seen the others' held-out rows,
    so each fold has a plan of its own."""

    plans: list[Any]
    found: list[Parameters]
    inputs: ColumnMap  # of the first
    outputs: np.ndarray  # on the held-out rows
    scores: np.ndarray
    loss: float
    near_loss: float
    name: str = ""
    deviance: float = 0.0  # kriging's

    @property
    def plan(self) -> Any:
        return self.plans[0]

    @property
    def is_free(self) -> bool:
        return isinstance(self.plan, HyperBFPlan)


class Fitted(NamedTuple):
    """On one fold."""

    parameters: Parameters
    inputs: ColumnMap
    outputs: np.ndarray


class Trials:
    """`sample` has some of `dataset`'s rows. A candidate that fails is left out of the results."""

    def __init__(self, dataset: Dataset, sample: ScaledDataset, folds: Folds, resources: Resources) -> None:
        self.dataset, self._resources = dataset, replace(resources, backend="auto")
        self.sample, self.folds, self.train = sample, folds, folds.pairs[0][0]
        self.tried: dict[str, Trial | None] = {}
        self.spent = 0.0
        self._train_all: Any = None  # while this part leads

    def led(self, search: Callable[[], T]) -> T:
        """Have one part run a search that calls `run_free`, and the others train what it asks for."""

        def iterate(train_all: Any) -> tuple[T, dict[str, Trial | None], float]:
            self._train_all = train_all
            try:
                return search(), self.tried, self.spent
            finally:
                self._train_all = None  # a cycle would keep every trial in memory

        found, self.tried, self.spent = led(self.dataset, iterate, self._train_own_share)
        return found

    def run(self, candidates: Mapping[str, Callable[[Resources], Trial]]) -> list[Trial]:
        return self._recorded(dict(zip(candidates, self._shared(list(candidates.values())), strict=True)))

    def run_free(self, plans: Mapping[str, list[HyperBFPlan | None] | HyperBFPlan | None]) -> list[Trial]:
        """Those that apply on every fold, from one plan for each fold or one for all."""
        n_folds = len(self.folds.pairs)
        by_fold = {name: own if isinstance(own, list) else [own] * n_folds for name, own in plans.items()}
        chosen = {name: list(filter(None, own)) for name, own in by_fold.items() if all(own)}
        self.spent += sum(self.work(own[0]) for own in chosen.values())
        jobs = [(plan, fold) for own in chosen.values() for fold, plan in enumerate(own)]
        results, found = iter(self._train_all(jobs)), {}
        for name, own in chosen.items():
            fits = list(filter(None, islice(results, n_folds)))
            found[name] = self.scored(own, fits) if len(fits) == n_folds else None
        return self._recorded(found)

    def winners(self, best: Trial, others: list[Trial], margin: float = tuning.MOVE_GAIN) -> list[Trial]:
        """Those that beat `best` by this share, and by more than luck would."""
        gain = self.folds.sure_gain
        return [trial for trial in others if gain(best.scores, trial.scores, tuning.SLIGHT_EVIDENCE) > margin]

    def carried_over(self, plan: HyperBFPlan) -> HyperBFPlan:
        """With its transform in the form that suits all the rows, and others."""
        if plan.input_transform is None or np.array_equal(plan.input_transform, self.sample.scaling.inputs.transform):
            return replace(plan, input_transform=None)
        u = seen_by(plan, self.sample).inputs(self.dataset.summary.without_negligible())
        return replace(plan, input_spreads=spreads(u))

    def work(self, plan: HyperBFPlan) -> float:
        return plan.work(len(self.train.X), self.sample.rows.n_outputs)

    def fitted(self, plan: Plan, state: State, fold: int, n_threads: int) -> Fitted:
        evaluator, held_out = plan.evaluator(state.parameters, state.scaling.inputs), self.folds.pairs[fold][1]
        wanted = [Quantity.OUTPUTS] + [Quantity.JACOBIANS] * (self.sample.jacobian_scales is not None)
        found = [evaluator.evaluate(quantity, held_out.X, n_threads=n_threads) for quantity in wanted]
        return Fitted(state.parameters, state.scaling.inputs, np.hstack(found))

    def scored(self, plans: Sequence[Plan], fits: list[Fitted]) -> Trial:
        found, inputs, outputs = zip(*fits, strict=True)
        with np.errstate(all="ignore"):
            scores = self.folds.scores(joined := np.concatenate(outputs))
            return Trial(
                list(plans),
                list(found),
                inputs[0],
                joined,
                scores,
                self.folds.loss(scores),
                self.folds.near_loss(scores),
            )

    def _train_own_share(self, jobs: list[tuple[HyperBFPlan, int]]) -> list[Fitted | None]:
        return self._shared([partial(self._train, *job) for job in jobs])

    def _train(self, plan: HyperBFPlan, fold: int, resources: Resources) -> Fitted:
        data = seen_by(plan, self.sample).of(self.folds.pairs[fold][0])
        # All trials draw as member 0 does, so that they differ by their plans and less by luck.
        state = run_afresh(data, plan, resources)
        state = run_lm(data, plan, state, resources) if plan.lm_iterations else state
        return self.fitted(plan, replace(state, scaling=data.scaling), fold, resources.n_threads)

    def _shared(self, jobs: Sequence[Callable[[Resources], T]]) -> list[T | None]:
        return self.dataset.share(partial(_attempt, self._resources), jobs, self._resources.n_threads)

    def _recorded(self, found: Mapping[str, Trial | None]) -> list[Trial]:
        for name, trial in found.items():
            self.tried[name] = trial = trial._replace(name=name) if trial and np.isfinite(trial.loss) else None
            self._resources.monitor.say(f"{name}: {f'held-out loss {trial.loss:.4g}' if trial else 'failed'}")
        return list(filter(None, map(self.tried.get, found)))


def _attempt(resources: Resources, job: Callable[[Resources], T], n_threads: int) -> T | None:
    try:
        with np.errstate(all="ignore"):
            return job(replace(resources, n_threads=n_threads))
    except (ValueError, ArithmeticError):
        return None


def best_of(trials: Iterable[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.loss)


def seen_by(plan: HyperBFPlan, sample: ScaledDataset) -> ScaledDataset:
    """A trial's plan holds the whole of its transform."""
    assert plan.input_transform is not None
    inputs = ColumnMap.of(sample.scaling.inputs.offset, plan.input_transform)
    return replace(sample, scaling=sample.scaling._replace(inputs=inputs))
