"""Training on given Jacobians, a strip of rows at a time. Here d = x - mu, z = W d, and a unit's pull is W^T z.

A strip is one vector for each of ROW_MULTIPLE rows. Each unit adds -2 a decay pull to the Jacobian.
"""

from hbfast.kernels.contract import KEPT_BESIDE_PULLS, ROW_MULTIPLE, TILE_ROWS
from hbfast.kernels.layout import Shape
from hbfast.kernels.numba.bases import activation_of
from hbfast.kernels.numba.vector import Kernel, Pointer, at, inlined, registers, triangle, zero

STRIP = ROW_MULTIPLE
VALUE, DECAY, CURVATURE, PULLS = 0, STRIP, 2 * STRIP, KEPT_BESIDE_PULLS * STRIP


@inlined
def fill_offsets(n_dims: int, centers: Pointer, x: Pointer, offsets: Pointer) -> None:
    for dim in range(n_dims):
        center = centers[dim]
        for row in range(STRIP):
            offsets[dim * STRIP + row] = x[dim * TILE_ROWS + row] - center


@inlined
def mix(factors: Pointer, stride: int, growth: int, count: int, strips: Pointer, result: Pointer) -> None:
    """The sum of `count` strips, each times its factor. The `stride` between those has a `growth` at each step."""
    sums = registers(strips)
    for row in range(STRIP):
        sums[row] = zero(strips)
    for i in range(count):
        factor = factors[i * stride + growth * triangle(i - 1)]
        for row in range(STRIP):
            sums[row] += factor * strips[i * STRIP + row]
    for row in range(STRIP):
        result[row] = sums[row]


@inlined
def add_products(strip: Pointer, strips: Pointer, count: int, moments: Pointer) -> None:
    """moments[i] += the sum over rows of strip * strips[i]"""
    held = registers(strips)
    for row in range(STRIP):
        held[row] = strip[row]
    for i in range(count):
        sum = moments[i]
        for row in range(STRIP):
            sum += held[row] * strips[i * STRIP + row]
        moments[i] = sum


@inlined
def fill_pulls(
    n_dims: int, triangular: int, rank: int, factors: Pointer, offsets: Pointer, z: Pointer, pulls: Pointer
) -> None:
    if triangular:
        for i in range(n_dims):
            mix(at(factors, triangle(i)), 1, 0, i + 1, offsets, at(z, i * STRIP))
        for dim in range(n_dims):
            mix(at(factors, triangle(dim) + dim), dim + 1, 1, n_dims - dim, at(z, dim * STRIP), at(pulls, dim * STRIP))
        return
    for i in range(rank):
        mix(at(factors, (1 + i) * n_dims), 1, 0, n_dims, offsets, at(z, (n_dims + i) * STRIP))
    for dim in range(n_dims):
        mix(at(factors, n_dims + dim), n_dims, 0, rank, at(z, n_dims * STRIP), at(pulls, dim * STRIP))
        for row in range(STRIP):
            z[dim * STRIP + row] = factors[dim] * offsets[dim * STRIP + row]
            pulls[dim * STRIP + row] += factors[dim] * z[dim * STRIP + row]


def jacobians(shape: Shape) -> Kernel:
    n_dims, n_outputs, triangular, rank = shape.n_dims, shape.n_outputs, int(shape.triangular), shape.rank
    weights_start, (activation, max_distance) = shape.weights_start, activation_of(shape)

    def kernel(
        _: Pointer, block: Pointer, x: Pointer, n_rows: int, all_kept: Pointer, sums: Pointer, work: Pointer
    ) -> None:
        z, q, slopes = at(work, n_dims * STRIP), registers(work), registers(work)
        for start in range(0, n_rows, STRIP):
            kept = at(all_kept, start * (KEPT_BESIDE_PULLS + n_dims))
            fill_offsets(n_dims, block, at(x, start), work)
            fill_pulls(n_dims, triangular, rank, at(block, n_dims), work, z, at(kept, PULLS))
            for row in range(STRIP):
                q[row] = zero(work)
            for i in range(n_dims + rank):
                for row in range(STRIP):
                    q[row] += z[i * STRIP + row] * z[i * STRIP + row]
            for row in range(STRIP):
                kept[VALUE + row], kept[DECAY + row], kept[CURVATURE + row] = activation(q[row], max_distance)
            for output in range(n_outputs):
                weight = block[weights_start + output]
                for row in range(STRIP):
                    sums[output * TILE_ROWS + start + row] += weight * kept[VALUE + row]
                    slopes[row] = -2.0 * weight * kept[DECAY + row]
                for dim in range(n_dims):
                    by_dim = at(sums, ((1 + dim) * n_outputs + output) * TILE_ROWS + start)
                    for row in range(STRIP):
                        by_dim[row] += slopes[row] * kept[PULLS + dim * STRIP + row]

    return kernel


@inlined
def output_moments(
    n_dims: int, n_outputs: int, weights: Pointer, kept: Pointer, errors: Pointer, moments: Pointer, half_g: Pointer
) -> None:
    """dH/da, and half of g = -dH/dq."""
    along = registers(kept)
    for row in range(STRIP):
        half_g[row] = zero(kept)
    for output in range(n_outputs):
        for row in range(STRIP):
            along[row] = zero(kept)
        for dim in range(n_dims):
            for row in range(STRIP):
                along[row] += (
                    errors[((1 + dim) * n_outputs + output) * TILE_ROWS + row] * kept[PULLS + dim * STRIP + row]
                )
        sum = zero(kept)
        for row in range(STRIP):
            error = 0.5 * (zero(kept) + errors[output * TILE_ROWS + row])
            sum += error * kept[VALUE + row] - along[row] * kept[DECAY + row]
            half_g[row] += weights[output] * (error * kept[DECAY + row] - along[row] * kept[CURVATURE + row])
        moments[output] += 2.0 * sum


@inlined
def fill_turns(
    n_dims: int, n_outputs: int, weights: Pointer, decays: Pointer, errors: Pointer, half_g: Pointer,
    offsets: Pointer, turns: Pointer, firsts: Pointer,
) -> None:  # fmt: skip
    """t = g d / 2 + decay (dH/dJ)^T a, for which dH/dR = -(t d^T + d t^T). The first moments are of t + g d / 2."""
    sums = registers(turns)
    for dim in range(n_dims):
        for row in range(STRIP):
            sums[row] = zero(turns)
        for output in range(n_outputs):
            for row in range(STRIP):
                sums[row] += weights[output] * errors[((1 + dim) * n_outputs + output) * TILE_ROWS + row]
        first = firsts[dim]
        for row in range(STRIP):
            half = half_g[row] * offsets[dim * STRIP + row]
            turn = half + decays[row] * sums[row]
            turns[dim * STRIP + row] = turn
            first += turn + half
        firsts[dim] = first


def jacobians_backward(shape: Shape) -> Kernel:
    n_dims, n_outputs, triangular, rank = shape.n_dims, shape.n_outputs, shape.triangular, shape.rank
    weights_start = shape.weights_start

    def kernel(
        _: Pointer, block: Pointer, x: Pointer, all_kept: Pointer, errors: Pointer, n_rows: int,
        moments: Pointer, offsets: Pointer,
    ) -> None:  # fmt: skip
        weights, turns, spare = at(block, weights_start), at(offsets, n_dims * STRIP), registers(block)
        for start in range(0, n_rows, STRIP):
            kept, own = at(all_kept, start * (KEPT_BESIDE_PULLS + n_dims)), at(errors, start)
            fill_offsets(n_dims, block, at(x, start), offsets)
            output_moments(n_dims, n_outputs, weights, kept, own, at(moments, weights_start), spare)
            fill_turns(n_dims, n_outputs, weights, at(kept, DECAY), own, spare, offsets, turns, moments)
            for i in range(n_dims):
                first, count, place = (0, i + 1, n_dims + triangle(i)) if triangular else (i * STRIP, 1, n_dims + i)
                add_products(at(turns, i * STRIP), at(offsets, first), count, at(moments, place))
                add_products(at(offsets, i * STRIP), at(turns, first), count, at(moments, place))
            for i in range(rank):
                place = (2 + i) * n_dims
                mix(at(block, place), 1, 0, n_dims, turns, spare)
                add_products(spare, offsets, n_dims, at(moments, place))
                mix(at(block, place), 1, 0, n_dims, offsets, spare)
                add_products(spare, turns, n_dims, at(moments, place))

    return kernel
