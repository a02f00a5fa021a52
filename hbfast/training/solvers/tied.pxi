# Adam for a tied metric whose kernels run on `network.tied.projected` parameters.
#
# Adam keeps the tied ones, packed as usual, but of all the units' copies of W it moves only the first block's.
# Each step carries the kernels' gradient back to them, and the moved parameters forward again.

cdef struct Tied:
    AdamState* adam
    Shape shape
    vec* parameters
    vec* gradient
    Matrix projection  # W^T, among the kernels' parameters
    index gradient_start  # of its gradient, in reals
    real* work


cdef inline Matrix lanes_of(const vec* vectors) noexcept nogil:
    return matrix(<const real*>vectors, LANES)


cdef inline void project_centers(const Tied* tied, const vec* block, vec* seen) noexcept nogil:
    cdef index n = tied.shape.n_dims
    product(n, LANES, n, flipped(tied.projection), lanes_of(block), zeros(), lanes_of(seen))


cdef void reduce_tied(void* address, const Shape* projected, index number, vec* gradient) noexcept nogil:
    """Finds the gradients by the centres, and moves W."""
    cdef const Tied* tied = <Tied*>address
    cdef const AdamState* state = tied.adam
    cdef index n = tied.shape.n_dims, size = tied.shape.block_size, width = tied.projection.row_stride, block, i, j
    cdef Matrix by_projection = matrix(<real*>gradient + tied.gradient_start, width), by_centers
    cdef Matrix by_unit = matrix(tied.work, width)
    cdef Step step = step_at(state, number, False)
    sum_over_ranks(state)
    for block in range(state.n_blocks):
        by_centers = lanes_of(gradient + block * projected.block_size)
        product(n, LANES, n, tied.projection, by_centers, zeros(), lanes_of(tied.gradient + block * size))
        transpose(n, LANES, by_centers.data, LANES, tied.work, width)
        product(n, n, LANES, lanes_of(tied.parameters + block * size), by_unit, by_projection, by_projection)
    for i in range(n):
        for j in range(i + 1):
            tied.gradient[n + triangle(i) + j] = splat(entry(by_projection, j, i)[0] / state.n_units)
    penalise_factors(state, &tied.shape, tied.parameters, tied.gradient)
    move_each(&step, n, tied.shape.weights_start, tied.shape.shifts_start, state.memory, tied.gradient, tied.parameters)
    for i in range(n):
        for j in range(i + 1):
            entry(tied.projection, j, i)[0] = (<real*>(tied.parameters + n + triangle(i) + j))[0]


cdef void update_tied(
    void* address, const Shape* projected, index number, index part, vec* seen, vec* by_seen
) noexcept nogil:
    """Moves a block's centres and weights, or the bias. `seen` is that part as the kernels have it."""
    cdef const Tied* tied = <Tied*>address
    cdef const AdamState* state = tied.adam
    cdef const Shape* shape = &tied.shape
    if part > state.n_blocks:
        return
    cdef vec* parameters = tied.parameters + part * shape.block_size
    if part == state.n_blocks:
        update(tied.adam, shape, number, part, parameters, by_seen)
        memcpy(seen, parameters, state.affine_vectors * sizeof(vec))
        return
    cdef vec* gradient = tied.gradient + part * shape.block_size
    cdef vec* memory = state.memory + part * state.unit_vectors
    cdef Step step = step_at(state, number, False)
    memcpy(gradient + shape.weights_start, by_seen + projected.weights_start, shape.n_outputs * sizeof(vec))
    penalise_weights(state, shape, parameters, gradient)
    move_each(&step, 0, shape.n_dims, shape.shifts_start, memory, gradient, parameters)
    move_each(&step, shape.weights_start, shape.shifts_start, shape.shifts_start, memory, gradient, parameters)
    memcpy(seen + projected.weights_start, parameters + shape.weights_start, shape.n_outputs * sizeof(vec))
    project_centers(tied, parameters, seen)


cdef class TiedRule:
    """Has `adam` move the `packed` parameters of this `layout`, and keeps the `engine`'s in step with them."""

    cdef Tied tied
    cdef Rule rule
    cdef object kept_alive, engine
    cdef readonly object capsule

    def __init__(self, AdamRule adam, layout, packed, engine):
        (own,) = engine.layout.layers.matrices(engine.packed)
        projection = own[0, 1:]
        gradient = aligned_zeros(packed.size, packed.dtype)
        work = aligned_zeros(LANES * engine.layout.layers.padded(len(projection)), packed.dtype)
        self.kept_alive, self.engine = (adam, packed, gradient, work), engine
        self.tied.adam, self.tied.shape = &adam.state, {field: getattr(layout.shape, field) for field in SHAPE_FIELDS}
        self.tied.parameters, self.tied.gradient = <vec*><size_t>packed.ctypes.data, <vec*><size_t>gradient.ctypes.data
        self.tied.projection, self.tied.work = matrix_of(projection), <real*><size_t>work.ctypes.data
        self.tied.gradient_start = (projection.ctypes.data - engine.packed.ctypes.data) // sizeof(real)
        self.rule = Rule(&self.tied, reduce_tied, update_tied)
        self.capsule = PyCapsule_New(&self.rule, "hbfast.Rule", NULL)

    def refresh(self):
        """Project the centres as a step does, so that a run that goes on from a checkpoint has the same bits."""
        cdef vec* seen = <vec*><size_t>self.engine.packed.ctypes.data
        cdef index block, size = self.engine.layout.shape.block_size
        for block in range(self.tied.adam.n_blocks):
            project_centers(&self.tied, self.tied.parameters + block * self.tied.shape.block_size, seen + block * size)
        self.engine.refresh()
