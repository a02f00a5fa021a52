"""The rows that a round trains on: a sample, and all that have been missed."""

import numpy as np
from scipy.spatial import KDTree

from hbfast.data.dataset import Batch, Dataset
from hbfast.data.duplicates import fingerprints
from hbfast.network.model import Network

MISSED_ROWS = 4096  # the most of the other rows that join the pool in a round
ROUGH_CORRELATION = 0.3  # between neighbours' residuals; less means noise
NOISE_PLACES = 1000  # at which neighbours' residuals are compared
STRESS_RANGE, STRESS_POWER = (
    (0.7, 100),
    1.2,
)  # a row's count is multiplied by its miss over that, clipped, to this power
STRESS_MEMORY = 0.9  # the power on its count so far
MAX_STRESS = 200  # copies; more drown the rows around it


def misses(network: Network, rows: Batch, n_threads: int) -> np.ndarray:
    """Each row's largest."""
    return np.abs(network.predict(rows.X, n_threads=n_threads) - rows.Y).max(axis=1)


def worst_rows(network: Network, dataset: Dataset, n_threads: int) -> tuple[Batch, np.ndarray]:
    """Of all the rows, worst first, and their misses."""

    def worst_of(parts: list[tuple[Batch, np.ndarray]]) -> tuple[Batch, np.ndarray]:
        sizes = np.concatenate([sizes for _, sizes in parts])
        some = np.argpartition(-sizes, min(MISSED_ROWS, len(sizes) - 1))[:MISSED_ROWS]
        order = some[np.argsort(-sizes[some], kind="stable")]
        return Batch.join([rows for rows, _ in parts]).take(order), sizes[order]

    found = dataset.take(slice(0)), np.zeros(0)
    for batch in dataset.chunks(2 * dataset.n_targets):
        found = worst_of([found, (batch, misses(network, batch, n_threads))])
    return dataset.agreed(worst_of(dataset.from_all_parts(found)))  # the order of ties depends on the CPU


class Pool:
    """A row's count rises while it is missed by much, and sinks back otherwise (Lawson 1961).

    Anchors stand where the network has spiked. Their targets are interpolated, so they need not be met.
    """

    def __init__(self, rows: Batch) -> None:
        self.rows, self._counts = rows.take(slice(0))._replace(weights=None), np.zeros(0)
        self._anchors = self.rows
        self.add(rows)

    def add(self, rows: Batch) -> None:
        """Those that it lacks."""
        joined = Batch.join([self.rows, rows._replace(weights=None)])
        firsts = np.sort(np.unique(fingerprints(np.c_[joined.X, joined.Y]), return_index=True)[1])
        self.rows, self._counts = joined.take(firsts), np.r_[self._counts, np.ones(len(rows.X))][firsts]

    def anchor(self, points: Batch) -> None:
        self._anchors = Batch.join([self._anchors, points])

    def stress(self, sizes: np.ndarray) -> None:
        """By each row's miss, over one that is too large."""
        counts = self._counts**STRESS_MEMORY * sizes.clip(*STRESS_RANGE) ** STRESS_POWER
        self._counts = counts.clip(1, MAX_STRESS)

    def repeated(self, rng: np.random.Generator) -> Batch:
        """For small steps. A heavy row would come seldom, and then throw the units about."""
        rows, counts = self._with_anchors()
        counts = (counts + rng.random(len(counts))).astype(int)
        return rows.take(rng.permutation(np.repeat(np.arange(len(counts)), counts)))

    def weighted(self, size: int, rng: np.random.Generator) -> Batch:
        """About `size` rows that stand for all, for a solver whose cost grows with their number."""
        rows, counts = self._with_anchors()
        chances = (size * counts / counts.sum()).clip(max=1)
        chances[len(self._counts) :] = 1
        return rows._replace(weights=counts / chances).take(rng.random(len(chances)) < chances)

    def residuals_are_rough(self, network: Network) -> bool:
        """Whether neighbouring rows' have little in common, as with noise."""
        u, residuals = network.transform(self.rows.X), network.predict(self.rows.X) - self.rows.Y
        some = slice(None, None, len(u) // NOISE_PLACES + 1)
        nearest = KDTree(u).query(u[some], 2)[1]
        own, others = residuals[nearest[:, 0]], residuals[nearest[:, 1]]
        return bool(np.vdot(own, others) < ROUGH_CORRELATION * np.vdot(own, own))

    def _with_anchors(self) -> tuple[Batch, np.ndarray]:
        return Batch.join([self.rows, self._anchors._replace(weights=None)]), np.r_[self._counts, self._anchors.masses]
