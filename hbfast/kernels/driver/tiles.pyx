"""One tile through the kernels, and the scratch memory that a thread needs for it."""

from hbfast.kernels.driver.layers cimport forward_layers, row_bytes
from hbfast.kernels.driver.model cimport block_at, carve, read_real
from hbfast.kernels.driver.skipping cimport list_blocks

cdef enum:
    # Blocks whose values a prediction holds at once: few enough to stay in the first-level cache.
    FORWARD_BLOCKS = 8


cdef index lay_scratch(const Model* model, bint for_gradient, char* memory, Scratch* scratch) noexcept nogil:
    """Point `scratch` into `memory`, and return how many bytes it spans."""
    cdef char* cursor = memory
    cdef index column_bytes = TILE_ROWS * model.itemsize, n_outputs = model.shape.n_outputs
    cdef index values_bytes = (model.n_blocks if for_gradient else FORWARD_BLOCKS) * VALUES_STRIDE * model.vector_bytes
    cdef index n_columns = 0 if model.n_layers else model.inputs.n_columns
    scratch.rows = <index*>carve(&cursor, TILE_ROWS * sizeof(index))
    scratch.listed = <index*>carve(&cursor, model.n_blocks * sizeof(index))
    scratch.layer_rows = <real*>carve(&cursor, TILE_ROWS * row_bytes(model))
    scratch.x = <real*>carve(&cursor, model.shape.n_dims * column_bytes)
    scratch.outputs = <real*>carve(&cursor, n_outputs * column_bytes)
    scratch.targets = <real*>carve(&cursor, n_outputs * column_bytes)
    scratch.weights = <real*>carve(&cursor, column_bytes)
    scratch.work = <vec*>carve(&cursor, 5 * TILE_ROWS * model.vector_bytes)
    scratch.values = <vec*>carve(&cursor, values_bytes)
    scratch.decays = scratch.values if model.decay_is_value else <vec*>carve(&cursor, values_bytes)
    scratch.columns = <double*>carve(&cursor, max(n_columns, n_outputs) * TILE_ROWS * sizeof(double))
    scratch.moments = <vec*>carve(&cursor, for_gradient * model.block_bytes)
    return cursor - memory


cdef bint load_inputs(const Model* model, const Table* table, const Scratch* scratch, index n_rows) noexcept nogil:
    """Fill the tile's x with u, as the last layer sees it. Returns whether all input was finite."""
    if not model.n_layers:
        return model.kernels.load(&model.inputs, table, scratch.rows, scratch.x, scratch.columns)
    cdef index stride = model.layers[0].stride
    cdef bint finite = model.kernels.load_rows(&model.inputs, table, scratch.rows, n_rows, scratch.layer_rows, stride)
    cdef const real* u = forward_layers(model, scratch.layer_rows, n_rows)
    model.kernels.transpose(n_rows, model.shape.n_dims, u, stride, scratch.x, TILE_ROWS)
    return finite


cdef void forward(
    const Model* model, const Scratch* scratch, const index* listed, index n_listed, index n_rows, bint keep_decays
) noexcept nogil:
    """Add the listed blocks to the tile's outputs, and leave their activations in the scratch."""
    cdef vec* values
    cdef vec* decays = NULL
    cdef index slot
    for slot in range(n_listed):
        values = slot_at(model, scratch.values, slot)
        if keep_decays and not model.decay_is_value:
            decays = slot_at(model, scratch.decays, slot)
        model.kernels.distances(&model.shape, block_at(model, model.blocks, listed[slot]), scratch.x, n_rows, values)
        model.kernels.activate(&model.shape, values, decays, n_rows)
    model.kernels.combine(&model.shape, model.blocks, listed, n_listed, scratch.values, n_rows, scratch.outputs)


cdef void write_outputs(const Model* model, const Scratch* scratch, index n_rows, double* out) noexcept nogil:
    cdef index n_padded = ceil_div(n_rows, ROW_MULTIPLE) * ROW_MULTIPLE, n_outputs = model.shape.n_outputs, turn
    cdef index n_listed = list_blocks(model, scratch.x, scratch.listed), first, row, output
    model.kernels.affine(&model.shape, model.n_slopes, model.affine, scratch.x, scratch.outputs)
    for turn in range(ceil_div(n_listed, FORWARD_BLOCKS)):
        first = turn * FORWARD_BLOCKS
        forward(model, scratch, scratch.listed + first, min(FORWARD_BLOCKS, n_listed - first), n_padded, False)
    for output in range(n_outputs):
        for row in range(n_rows):
            out[scratch.rows[row] * n_outputs + output] = (
                model.output_offset[output] + read_real(model, scratch.outputs, output * TILE_ROWS + row)
            )


cdef void write_pairs(
    const Model* model, const Scratch* scratch, Quantity quantity, index n_rows, double* out
) noexcept nogil:
    """One number per (row, unit). Several blocks are written together, so that each row gets whole cache lines."""
    cdef index n_padded = ceil_div(n_rows, ROW_MULTIPLE) * ROW_MULTIPLE, turn, first, n_slots, slot, row, lane, unit
    cdef vec* values
    cdef vec* source = scratch.decays if quantity == DECAYS else scratch.values
    cdef double* target
    for turn in range(ceil_div(model.n_blocks, FORWARD_BLOCKS)):
        first = turn * FORWARD_BLOCKS
        n_slots = min(FORWARD_BLOCKS, model.n_blocks - first)
        for slot in range(n_slots):
            values = slot_at(model, scratch.values, slot)
            model.kernels.distances(&model.shape, block_at(model, model.blocks, first + slot), scratch.x, n_padded, values)
            if quantity != DISTANCES:
                model.kernels.activate(
                    &model.shape, values, NULL if source == scratch.values else slot_at(model, source, slot), n_padded
                )
        for row in range(n_rows):
            target = out + scratch.rows[row] * model.n_units
            for slot in range(n_slots):
                unit, values = (first + slot) * model.lanes, vector_at(model, source, slot * VALUES_STRIDE + row)
                for lane in range(min(model.lanes, model.n_units - unit)):
                    target[unit + lane] = read_real(model, values, lane)


cdef void write_nearest(const Model* model, const Scratch* scratch, index n_rows, double* out) noexcept nogil:
    """Each row's nearest unit and its q."""
    cdef index n_padded = ceil_div(n_rows, ROW_MULTIPLE) * ROW_MULTIPLE, block, row, lane, winner
    cdef vec* lowest = scratch.work
    cdef vec* winners = vector_at(model, scratch.work, TILE_ROWS)
    cdef double* result
    for block in range(model.n_blocks):
        model.kernels.distances(&model.shape, block_at(model, model.blocks, block), scratch.x, n_padded, scratch.values)
        model.kernels.keep_lowest(scratch.values, block, n_padded, lowest, winners)
    for row in range(n_rows):
        result = out + 2 * scratch.rows[row]
        winner = row * model.lanes
        for lane in range(winner + 1, winner + model.lanes):
            if read_real(model, lowest, lane) < read_real(model, lowest, winner):
                winner = lane
        # Spare lanes repeat the last unit.
        result[0] = min(read_real(model, winners, winner) * model.lanes + winner % model.lanes, model.n_units - 1)
        result[1] = read_real(model, lowest, winner)
