"""q = |W x + shift|^2 with shift = -W mu. Scaling before squaring keeps float32 accurate for narrow units."""

from hbfast.kernels.contract import ROW_MULTIPLE, TILE_ROWS
from hbfast.kernels.layout import Shape
from hbfast.kernels.numba.vector import ROWS, Kernel, Pointer, at, inlined, panels, registers, triangle, zero


@inlined
def diagonal_distances(n_dims: int, scales: Pointer, shifts: Pointer, x: Pointer, n_rows: int, values: Pointer) -> None:
    q = registers(values)
    for start in range(0, n_rows, ROW_MULTIPLE):
        for row in range(ROW_MULTIPLE):
            z = scales[0] * x[start + row] + shifts[0]
            q[row] = z * z
        for dim in range(1, n_dims):
            for row in range(ROW_MULTIPLE):
                z = scales[dim] * x[dim * TILE_ROWS + start + row] + shifts[dim]
                q[row] += z * z
        for row in range(ROW_MULTIPLE):
            values[start + row] = q[row]


@inlined
def project(
    factors: Pointer, shifts: Pointer, n_dense: int, triangular: int, height: int, x: Pointer, z: Pointer
) -> None:
    """z[i][row] for `height` factor rows of `n_dense` columns, followed if `triangular` by a triangle."""
    for i in range(height * ROWS):
        z[i] = shifts[i // ROWS]
    for dim in range(n_dense):
        # In this order the sums, the factors and one x just fit in 16 registers.
        for row in range(ROWS):
            for i in range(height):
                factor = factors[i * n_dense + triangular * triangle(i) + dim]
                z[i * ROWS + row] += factor * x[dim * TILE_ROWS + row]
    for i in range(height * triangular):
        for dim in range(height):
            if dim <= i:
                factor = factors[i * n_dense + triangle(i) + n_dense + dim]
                for row in range(ROWS):
                    z[i * ROWS + row] += factor * x[(n_dense + dim) * TILE_ROWS + row]


@inlined
def panel_distances(
    factors: Pointer, shifts: Pointer, first: int, n_dims: int, triangular: int, height: int,
    x: Pointer, n_rows: int, values: Pointer,
) -> None:  # fmt: skip
    z = registers(values)
    n_dense = first if triangular else n_dims
    panel = at(factors, triangle(first) if triangular else (1 + first) * n_dims)
    panel_shifts = at(shifts, first if triangular else n_dims + first)
    for start in range(0, n_rows, ROWS):
        project(panel, panel_shifts, n_dense, triangular, height, at(x, start), z)
        for row in range(ROWS):
            q = values[start + row] if n_dense else zero(values)
            for i in range(height):
                q += z[i * ROWS + row] * z[i * ROWS + row]
            values[start + row] = q


def distances(shape: Shape) -> Kernel:
    n_dims, shifts_start, triangular = shape.n_dims, shape.shifts_start, int(shape.triangular)
    height, whole, rest = panels(shape, n_dims if triangular else shape.rank)

    def kernel(_: Pointer, block: Pointer, x: Pointer, n_rows: int, values: Pointer) -> None:
        factors, shifts = at(block, n_dims), at(block, shifts_start)
        if not triangular:
            diagonal_distances(n_dims, factors, shifts, x, n_rows, values)
        if whole:
            for first in range(0, whole, height):
                panel_distances(factors, shifts, first, n_dims, triangular, height, x, n_rows, values)
        if rest:
            panel_distances(factors, shifts, whole, n_dims, triangular, rest, x, n_rows, values)

    return kernel
