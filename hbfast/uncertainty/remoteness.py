"""How far a point is from the rows, and how errors grow with that."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hbfast import tuning
from hbfast.data.centers import k_means, pooled
from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.network.evaluation import Evaluator
from hbfast.network.inputs import row_chunks
from hbfast.network.metrics import METRICS
from hbfast.network.parameters import Parameters
from hbfast.validation.splits import N_FOLDS

REACH_QUANTILE, LEAST_REACH = 0.995, 1e-3  # of held-out rows' distances; and in radii of the data
GAP_POWERS, N_FLOORS, LEAST_FLOOR = (1.0, 2.0), 16, 1e-4  # for rough and smooth errors; and the floors that are tried
NOISE_PRIOR, NOISY_FLOOR = 5, 0.9  # nats against a floor of 1; from the second on, gaps make no difference


@dataclass(frozen=True, eq=False)
class Remoteness:
    inputs: ColumnMap  # to where the `nodes` are, which stand for the rows
    nodes: np.ndarray
    typical: float = 1.0  # of held-out rows' distances
    reach: float = 1.0  # within which nearly all of those lie

    def distances(self, X: np.ndarray, n_threads: int = 1) -> np.ndarray:
        """To the nearest node."""
        return np.sqrt(self._evaluator.evaluate(Quantity.NEAREST, X, n_threads=n_threads)[:, 1])

    def held_out_distances(self, X: np.ndarray, turns: np.ndarray, node_turns: np.ndarray) -> np.ndarray:
        """To the nearest node that was not held out in the same turn."""
        found = np.empty(len(X))
        if len(present := np.unique(turns)) <= N_FOLDS:
            for turn in present:
                others = self.nodes[(node_turns != turn) | (node_turns == turn).all()]
                found[turns == turn] = replace(self, nodes=others).distances(X[turns == turn])
            return found
        for rows in row_chunks(len(X), len(self.nodes)):
            squares = self._evaluator.evaluate(Quantity.DISTANCES, X[rows])
            found[rows] = np.sqrt(squares.min(axis=1, where=turns[rows, None] != node_turns, initial=squares.max()))
        return found

    def measured_by(self, distances: np.ndarray) -> Self:
        """Rows that come in the very places of others leave no length, so the next place gives one."""
        least = LEAST_REACH * self.radius
        typical, reach = np.quantile(distances, [0.5, REACH_QUANTILE]).tolist()
        return replace(self, typical=max(typical, LEAST_REACH * reach, least**2), reach=max(reach, least))

    def pooled(self, rows_per_node: int) -> Self:
        """With means of several rows for nodes, so that no row is kept."""
        means = k_means(self.nodes, None, max(len(self.nodes) // rows_per_node, 1), np.random.default_rng(0), 1)
        return replace(self, nodes=pooled(means, self.nodes))

    @property
    def radius(self) -> float:
        return float(np.median(np.linalg.norm(self.nodes, axis=1))) or 1.0

    @cached_property
    def _evaluator(self) -> Evaluator:
        units = Parameters.at(self.nodes)
        return Evaluator(units, METRICS["global"], "gaussian", "float64", self.inputs)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_evaluator"}


def distance_factor(distances: np.ndarray, floor: float, power: float) -> np.ndarray:
    """Of errors, from `floor` at the rows to 1 at a distance of 1, the typical one."""
    return np.sqrt(floor**2 + (1 - floor**2) * distances ** (2 * power))


def likeliest_distance_factor(
    distances: np.ndarray, errors: np.ndarray, weights: np.ndarray, least: float
) -> tuple[float, float]:
    """The floor and the power, for Laplace errors of these sizes, which at the rows are at `least` so large.
    Beyond that, noise must show itself to raise the floor."""

    def deviance(shape: tuple[float, float]) -> float:
        sizes = distance_factor(distances, *shape)
        scale = np.average(errors / sizes, weights=weights) + tuning.ERROR_FLOOR
        if shape[0] < 1 and shape[0] * scale < least:
            return np.inf
        return float(weights @ np.log(sizes) + weights.sum() * np.log(scale) + NOISE_PRIOR * shape[0])

    floors = np.geomspace(np.clip(least / 2, LEAST_FLOOR, 1), 1, N_FLOORS)
    floor, power = min(((float(floor), power) for floor in floors for power in GAP_POWERS), key=deviance)
    return floor if floor < NOISY_FLOOR else 1.0, power
