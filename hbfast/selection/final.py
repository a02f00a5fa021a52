"""From the trials on a sample to the plan for all the rows, within what is left of the budget."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Dataset
from hbfast.data.scaling import spreads
from hbfast.kernels.layout import ColumnMap
from hbfast.network.metrics import METRICS
from hbfast.selection.budget import with_finish_if_exact
from hbfast.selection.changes import GROWTH, grown
from hbfast.selection.options import HyperBFOptions, obeying
from hbfast.selection.search import LEAST_GAIN
from hbfast.selection.solved import with_nodes_for
from hbfast.selection.trials import Candidate, Trials
from hbfast.training.coordinates import standardised
from hbfast.training.plan import HyperBFPlan, RBFPlan
from hbfast.validation.groups import ENOUGH_GROUPS
from hbfast.validation.splits import HOLDOUT_ROWS, MAX_HOLDOUT_SHARE

STEEP_GAIN = 0.2  # growth that cuts the loss by this share shows that noise is not yet the limit
FEW_PASSES = 10  # in which a network has hardly begun to fit noise
MEMBERS = 4  # eight gain under 1% more
OUTGROWING = 1.5  # times the work of a trial that more would help, past which it no longer speaks for a network


@dataclass(frozen=True)
class FinalFit:
    rows: Dataset
    options: HyperBFOptions
    budget: float

    def plan(self, parts: list[tuple[float, Candidate]], default: HyperBFPlan, trials: Trials) -> HyperBFPlan:
        """For a blend, whose trained parts share out the members. Each member has an equal share of the budget."""
        shares = np.array([share * candidate.is_trained for share, candidate in parts])
        lead, counts = parts[shares.argmax()][1] if shares.any() else None, (shares > 0).astype(int)
        for _ in range(self.n_members(lead) - counts.sum() if lead else 0):
            counts[np.argmax(shares / counts.clip(min=1))] += 1
        plan = default.with_parts(
            [
                (share, replace(self.trained(own, shares.sum() / counts.sum()), n_members=count))
                if count
                else (share, self._closed_form(own.plan, share))
                for (share, own), count in zip(parts, counts.tolist(), strict=True)
            ]
        )
        if lead and self.options.n_units and lead.noise < tuning.NOISE_FREE_LOSS:
            plan = with_finish_if_exact(plan, self.options, self.rows)
        validation = "holdout" if lead and self._holds_out(plan, lead, trials) else "folds"
        return replace(plan, for_gradients=self.rows.has_jacobians, validation=validation)

    def n_members(self, candidate: Candidate) -> int:
        """Where noise is the limit, an average of fits beats one larger fit."""
        plan, options = candidate.plan, self.options
        is_open = not (options.n_units or options.asks_for_layers) and options.solver in (None, "adam")
        if not is_open or METRICS[plan.metric].shared or (plan.has_layers and not plan.top_is_layer):
            return 1
        return max(min(round(MEMBERS * self._patience), int(self.budget / self._useful_work(candidate))), 1)

    def trained(self, candidate: Candidate, share: float) -> HyperBFPlan:
        """With up to one growth more than is known to be useful, or half of one if the last did not help. An average
        gains from members that are each a little larger than is best alone."""
        rows, spare = self.rows, GROWTH if (candidate.gain or 0) > LEAST_GAIN else math.sqrt(GROWTH)
        work = min(share * self.budget, self._patience * spare * self._useful_work(candidate))
        plan = grown(candidate, work / self._work(candidate.plan), rows.n_rows, rows.n_outputs).plan
        if self.options.batch_size:
            n_trained = plan.n_steps * plan.batch_rows(rows.n_rows)
            plan = replace(plan, n_steps=math.ceil(n_trained / min(self.options.batch_size, rows.n_rows)))
        plan = obeying(self.options, replace(plan, n_rows=rows.n_rows, n_passes=1))
        if plan.input_transform is None:
            return plan
        # So that the transform suits other rows too.
        inputs = ColumnMap.of(standardised(rows, plan).scaling.inputs.offset, plan.input_transform)
        return replace(plan, input_spreads=spreads(inputs.apply(rows.summary.without_negligible().X)))

    @property
    def _patience(self) -> float:
        """More than the usual effort goes as much to more members as to larger ones."""
        return math.sqrt(max(self.options.effort, 1))

    def _work(self, plan: HyperBFPlan) -> float:
        return plan.work(self.rows.n_rows, self.rows.n_outputs)

    def _useful_work(self, candidate: Candidate) -> float:
        """For one fit. It is infinite if noise is not yet the limit, so that one network takes the whole budget."""
        plan, gain, n_rows = candidate.plan, candidate.gain, self.rows.n_rows
        if gain is not None and gain <= LEAST_GAIN:
            return self._work(plan)
        if candidate.noise < tuning.NOISY_LOSS or (plan.loss.squares and (gain or 0) > STEEP_GAIN):
            return math.inf
        return self._work(plan) * max(FEW_PASSES * n_rows / (plan.n_steps * plan.batch_rows(n_rows)), 1)

    def _closed_form(self, plan: RBFPlan, share: float) -> RBFPlan:
        if plan.max_nodes:
            plan = max(plan, with_nodes_for(plan, share * self.budget), key=lambda each: each.max_nodes or 0)
        return replace(plan, n_rows=self.rows.n_rows)

    def _holds_out(self, plan: HyperBFPlan, lead: Candidate, trials: Trials) -> bool:
        """A network is measured on rows of its own if it will far outgrow its trial, or has rows to spare. It cannot
        do without whole lines or large groups, though."""
        if trials.scorer.has_lines or trials.split.grouping.n_groups < ENOUGH_GROUPS:
            return False
        outgrows = min(self._useful_work(lead), self._work(plan)) > OUTGROWING * self._work(lead.plan)
        has_spare = MAX_HOLDOUT_SHARE * self.rows.n_rows > HOLDOUT_ROWS
        return (
            has_spare or plan.lm_iterations > 0 or ((outgrows or self.options.sets_the_run) and len(trials.folds) == 1)
        )
