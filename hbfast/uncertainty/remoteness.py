"""How far a point is from the rows, and how errors grow with that."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hbfast import tuning
from hbfast.data.centers import k_means
from hbfast.kernels.driver import Quantity
from hbfast.kernels.layout import ColumnMap
from hbfast.network.evaluation import Evaluator
from hbfast.network.inputs import row_chunks
from hbfast.network.metrics import METRICS
from hbfast.network.parameters import Parameters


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
        if len(present := np.unique(turns)) <= tuning.MAX_FOLDS:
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
        least = tuning.LEAST_REACH * self.radius
        typical, reach = np.quantile(distances, [0.5, tuning.REACH_QUANTILE]).tolist()
        return replace(self, typical=max(typical, tuning.LEAST_REACH * reach, least**2), reach=max(reach, least))

    def coarsened(self, X: np.ndarray) -> Self:
        """With means of several rows for nodes, so that no row is kept without need. `X` is typical of new points."""
        count = max(len(self.nodes) // tuning.ROWS_PER_COARSE_NODE, 1)
        coarse = replace(self, nodes=k_means(self.nodes, None, count, np.random.default_rng(0), 1))
        return coarse.measured_by(coarse.distances(X))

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
        return float(weights @ np.log(sizes) + weights.sum() * np.log(scale) + tuning.NOISE_PRIOR * shape[0])

    floors = np.geomspace(np.clip(least / 2, tuning.LEAST_FLOOR, 1), 1, tuning.N_FLOORS)
    floor, power = min(((float(floor), power) for floor in floors for power in tuning.GAP_POWERS), key=deviance)
    return floor if floor < tuning.NOISY_FLOOR else 1.0, power
