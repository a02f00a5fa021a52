# Adam's update (Kingma and Ba 2015) with the penalties' gradients, as a Rule for the driver.
# The root of each `_adam_rule_<instruction set>_<float type>` module.

from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport PyObject
from libc.math cimport pow, sqrt

include "hbfast/kernels/cython/vector.pxi"

cdef double MOMENTUM = 0.9, MEMORY = 0.99, WARM_UP = 0.05, OPEN_WARM_UP_STEPS = 50
# Added to gradients and to the root of their second moment; keeps an idle unit's moments from going subnormal.
cdef double NUDGE = 1e-16, EPSILON = 1e-10

cdef struct State:
    vec* first
    vec* second
    const vec* rates
    index n_units, n_blocks, affine_vectors, n_steps
    double weight_decay, metric_decay, sparsity, sparsity_floor
    bint isotropic, shared
    PyObject* owner


cdef inline vec column_norm(const Shape* shape, const vec* factors, index dim, double floor) noexcept nogil:
    cdef vec sum = splat(floor * floor), factor
    cdef index row
    for row in range(dim * shape.triangular, shape.n_dims if shape.triangular else 1 + shape.rank):
        factor = factors[factor_at(shape, row, dim)]
        sum += factor * factor
    return root(sum)


cdef inline index factor_at(const Shape* shape, index row, index dim) noexcept nogil:
    return (triangle(row) if shape.triangular else row * shape.n_dims) + dim


cdef inline void add_penalties(const State* state, const Shape* shape, const vec* block, vec* gradient) noexcept nogil:
    """The gradient of `Penalty.value`."""
    cdef const vec* factors = block + shape.n_dims
    cdef vec* by_factors = gradient + shape.n_dims
    cdef vec stiffness
    cdef index i, dim, row
    for i in range(weights_start(shape), shifts_start(shape)):
        gradient[i] += splat(2 * state.weight_decay) * block[i]
    for dim in range(shape.n_dims):
        stiffness = splat(2 * state.metric_decay)
        if state.sparsity:
            stiffness += splat(state.sparsity) / column_norm(shape, factors, dim, state.sparsity_floor)
        for row in range(dim * shape.triangular, shape.n_dims if shape.triangular else 1 + shape.rank):
            by_factors[factor_at(shape, row, dim)] += stiffness * factors[factor_at(shape, row, dim)]


cdef inline void tie_dimensions(vec* by_factors, index n_dims) noexcept nogil:
    """Copies of one parameter get one gradient, their mean, and so stay equal."""
    cdef vec sum = splat(0)
    cdef index dim
    for dim in range(n_dims):
        sum += by_factors[dim]
    for dim in range(n_dims):
        by_factors[dim] = sum / splat(n_dims)


cdef void reduce(void* address, const Shape* shape, void* packed) noexcept nogil:
    cdef State* state = <State*>address
    cdef vec* gradient = <vec*>packed
    cdef index i, block
    cdef vec sum
    if state.owner != NULL:
        with gil:
            (<AdamRule>state.owner).sum_over_ranks()
    if state.shared:
        for i in range(shape.n_dims, weights_start(shape)):
            sum = splat(0)
            for block in range(state.n_blocks):
                sum += gradient[block * shape.block_size + i]
            sum = splat(total(sum) / state.n_units)
            for block in range(state.n_blocks):
                gradient[block * shape.block_size + i] = sum


cdef inline double rate_at(const State* state, index step) noexcept nogil:
    """A short warm-up, then a straight line down to zero, or level if the number of steps is open."""
    cdef double progress = (step + 1.0) / (state.n_steps + 1.0)
    cdef double schedule = min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))
    if state.n_steps == 0:
        schedule = min(1.0, (step + 1.0) / OPEN_WARM_UP_STEPS)
    if step > 2000:
        return schedule
    return schedule * sqrt(1 - pow(MEMORY, step + 1)) / (1 - pow(MOMENTUM, step + 1))


cdef void update(
    void* address, const Shape* shape, index step, index block, void* packed, void* packed_gradient
) noexcept nogil:
    cdef const State* state = <State*>address
    cdef vec* parameters = <vec*>packed
    cdef vec* gradient = <vec*>packed_gradient
    cdef index start = block * shape.block_size, count = state.affine_vectors, i
    cdef vec* first = state.first + start
    cdef vec* second = state.second + start
    cdef vec rate = splat(rate_at(state, step)), slope
    if block < state.n_blocks:
        count = shifts_start(shape)
        add_penalties(state, shape, parameters, gradient)
        if state.isotropic:
            tie_dimensions(gradient + shape.n_dims, shape.n_dims)
    else:
        for i in range(shape.n_outputs, count * LANES):  # the linear term
            (<real*>gradient)[i] += 2 * state.weight_decay * (<real*>parameters)[i]
    for i in range(count):
        slope = gradient[i] + splat(NUDGE)
        first[i] += splat(1 - MOMENTUM) * (slope - first[i])
        second[i] += splat(1 - MEMORY) * (slope * slope - second[i])
        parameters[i] -= rate * state.rates[start + i] * first[i] / (root(second[i]) + splat(EPSILON))


cdef class AdamRule:
    """`first`, `second` and `rates` are packed like the parameters. `across_ranks()` sums the gradient."""

    cdef State state
    cdef Rule rule
    cdef object kept_alive, across_ranks
    cdef readonly object capsule, failure

    def __init__(self, layout, metric, first, second, rates, n_steps, across_ranks):
        self.kept_alive, self.across_ranks = (first, second, rates), across_ranks
        self.state = State(
            <vec*><size_t>first.ctypes.data, <vec*><size_t>second.ctypes.data, <vec*><size_t>rates.ctypes.data,
            layout.n_units, layout.n_blocks, layout.affine_vectors, n_steps,
            0, 0, 0, 0, metric.isotropic, metric.shared, NULL,
        )
        if across_ranks is not None:
            self.state.owner = <PyObject*>self
        self.rule.state, self.rule.update = &self.state, update
        if metric.shared or across_ranks is not None:
            self.rule.reduce = reduce
        self.capsule = PyCapsule_New(&self.rule, "hbfast.Rule", NULL)

    def penalise(self, penalty):
        self.state.weight_decay, self.state.metric_decay = penalty.weight_decay, penalty.metric_decay
        self.state.sparsity, self.state.sparsity_floor = penalty.sparsity, penalty.SPARSITY_FLOOR

    cdef void sum_over_ranks(self) noexcept:
        # Nothing can be raised through the driver's threads, so the solver raises it after the round.
        try:
            self.across_ranks()
        except BaseException as error:
            self.failure = error
