"""One row at a time: the output and its derivatives by the input. A unit's pull is R (u - mu) = (dq/du) / 2."""

from hbfast.kernels.layout import Shape
from hbfast.kernels.numba.bases import activation_of
from hbfast.kernels.numba.vector import Kernel, Pointer, Vec, at, inlined, is_null, registers, total, triangle, zero


@inlined
def point_distance(
    n_dims: int, triangular: int, rank: int, block: Pointer, shifts_start: int, u: Pointer, pulls: Pointer, pulling: int
) -> Vec:
    """q and, if `pulling`, the pulls."""
    factors, shifts, q = at(block, n_dims), at(block, shifts_start), zero(block)
    for dim in range(0 if triangular else n_dims):
        z = factors[dim] * u[dim] + shifts[dim]
        q += z * z
        if pulling:
            pulls[dim] = factors[dim] * z
    for dim in range(n_dims * triangular * pulling):
        pulls[dim] = zero(block)
    for i in range(n_dims if triangular else rank):
        row = at(factors, triangle(i) if triangular else (1 + i) * n_dims)
        z = shifts[i if triangular else n_dims + i]
        for dim in range(n_dims):
            if dim <= i or not triangular:
                z += row[dim] * u[dim]
        q += z * z
        for dim in range(n_dims * pulling):
            if dim <= i or not triangular:
                pulls[dim] += row[dim] * z
    return q


def point(shape: Shape) -> Kernel:
    n_dims, n_outputs, triangular, rank = shape.n_dims, shape.n_outputs, int(shape.triangular), shape.rank
    weights_start, shifts_start, size = shape.weights_start, shape.shifts_start, shape.block_size
    activation, max_distance = activation_of(shape)

    def kernel(
        _: Pointer, blocks: Pointer, n_blocks: int, u: Pointer, y: Pointer, jacobian: Pointer, pulls: Pointer
    ) -> None:
        values, decays, slopes = registers(blocks), registers(blocks), registers(blocks)
        weights = at(blocks, weights_start)
        for block in range(n_blocks):
            unit, pull = at(blocks, block * size), at(pulls, block * n_dims)
            if is_null(jacobian):
                values[block] = point_distance(n_dims, triangular, rank, unit, shifts_start, u, pull, 0)
            else:
                values[block] = point_distance(n_dims, triangular, rank, unit, shifts_start, u, pull, 1)
        for block in range(n_blocks):
            values[block], decays[block], _curvature = activation(values[block], max_distance)
        for output in range(n_outputs):
            sum = zero(blocks)
            for block in range(n_blocks):
                sum += weights[block * size + output] * values[block]
                slopes[block] = weights[block * size + output] * decays[block]
            y[output] += total(sum)
            if not is_null(jacobian):
                for dim in range(n_dims):
                    sum = zero(blocks)
                    for block in range(n_blocks):
                        sum += slopes[block] * pulls[block * n_dims + dim]
                    jacobian[output * n_dims + dim] -= 2 * total(sum)

    return kernel


def hessian(shape: Shape) -> Kernel:
    """Sum over units of a (4 G'' pull pull^T + 2 G' R)."""
    n_dims, n_outputs, triangular, rank = shape.n_dims, shape.n_outputs, int(shape.triangular), shape.rank
    weights_start, shifts_start, size = shape.weights_start, shape.shifts_start, shape.block_size
    activation, max_distance = activation_of(shape)

    def kernel(
        _: Pointer, blocks: Pointer, matrices: Pointer, n_blocks: int, u: Pointer, hessian: Pointer, pulls: Pointer
    ) -> None:
        decays, curvatures, terms = registers(blocks), registers(blocks), registers(blocks)
        for block in range(n_blocks):
            unit, pull = at(blocks, block * size), at(pulls, block * n_dims)
            q = point_distance(n_dims, triangular, rank, unit, shifts_start, u, pull, 1)
            _value, decays[block], curvatures[block] = activation(q, max_distance)
        for i in range(n_dims):
            for j in range(i + 1):
                for block in range(n_blocks):
                    terms[block] = (
                        2.0 * curvatures[block] * pulls[block * n_dims + i] * pulls[block * n_dims + j]
                        - decays[block] * matrices[block * triangle(n_dims) + triangle(i) + j]
                    )
                for output in range(n_outputs):
                    sum = zero(blocks)
                    for block in range(n_blocks):
                        sum += blocks[block * size + weights_start + output] * terms[block]
                    hessian[(output * n_dims + i) * n_dims + j] += 2 * total(sum)

    return kernel
