"""Growing a network where it misses most, until every row is within the plan's `max_error`."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lstsq

from hbfast import tuning
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.holdout import HeldOut, places_to_hold_out, rows_to_hold_out
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import reciprocal
from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.losses.base import root_mean_square
from hbfast.network.metrics import METRICS
from hbfast.network.model import Network
from hbfast.training.coordinates import target_map, transformed
from hbfast.training.finish import run_lm
from hbfast.training.idle import narrowed_copies
from hbfast.training.penalty import relaxation
from hbfast.training.plan import HyperBFPlan
from hbfast.training.resources import Resources
from hbfast.training.runs import objective_for, run_afresh
from hbfast.training.solvers import SOLVERS
from hbfast.training.solvers.adam import peak_rate
from hbfast.training.state import State
from hbfast.training.tolerance.pool import Pool, misses, worst_rows


class Round(NamedTuple):
    state: State
    worst: float  # miss, of all the rows
    unseen: np.ndarray  # predictions of the held-out rows, from before they were trained on
    unseen_error: float

    @property
    def n_units(self) -> int:
        return len(self.state.parameters.centers)


class Outcome(NamedTuple):
    state: State
    worst: float
    held_out: HeldOut | None
    fits_noise: bool  # to meet the limit it has, or would have to


def train_to_tolerance(dataset: Dataset, plan: HyperBFPlan, budget: float, resources: Resources) -> Outcome:
    """Some rows join only when the others are met, so as to tell whether that took fitting noise."""
    resources.monitor.begin("growing", None)
    return Growth(dataset, plan, budget, resources).run()


class Growth:
    def __init__(self, dataset: Dataset, plan: HyperBFPlan, budget: float, resources: Resources) -> None:
        assert plan.max_error is not None
        self._limit, self._left, self._resources = plan.max_error, budget, resources
        self._data, self._rng = _with_outputs_alike(dataset, plan), resources.random("tolerance")
        scaled_limit = self._limit * float(self._data.scaling.targets.transform.max())
        self._is_tight = bool(plan.lm_iterations) and scaled_limit < tuning.TIGHT_LIMIT  # beyond Adam's digits
        is_slow = not plan.turns_axes(plan.shape(plan.n_dims, dataset.n_outputs))
        self._solves_weights = self._is_tight or (bool(plan.lm_iterations) and is_slow)
        # The limit says how little noise there is, however many parameters it takes.
        factor = relaxation(plan, (scaled_limit / tuning.LIMIT_OVER_NOISE) ** 2)
        relaxed = {name: factor * getattr(plan, name) for name in ("alpha", "metric_alpha", "feature_alpha")}
        self._plan = replace(plan, **relaxed, relaxes=False)
        self._rest, self._held_out = _split(dataset, resources.random("held out"))
        self._pool = Pool(self._rest.sample(min(dataset.search_size, tuning.POOL_ROWS), self._rng))
        self._places, self._rounds = self._pool.rows.X, list[Round]()

    def run(self) -> Outcome:
        state, before, holds_out = None, math.inf, True
        while True:
            state = self._trained(state)
            best = self._with_solved_weights(state) if self._solves_weights else state
            network = best.to_network(self._plan)
            missed, sizes = worst_rows(network, self._rest, self._resources.n_threads)
            last = self._recorded(best, network, sizes[0], holds_out)
            if sizes[0] <= self._limit < last.worst:
                holds_out, self._rest, before = False, self._data.rows, math.inf
                self._pool.add(self._held_out)
                missed, sizes = worst_rows(network, self._rest, self._resources.n_threads)
            if last.worst <= self._limit:
                return self._outcome(last, self._misses_unseen(last))
            if holds_out and (smoothest := self._stalled_in_noise(network)):
                return self._outcome(smoothest, fits_noise=True)
            errors = self._stress(network, missed, sizes)
            if sizes[0] > min(tuning.NEAR_LIMIT * self._limit, tuning.ROUND_GAIN * before) and self._may_grow(state):
                state = self._grown(state, errors)
            before = sizes[0]
            if self._adam(state).work(len(self._pool.rows.X), self._data.rows.n_outputs) > self._left or self._is_stuck(
                state
            ):
                return self._outcome(min(self._rounds, key=lambda each: each.worst), fits_noise=False)

    def _is_stuck(self, state: State) -> bool:
        best = int(np.argmin([each.worst for each in self._rounds]))
        return len(self._rounds) - best > tuning.PATIENCE and not self._may_grow(state)

    def _trained(self, state: State | None) -> State:
        name, seed = f"round {len(self._rounds)}", int(self._rng.integers(1 << 40))
        plan, n_outputs = self._adam(state), self._data.rows.n_outputs
        if state is not None and self._is_tight and tuning.LM_ROUNDS_LEFT * self._exact_work(plan) < self._left:
            rows = self._pool.weighted(tuning.LM_ROWS_PER_PARAMETER * plan.n_parameters(n_outputs), self._rng)
            self._left -= self._exact_work(plan)
            return run_lm(self._spread(rows), plan, state, self._resources, name)
        data = self._spread(self._pool.repeated(self._rng))
        self._left -= plan.work(data.rows.n_rows, n_outputs)
        if state is None:
            return run_afresh(data, plan, self._resources, name=name)
        solver = SOLVERS[plan.solver](objective_for(data, plan, replace(state, finished=False), self._resources), seed)
        return replace(self._resources.monitor.run(solver, name), memory={})

    def _adam(self, state: State | None) -> HyperBFPlan:
        """The plan for a round. A warm start's usual rate would be too low to bring new units in."""
        plan = self._plan
        if state is None:
            return replace(plan, n_units=tuning.FIRST_TOLERANCE_UNITS) if plan.prunes else plan
        plan = replace(plan, n_units=len(state.parameters.centers))
        if plan.solver != "adam" or plan.learning_rate:
            return plan
        closeness = min(1, (state.loss or 0) / tuning.NOISY_LOSS + tuning.ERROR_FLOOR) ** tuning.RATE_BY_LOSS
        peak = peak_rate(plan, plan.n_units, plan.batch_rows(len(self._pool.rows.X)))
        return replace(plan, learning_rate=tuning.GROWING_RATE * closeness * peak)

    def _with_solved_weights(self, state: State) -> State:
        """They cancel too closely to train on from, but gain digits that no steps would."""
        found, data = state.parameters, self._data
        size = tuning.SOLVED_ROWS_PER_UNIT * len(found.centers)
        if data.rows.has_jacobians or len(found.centers) > tuning.MAX_SOLVED_UNITS:
            return state
        rows, evaluator = self._pool.weighted(size, self._rng), self._plan.evaluator(found, data.scaling.inputs)
        roots = np.sqrt(rows.weighted(np.ones(len(rows.X))))[:, None]
        design = roots * np.c_[np.ones(len(roots)), evaluator.evaluate(Quantity.ACTIVATIONS, rows.X)]
        residuals = roots * (data.targets(rows) - evaluator.evaluate(Quantity.OUTPUTS, rows.X))
        change = data.rows.agreed(lstsq(design, residuals, tuning.RANK_TOLERANCE, lapack_driver="gelsy")[0])
        return replace(
            state, parameters=found._replace(bias=found.bias + change[0], weights=found.weights + change[1:])
        )

    def _exact_work(self, plan: HyperBFPlan) -> float:
        rows = self._data.rows
        n_rows = min(len(self._pool.rows.X), tuning.LM_ROWS_PER_PARAMETER * plan.n_parameters(rows.n_outputs))
        return plan.lm_iterations * plan.lm_work(n_rows * rows.values_per_target, rows.n_outputs)

    def _spread(self, rows: Batch) -> ScaledDataset:
        return replace(self._data, rows=self._data.rows.dealt_out(rows))

    def _recorded(self, state: State, network: Network, worst: float, holds_out: bool) -> Round:
        held_out, n_threads = self._held_out, self._resources.n_threads
        if self._rest is not self._data.rows:
            worst = worst_rows(network, self._data.rows, n_threads)[1][0]
        unseen = network.predict(held_out.X, n_threads=n_threads) if holds_out else self._rounds[-1].unseen
        error = root_mean_square(unseen - held_out.Y) if len(unseen) else 0.0
        self._rounds.append(self._data.rows.agreed(Round(state, float(worst), unseen, error)))
        self._resources.monitor.say(f"{network.n_units} units: worst error {worst:.3g}")
        return self._rounds[-1]

    def _unseen_misses(self, one: Round) -> np.ndarray:
        """Over the limit."""
        return np.abs(one.unseen - self._held_out.Y).max(axis=1) / self._limit

    def _misses_unseen(self, one: Round) -> bool:
        """Whether the limit holds only for the rows themselves. One held-out row may just lie in a corner."""
        sizes = self._unseen_misses(one)
        return any(np.sum(sizes > factor) > max(share * len(sizes), 1) for factor, share in tuning.NOISY_MISSES)

    def _may_grow(self, state: State) -> bool:
        n_values = self._data.rows.n_rows * self._data.rows.n_outputs
        size = self._adam(state).n_parameters(self._data.rows.n_outputs)
        return self._plan.prunes and size < tuning.MAX_TOLERANCE_CROWDING * n_values

    def _stalled_in_noise(self, network: Network) -> Round | None:
        """The first round that was nearly the best on held-out rows, if far more units have since gained nothing."""
        least = min(each.unseen_error for each in self._rounds)
        best = next(each for each in self._rounds if tuning.ROUND_GAIN * each.unseen_error <= least)
        if network.n_units < tuning.STALLED_GROWTH * best.n_units or not len(self._held_out.X):
            return None
        typical = min(np.median(self._unseen_misses(each)) for each in self._rounds)
        is_noise = typical > 1 / tuning.LIMIT_OVER_NOISE and self._pool.residuals_are_rough(network)
        return best if self._data.rows.agreed(is_noise) else None

    def _stress(self, network: Network, missed: Batch, sizes: np.ndarray) -> np.ndarray:
        """Make the rows that are missed count for more. Returns the pool's misses, over the limit."""
        errors = misses(network, self._pool.rows, self._resources.n_threads)
        too_large = max(
            tuning.STRESSED_SHARE * self._limit, tuning.STRESSED_RESIDUAL * root_mean_square(errors[:, None])
        )
        self._pool.add(missed.take(np.flatnonzero(sizes > too_large)))
        errors = self._data.rows.agreed(misses(network, self._pool.rows, self._resources.n_threads))
        self._pool.stress(errors / too_large)
        return errors / self._limit

    def _grown(self, state: State, errors: np.ndarray) -> State:
        """By more the further it is from the limit, at rows drawn by their squared misses."""
        (centers, factors, weights, *_), metric = state.parameters, METRICS[self._plan.metric]
        most, narrowing = tuning.EXACT_GROWTH if state.finished else tuning.GROWTH
        factor = np.clip(math.sqrt(np.quantile(errors, tuning.GROWTH_QUANTILE)), tuning.LEAST_GROWTH, most)
        count, chances = math.ceil((factor - 1) * len(centers)), (errors / errors.max()) ** 2
        places = self._data.inputs(
            self._pool.rows.take(self._rng.choice(len(errors), count, p=chances / chances.sum()))
        )
        if not metric.shared:
            factors = np.concatenate([factors, narrowed_copies(centers, factors, places, narrowing)])
        grown = state.parameters._replace(
            centers=np.vstack([centers, places]), factors=factors, weights=np.pad(weights, [(0, count), (0, 0)])
        )
        return replace(state, parameters=grown)

    def _outcome(self, chosen: Round, fits_noise: bool) -> Outcome:
        rows = self._held_out
        held_out = HeldOut.beside(self._places, rows, chosen.unseen) if len(rows.X) else None
        return Outcome(chosen.state, chosen.worst, held_out, fits_noise)


def _with_outputs_alike(dataset: Dataset, plan: HyperBFPlan) -> ScaledDataset:
    """They share one limit, and so one scale."""
    offsets, scales, _ = target_map(dataset, plan.loss)
    data = transformed(dataset, plan)
    common = ColumnMap.of(offsets, (scales > 0) * reciprocal(reciprocal(scales).max(keepdims=True)))
    return replace(data, scaling=data.scaling._replace(targets=common))


def _split(dataset: Dataset, rng: np.random.Generator) -> tuple[Dataset, Batch]:
    if dataset.validation is not None or dataset.n_rows < tuning.MIN_ROWS_TO_JUDGE:
        return dataset, dataset.validation or dataset.take(slice(0))
    share = min(tuning.EARLY_STOPPING_SHARE, tuning.TOLERANCE_HELD_OUT / dataset.n_rows)
    # Whole lines or levels would be missed for want of rows, which is no sign of noise.
    numbers = (rows_to_hold_out if dataset.has_groups else places_to_hold_out)(dataset, share, rng)
    return dataset.split(numbers, tuning.MAX_HELD_OUT)
