# Gradient steps. A step has up to four phases:
#   pieces   each piece of the batch sums its rows' moments into a buffer of its own
#   gather   each group of blocks adds the pieces, in order, and turns moments into gradients
#   reduce   the rule sees the whole gradient (other ranks, tied factors), if it asks to
#   update   each group of blocks is moved by the rule or, without a rule, added to a float64 total
# Without a reduce, gather and update are one phase.

from cpython.pycapsule cimport PyCapsule_GetPointer

cdef enum:
    MAX_PIECES = 128
    MAX_PIECE_TILES = 32  # bounds the length of a sum in float32
    MAX_MOMENT_BYTES = 1 << 27

LOSSES = {"squared_error": SQUARED_ERROR, "huber": HUBER, "cross_entropy": CROSS_ENTROPY}

cdef struct Steps:
    const Model* model
    Table inputs, targets, weights
    Map target_map, weight_map
    bint weighted, finite
    index loss_kind
    double huber_delta, scale
    # Which rows: `order` from end to end, or with a rule a stratified sample.
    const index* order
    index n_rows, batch_rows
    uint64_t seed
    const Rule* rule
    double* total
    # Memory: per piece its moments, which blocks it has touched and its loss; per thread a scratch.
    index piece_tiles, n_pieces, group_blocks
    index piece_bytes, touched_at, loss_at, thread_bytes
    char* pieces
    char* scratch
    char* gradient
    Counter* counters


cdef inline uint64_t scramble(uint64_t value) noexcept nogil:
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9ULL
    value = (value ^ (value >> 27)) * 0x94D049BB133111EBULL
    return value ^ (value >> 31)


cdef index choose_rows(const Steps* job, index step, index tile, index* rows) noexcept nogil:
    """The rows of one tile of a step's batch; returns how many.

    A sample takes one row from each of `batch_rows` equal strata, and over an epoch visits each stratum
    at evenly spaced places, from a random start. It needs no state, keeps rows in the order they have
    in the table, and is as good for a sorted table as for a shuffled one.
    """
    cdef index first = tile * TILE_ROWS, n_rows = min(TILE_ROWS, job.batch_rows - first), row, place
    if job.rule == NULL:
        first += step * job.batch_rows
        n_rows = min(n_rows, job.n_rows - first)
        for row in range(n_rows):
            rows[row] = first + row if job.order == NULL else job.order[first + row]
        return n_rows
    cdef index n_steps = max(1, job.n_rows // max(1, job.batch_rows))
    cdef uint64_t key = scramble(job.seed + <uint64_t>(step // n_steps))
    # A prime stride, so that consecutive steps do not take neighbouring rows.
    cdef uint32_t phase = <uint32_t>(4294967296.0 * ((step % n_steps) * 2654435761LL % n_steps) / n_steps), within
    cdef double stratum = job.n_rows / <double>job.batch_rows
    for row in range(n_rows):
        within = <uint32_t>scramble(key + <uint64_t>(first + row)) + phase
        place = min(<index>((first + row + within / 4294967296.0) * stratum), job.n_rows - 1)
        rows[row] = place if job.order == NULL else job.order[place]
    return n_rows


cdef bint load_tile(const Steps* job, const Scratch* scratch, index n_rows) noexcept nogil:
    cdef const Model* model = job.model
    cdef bint finite = model.kernels.load(&model.inputs, &job.inputs, scratch.rows, scratch.x, scratch.columns)
    cdef index row
    finite &= model.kernels.load(&job.target_map, &job.targets, scratch.rows, scratch.targets, scratch.columns)
    if job.weighted:
        finite &= model.kernels.load(&job.weight_map, &job.weights, scratch.rows, scratch.weights, scratch.columns)
    else:
        for row in range(TILE_ROWS):
            write_real(model, scratch.weights, row, 1)
    for row in range(n_rows, TILE_ROWS):
        write_real(model, scratch.weights, row, 0)
    return finite


cdef inline char* touch(const Steps* job, char* piece, index block) noexcept nogil:
    """A block of a piece's moments, cleared on first use so that skipped blocks cost nothing."""
    cdef char* moments = block_at(job.model, piece, block)
    if not piece[job.touched_at + block]:
        piece[job.touched_at + block] = True
        memset(moments, 0, vectors_in(job.model, block) * job.model.vector_bytes)
    return moments


cdef void sum_piece(Steps* job, const Scratch* scratch, index step, index number) noexcept nogil:
    cdef const Model* model = job.model
    cdef const Shape* shape = &model.shape
    cdef char* piece = job.pieces + number * job.piece_bytes
    cdef index tile = number * job.piece_tiles, n_rows, n_padded, n_listed, slot, block
    cdef double loss = 0
    memset(piece + job.touched_at, False, model.n_blocks + 1)
    n_rows = choose_rows(job, step, tile, scratch.rows)
    while n_rows > 0:
        n_padded = pad_rows(scratch.rows, n_rows)
        if not load_tile(job, scratch, n_rows):
            job.finite = False
        tile += 1
        n_rows = choose_rows(job, step, tile, scratch.rows) if tile % job.piece_tiles else 0
        prefetch_rows(&job.inputs, scratch.rows, n_rows)
        n_listed = list_blocks(model, scratch.x, scratch.listed)
        model.kernels.affine(shape, model.affine, scratch.x, scratch.outputs)
        forward(model, scratch, scratch.listed, n_listed, n_padded, True)
        loss += model.kernels.loss(
            shape, job.loss_kind, job.huber_delta, scratch.targets, scratch.weights, scratch.outputs
        )
        model.kernels.affine_backward(shape, scratch.x, scratch.outputs, touch(job, piece, model.n_blocks))
        # Backwards, since the last blocks' values are the likeliest still to be in the cache.
        for slot in range(n_listed - 1, -1, -1):
            block = scratch.listed[slot]
            model.kernels.backward(
                shape, block_at(model, model.blocks, block), scratch.x, slot_at(model, scratch.values, slot),
                slot_at(model, scratch.decays, slot), scratch.outputs, n_padded, touch(job, piece, block), scratch.work,
            )
    (<double*>(piece + job.loss_at))[0] = loss


cdef inline index group_end(const Steps* job, index group) noexcept nogil:
    """The last group also takes the affine part."""
    cdef index end = (group + 1) * job.group_blocks
    return end if end < job.model.n_blocks else job.model.n_blocks + 1


cdef void gather_group(const Steps* job, const Scratch* scratch, index group, double* loss) noexcept nogil:
    cdef const Model* model = job.model
    cdef char* piece
    cdef char* gradient
    cdef char* sum
    cdef index block, number, n_vectors
    for block in range(group * job.group_blocks, group_end(job, group)):
        gradient = block_at(model, job.gradient, block)
        sum = scratch.moments if block < model.n_blocks else gradient
        n_vectors = vectors_in(model, block) if block == model.n_blocks else model.parameter_vectors
        memset(sum, 0, n_vectors * model.vector_bytes)
        for number in range(job.n_pieces):
            piece = job.pieces + number * job.piece_bytes
            if piece[job.touched_at + block]:
                model.kernels.add(sum, block_at(model, piece, block), job.scale, n_vectors)
        if block < model.n_blocks:
            model.kernels.gradient(&model.shape, block_at(model, model.blocks, block), sum, gradient)
        else:
            for number in range(job.n_pieces):
                loss[0] += job.scale * (<double*>(job.pieces + number * job.piece_bytes + job.loss_at))[0]


cdef void update_group(const Steps* job, index step, index group) noexcept nogil:
    cdef const Model* model = job.model
    cdef char* parameters
    cdef index block, start, at
    for block in range(group * job.group_blocks, group_end(job, group)):
        if job.rule == NULL:
            start = block * model.shape.block_size * model.lanes
            for at in range(start, start + vectors_in(model, block) * model.lanes):
                job.total[at] += read_real(model, job.gradient, at)
            continue
        parameters = block_at(model, model.blocks, block)
        job.rule.update(job.rule.state, &model.shape, step, block, parameters, block_at(model, job.gradient, block))
        if block < model.n_blocks:
            model.kernels.prepare(&model.shape, parameters)
    if job.rule != NULL and model.boxes != NULL:
        bound_group(model, group)


cdef double take_steps(
    Steps* job, index start, index stop, double* losses, index thread, index n_threads
) noexcept nogil:
    """One thread's part in steps `start` to `stop`. Returns the seconds for which it had a core."""
    cdef double began = seconds(CLOCK_THREAD_CPUTIME_ID)
    cdef Member member
    cdef Scratch scratch
    cdef index n_groups = ceil_div(job.model.n_blocks, job.group_blocks), step, task
    cdef bint reduces = job.rule != NULL and job.rule.reduce != NULL
    memset(&member, 0, sizeof(Member))
    member.done, member.shares, member.thread, member.n_threads = job.counters, job.counters + 1, thread, n_threads
    lay_scratch(job.model, True, job.scratch + thread * job.thread_bytes, &scratch)
    for step in range(start, stop):
        begin_phase(&member, job.n_pieces)
        while (task := claim_task(&member)) >= 0:
            sum_piece(job, &scratch, step, task)
        end_phase(&member)

        begin_phase(&member, n_groups)
        while (task := claim_task(&member)) >= 0:
            gather_group(job, &scratch, task, losses + step - start)
            if not reduces:
                update_group(job, step, task)
        end_phase(&member)
        if not reduces:
            continue

        begin_phase(&member, 1)
        if thread == 0:
            job.rule.reduce(job.rule.state, &job.model.shape, job.gradient)
            member.n_mine = 1
        end_phase(&member)

        begin_phase(&member, n_groups)
        while (task := claim_task(&member)) >= 0:
            update_group(job, step, task)
        end_phase(&member)
    return seconds(CLOCK_THREAD_CPUTIME_ID) - began


cdef class Stepper:
    """Gradients of an engine's loss over batches of `batch_rows`. For one caller at a time."""

    cdef Steps job
    cdef Engine engine
    cdef Crew crew
    cdef double step_cost
    cdef object kept_alive, counters
    cdef readonly object gradient

    def __init__(self, Engine engine, index batch_rows, index n_threads, loss, target_map, weight_map):
        cdef Steps* job = &self.job
        cdef const Model* model = &engine.model
        cdef Scratch scratch
        job.model = model
        job.loss_kind, job.huber_delta = LOSSES[loss.name], loss.huber_delta
        as_map(target_map, 1 if job.loss_kind == CROSS_ENTROPY else model.shape.n_outputs, &job.target_map)
        as_map(weight_map, 1, &job.weight_map)
        if job.target_map.is_matrix or job.weight_map.is_matrix or batch_rows < 0:
            raise ValueError("Expected column-wise maps and a batch size of zero or more.")

        job.touched_at = engine.packed.nbytes
        job.loss_at = ceil_div(job.touched_at + model.n_blocks + 1, 8) * 8
        job.piece_bytes = ceil_div(job.loss_at + 8, 128) * 128
        cdef index most_pieces = max(2, min(<index>MAX_PIECES, MAX_MOMENT_BYTES // job.piece_bytes))
        job.batch_rows = min(batch_rows, most_pieces * MAX_PIECE_TILES * TILE_ROWS)
        job.piece_tiles = max(1, ceil_div(ceil_div(job.batch_rows, TILE_ROWS), most_pieces))
        job.n_pieces = ceil_div(job.batch_rows, job.piece_tiles * TILE_ROWS)
        job.group_blocks = GROUP_BLOCKS if model.boxes != NULL else 1 + model.n_blocks // MAX_PIECES

        self.step_cost = 2 * engine.row_cost * max(job.batch_rows, TILE_ROWS)
        # Threads stay awake from step to step, so a step can be smaller than a whole call.
        self.crew.size = self.crew.most = useful_threads(min(n_threads, job.n_pieces), 10 * self.step_cost)
        job.thread_bytes = lay_scratch(model, True, NULL, &scratch)
        pieces = aligned_zeros(job.n_pieces * job.piece_bytes, np.uint8)
        scratches = aligned_zeros(self.crew.most * job.thread_bytes, np.uint8)
        self.gradient = aligned_zeros(engine.packed.size, engine.packed.dtype)
        self.counters = aligned_zeros((1 + self.crew.most) * sizeof(Counter), np.uint8)
        job.pieces, job.scratch, job.gradient = address(pieces), address(scratches), address(self.gradient)
        job.counters = <Counter*>address(self.counters)
        self.engine, self.kept_alive = engine, (pieces, scratches, target_map, weight_map)

    @property
    def batch_rows(self):
        return self.job.batch_rows

    def add_gradient(self, inputs, targets, weights, total, order=None):
        """Add the gradient over all these rows to the packed float64 `total`, and return their loss."""
        self.attach(inputs, targets, weights, order)
        self.job.rule, self.job.scale = NULL, 1
        self.job.total = <double*>checked(total, np.float64, self.engine.packed.size)
        return self.run(0, ceil_div(self.job.n_rows, max(1, self.job.batch_rows))).sum()

    def descend(self, inputs, targets, weights, rule, index start, index stop, uint64_t seed, double scale, order=None):
        """Take steps `start` to `stop` of a `rule` on `scale` times each batch's loss, and return those losses."""
        self.attach(inputs, targets, weights, order)
        if self.job.batch_rows and not self.job.n_rows:
            raise ValueError("Expected rows to draw batches from.")
        self.job.rule = <Rule*>PyCapsule_GetPointer(rule, "hbfast.Rule")
        self.job.seed, self.job.scale = seed, scale
        return self.run(start, stop)

    cdef attach(self, inputs, targets, weights, order):
        cdef Steps* job = &self.job
        job.n_rows, job.weighted = len(inputs), weights is not None
        as_table(inputs, job.n_rows, job.model.inputs.n_columns, &job.inputs)
        as_table(targets, job.n_rows, job.target_map.n_columns, &job.targets)
        if job.weighted:
            as_table(weights[:, None], job.n_rows, 1, &job.weights)
        job.order = checked_order(order, job.n_rows)

    cdef run(self, index start, index stop):
        losses = np.zeros(stop - start)
        cdef double* next_loss = <double*>address(losses)
        cdef double began, on_cores
        cdef index end, thread
        cdef int size
        self.job.finite = True
        while start < stop:
            size = self.crew.size
            end = min(stop, start + 1 + <index>(size * SLICE_COST / self.step_cost))
            self.counters.fill(0)
            with nogil:
                began, on_cores = seconds(CLOCK_MONOTONIC), 0
                for thread in prange(size, num_threads=size, schedule="static"):
                    on_cores += take_steps(&self.job, start, end, next_loss, thread, size)
                resize_crew(&self.crew, seconds(CLOCK_MONOTONIC) - began, on_cores)
            if not self.job.finite:
                raise NonFiniteInput
            PyErr_CheckSignals()
            next_loss += end - start
            start = end
        return losses
