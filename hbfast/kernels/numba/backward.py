"""Sums over a tile's rows from which `gradient` makes dH/d(parameter). Here g = -dH/dq, d = x - mu."""

from hbfast.kernels.contract import TILE_ROWS
from hbfast.kernels.layout import Shape
from hbfast.kernels.numba.distances import project
from hbfast.kernels.numba.vector import MAX_PANEL, ROWS, Kernel, Pointer, at, inlined, panels, registers, triangle, zero


@inlined
def weight_moments(
    weights: Pointer, first: int, height: int, values: Pointer, decays: Pointer,
    errors: Pointer, n_rows: int, moments: Pointer, g: Pointer,
) -> None:  # fmt: skip
    """dH/da for `height` outputs, and their share of g."""
    a, sums = registers(g), registers(g)
    # Few outputs take several rows at a time, so that no sum waits for its own last addition.
    n_chains = MAX_PANEL // height
    for i in range(height):
        a[i] = weights[first + i]
    for i in range(MAX_PANEL):
        sums[i] = zero(g)
    for start in range(0, n_rows, n_chains):
        for chain in range(n_chains):
            row = start + chain
            value = pull = values[row]
            for i in range(height):
                error = errors[(first + i) * TILE_ROWS + row]
                sums[chain * height + i] += value * error
                pull = a[i] * error if i == 0 else pull + a[i] * error
            g[row] = decays[row] * pull if first == 0 else g[row] + decays[row] * pull
    for i in range(n_chains * height):
        moments[first + i % height] += sums[i]


@inlined
def diagonal_moments(
    centers: Pointer, n_dims: int, first: int, height: int, x: Pointer, g: Pointer, n_rows: int, moments: Pointer
) -> None:
    firsts, seconds = registers(g), registers(g)
    for i in range(height):
        firsts[i] = seconds[i] = zero(g)
    for row in range(n_rows):
        for i in range(height):
            delta = x[(first + i) * TILE_ROWS + row] - centers[first + i]
            weighted = g[row] * delta
            firsts[i] += weighted
            seconds[i] += weighted * delta
    for i in range(height):
        moments[first + i] += firsts[i]
        moments[n_dims + first + i] += seconds[i]


@inlined
def cross_panel(
    weighted: Pointer, totals: Pointer, height: int, centers: Pointer, dim: int, width: int,
    x: Pointer, n_rows: int, moments: Pointer, n_dense: int, triangular: int,
) -> None:  # fmt: skip
    """moments[i][j] += sum of weighted[i] * d[j], centred once per tile instead of once per row."""
    sums = registers(weighted)
    for i in range(height * width):
        sums[i] = zero(weighted)
    for row in range(n_rows):
        for j in range(width):
            for i in range(height):
                sums[i * width + j] += weighted[row * height + i] * x[(dim + j) * TILE_ROWS + row]
    for i in range(height):
        for j in range(width):
            centred = sums[i * width + j] - totals[i] * centers[dim + j]
            moments[i * n_dense + triangular * triangle(i) + dim + j] += centred


@inlined
def triangular_moments(
    centers: Pointer, n_dims: int, first: int, height: int, width: int,
    x: Pointer, g: Pointer, n_rows: int, moments: Pointer, weighted: Pointer,
) -> None:  # fmt: skip
    """Rows `first` to `first + height` of the lower triangle of sum g d d^T. `width` divides `first`."""
    center, delta, totals, sums = registers(g), registers(g), registers(g), registers(g)
    for i in range(height):
        center[i], totals[i] = centers[first + i], zero(g)
    for i in range(height * height):
        sums[i] = zero(g)
    for row in range(n_rows):
        for i in range(height):
            delta[i] = x[(first + i) * TILE_ROWS + row] - center[i]
        for i in range(height):
            pull = g[row] * delta[i]
            weighted[row * height + i] = pull
            totals[i] += pull
            for j in range(height):
                if j <= i:
                    sums[i * height + j] += pull * delta[j]
    seconds = at(moments, n_dims + triangle(first))
    for i in range(height):
        moments[first + i] += totals[i]
        for j in range(height):
            if j <= i:
                seconds[i * first + triangle(i) + first + j] += sums[i * height + j]
    for dim in range(0, first, width):
        cross_panel(weighted, totals, height, centers, dim, width, x, n_rows, seconds, first, 1)


@inlined
def projected_moments(
    block: Pointer, shifts: Pointer, n_dims: int, ragged: int, first: int, height: int,
    x: Pointer, g: Pointer, n_rows: int, moments: Pointer, weighted: Pointer,
) -> None:  # fmt: skip
    """Sum g (U d) d^T for `height` low-rank rows U. `ragged` is n_dims % ROWS."""
    z, totals = registers(g), registers(g)
    panel = (2 + first) * n_dims
    for i in range(height):
        totals[i] = zero(g)
    for start in range(0, n_rows, ROWS):
        project(at(block, panel), at(shifts, n_dims + first), n_dims, 0, height, at(x, start), z)
        for row in range(ROWS):
            for i in range(height):
                pull = g[start + row] * z[i * ROWS + row]
                weighted[(start + row) * height + i] = pull
                totals[i] += pull
    for dim in range(0, n_dims - ragged, ROWS):
        cross_panel(weighted, totals, height, block, dim, ROWS, x, n_rows, at(moments, panel), n_dims, 0)
    cross_panel(weighted, totals, height, block, n_dims - ragged, ragged, x, n_rows, at(moments, panel), n_dims, 0)


def backward(shape: Shape) -> Kernel:
    n_dims, triangular, ragged = shape.n_dims, shape.triangular, shape.n_dims % ROWS
    weights_start, shifts_start = shape.weights_start, shape.shifts_start
    height, whole_outputs, rest_outputs = panels(shape, shape.n_outputs)
    # A diagonal panel needs few registers, and the tallest keeps its sums from waiting on each other.
    tall = height if triangular else MAX_PANEL
    whole_dims, rest_dims = n_dims - n_dims % tall, n_dims % tall
    _, whole_rank, rest_rank = panels(shape, shape.rank)

    def kernel(
        _: Pointer, block: Pointer, x: Pointer, values: Pointer, decays: Pointer,
        errors: Pointer, n_rows: int, moments: Pointer, g: Pointer,
    ) -> None:  # fmt: skip
        weights, by_weights = at(block, weights_start), at(moments, weights_start)
        shifts, weighted = at(block, shifts_start), at(g, TILE_ROWS)
        if whole_outputs:
            for first in range(0, whole_outputs, height):
                weight_moments(weights, first, height, values, decays, errors, n_rows, by_weights, g)
        if rest_outputs:
            weight_moments(weights, whole_outputs, rest_outputs, values, decays, errors, n_rows, by_weights, g)
        if whole_dims:
            for first in range(0, whole_dims, tall):
                if triangular:
                    triangular_moments(block, n_dims, first, height, height, x, g, n_rows, moments, weighted)
                else:
                    diagonal_moments(block, n_dims, first, tall, x, g, n_rows, moments)
        if rest_dims:
            if triangular:
                triangular_moments(block, n_dims, whole_dims, rest_dims, height, x, g, n_rows, moments, weighted)
            else:
                diagonal_moments(block, n_dims, whole_dims, rest_dims, x, g, n_rows, moments)
        if whole_rank:
            for first in range(0, whole_rank, height):
                projected_moments(block, shifts, n_dims, ragged, first, height, x, g, n_rows, moments, weighted)
        if rest_rank:
            projected_moments(block, shifts, n_dims, ragged, whole_rank, rest_rank, x, g, n_rows, moments, weighted)

    return kernel
