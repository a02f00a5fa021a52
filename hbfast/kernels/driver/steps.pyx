"""Gradient steps. A step has up to four phases:

pieces   each piece of the batch sums its rows' moments into a buffer of its own
gather   each task, which is a group of blocks or a layer, adds the pieces, in order, and turns moments into gradients
reduce   the rule sees the whole gradient (other ranks, tied factors), if it asks to
update   each task is moved by the rule or, without a rule, added to a float64 total

Without a reduce, gather and update are one phase.
"""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from hbfast.kernels.contract cimport *
from hbfast.kernels.driver.arrays cimport address, checked, checked_order, describe_map, describe_table
from hbfast.kernels.driver.batches cimport Batches, choose_rows
from hbfast.kernels.driver.engine cimport Engine
from hbfast.kernels.driver.jacobians cimport *
from hbfast.kernels.driver.layers cimport backward_layers, top_layer
from hbfast.kernels.driver.model cimport *
from hbfast.kernels.driver.skipping cimport GROUP_BLOCKS, bound_group, list_blocks
from hbfast.kernels.driver.team cimport *
from hbfast.kernels.driver.tiles cimport Scratch, forward, lay_scratch, load_inputs, pad_rows, slot_at
from hbfast.runtime.hbfast_threads cimport run_team

import numpy as np

from hbfast.kernels.driver.arrays import NonFiniteInput
from hbfast.kernels.layout import aligned_zeros
from hbfast.runtime.parallel import allotted

cdef extern from * nogil:
    void __builtin_prefetch(const void* address)

cdef enum:
    MAX_PIECES = 128
    MAX_PIECE_TILES = 32  # bounds the length of a float32 sum, where the gradient must be exact
    MAX_MOMENT_BYTES = 1 << 27

cdef struct Steps:
    const Model* model
    Table inputs, targets, weights
    Map target_map, weight_map
    bint weighted, finite
    bint tallies  # sum the units' values and their squares, in the place of their moments
    LossKernel loss
    double loss_parameter, scale
    GivenJacobians jacobians  # none unless it has scales
    Batches batches
    const Rule* rule
    double* total
    double* by_inputs  # [row][column] for the gradient by each input, times `input_scale`; or NULL
    double input_scale
    # Memory: per piece its moments, which blocks it has touched and its loss; per thread a scratch.
    index piece_tiles, n_pieces, group_blocks, n_groups
    index piece_bytes, touched_at, loss_at, tile_bytes, thread_bytes
    char* pieces
    char* scratch
    vec* gradient
    Counter* counters
    # The call in hand: its steps and their losses, its threads and the seconds for which each had a core.
    index start, stop, n_threads
    double* losses
    double* on_cores


cdef inline void prefetch_rows(const Table* table, const index* rows, index n_rows) noexcept nogil:
    cdef index row
    for row in range(n_rows):
        __builtin_prefetch(table.data + rows[row] * table.row_stride)


cdef bint load_tile(const Steps* job, const Scratch* scratch, index n_rows, index n_padded) noexcept nogil:
    cdef const Model* model = job.model
    cdef bint finite = load_inputs(model, &job.inputs, scratch, n_padded)
    cdef index row
    model.kernels.load(&job.target_map, &job.targets, scratch.rows, scratch.targets, scratch.columns)
    if job.weighted:
        finite &= model.kernels.load(&job.weight_map, &job.weights, scratch.rows, scratch.weights, scratch.columns)
    else:
        for row in range(TILE_ROWS):
            write_real(model, scratch.weights, row, 1)
    for row in range(n_rows, TILE_ROWS):
        write_real(model, scratch.weights, row, 0)
    return finite


cdef inline vec* touch(const Steps* job, char* piece, index block) noexcept nogil:
    """A block of a piece's moments, cleared on first use so that skipped blocks cost nothing."""
    cdef vec* moments = block_at(job.model, piece, block)
    if not piece[job.touched_at + block]:
        piece[job.touched_at + block] = True
        memset(moments, 0, vectors_in(job.model, block) * job.model.vector_bytes)
    return moments


cdef inline double meet_targets(const Steps* job, const Scratch* scratch, real* outputs, char* piece) noexcept nogil:
    """Turn `outputs` into errors, add the affine part's gradient to the piece, and return the loss."""
    cdef const Model* model = job.model
    cdef double loss = job.loss(
        model.shape.n_outputs, job.loss_parameter, <vec*>scratch.targets, <vec*>scratch.weights, <vec*>outputs
    )
    model.kernels.affine_backward(
        &model.shape, model.n_slopes, scratch.x, outputs, <real*>touch(job, piece, model.n_blocks)
    )
    return loss


cdef inline double differentiate_tile(
    const Steps* job, const Scratch* scratch, index n_listed, index n_rows, char* piece
) noexcept nogil:
    """Add the tile's moments to the piece, and return its loss."""
    cdef const Model* model = job.model
    cdef const Shape* shape = &model.shape
    cdef index slot, block
    model.kernels.affine(shape, model.n_slopes, model.affine, scratch.x, scratch.outputs)
    forward(model, scratch, scratch.listed, n_listed, n_rows, True)
    cdef double loss = meet_targets(job, scratch, scratch.outputs, piece)
    # Backwards, since the last blocks' values are the likeliest still to be in the cache.
    for slot in range(n_listed - 1, -1, -1):
        block = scratch.listed[slot]
        model.kernels.backward(
            shape, block_at(model, model.blocks, block), scratch.x, slot_at(model, scratch.values, slot),
            slot_at(model, scratch.decays, slot), scratch.outputs, n_rows, touch(job, piece, block), scratch.work,
        )
    return loss


cdef inline index lay_input_scratch(const Model* model, char* memory, real** by_u, vec** work) noexcept nogil:
    cdef char* cursor = memory
    by_u[0] = <real*>carve(&cursor, max(model.shape.n_dims, model.inputs.n_dims) * TILE_ROWS * model.itemsize)
    work[0] = <vec*>carve(&cursor, model.shape.n_dims * ROW_MULTIPLE * model.vector_bytes)
    return cursor - memory


cdef void differentiate_below(
    const Steps* job, const Scratch* scratch, index n_listed, index n_rows, char* piece
) noexcept nogil:
    """Go on from the decays and errors that `differentiate_tile` has left, to the layers and to the inputs.

    `n_rows` counts only the table's own.
    """
    cdef const Model* model = job.model
    cdef index n_padded = ceil_div(n_rows, ROW_MULTIPLE) * ROW_MULTIPLE
    cdef real* by_u
    cdef vec* work
    lay_input_scratch(model, <char*>scratch.rows + job.tile_bytes, &by_u, &work)
    model.kernels.affine_input_gradient(&model.shape, model.n_slopes, model.affine, scratch.outputs, by_u)
    if n_listed:
        model.kernels.input_gradient(
            &model.shape, model.blocks, scratch.listed, n_listed, scratch.x, scratch.decays, scratch.outputs,
            n_padded, by_u, work,
        )
    if model.n_layers:
        differentiate_layers(job, scratch.layer_rows, n_padded, by_u, piece)
    if job.by_inputs != NULL:
        model.kernels.unload(&model.inputs, by_u, scratch.rows, n_rows, job.input_scale, job.by_inputs)


cdef inline void differentiate_layers(
    const Steps* job, real* rows, index n_rows, real* by_u, char* piece
) noexcept nogil:
    """Add the layers' gradients to the piece. If the inputs' is wanted, it takes the place of `by_u`."""
    cdef const Model* model = job.model
    cdef const Layer* top = top_layer(model)
    cdef char* touched = piece + job.touched_at + layer_part(model, 0)
    cdef bint to_inputs = job.by_inputs != NULL
    cdef real* by_values = real_at(model, rows, top.by_values_at)
    model.kernels.transpose(model.shape.n_dims, n_rows, by_u, TILE_ROWS, by_values, top.stride)
    cdef const real* by_inputs = backward_layers(model, rows, n_rows, <real*>piece, touched[0], to_inputs)
    memset(touched, True, model.n_layers)
    if to_inputs:
        model.kernels.transpose(n_rows, model.inputs.n_dims, by_inputs, top.stride, by_u, TILE_ROWS)


cdef double differentiate_with_jacobians(
    const Steps* job, const Scratch* scratch, index n_listed, index n_rows, char* piece
) noexcept nogil:
    cdef const Model* model = job.model
    cdef JacobianScratch own
    cdef index slot, block
    lay_jacobian_scratch(model, <char*>scratch.rows + job.tile_bytes, &own)
    forward_with_jacobians(model, scratch, &own, n_listed, n_rows)
    cdef double loss = meet_targets(job, scratch, own.errors, piece)
    loss += meet_jacobians(model, &job.jacobians, scratch, &own, touch(job, piece, model.n_blocks))
    for slot in range(n_listed - 1, -1, -1):
        block = scratch.listed[slot]
        model.kernels.jacobians_backward(
            &model.shape, block_at(model, model.blocks, block), scratch.x, kept_at(model, &own, slot), own.errors,
            n_rows, touch(job, piece, block), own.work,
        )
    return loss


cdef void tally_tile(const Steps* job, const Scratch* scratch, index n_listed, index n_rows, char* piece) noexcept nogil:
    cdef const Model* model = job.model
    cdef index slot, block
    for slot in range(n_listed):
        block = scratch.listed[slot]
        model.kernels.distances(&model.shape, block_at(model, model.blocks, block), scratch.x, n_rows, scratch.values)
        model.kernels.activate(&model.shape, scratch.values, NULL, n_rows)
        model.kernels.tally(scratch.values, scratch.weights, n_rows, touch(job, piece, block))


cdef void sum_piece(Steps* job, const Scratch* scratch, index step, index number) noexcept nogil:
    cdef const Model* model = job.model
    cdef char* piece = job.pieces + number * job.piece_bytes
    cdef index tile = number * job.piece_tiles, n_rows, n_next, n_padded, n_listed
    cdef index next_rows[TILE_ROWS]
    cdef double loss = 0
    memset(piece + job.touched_at, False, layer_part(model, model.n_layers))
    n_rows = choose_rows(&job.batches, step, tile, next_rows)
    while n_rows > 0:
        memcpy(scratch.rows, next_rows, n_rows * sizeof(index))
        n_padded = pad_rows(scratch.rows, n_rows)
        if not load_tile(job, scratch, n_rows, n_padded):
            job.finite = False
        tile += 1
        n_next = choose_rows(&job.batches, step, tile, next_rows) if tile % job.piece_tiles else 0
        prefetch_rows(&job.inputs, next_rows, n_next)
        n_listed = list_blocks(model, scratch.x, scratch.listed)
        if job.tallies:
            tally_tile(job, scratch, n_listed, n_padded, piece)
        elif job.jacobians.scales != NULL:
            prefetch_rows(&job.jacobians.table, scratch.rows, n_padded)
            loss += differentiate_with_jacobians(job, scratch, n_listed, n_padded, piece)
        else:
            loss += differentiate_tile(job, scratch, n_listed, n_padded, piece)
            if model.n_layers or job.by_inputs != NULL:
                differentiate_below(job, scratch, n_listed, n_rows, piece)
        n_rows = n_next
    (<double*>(piece + job.loss_at))[0] = loss


cdef inline index first_part(const Steps* job, index task) noexcept nogil:
    """The last group of blocks also takes the affine part."""
    return task * job.group_blocks if task < job.n_groups else layer_part(job.model, task - job.n_groups)


cdef void gather_task(const Steps* job, const Scratch* scratch, index task, double* loss) noexcept nogil:
    cdef const Model* model = job.model
    cdef char* piece
    cdef vec* gradient
    cdef vec* sum
    cdef index part, number, n_vectors
    for part in range(first_part(job, task), first_part(job, task + 1)):
        gradient = part_at(model, job.gradient, part)
        sum = scratch.moments if part < model.n_blocks and not job.tallies else gradient
        n_vectors = model.shape.shifts_start if part < model.n_blocks else vectors_in(model, part)
        memset(sum, 0, n_vectors * model.vector_bytes)
        for number in range(job.n_pieces):
            piece = job.pieces + number * job.piece_bytes
            if piece[job.touched_at + part]:
                model.kernels.add(sum, part_at(model, piece, part), job.scale, n_vectors)
        if sum != gradient:
            model.kernels.gradient(&model.shape, block_at(model, model.blocks, part), sum, gradient)
        if part == model.n_blocks:
            for number in range(job.n_pieces):
                loss[0] += job.scale * (<double*>(job.pieces + number * job.piece_bytes + job.loss_at))[0]


cdef void update_task(const Steps* job, index step, index task) noexcept nogil:
    cdef const Model* model = job.model
    cdef vec* parameters
    cdef index part, start, at
    for part in range(first_part(job, task), first_part(job, task + 1)):
        parameters = part_at(model, model.blocks, part)
        if job.rule == NULL:
            start = (<char*>parameters - <char*>model.blocks) // model.itemsize
            for at in range(start, start + vectors_in(model, part) * model.lanes):
                job.total[at] += read_real(model, job.gradient, at)
            continue
        job.rule.update(job.rule.state, &model.shape, step, part, parameters, part_at(model, job.gradient, part))
        if part < model.n_blocks:
            model.kernels.prepare(&model.shape, parameters)
        elif part > layer_part(model, 0):  # no step needs the gradient by the first layer's inputs
            model.kernels.prepare_layer(model.layers + task - job.n_groups, <real*>model.blocks, model.transposed)
    if job.rule != NULL and model.boxes != NULL:
        bound_group(model, task)


cdef void take_steps(void* steps, int thread) noexcept nogil:
    """One thread's part in the call."""
    cdef Steps* job = <Steps*>steps
    cdef double began = seconds(CLOCK_THREAD_CPUTIME_ID)
    cdef Member member
    cdef Scratch scratch
    cdef index n_tasks = job.n_groups + job.model.n_layers, step, task
    cdef bint reduces = job.rule != NULL and job.rule.reduce != NULL
    memset(&member, 0, sizeof(Member))
    member.done, member.shares, member.thread, member.n_threads = job.counters, job.counters + 1, thread, job.n_threads
    lay_scratch(job.model, True, job.scratch + thread * job.thread_bytes, &scratch)
    for step in range(job.start, job.stop):
        begin_phase(&member, job.n_pieces)
        while (task := claim_task(&member)) >= 0:
            sum_piece(job, &scratch, step, task)
        end_phase(&member)

        begin_phase(&member, n_tasks)
        while (task := claim_task(&member)) >= 0:
            gather_task(job, &scratch, task, job.losses + step - job.start)
            if not reduces:
                update_task(job, step, task)
        end_phase(&member)
        if not reduces:
            continue

        begin_phase(&member, 1)
        if thread == 0:
            job.rule.reduce(job.rule.state, &job.model.shape, step, job.gradient)
            member.n_mine = 1
        end_phase(&member)

        begin_phase(&member, n_tasks)
        while (task := claim_task(&member)) >= 0:
            update_task(job, step, task)
        end_phase(&member)
    job.on_cores[thread] = seconds(CLOCK_THREAD_CPUTIME_ID) - began


cdef class Stepper:
    """Gradients of the loss that `losses.pxi` has under this name, for an engine. For one caller at a time.

    With `jacobian_scales`, as in `GivenJacobians`, rows come with Jacobians, whose errors have that loss too.
    """

    cdef Steps job
    cdef Engine engine
    cdef Crew crew
    cdef index n_threads, most_pieces
    cdef double step_cost
    cdef object kept_alive, pieces, scratches, counters
    cdef readonly object gradient

    def __init__(
        self, Engine engine, index n_threads, str loss, double loss_parameter, target_map, weight_map,
        jacobian_scales=None,
    ):
        cdef Steps* job = &self.job
        cdef const Model* model = &engine.model
        cdef Scratch scratch
        cdef JacobianScratch jacobian_scratch
        cdef real* by_u
        cdef vec* work
        losses = engine.layout.shape.cython_build().LOSSES
        if loss not in losses:
            raise ValueError(f"The kernels have no loss {loss!r}, only {', '.join(losses)}.")
        job.model, job.loss, job.loss_parameter = model, <LossKernel><size_t>losses[loss], loss_parameter
        describe_map(target_map, len(target_map.origin), &job.target_map)
        describe_map(weight_map, 1, &job.weight_map)
        if job.target_map.is_matrix or job.weight_map.is_matrix or job.target_map.n_dims > model.shape.n_outputs:
            raise ValueError("Expected column-wise maps, and no more targets than outputs.")

        job.touched_at = engine.packed.nbytes
        job.loss_at = ceil_div(job.touched_at + layer_part(model, model.n_layers), 8) * 8
        job.piece_bytes = ceil_div(job.loss_at + 8, 128) * 128
        job.group_blocks = GROUP_BLOCKS if model.boxes != NULL else 1 + model.n_blocks // MAX_PIECES
        job.n_groups = max(1, ceil_div(model.n_blocks, job.group_blocks))
        job.thread_bytes = job.tile_bytes = lay_scratch(model, True, NULL, &scratch)
        if jacobian_scales is not None:
            if model.n_layers:
                raise ValueError("Expected no Jacobians for a network with layers.")
            size = 2 * model.shape.n_outputs * model.inputs.n_columns
            job.jacobians.scales = <double*>checked(jacobian_scales, np.float64, size)
            job.jacobians.loss, job.jacobians.parameter = job.loss, loss_parameter
            job.thread_bytes += lay_jacobian_scratch(model, NULL, &jacobian_scratch)
        else:
            job.thread_bytes += lay_input_scratch(model, NULL, &by_u, &work)
        self.most_pieces = max(2, min(<index>MAX_PIECES, MAX_MOMENT_BYTES // job.piece_bytes))
        self.gradient = aligned_zeros(engine.packed.size, engine.packed.dtype)
        job.gradient = <vec*>address(self.gradient)
        self.pieces = self.scratches = np.empty(0, np.uint8)
        self.engine, self.n_threads, self.kept_alive = engine, n_threads, (target_map, weight_map, jacobian_scales)

    def add_gradient(self, inputs, targets, weights, jacobians, order, total):
        """Add the gradient over all these rows to the packed float64 `total`, and return their loss."""
        cdef index batch_rows = min(len(inputs), self.most_pieces * MAX_PIECE_TILES * TILE_ROWS)
        self.attach(inputs, targets, weights, jacobians, order, len(inputs), batch_rows)
        self.job.batches.pass_steps, self.job.rule, self.job.scale = 0, NULL, 1
        self.job.total = <double*>checked(total, np.float64, self.engine.packed.size)
        return self.run(0, ceil_div(len(inputs), max(1, batch_rows))).sum()

    def add_gradient_and_pull_back(self, inputs, targets, order, total, by_inputs, double scale):
        """Likewise, and write `scale` times the gradient by each entry of `inputs` to `by_inputs`."""
        if self.job.jacobians.scales != NULL or not by_inputs.flags.writeable:
            raise ValueError("Expected a writeable output, and no Jacobians.")
        self.job.by_inputs = <double*>checked(by_inputs, np.float64, len(inputs) * self.job.model.inputs.n_columns)
        self.job.input_scale = scale
        try:
            self.add_gradient(inputs, targets, None, None, order, total)
        finally:
            self.job.by_inputs = NULL

    def add_tallies(self, inputs, targets, weights, jacobians, order, total):
        """Likewise each unit's weighted sums of G and of G^2, as if they were its first two parameters."""
        self.job.tallies = True
        try:
            self.add_gradient(inputs, targets, weights, jacobians, order, total)
        finally:
            self.job.tallies = False

    def descend(self, inputs, targets, weights, jacobians, order, rule, steps, first_pass, uint64_t seed, double scale):
        """Take these `steps` of a `rule` on `scale` times each batch's loss, and return those losses.

        The steps of `first_pass` take each row once, and so does each such stretch after it. An `order` may leave
        rows out.
        """
        if not (0 < len(first_pass) < 1 << 31 and first_pass.start <= steps.start):
            raise ValueError("Expected a pass of one step or more, that has begun.")
        n_rows = len(inputs if order is None else order)
        self.attach(inputs, targets, weights, jacobians, order, n_rows, ceil_div(n_rows, len(first_pass)))
        cdef Batches* batches = &self.job.batches
        batches.first_step, batches.pass_steps, batches.seed = first_pass.start, len(first_pass), seed
        self.job.rule, self.job.scale = <Rule*>PyCapsule_GetPointer(rule, "hbfast.Rule"), scale
        return self.run(steps.start, steps.stop)

    cdef attach(self, inputs, targets, weights, jacobians, order, index n_taken, index batch_rows):
        cdef Steps* job = &self.job
        cdef index n_rows = len(inputs)
        describe_table(inputs, n_rows, job.model.inputs.n_columns, &job.inputs)
        describe_table(targets, n_rows, job.target_map.n_columns, &job.targets)
        job.weighted = weights is not None
        if job.weighted:
            describe_table(weights[:, None], n_rows, 1, &job.weights)
        if job.jacobians.scales != NULL:
            describe_table(jacobians, n_rows, job.model.shape.n_outputs * job.model.inputs.n_columns, &job.jacobians.table)
        job.batches.order = checked_order(order, n_taken, n_rows)
        job.batches.n_rows, job.batches.batch_rows = n_taken, batch_rows
        self.divide(batch_rows)

    cdef divide(self, index batch_rows):
        """Cut a batch into pieces, and make room for them."""
        cdef Steps* job = &self.job
        job.piece_tiles = max(1, ceil_div(ceil_div(batch_rows, TILE_ROWS), self.most_pieces))
        job.n_pieces = ceil_div(batch_rows, job.piece_tiles * TILE_ROWS)
        cdef index n_passes = 6 if job.jacobians.scales != NULL else 4 if job.by_inputs != NULL else 2
        self.step_cost = n_passes * self.engine.row_cost * max(batch_rows, TILE_ROWS)
        if len(self.pieces) < job.n_pieces * job.piece_bytes:
            self.pieces = aligned_zeros(job.n_pieces * job.piece_bytes, np.uint8)
            job.pieces = address(self.pieces)

    cdef recruit(self):
        """Make room for the threads that are to be had now, and that the pieces can keep busy."""
        cdef Steps* job = &self.job
        # Threads stay awake from step to step, so a step can be smaller than a whole call.
        cdef int most = useful_threads(min(<index>allotted(self.n_threads), job.n_pieces), 40 * self.step_cost)
        if most != self.crew.most:
            self.crew.size = self.crew.most = most
        if len(self.scratches) < most * job.thread_bytes:
            self.scratches = aligned_zeros(most * job.thread_bytes, np.uint8)
            self.counters = aligned_zeros((1 + most) * sizeof(Counter), np.uint8)
            job.scratch, job.counters = address(self.scratches), <Counter*>address(self.counters)

    cdef run(self, index start, index stop):
        cdef Steps* job = &self.job
        cdef double began, elapsed
        losses = np.zeros(stop - start)
        job.finite, job.start, job.losses = True, start, <double*>address(losses)
        while job.start < stop:
            self.recruit()
            job.stop = min(stop, job.start + 1 + <index>(self.crew.size * (SLICE_COST / self.step_cost)))
            job.n_threads = useful_threads(self.crew.size, (job.stop - job.start) * self.step_cost)
            on_cores = np.zeros(job.n_threads)
            job.on_cores = <double*>address(on_cores)
            self.counters.fill(0)
            with nogil:
                began = seconds(CLOCK_MONOTONIC)
                run_team(take_steps, job, job.n_threads)
                elapsed = seconds(CLOCK_MONOTONIC) - began
            if job.n_threads == self.crew.size:
                resize_crew(&self.crew, elapsed, sum(on_cores.tolist()))
            if not job.finite:
                raise NonFiniteInput
            PyErr_CheckSignals()
            job.losses += job.stop - job.start
            job.start = job.stop
        return losses
