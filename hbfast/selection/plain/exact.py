"""Judging networks with a unit on every row, by held-out errors in closed form."""

from functools import partial

import numpy as np
from scipy.spatial import KDTree

from hbfast import tuning
from hbfast.data.dataset import Batch
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import tame_rows
from hbfast.kernels.driver import Quantity
from hbfast.network.metrics import METRICS
from hbfast.selection.plain.criterion import Bounds, Criterion, Trial
from hbfast.selection.plain.gaps import probes_among, shortfall
from hbfast.selection.plain.options import SPLINE
from hbfast.selection.plain.survey import Survey
from hbfast.training.plain.nodes import solutions, tolerance
from hbfast.training.plain.trend import Trend
from hbfast.training.plain.units import is_uneven, stretched, with_round_units
from hbfast.training.plan import RBFPlan
from hbfast.training.resources import Resources
from hbfast.validation.groups import Grouping, grouping_of
from hbfast.validation.held_out import HeldOut
from hbfast.validation.splits import given_rows

JUDGED_NODES = 256  # that are held out, singly and in blocks
NODE_MARGIN = 4  # in log error, over the root of their number: a thin plate is left only on good evidence


class NodeJudge:
    def __init__(self, data: ScaledDataset, survey: Survey, nodes: Batch, resources: Resources) -> None:
        self._data, self._survey, self._nodes, self._resources = data, survey, nodes, resources
        u, self._targets, rng = data.inputs(nodes), data.targets(nodes), resources.random("held out")
        numbers, in_lines = _grouping(data, survey, nodes, rng)
        self._has_gaps, self._given = bool(in_lines.any()), given_rows(data.rows)
        in_gaps = _some_groups(numbers, in_lines, rng) if self._has_gaps else []
        tame = tame_rows(u)
        parts = (
            [rows for rows in part if tame[rows].all()] for part in (_some_groups(numbers, ~in_lines, rng), in_gaps)
        )
        self._parts = [part for part in parts if part] or [list(np.flatnonzero(tame)[:, None])]
        margin = NODE_MARGIN / max(len(self._parts[0]), tuning.MIN_ROWS_TO_JUDGE) ** 0.5
        self.criterion = Criterion(survey.emphasis, survey.predictable, margin)
        groups = [group for part in self._parts for group in part]
        self._judged_rows, self._turns = np.concatenate(groups), np.repeat(range(len(groups)), list(map(len, groups)))
        self._probes = probes_among(nodes.X, u, rng)
        bias, linear = Trend(u, survey.may_have_trend).through(self._targets)
        trend = bias if linear is None else bias + data.scaling.inputs.apply(self._probes) @ linear
        self._bounds = Bounds.around(self._targets, trend)

    def trial(self, plan: RBFPlan) -> Trial:
        """Among widths too great to solve, the narrower is the better."""
        alphas = plan.alphas(self._targets.shape[1])
        errors, excess = np.full((len(self._parts), len(alphas)), 1e100 * plan.relative_width), np.zeros(len(alphas))
        probed, residuals = (np.zeros((len(each), len(alphas))) for each in (self._probes, self._turns))
        for alpha in np.unique(alphas):
            outputs = alphas == alpha
            if found := self._judged(with_round_units(plan), float(alpha), outputs):
                for whole, part in zip((errors, excess, probed, residuals), found, strict=True):
                    whole[..., outputs] = part[..., outputs]
        self._resources.monitor.show(1)
        in_gaps = probed if self._has_gaps and METRICS[plan.metric].isotropic else None
        return Trial(plan, errors, excess, in_gaps, self._held_out(residuals) if errors.max() < 1e99 else None)

    def _held_out(self, residuals: np.ndarray) -> HeldOut:
        """A row that was held out both singly and in a block counts as the block's."""
        last = len(self._turns) - 1 - np.unique(self._judged_rows[::-1], return_index=True)[1]
        rows, turns, place_turns = self._judged_rows[last], self._turns[last], np.full(len(self._targets), -1)
        place_turns[rows] = turns
        predictions = self._data.scaling.to_targets(self._targets[rows] - residuals[last])
        judged = self._nodes.take(rows)
        return HeldOut(judged, predictions, turns, self._nodes.X, place_turns, turns, judged)

    def _judged(self, plan: RBFPlan, alpha: float, outputs: np.ndarray) -> tuple[np.ndarray, ...] | None:
        data, nodes = stretched(self._data, plan.stretch), self._nodes
        tries = solutions(data, plan, nodes, alpha, self._targets * outputs, self._resources.n_threads)
        # Whatever does not readily pass through the rows gives way to the thin plate on standardised features.
        may_remedy = alpha or (plan.basis == SPLINE and not is_uneven(plan.stretch))
        solution = next(filter(None, tries) if may_remedy else tries, None)
        allowed = np.inf if alpha or plan.basis == SPLINE else tolerance(plan)
        if solution is None or solution.rounding.max() > allowed:
            return None
        system, found, rounding = solution
        residuals = system.held_out(found, [group for part in self._parts for group in part])
        rows = [np.concatenate(part) for part in self._parts]
        errors = [
            np.average(part, axis=0, weights=nodes.masses[numbers]) + rounding**2
            for part, numbers in zip(np.split(residuals**2, [len(rows[0])]), rows, strict=False)
        ]
        predict = partial(plan.evaluator(found, data.scaling.inputs).evaluate, Quantity.OUTPUTS)
        if (given := self._given) is not None:
            errors = [np.mean((predict(given.X) - data.targets(given)) ** 2, axis=0) + rounding**2] * len(errors)
        probed = predict(self._probes)
        sag = tuning.SAG_ERROR * shortfall(plan, found, found.centers) if self._has_gaps else 0
        return np.array(errors), self._bounds.excess(probed) + sag, probed, residuals


def _grouping(data: ScaledDataset, survey: Survey, nodes: Batch, rng: np.random.Generator) -> Grouping:
    """A node takes the user's group of the nearest row."""
    u = data.inputs(nodes)
    if survey.groups is None:
        return grouping_of(nodes._replace(weights=None), u, False, rng)
    rows = data.inputs(survey.sample).clip(-1e100, 1e100)
    return Grouping.by(survey.groups[KDTree(rows).query(u.clip(-1e100, 1e100))[1]])


def _some_groups(numbers: np.ndarray, is_wanted: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """The rows of random groups among those wanted, until there are enough of both."""
    order = np.flatnonzero(is_wanted)[np.argsort(numbers[is_wanted], kind="stable")]
    groups = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    groups = [
        groups[number] for number in rng.permutation(len(groups)) if 0 < len(groups[number]) <= 0.8 * len(numbers)
    ]
    enough = int(np.searchsorted(np.cumsum([len(group) for group in groups]), JUDGED_NODES)) + 1
    return groups[: max(enough, tuning.MIN_BLOCKS // 2)] or list(order[:JUDGED_NODES, None])
