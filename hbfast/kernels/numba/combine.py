"""outputs += sum over units of a G(q)"""

from hbfast.kernels.contract import TILE_ROWS, VALUES_STRIDE
from hbfast.kernels.layout import Shape
from hbfast.kernels.numba.vector import ROWS, Kernel, Pointer, at, inlined, panels, registers, total, zero


@inlined
def combine_panel(
    weights: Pointer, block_size: int, listed: Pointer, n_listed: int, first: int, height: int,
    values: Pointer, n_rows: int, outputs: Pointer,
) -> None:  # fmt: skip
    sums = registers(values)
    for start in range(0, n_rows, ROWS):
        for i in range(height * ROWS):
            sums[i] = zero(values)
        for slot in range(n_listed):
            for i in range(height):
                weight = weights[listed[slot] * block_size + first + i]
                for row in range(ROWS):
                    sums[i * ROWS + row] += weight * values[slot * VALUES_STRIDE + start + row]
        for i in range(height):
            for row in range(ROWS):
                outputs[(first + i) * TILE_ROWS + start + row] += total(sums[i * ROWS + row])


def combine(shape: Shape) -> Kernel:
    weights_start, block_size = shape.weights_start, shape.block_size
    height, whole, rest = panels(shape, shape.n_outputs)

    def kernel(
        _: Pointer, blocks: Pointer, listed: Pointer, n_listed: int, values: Pointer, n_rows: int, outputs: Pointer
    ) -> None:
        weights = at(blocks, weights_start)
        if whole:
            for first in range(0, whole, height):
                combine_panel(weights, block_size, listed, n_listed, first, height, values, n_rows, outputs)
        if rest:
            combine_panel(weights, block_size, listed, n_listed, whole, rest, values, n_rows, outputs)

    return kernel
