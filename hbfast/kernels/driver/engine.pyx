"""Packed parameters, bound to kernels: everything that is computed row by row."""

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetPointer

from hbfast.kernels.contract cimport *
from hbfast.kernels.driver.arrays cimport address, checked, checked_order, checked_vectors, describe_map, describe_table
from hbfast.kernels.driver.model cimport block_at
from hbfast.kernels.driver.points cimport *
from hbfast.kernels.driver.skipping cimport GROUP_BLOCKS, bound_group
from hbfast.kernels.driver.team cimport SLICE_COST, TASK_COST, Counter, claim_run, useful_threads
from hbfast.kernels.driver.tiles cimport *
from hbfast.runtime.hbfast_threads cimport run_team

import numpy as np

from hbfast.kernels import contract
from hbfast.kernels.driver.arrays import NonFiniteInput
from hbfast.kernels.layout import aligned_zeros

contract.require_current(__name__, CONTRACT_CHECKSUM)

cdef object new_array = np.empty, ndarray = np.ndarray, FLOAT64 = np.dtype(np.float64)

cdef struct Evaluation:
    const Model* model
    Quantity quantity
    Table table
    const index* order
    const vec* matrices
    double* out
    char* memory
    index n_rows, tile_bytes, thread_bytes
    bint finite
    index chunk, stop  # threads claim a chunk of tiles at a time, up to the stop
    Counter next_tile


cdef void evaluate_tile(Evaluation* job, index tile, index thread) noexcept nogil:
    cdef const Model* model = job.model
    cdef char* memory = job.memory + thread * job.thread_bytes
    cdef Scratch scratch
    cdef index start = tile * TILE_ROWS, n_rows = min(TILE_ROWS, job.n_rows - start), row
    lay_scratch(model, False, memory, &scratch)
    for row in range(n_rows):
        scratch.rows[row] = start + row if job.order == NULL else job.order[start + row]
    if not load_inputs(model, &job.table, &scratch, pad_rows(scratch.rows, n_rows)):
        job.finite = False
    elif job.quantity == OUTPUTS:
        write_outputs(model, &scratch, n_rows, job.out)
    elif job.quantity == NEAREST:
        write_nearest(model, &scratch, n_rows, job.out)
    elif job.quantity in (JACOBIANS, HESSIANS):
        write_derivatives(model, &scratch, job.matrices, n_rows, memory + job.tile_bytes, job.out)
    else:
        write_pairs(model, &scratch, job.quantity, n_rows, job.out)


cdef void evaluate_tiles(void* evaluation, int thread) noexcept nogil:
    cdef Evaluation* job = <Evaluation*>evaluation
    cdef index first, tile
    while (first := claim_run(&job.next_tile, job.chunk)) < job.stop:
        for tile in range(first, min(first + job.chunk, job.stop)):
            evaluate_tile(job, tile, thread)


cdef class Engine:
    """`packed` parameters of this `layout`, with the Cython kernels but for those that `use` replaces.

    With a `reach`, blocks are skipped where all their units have a greater q.
    """

    def __init__(self, layout, packed, input_map, output_offset, reach=None):
        cdef Model* model = &self.model
        shape = layout.shape
        model.shape = {field: getattr(shape, field) for field in contract.SHAPE_FIELDS}
        if not 0 <= model.shape.basis_code <= USERS_OWN:
            raise ValueError(f"No basis has the code {model.shape.basis_code}.")
        model.kernels = (<Kernels*>PyCapsule_GetPointer(shape.cython_build().KERNELS, "hbfast.Kernels"))[0]
        model.n_units, model.n_blocks, model.lanes = layout.n_units, layout.n_blocks, shape.lanes
        model.itemsize, model.vector_bytes = packed.itemsize, shape.vector_bytes
        model.block_bytes = model.shape.block_size * model.vector_bytes
        model.n_slopes, model.affine_vectors = layout.n_slopes, layout.affine_vectors
        model.point_blocks = max(1, min(<index>POINT_BLOCKS, PULL_BYTES // (shape.n_dims * model.vector_bytes)))
        model.decay_is_value = shape.traits.decay_is_value
        model.blocks = <vec*>checked_vectors(packed, shape.dtype, layout.size)
        model.affine = <real*>block_at(model, model.blocks, model.n_blocks)
        model.output_offset = <double*>checked(output_offset, np.float64, shape.n_outputs)
        describe_map(input_map, layout.n_inputs, &model.inputs)
        self.layers = layout.layers.records()
        self.transposed = aligned_zeros(layout.layers.transposed_size, shape.dtype)
        model.layers, model.n_layers = <Layer*>address(self.layers), len(self.layers)
        model.transposed = <real*>address(self.transposed)
        if model.n_layers and (model.inputs.is_matrix or reach is not None):
            raise ValueError("Expected a column-wise map and no skipping for a network with layers.")
        # Keeps products finite, so that a far row gives 0 and never NaN.
        model.inputs.limit = 1e100 if model.itemsize == 8 else 1e15
        if reach is not None:
            if shape.n_dims > MAX_SPATIAL_DIMS:
                raise ValueError(f"Skipping needs at most {MAX_SPATIAL_DIMS} dimensions.")
            self.boxes = np.empty((model.n_blocks + ceil_div(model.n_blocks, GROUP_BLOCKS), shape.n_dims, 2))
            model.boxes, model.reach = <double*>address(self.boxes), reach
        self.layout, self.packed, self.kept_alive = layout, packed, (input_map, output_offset)
        self.row_cost = model.n_blocks * (model.shape.block_size + 12) + model.inputs.n_columns
        self.row_cost += (layout.size - layout.affine_start) / model.lanes
        self.refresh()

    def use(self, dict addresses):
        """Point some of the kernel table at other implementations."""
        cdef void** table = <void**>&self.model.kernels
        for name, value in addresses.items():
            table[list(contract.SIGNATURES).index(name)] = <void*><size_t>value

    def refresh(self):
        """Derive shifts, transposes and boxes from the parameters now in `packed`."""
        cdef index block, layer
        for block in range(self.model.n_blocks):
            self.model.kernels.prepare(&self.model.shape, block_at(&self.model, self.model.blocks, block))
        for layer in range(self.model.n_layers):
            self.model.kernels.prepare_layer(self.model.layers + layer, <real*>self.model.blocks, self.model.transposed)
        if self.model.boxes != NULL:
            for block in range(ceil_div(self.model.n_blocks, GROUP_BLOCKS)):
                bound_group(&self.model, block)

    @property
    def block_boxes(self):
        return self.boxes[: self.model.n_blocks].copy()

    def width(self, Quantity quantity):
        """How many numbers `evaluate` writes per row."""
        cdef const Model* model = &self.model
        return {
            OUTPUTS: model.shape.n_outputs,
            NEAREST: 2,
            JACOBIANS: model.shape.n_outputs * model.inputs.n_columns,
            HESSIANS: model.shape.n_outputs * model.shape.n_dims * model.shape.n_dims,
        }.get(quantity, model.n_units)

    def evaluate(self, Quantity quantity, table, out, index n_threads, order=None, matrices=None):
        """Fill `out`, visiting the rows of `table` in `order`. Hessians need the packed metric `matrices`."""
        cdef const Model* model = &self.model
        cdef Evaluation job
        cdef Scratch scratch
        cdef PointScratch point_scratch
        cdef index n_dims = model.shape.n_dims
        cdef double tile_cost = TILE_ROWS * self.row_cost
        job.model, job.quantity, job.n_rows, job.finite, job.matrices = model, quantity, len(table), True, NULL
        describe_table(table, job.n_rows, model.inputs.n_columns, &job.table)
        job.order = checked_order(order, job.n_rows, job.n_rows)
        job.out = <double*>checked(out, np.float64, job.n_rows * self.width(quantity))
        if not out.flags.writeable:
            raise ValueError("Expected a writeable output.")
        if quantity == HESSIANS:
            size = model.n_blocks * (n_dims * (n_dims + 1) // 2) * model.lanes
            job.matrices = <vec*>checked_vectors(matrices, self.packed.dtype, size)
            tile_cost *= n_dims * model.shape.n_outputs
        elif quantity == JACOBIANS:
            tile_cost *= 3 + model.shape.n_outputs

        cdef index n_tiles = ceil_div(job.n_rows, TILE_ROWS)
        cdef int team = useful_threads(min(n_threads, n_tiles), n_tiles * tile_cost)
        job.chunk, job.stop = max(1, min(<index>(TASK_COST / tile_cost), n_tiles // (4 * team))), 0
        job.tile_bytes = lay_scratch(model, False, NULL, &scratch)
        job.thread_bytes = job.tile_bytes + lay_point_scratch(model, quantity == JACOBIANS, NULL, &point_scratch)
        memory = aligned_zeros(team * job.thread_bytes, np.uint8)
        job.memory = address(memory)
        while job.stop < n_tiles:
            job.next_tile.value = job.stop
            job.stop = min(n_tiles, job.stop + team * (1 + <index>(SLICE_COST / tile_cost)))
            with nogil:
                run_team(evaluate_tiles, &job, team)
            if not job.finite:
                raise NonFiniteInput
            PyErr_CheckSignals()

    def entry_point(self):
        """The address of `void f(model, x, y, jacobian or NULL)`, and of its model. Valid while the engine lives."""
        return <size_t>point_or_nan, <size_t>&self.model

    def at_point(self, X, bint jacobian=False):
        """The result for one finite, contiguous float64 row, or None for any other `X`."""
        cdef const Model* model = &self.model
        cdef Py_buffer row, result
        cdef index n_outputs = model.shape.n_outputs, n_columns = model.inputs.n_columns
        cdef double* y
        cdef int status = POINT_NOT_FINITE
        if type(X) is not ndarray or X.dtype is not FLOAT64:
            return None
        PyObject_GetBuffer(X, &row, PyBUF_RECORDS_RO)
        try:
            if row.ndim != 2 or row.shape[0] != 1 or row.shape[1] != n_columns:
                return None
            if row.strides[1] != 8 or <size_t>row.buf % 8 or n_outputs * 8 > MAX_STACK_BYTES:
                return None
            out = new_array((1, n_outputs, n_columns)) if jacobian else new_array((1, n_outputs))
            PyObject_GetBuffer(out, &result, PyBUF_WRITABLE)
            y = <double*>(alloca(n_outputs * 8) if jacobian else result.buf)
            status = evaluate_point(model, <double*>row.buf, y, <double*>result.buf if jacobian else NULL)
            PyBuffer_Release(&result)
        finally:
            PyBuffer_Release(&row)
        return out if status == POINT_DONE else None
