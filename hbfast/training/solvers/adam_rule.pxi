# Adam's update (Kingma and Ba 2015) with the penalties' gradients, as a Rule for the driver.
# The root of each `_adam_rule_<instruction set>_<float type>` module.

from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport PyObject
from libc.math cimport expm1, log, pow

include "hbfast/kernels/cython/vector.pxi"

from hbfast import tuning

cdef double MOMENTUM = tuning.MOMENTUM, LOG_MEMORY = log(tuning.MEMORY)
cdef double WARM_UP = tuning.WARM_UP, OPEN_WARM_UP_STEPS = tuning.OPEN_WARM_UP_STEPS
cdef double SPARSITY_FLOOR = tuning.SPARSITY_FLOOR
# Added to gradients and to the root of their second moment; keeps an idle unit's moments from going subnormal.
cdef double NUDGE = 1e-16, EPSILON = 1e-10

cdef struct AdamState:
    vec* first
    vec* second
    const vec* rates
    index n_units, n_blocks, affine_vectors, n_steps
    double weight_decay, metric_decay, sparsity, linear_decay
    double age, batch_weight
    bint isotropic, shared
    PyObject* owner


cdef inline vec column_norm(const Shape* shape, const vec* factors, index dim) noexcept nogil:
    cdef vec sum = splat(SPARSITY_FLOOR * SPARSITY_FLOOR), factor
    cdef index row
    for row in range(dim * shape.triangular, shape.n_dims if shape.triangular else 1 + shape.rank):
        factor = factors[factor_at(shape, row, dim)]
        sum += factor * factor
    return root(sum)


cdef inline index factor_at(const Shape* shape, index row, index dim) noexcept nogil:
    return (triangle(row) if shape.triangular else row * shape.n_dims) + dim


cdef inline void add_penalties(const AdamState* state, const Shape* shape, const vec* block, vec* gradient) noexcept nogil:
    """The gradient of `Penalty.evaluate`."""
    cdef const vec* factors = block + shape.n_dims
    cdef vec* by_factors = gradient + shape.n_dims
    cdef vec stiffness
    cdef index i, dim, row
    for i in range(shape.weights_start, shape.shifts_start):
        gradient[i] += splat(2 * state.weight_decay) * block[i]
    for dim in range(shape.n_dims):
        stiffness = splat(2 * state.metric_decay)
        if state.sparsity:
            stiffness += splat(state.sparsity) / column_norm(shape, factors, dim)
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


cdef void reduce(void* address, const Shape* shape, vec* gradient) noexcept nogil:
    cdef AdamState* state = <AdamState*>address
    cdef index i, block
    cdef vec sum
    if state.owner != NULL:
        with gil:
            (<AdamRule>state.owner).sum_over_parts()
    if state.shared:
        for i in range(shape.n_dims, shape.weights_start):
            sum = splat(0)
            for block in range(state.n_blocks):
                sum += gradient[block * shape.block_size + i]
            sum = splat(total(sum) / state.n_units)
            for block in range(state.n_blocks):
                gradient[block * shape.block_size + i] = sum


cdef inline double rate_at(const AdamState* state, index step, double age) noexcept nogil:
    """A short warm-up, then a straight line down to zero, or level if the number of steps is open."""
    if state.n_steps == 0:
        return min(1.0, age / OPEN_WARM_UP_STEPS)
    cdef double progress = (step + 1.0) / (state.n_steps + 1.0)
    return min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))


cdef void update(
    void* address, const Shape* shape, index step, index block, vec* parameters, vec* gradient
) noexcept nogil:
    """The moments are weighted means of past steps, and so need no correction for starting at zero.

    A light batch pushes less, and counts as only that part of a step. Otherwise a run of them would shrink the
    second moment until they pushed as hard as any.
    """
    cdef const AdamState* state = <AdamState*>address
    cdef index start = block * shape.block_size, count = state.affine_vectors, i
    cdef vec* first = state.first + start
    cdef vec* second = state.second + start
    cdef double tick = min(state.batch_weight, 1.0), age = state.age + (step + 1) * tick
    cdef vec first_share = splat((1 - MOMENTUM) / (1 - pow(MOMENTUM, min(max(age, 1.0), 400.0))))
    cdef vec second_share = splat(expm1(LOG_MEMORY * tick) / expm1(LOG_MEMORY * age))
    cdef vec excess = splat(state.batch_weight / tick), rate = splat(rate_at(state, step, age)), slope
    if block < state.n_blocks:
        count = shape.shifts_start
        add_penalties(state, shape, parameters, gradient)
        if state.isotropic:
            tie_dimensions(gradient + shape.n_dims, shape.n_dims)
    else:
        for i in range(shape.n_outputs, count * LANES):  # the linear term
            (<real*>gradient)[i] += 2 * state.linear_decay * (<real*>parameters)[i]
    for i in range(count):
        slope = excess * gradient[i] + splat(NUDGE)
        first[i] += first_share * (splat(tick) * slope - first[i])
        second[i] += second_share * (slope * slope - second[i])
        parameters[i] -= rate * state.rates[start + i] * first[i] / (root(second[i]) + splat(EPSILON))


cdef class AdamRule:
    """`first`, `second` and `rates` are packed like the parameters, and the moments are `age` steps old.

    `add_parts()`, unless None, adds other parts' gradients to this one's.
    """

    cdef AdamState state
    cdef Rule rule
    cdef object kept_alive, add_parts
    cdef readonly object capsule, failure

    def __init__(self, layout, metric, first, second, rates, n_steps, age, batch_weight, add_parts):
        self.kept_alive, self.add_parts = (first, second, rates), add_parts
        self.state = AdamState(
            <vec*><size_t>first.ctypes.data, <vec*><size_t>second.ctypes.data, <vec*><size_t>rates.ctypes.data,
            layout.n_units, layout.n_blocks, layout.affine_vectors, n_steps,
            0, 0, 0, 0, age, batch_weight, metric.isotropic, metric.shared, NULL,
        )
        if add_parts is not None:
            self.state.owner = <PyObject*>self
        self.rule.state, self.rule.update = &self.state, update
        if metric.shared or add_parts is not None:
            self.rule.reduce = reduce
        self.capsule = PyCapsule_New(&self.rule, "hbfast.Rule", NULL)

    def penalise(self, penalty):
        self.state.weight_decay, self.state.metric_decay = penalty.weight_decay, penalty.metric_decay
        self.state.sparsity, self.state.linear_decay = penalty.sparsity, penalty.linear_decay

    cdef void sum_over_parts(self) noexcept:
        # Nothing can be raised through the driver's threads, so the solver raises it after the round.
        try:
            self.add_parts()
        except BaseException as error:
            self.failure = error
