# Adam's update (Kingma and Ba 2015) with the penalties' gradients, as a Rule for the driver. Units may take it
# along their own axes (`rotation.pxi`), and the layers below them take it along their matrices' (`soap.pxi`).
# The root of each `_adam_rule_<instruction set>_<float type>` module.

from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport PyObject
from libc.math cimport expm1, log, pow

include "hbfast/kernels/cython/vector.pxi"
include "hbfast/kernels/cython/products.pxi"

from hbfast import tuning
from hbfast.kernels.contract import SHAPE_FIELDS
from hbfast.kernels.layout import aligned_zeros

cdef double MOMENTUM = tuning.MOMENTUM, LOG_MEMORY = log(tuning.MEMORY)
cdef double WARM_UP = tuning.WARM_UP, OPEN_WARM_UP_STEPS = tuning.OPEN_WARM_UP_STEPS
cdef double SPARSITY_FLOOR = tuning.SPARSITY_FLOOR
# Added to gradients and to the root of their second moment; keeps an idle unit's moments from going subnormal.
cdef double NUDGE = 1e-16, EPSILON = 1e-10

cdef struct AdamState:
    vec* memory  # `unit_vectors` for each block, then the affine part's
    index unit_vectors
    index n_units, n_blocks, affine_vectors, n_steps
    index n_rotations  # of each unit's axes in a step, or 0 to keep to the parameters' own
    void* soaps  # `n_soaps` of Soap, in the order of their parts
    index n_soaps, n_earlier_steps
    double weight_decay, metric_decay, sparsity, linear_decay, layer_decay
    double age, batch_weight, rate, layer_rate
    bint isotropic, shared
    PyObject* owner

cdef struct Step:
    vec rate
    vec first_share, second_share  # of this gradient in the moments
    vec tick, excess  # the batch's weight is their product


cdef inline vec column_norm(const Shape* shape, const vec* factors, index dim) noexcept nogil:
    cdef vec sum = splat(SPARSITY_FLOOR * SPARSITY_FLOOR), factor
    cdef index row
    for row in range(dim * shape.triangular, shape.n_dims if shape.triangular else 1 + shape.rank):
        factor = factors[factor_at(shape, row, dim)]
        sum += factor * factor
    return root(sum)


cdef inline index factor_at(const Shape* shape, index row, index dim) noexcept nogil:
    return (triangle(row) if shape.triangular else row * shape.n_dims) + dim


cdef inline void penalise_weights(
    const AdamState* state, const Shape* shape, const vec* block, vec* gradient
) noexcept nogil:
    """This and the next add the gradient of `Penalty.evaluate`."""
    cdef index i
    for i in range(shape.weights_start, shape.shifts_start):
        gradient[i] += splat(2 * state.weight_decay) * block[i]


cdef inline void penalise_factors(
    const AdamState* state, const Shape* shape, const vec* block, vec* gradient
) noexcept nogil:
    cdef const vec* factors = block + shape.n_dims
    cdef vec* by_factors = gradient + shape.n_dims
    cdef vec shrinkage
    cdef index dim, row
    for dim in range(shape.n_dims):
        shrinkage = splat(2 * state.metric_decay)
        if state.sparsity:
            shrinkage += splat(state.sparsity) / column_norm(shape, factors, dim)
        for row in range(dim * shape.triangular, shape.n_dims if shape.triangular else 1 + shape.rank):
            by_factors[factor_at(shape, row, dim)] += shrinkage * factors[factor_at(shape, row, dim)]


cdef inline void tie_dimensions(vec* by_factors, index n_dims) noexcept nogil:
    """Copies of one parameter get one gradient, their mean, and so stay equal."""
    cdef vec sum = splat(0)
    cdef index dim
    for dim in range(n_dims):
        sum += by_factors[dim]
    for dim in range(n_dims):
        by_factors[dim] = sum / splat(n_dims)


cdef inline void sum_over_ranks(const AdamState* state) noexcept nogil:
    if state.owner != NULL:
        with gil:
            (<AdamRule>state.owner).sum_over_parts()


cdef void reduce(void* address, const Shape* shape, index _, vec* gradient) noexcept nogil:
    cdef AdamState* state = <AdamState*>address
    cdef index i, block
    cdef vec sum
    sum_over_ranks(state)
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


cdef inline Step step_at(const AdamState* state, index step, bint of_layer) noexcept nogil:
    """The moments are weighted means of past steps, and so need no correction for starting at zero.

    A light batch pushes less, and counts as only that part of a step. Otherwise a run of them would shrink the
    second moment until they pushed as hard as any.
    """
    cdef double tick = min(state.batch_weight, 1.0), age = state.age + (step + 1) * tick
    cdef double share = rate_at(state, step, age)
    cdef double momentum = SOAP_MOMENTUM if of_layer else MOMENTUM
    cdef double log_memory = LOG_SOAP_MEMORY if of_layer else LOG_MEMORY
    cdef Step result
    # A layer's long momentum takes longer to settle, so its rate falls sooner.
    result.rate = splat(state.layer_rate * share * sqrt(share) if of_layer else state.rate * share)
    result.tick, result.excess = splat(tick), splat(state.batch_weight / tick)
    result.first_share = splat((1 - momentum) / (1 - pow(momentum, min(max(age, 1.0), 1000.0))))
    result.second_share = splat(expm1(log_memory * tick) / expm1(log_memory * age))
    return result


cdef inline void move_each(
    const Step* step, index start, index stop, index count, vec* memory, const vec* gradient, vec* parameters
) noexcept nogil:
    """`memory` is [scales, first moments, second moments], each of `count`."""
    cdef vec* first = memory + count
    cdef vec* second = first + count
    cdef vec slope
    cdef index i
    for i in range(start, stop):
        slope = step.excess * gradient[i] + splat(NUDGE)
        first[i] += step.first_share * (step.tick * slope - first[i])
        second[i] += step.second_share * (slope * slope - second[i])
        parameters[i] -= step.rate * memory[i] * first[i] / (root(second[i]) + splat(EPSILON))


include "hbfast/training/solvers/rotation.pxi"
include "hbfast/training/solvers/soap.pxi"


cdef inline bint update_matrices(
    const AdamState* state, index number, index part, real* parameters, const real* gradient
) noexcept nogil:
    """Returns whether the part has any."""
    cdef Soap* soap
    cdef Step step
    cdef double decay = state.linear_decay if part == state.n_blocks else state.layer_decay
    cdef bint found = False
    cdef index i
    for i in range(state.n_soaps):
        soap = <Soap*>state.soaps + i
        if soap.part == part:
            step, found = step_at(state, number, True), True
            move_matrix(
                soap, &step, state.n_earlier_steps + number + 1, decay, parameters + soap.start, gradient + soap.start
            )
    return found


cdef void update(
    void* address, const Shape* shape, index number, index part, vec* parameters, vec* gradient
) noexcept nogil:
    cdef const AdamState* state = <AdamState*>address
    if update_matrices(state, number, part, <real*>parameters, <real*>gradient):
        return
    cdef vec* memory = state.memory + part * state.unit_vectors
    cdef Step step = step_at(state, number, False)
    cdef index i
    if part == state.n_blocks:
        for i in range(shape.n_outputs, state.affine_vectors * LANES):  # the linear term
            (<real*>gradient)[i] += 2 * state.linear_decay * (<real*>parameters)[i]
        move_each(&step, 0, state.affine_vectors, state.affine_vectors, memory, gradient, parameters)
        return
    penalise_weights(state, shape, parameters, gradient)
    penalise_factors(state, shape, parameters, gradient)
    if state.isotropic:
        tie_dimensions(gradient + shape.n_dims, shape.n_dims)
    if state.n_rotations:
        move_along_axes(&step, shape.shifts_start, memory, gradient, parameters)
        turn_axes(shape.shifts_start, memory, number * state.n_rotations, state.n_rotations)
    else:
        move_each(&step, 0, shape.shifts_start, shape.shifts_start, memory, gradient, parameters)


cdef class AdamRule:
    """`memory` is an `AdamMemory` and `soap_memory` a `SoapMemory`. Their moments have seen `n_earlier_steps`, which
    by their weights come to `age`.

    `add_parts()`, unless None, adds other parts' gradients to this one's.
    """

    cdef AdamState state
    cdef Rule rule
    cdef object kept_alive, add_parts
    cdef readonly object capsule, failure

    def __init__(self, layout, metric, memory, soap_memory, n_steps, n_earlier_steps, age, batch_weight, add_parts):
        if memory.n_rotations and not 1 < layout.shape.shifts_start <= MAX_AXES:
            raise ValueError(f"Expected at most {MAX_AXES} parameters in a unit whose axes turn.")
        works = [soap_memory.work(own) for own in soap_memory.matrices]
        soaps = bytearray(len(works) * sizeof(Soap))
        for number, work in enumerate(works):
            (<Soap*><char*>soaps)[number] = soap_of(soap_memory.matrices[number], work)
        self.kept_alive, self.add_parts = (memory.packed, soap_memory, works, soaps), add_parts
        self.state = AdamState(
            <vec*><size_t>memory.packed.ctypes.data, memory.unit_vectors,
            layout.n_units, layout.n_blocks, layout.affine_vectors, n_steps, memory.n_rotations,
            <char*>soaps, len(works), n_earlier_steps,
            0, 0, 0, 0, 0, age, batch_weight, 0, 0, metric.isotropic, metric.shared, NULL,
        )
        if add_parts is not None:
            self.state.owner = <PyObject*>self
        self.rule.state, self.rule.update = &self.state, update
        if metric.shared or add_parts is not None:
            self.rule.reduce = reduce
        self.capsule = PyCapsule_New(&self.rule, "hbfast.Rule", NULL)

    def steer(self, rate, layer_rate, penalty):
        """Set the peak rates and the penalty for the steps to come."""
        self.state.rate, self.state.layer_rate, self.state.layer_decay = rate, layer_rate, penalty.layer_decay
        self.state.weight_decay, self.state.metric_decay = penalty.weight_decay, penalty.metric_decay
        self.state.sparsity, self.state.linear_decay = penalty.sparsity, penalty.linear_decay

    cdef void sum_over_parts(self) noexcept:
        # Nothing can be raised through the driver's threads, so the solver raises it after the round.
        try:
            self.add_parts()
        except BaseException as error:
            self.failure = error


include "hbfast/training/solvers/tied.pxi"
