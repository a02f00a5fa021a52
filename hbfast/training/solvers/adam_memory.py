"""What Adam keeps between steps, packed as `adam_rule.pxi` reads it."""

import math

import numpy as np

from hbfast.kernels.layout import Layout, aligned_zeros

ROTATIONS_PER_PARAMETER = 0.25  # in a step; more cost what they gain


class AdamMemory:
    """For each unit, and for the affine part: the scale of each parameter's steps, then the two moments.

    Where a unit's axes turn, its second moments are a covariance, and the axes follow it (`rotation.pxi`).
    Units are numbered as the parameters' are, whatever their `places` among the blocks' lanes.
    """

    def __init__(self, layout: Layout, turns_axes: bool) -> None:
        n, lanes = layout.shape.shifts_start, layout.shape.lanes
        self._layout = layout
        self.n_rotations = math.ceil(ROTATIONS_PER_PARAMETER * n) * turns_axes
        self._n_moments = n + (n * (n + 1) // 2 if turns_axes else n)
        self.unit_vectors = n + self._n_moments + n * n * turns_axes
        self.places = np.arange(layout.n_units)
        units_size = layout.n_blocks * self.unit_vectors * lanes
        self.packed = aligned_zeros(units_size + 3 * layout.affine_vectors * lanes, layout.shape.dtype)
        self._blocks = self.packed[:units_size].reshape(layout.n_blocks, self.unit_vectors, lanes)
        self._affine = self.packed[units_size:].reshape(3, -1)[:, : layout.affine_size]
        if turns_axes:
            self._blocks[:, -n * n :] = np.eye(n).reshape(-1, 1)

    def set_scales(self, of_units: np.ndarray, of_affine: np.ndarray) -> None:
        self._write(self.places, of_units)
        self._affine[0] = of_affine.ravel()

    def renew(self, units: np.ndarray, scales: np.ndarray) -> None:
        """Give these units new scales, and have them forget their moments."""
        self._write(self.places[units], np.hstack([scales, np.zeros((len(units), self._n_moments))]))

    def turning(self) -> "AdamMemory":
        """The same, ready for the axes to turn. They start as the parameters' own, in the units of their scales."""
        turning, n = AdamMemory(self._layout, True), self._layout.shape.shifts_start
        scales, first, second = np.split(self._read(), 3, axis=1)
        covariance = np.zeros((len(scales), n * (n + 1) // 2))
        covariance[:, np.arange(n) * (np.arange(n) + 3) // 2] = second * scales**2
        turning.load({"units": np.hstack([scales, first * scales, covariance]), "affine": self._affine})
        turning.arrange(np.argsort(self.places))
        return turning

    def arrange(self, order: np.ndarray) -> None:
        """Put the units in this order."""
        places = np.argsort(order)
        if not np.array_equal(places, self.places):
            self._write(places, self._read())
            self.places = places

    def dump(self) -> dict[str, np.ndarray]:
        return {"units": self._read(), "affine": self._affine.copy()}

    def load(self, dumped: dict[str, np.ndarray]) -> None:
        if dumped:
            self._write(self.places, dumped["units"])
            self._affine[:] = dumped["affine"]

    def _read(self) -> np.ndarray:
        blocks, lanes = np.divmod(self.places, self._blocks.shape[2])
        return self._blocks[blocks, :, lanes]

    def _write(self, places: np.ndarray, rows: np.ndarray) -> None:
        """Short rows set just the beginning."""
        blocks, lanes = np.divmod(places, self._blocks.shape[2])
        self._blocks[blocks, : rows.shape[1], lanes] = rows
