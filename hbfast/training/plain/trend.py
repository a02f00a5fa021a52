"""The bias and linear term beside a unit on each point, and the side conditions that they put on the weights."""

import numpy as np

from hbfast import tuning
from hbfast.runtime.matrices import for_each, panels


class Trend:
    """The weights must sum to zero and, with a `linear` term, have no first moment: they are orthogonal to `basis`.

    Directions in which the points do not vary get no slope.
    """

    def __init__(self, points: np.ndarray, linear: bool) -> None:
        self.basis, self._mean, self._slopes = np.full((len(points), 1), len(points) ** -0.5), points.mean(axis=0), None
        if linear:
            centred = points - self._mean
            left, sizes, right = np.linalg.svd(centred - centred.mean(axis=0), full_matrices=False)
            rank = min(int(np.sum(sizes > tuning.RANK_TOLERANCE * sizes[0])), len(points) - 1)
            self.basis, self._slopes = np.hstack([self.basis, left[:, :rank]]), right[:rank].T / sizes[:rank]

    @property
    def n_terms(self) -> int:
        return self.basis.shape[1]

    def remove(self, values: np.ndarray) -> np.ndarray:
        return values - self.basis @ (self.basis.T @ values)

    def through(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The bias and linear term that come nearest to these values at the points."""
        if self._slopes is None:
            return values.mean(axis=0), None
        linear = self._slopes @ (self.basis[:, 1:].T @ (values - values.mean(axis=0)))
        return values.mean(axis=0) - self._mean @ linear, linear

    def restrict(self, matrix: np.ndarray, n_threads: int = 1) -> float:
        """In place, `matrix` as it acts on weights that meet the conditions, and a multiple of the identity on others.

        That is definite where a basis is so only under the conditions, and so suits Cholesky. Returns the multiple.
        """
        right, left = matrix @ self.basis, self.basis.T @ matrix
        core = left @ self.basis
        multiple = abs(np.trace(matrix) - np.trace(core)) / len(matrix) if self.n_terms < len(matrix) else 0
        multiple = max(multiple, 1e-8 * np.abs(core).max() / len(matrix)) or 1.0
        tall = np.hstack([self.basis, right])
        wide = np.vstack([left - (core + multiple * np.eye(len(core))) @ self.basis.T, self.basis.T])

        def update(rows: slice) -> None:
            matrix[rows] -= tall[rows] @ wide

        for_each(update, panels(len(matrix), 128), n_threads if len(matrix) > 1024 else 1)
        return float(multiple)
