"""Choosing the width and ridge of a plain RBF network on held-out rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.scaled import ScaledDataset
from hbfast.kernels.driver import Quantity
from hbfast.network.parameters import Parameters
from hbfast.runtime.memory import require_memory
from hbfast.runtime.parallel import in_threads
from hbfast.selection.folds import folds, held_out_scores, simplest_good
from hbfast.selection.options import Options
from hbfast.training.coordinates import standardised
from hbfast.training.plain.linear import NormalEquations, interpolate
from hbfast.training.plain.units import RoundUnits, nodes_of, placed_units
from hbfast.training.plan import RBFPlan
from hbfast.training.resources import Resources

Judges = list[tuple[NormalEquations, Batch]]


@dataclass(frozen=True, kw_only=True)
class RBFOptions(Options):
    centers: str | np.ndarray = "kmeans"
    metric: str = "global"
    width: float | np.ndarray | None = None
    plan: RBFPlan | None = None


def unsearched_plain_plan(options: RBFOptions, n_rows: int, n_features: int) -> RBFPlan:
    """The plan given, or else one from the data's shape. Whatever else the options set is obeyed."""
    changes, on_every_row = options.given(), isinstance(options.centers, str) and options.centers == "all"
    if options.plan is None:
        n_units = min(round(tuning.PLAIN_UNITS_PER_ROOT_ROW * math.sqrt(n_rows)), n_rows // 2, tuning.MAX_PLAIN_UNITS)
        alpha = 0.0 if on_every_row and not options.loss.classifies else tuning.ALPHA
        unset = {name: getattr(options, name) for name in ("loss", "basis", "metric", "scale", "dtype", "centers")}
        plan = RBFPlan(n_rows=n_rows, n_features=n_features, n_units=max(n_units, 1), alpha=alpha, width=None, **unset)
    else:
        plan = options.checked(options.plan, n_features)
        if (plan.n_units is None) != on_every_row and changes.keys() & {"centers", "n_units"}:
            raise ValueError(
                "A plan's width does not carry over between centers='all' and other centres. Drop the plan."
            )
        if options.n_units not in (None, plan.n_units) and not isinstance(plan.centers, str):
            changes = {"centers": options.centers} | changes
    plan = replace(plan, **changes)
    return replace(plan, n_units=None) if on_every_row else plan


def require_plain_room(plan: RBFPlan, n_rows: int) -> None:
    if plan.n_units is None:
        advice = "Use centers='kmeans' with a few thousand units, or a HyperBF network."
        require_memory(24 * n_rows**2, f"Interpolating {n_rows:,} rows", advice)
    else:
        advice = "Use fewer units, or a HyperBF network, which solves no linear system."
        require_memory(48 * plan.n_units**2, f"A plain RBF network of {plan.n_units:,} units", advice)


def select_plain(dataset: Dataset, options: RBFOptions, resources: Resources) -> RBFPlan:
    plan = unsearched_plain_plan(options, dataset.n_rows, dataset.n_features)
    settled = options.width is not None and (options.alpha is not None or plan.interpolates)
    if options.plan is not None or settled or dataset.n_rows < tuning.MIN_ROWS_TO_JUDGE:
        return plan
    data, rng = standardised(dataset, plan), resources.random("search")
    if plan.interpolates:
        nodes = nodes_of(data)
        return dataset.decide(lambda: _tune_interpolant(data, plan, nodes, rng, resources))
    units = placed_units(data, plan, resources)
    size = max(tuning.PLAIN_SEARCH_ROWS, tuning.PLAIN_SEARCH_ROWS_PER_UNIT * (plan.n_units or dataset.n_rows))
    splits = folds(dataset.sample(size, rng), rng)
    return dataset.decide(lambda: _tune(data, plan, options, units, splits, resources))


def _best_width(scores_at: Callable[[float], np.ndarray]) -> float:
    """Walk downhill by doubling or halving the width, try the half steps, and take the widest that is as good."""
    scores: dict[float, np.ndarray] = {}

    def loss_at(octave: float) -> float:
        if octave not in scores:
            scores[octave] = scores_at(2.0**octave)
        return float(scores[octave].mean())

    best = min(tuning.FIRST_OCTAVES, key=loss_at)
    for step in (1, -1):
        while abs(best + step) <= tuning.MAX_OCTAVES and loss_at(best + step) < loss_at(best):
            best += step
    loss_at(best - 0.5), loss_at(best + 0.5)
    return 2.0 ** simplest_good(dict(sorted(scores.items(), reverse=True)), tuning.SLIGHT_EVIDENCE)


def _tune(
    data: ScaledDataset,
    plan: RBFPlan,
    options: RBFOptions,
    units: RoundUnits,
    splits: list[tuple[Batch, Batch]],
    resources: Resources,
) -> RBFPlan:
    """By least squares, which is quick. Another loss then tries a few ridges below the one found."""

    def judges_at(width: float) -> Judges:
        start = units.at(width)
        return [(NormalEquations(data.of(train), plan, start, resources), held_out) for train, held_out in splits]

    def squares(judges: Judges, alpha: float) -> np.ndarray:
        def of_fold(equations: NormalEquations, held_out: Batch) -> np.ndarray:
            outputs = plan.evaluator(equations.solve(alpha), data.scaling.inputs).evaluate(Quantity.OUTPUTS, held_out.X)
            return held_out.weighted(((outputs - equations.ideal(held_out)) ** 2).sum(axis=1))

        return np.concatenate([of_fold(*judge) for judge in judges])

    def own_score(judges: Judges, alpha: float) -> float:
        found = ((equations.minimise_loss(alpha, tuning.TRIAL_SOFTMAX_ITERATIONS), rows) for equations, rows in judges)
        return float(np.concatenate([held_out_scores(data, plan, *pair, resources.n_threads) for pair in found]).mean())

    @cache
    def best_ridge(width: float) -> tuple[np.ndarray, float]:
        judges = judges_at(width)
        tunes_ridge = options.alpha is None or not plan.loss.quadratic
        alphas = [ridge * judges[0][0].size for ridge in tuning.RIDGES] if tunes_ridge else [plan.alpha]
        by_alpha = dict(zip(alphas, in_threads(partial(squares, judges), alphas, resources.n_threads), strict=True))
        # A ridge that is too small can look as good as any on a few rows, and be wild just beyond them.
        alpha = simplest_good(by_alpha, tuning.EVIDENCE)
        return by_alpha[alpha], alpha

    width = _best_width(lambda width: best_ridge(width)[0]) if plan.width is None else plan.relative_width
    alpha = best_ridge(width)[1] if options.alpha is None else options.alpha
    if options.alpha is None and not plan.loss.quadratic:
        alpha = min((share * alpha for share in tuning.SOFTMAX_RIDGES), key=partial(own_score, judges_at(width)))
    return replace(plan, relative_width=width, alpha=float(alpha))


def _tune_interpolant(
    data: ScaledDataset, plan: RBFPlan, nodes: Batch, rng: np.random.Generator, resources: Resources
) -> RBFPlan:
    if len(nodes.X) < tuning.MIN_ROWS_TO_JUDGE:
        return plan
    train, held_out = folds(nodes.take(rng.permutation(len(nodes.X))[: tuning.MAX_TRIAL_NODES]), rng)[0]
    units = RoundUnits(data.inputs(train), plan, data.rows.n_outputs)

    def scores_at(width: float) -> np.ndarray:
        found: Parameters | None = interpolate(data, plan, units.at(width), train, resources.n_threads)
        if found is None:
            return np.full(len(held_out.X), 1e30 * width)  # among widths too great to solve, narrower is better
        return held_out_scores(data, plan, found, held_out, resources.n_threads)

    return replace(plan, relative_width=_best_width(scores_at))
