"""Trying plans on the folds of a sample, and counting the work."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from hbfast.data.scaled import ScaledDataset
from hbfast.kernels.layout import ColumnMap
from hbfast.losses import Loss
from hbfast.network.parameters import Parameters
from hbfast.runtime.parallel import in_threads
from hbfast.selection.folds import folds, held_out_scores
from hbfast.training.finish import run_lm
from hbfast.training.plan import HyperBFPlan
from hbfast.training.resources import Resources
from hbfast.training.runs import run_afresh

Key = TypeVar("Key")


class Trial(NamedTuple):
    """One choice, tried on each fold. A transform learned on one fold has seen the others' held-out rows,
    so each fold has a plan of its own."""

    plans: list[HyperBFPlan]
    found: list[Parameters]
    scores: np.ndarray  # of each held-out row, weighted

    @property
    def plan(self) -> HyperBFPlan:
        return self.plans[0]

    @property
    def loss(self) -> float:
        return float(self.scores.mean())


class Trials:
    def __init__(self, sample: ScaledDataset, resources: Resources) -> None:
        self._sample, self._resources = sample, replace(resources, backend="auto")
        self.folds = folds(sample.rows.take(slice(None)), resources.random("folds"))
        self.train = self.folds[0][0]
        self.spent = 0.0

    def on_each_fold(self, plan: HyperBFPlan | None) -> list[HyperBFPlan | None]:
        return [plan] * len(self.folds)

    def run(self, candidates: Mapping[Key, Sequence[HyperBFPlan | None]]) -> dict[Key, Trial]:
        """Try those that apply on every fold."""
        chosen = {key: list(filter(None, plans)) for key, plans in candidates.items() if all(plans)}
        self.spent += sum(self.work(plans[0]) for plans in chosen.values())
        n_teams, each = self._resources.shared_by(len(chosen))
        return dict(
            zip(chosen, in_threads(partial(self._trial, resources=each), chosen.values(), n_teams), strict=True)
        )

    def on_first_fold(self, plan: HyperBFPlan) -> Trial:
        """For a plan that is dear."""
        return self._trial([plan], self._resources)

    def work(self, plan: HyperBFPlan) -> float:
        return plan.work(len(self.train.X), self._sample.rows.n_outputs)

    def constant_score(self, loss: Loss) -> float:
        """The score of ignoring the features."""
        targets = self._sample.targets(self.train)
        outputs = np.tile(loss.baseline(targets, self.train.weights, self._sample.rows.n_outputs), (len(targets), 1))
        return float(self.train.weighted(loss.validation_score(outputs, targets)).mean())

    def _trial(self, plans: list[HyperBFPlan], resources: Resources) -> Trial:
        found, scores = [], []
        for plan, (train, held_out) in zip(plans, self.folds, strict=False):
            data = seen_by(plan, self._sample).of(train)
            # All trials draw as member 0 does, so that they differ by their plans and less by luck.
            state = run_afresh(data, plan, resources)
            found.append((run_lm(data, plan, state, resources) if plan.lm_iterations else state).parameters)
            scores.append(held_out_scores(data, plan, found[-1], held_out, resources.n_threads))
        return Trial(plans, found, np.concatenate(scores))


def seen_by(plan: HyperBFPlan, sample: ScaledDataset) -> ScaledDataset:
    """A trial's plan holds the whole of its transform."""
    assert plan.input_transform is not None
    inputs = ColumnMap.of(sample.scaling.inputs.offset, plan.input_transform)
    return replace(sample, scaling=sample.scaling._replace(inputs=inputs))
