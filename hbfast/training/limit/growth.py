"""Growing a network where it misses most, until every row is within the plan's `max_error`."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hbfast import tuning
from hbfast.data.dataset import Batch, Dataset
from hbfast.data.scaled import ScaledDataset
from hbfast.data.scaling import reciprocal
from hbfast.kernels.layout import ColumnMap
from hbfast.losses.base import root_mean_square
from hbfast.network.metrics import METRICS
from hbfast.network.model import Network
from hbfast.training.coordinates import transformed
from hbfast.training.idle import narrowed_copies
from hbfast.training.limit.pool import Pool, misses, worst_rows
from hbfast.training.limit.rounds import Rounds
from hbfast.training.limit.spikes import spikes_of
from hbfast.training.plan import HyperBFPlan
from hbfast.training.resources import Resources
from hbfast.training.state import State

STALLED_GROWTH = 3  # times the units for no gain, which means noise
MAX_LIMIT_CROWDING = 5  # parameters per target value, at most
STRESSED_SHARE, STRESSED_RESIDUAL = 0.5, 2  # of the limit and of the RMS miss; a row beyond both counts for more
NEAR_LIMIT, ROUND_GAIN = 2, 0.95  # within so many limits, a round that gains this much is repeated without growth
GROWTH_QUANTILE, LEAST_GROWTH = 0.999, 1.15  # units multiply by the root of that miss over the limit, or by this
GROWTH, EXACT_GROWTH = (2, 2.5), (1.4, 1)  # the most, and the narrowing of new units; the last digits need wide ones
NOISY_MISS = (0.3, 6)  # limits, and more over their number, by which the median held-out row shows noise
WILD_MISS = (5, 0.005, 3)  # limits, by which a share of them, and at least so many, show wild rows


class RoundResult(NamedTuple):
    """Of one round."""

    state: State
    worst: float  # miss, of all the rows
    unseen: np.ndarray  # predictions of the held-out rows, from before they were trained on
    spikes: bool  # between the rows, so that it may not be returned


class Outcome(NamedTuple):
    state: State
    worst: float
    trained: Batch  # a sample of the rows that were never held out
    unseen: np.ndarray  # predictions of the others, from before they were trained on
    fits_noise: bool  # to meet the limit it has, or would have to


class LimitFit:
    """Some rows join only when the others are met, so as to tell whether that took fitting noise."""

    def __init__(self, dataset: Dataset, rest: Dataset, plan: HyperBFPlan, budget: float, resources: Resources) -> None:
        """`rest` is the `dataset` without those rows, which are its `validation`."""
        assert plan.max_error is not None
        self._plan, self._limit, self._resources = plan, plan.max_error, resources
        self._data, self._rng = _with_outputs_alike(transformed(dataset, plan)), resources.random("growth")
        self._trained, self._held_out = rest, rest.validation or dataset.take(slice(0))
        self._pool = Pool(self._trained.sample(min(dataset.search_size, tuning.POOL_ROWS), self._rng))
        self._scaled_limit = self._limit * float(self._data.scaling.targets.transform.max())
        self._rounds = Rounds(self._data, plan, self._pool, self._scaled_limit, budget, resources)
        self._n_rounds = budget / plan.work(len(self._pool.rows.X), dataset.n_outputs)  # if the limit is never met
        self._first_rows, self._results, self._holds_out = (
            self._pool.rows,
            list[RoundResult](),
            len(self._held_out.X) > 0,
        )

    def run(self) -> Outcome:
        self._resources.monitor.begin("growing", self._n_rounds)
        state, before = self._rounds.first(), math.inf
        while True:
            network, missed, sizes = self._judged(*self._best_form(state))
            if (last := self._results[-1]).worst <= self._limit and not last.spikes:
                return self._outcome(last, self._holds_only_at_the_rows(last))
            if self._holds_out and (smoothest := self._stalled_in_noise(network)):
                return self._outcome(smoothest, fits_noise=True)
            if sizes[0] <= self._limit:
                self._pool.add(self._held_out)
                self._holds_out, self._trained, before = False, self._data.rows, math.inf
                missed, sizes = worst_rows(network, self._trained, self._resources.n_threads)
            errors = self._stress(network, missed, sizes)
            is_closing_in = sizes[0] <= min(NEAR_LIMIT * self._limit, ROUND_GAIN * before)
            if self._may_grow(state) and not is_closing_in:
                state = self._grown(state, errors)
            stops = self._resources.monitor.should_stop(self._data.rows)
            if stops or self._is_stuck(state) or not self._rounds.affords(state):
                return self._outcome(min(self._smooth_results(), key=lambda each: each.worst), fits_noise=False)
            state, before = self._rounds.next(state), sizes[0]

    def _judged(self, state: State, spikes: bool) -> tuple[Network, Batch, np.ndarray]:
        """Record a round's result. Returns its network, and the worst of the rows in training with their misses."""
        network, rows, n_threads = state.to_network(self._plan), self._data.rows, self._resources.n_threads
        missed, sizes = worst_rows(network, self._trained, n_threads)
        worst = (sizes if self._trained is rows else worst_rows(network, rows, n_threads)[1])[0]
        is_unseen = self._holds_out or not self._results
        unseen = network.predict(self._held_out.X, n_threads=n_threads) if is_unseen else self._results[-1].unseen
        self._results.append(rows.agreed(RoundResult(replace(state, memory={}), float(worst), unseen, spikes)))
        self._resources.monitor.say(f"{network.n_units} units: worst error {worst:.3g}" + ", and spikes" * spikes)
        return network, missed, sizes

    def _best_form(self, state: State) -> tuple[State, bool]:
        """Polished, unless that spikes; and whether it spikes all the same."""
        polished = self._rounds.polished(state)
        if polished is not state and not self._anchor_spikes(polished):
            return polished, False
        return state, self._anchor_spikes(state)

    def _anchor_spikes(self, state: State) -> bool:
        """Whether it has any. Later rounds are held down at each."""
        rows, rng = self._pool.rows, self._resources.random("probes", len(self._results))
        spikes = self._data.rows.decide(lambda: spikes_of(state, self._plan, rows, self._scaled_limit, rng))
        self._pool.anchor(spikes)
        return len(spikes.X) > 0

    def _smooth_results(self) -> list[RoundResult]:
        if found := [each for each in self._results if not each.spikes]:
            return found
        raise ValueError(
            "Every network on the way to max_error spiked between the rows. Look for jumps or wild values in y, "
            "and give more rows there, or fit without max_error."
        )

    def _unseen_misses(self, result: RoundResult) -> np.ndarray:
        """Over the limit."""
        return np.abs(result.unseen - self._held_out.Y).max(axis=1) / self._limit

    def _holds_only_at_the_rows(self, result: RoundResult) -> bool | np.bool_:
        """Noise shows in the typical held-out row, by more where they are few. Wild rows show in the tail."""
        if not len(sizes := self._unseen_misses(result)):
            return False
        (typical, per_few), (wild, share, fewest) = NOISY_MISS, WILD_MISS
        return np.median(sizes) > typical + per_few / len(sizes) or np.sum(sizes > wild) >= max(
            share * len(sizes), fewest
        )

    def _stalled_in_noise(self, network: Network) -> RoundResult | None:
        """The first round that was nearly the best on held-out rows, if far more units have since gained nothing."""
        unseen = list(map(self._unseen_misses, self._results))
        errors = np.array([root_mean_square(each[:, None]) for each in unseen])
        best = self._results[np.argmax(ROUND_GAIN * errors <= errors.min())]
        least_noise = 1 / tuning.LIMIT_OVER_NOISE + NOISY_MISS[1] / len(self._held_out.X)
        is_noise = (
            network.n_units >= STALLED_GROWTH * len(best.state.parameters.centers)
            and min(map(np.median, unseen)) > least_noise
            and self._pool.residuals_are_rough(network)
        )
        return best if self._data.rows.agreed(is_noise) and not best.spikes else None

    def _stress(self, network: Network, missed: Batch, sizes: np.ndarray) -> np.ndarray:
        """Make the rows that are missed count for more. Returns the pool's misses, over the limit."""
        typical = root_mean_square(misses(network, self._pool.rows, self._resources.n_threads)[:, None])
        too_large = self._data.rows.agreed(max(STRESSED_SHARE * self._limit, STRESSED_RESIDUAL * typical))
        self._pool.add(missed.take(sizes > too_large))
        errors = self._data.rows.agreed(misses(network, self._pool.rows, self._resources.n_threads))
        self._pool.stress(errors / too_large)
        return errors / self._limit

    def _may_grow(self, state: State) -> bool:
        rows = self._data.rows
        size = self._rounds.plan_after(state).n_parameters(rows.n_outputs)
        return self._plan.prunes and size < MAX_LIMIT_CROWDING * rows.n_rows * rows.n_outputs

    def _is_stuck(self, state: State) -> bool:
        best = np.argmin([each.worst for each in self._results])
        return bool(len(self._results) - best > tuning.PATIENCE and not self._may_grow(state))

    def _grown(self, state: State, errors: np.ndarray) -> State:
        """By more the further it is from the limit, at rows drawn by their squared misses."""
        found, (most, narrowing) = state.parameters, EXACT_GROWTH if state.finished else GROWTH
        factor = np.clip(math.sqrt(np.quantile(errors, GROWTH_QUANTILE)), LEAST_GROWTH, most)
        count, chances = math.ceil((factor - 1) * len(found.centers)), (errors / errors.max()) ** 2
        drawn = self._rng.choice(len(errors), count, p=chances / chances.sum())
        places = self._data.inputs(self._pool.rows.take(drawn))
        if not METRICS[self._plan.metric].shared:
            new = narrowed_copies(found.centers, found.factors, places, narrowing)
            found = found._replace(factors=np.concatenate([found.factors, new]))
        centers, weights = np.vstack([found.centers, places]), np.pad(found.weights, [(0, count), (0, 0)])
        return replace(state, parameters=found._replace(centers=centers, weights=weights))

    def _outcome(self, chosen: RoundResult, fits_noise: bool | np.bool_) -> Outcome:
        return Outcome(chosen.state, chosen.worst, self._first_rows, chosen.unseen, bool(fits_noise))


def _with_outputs_alike(data: ScaledDataset) -> ScaledDataset:
    """They share one limit, and so one scale."""
    offsets, scales, _ = data.scaling.targets
    common = ColumnMap.of(offsets, (scales > 0) * reciprocal(reciprocal(scales).max(keepdims=True)))
    return replace(data, scaling=data.scaling._replace(targets=common))
