# SOAP (Vyas et al. 2024) for one matrix: Adam along the eigenvectors of G G^T and of G^T G, for its gradient G.
#
# The moments and both covariances are kept along the axes, so a step turns one matrix there and one back.
# `soap_memory.py` owns the arrays.

from libc.math cimport copysign, fabs, sqrt
from libc.string cimport memcpy, memset

cdef enum:
    MAX_SIDE = 256  # that can have axes; `side_of` holds the memory to it
    TURNING_STEPS = 64  # from one turn of the axes to the next; twice as often gains what it costs
    COVARIANCE_STEPS = 4  # from one gradient in the covariances to the next, likewise

# A long momentum, with a little of the latest gradient added as in Nesterov's method, and a short memory for the
# second moment. Beside Adam's usual ones they halve the error of a short run.
cdef double SOAP_MOMENTUM = 0.98, LOOK_AHEAD = 0.05, LOG_SOAP_MEMORY = log(0.9)
# So the momentum outlives a spike's second moment, and one from a column that is rarely filled would throw the
# weights far away. A gradient is cut off at so many times its recent size; at 20, one fit in seven still strayed.
cdef double MAX_SPIKE = 4
cdef double COVARIANCE_SHARE = 0.12

cdef struct Side:
    index size
    Matrix axes  # one in each row, or NULL to keep to the parameters' own
    Matrix columns  # its transpose
    Matrix covariance

cdef struct Soap:
    index n_rows, n_columns
    index part, start, stride  # in the packed parameters
    index first_decayed  # the rows before it are shifts, which go free
    double scale  # of its steps
    Side left, right
    Matrix first, second
    real* work[3]


cdef inline void reflect(index n, index first, const real* normal, Matrix a) noexcept nogil:
    """a -= normal normal^T a, in its rows and columns from `first` on, and perhaps in a few columns before."""
    cdef real along[MAX_SIDE]
    cdef index start = first - first % LANES, i
    a = corner(a, first, start)
    product(1, n - start, n - first, matrix(normal + first, 0), a, zeros(), matrix(along, 0))
    for i in range(ceil_div(n - start, LANES) * LANES):
        along[i] = -along[i]
    product(n - first, n - start, 1, matrix(normal + first, 1), matrix(along, 0), a, a)


cdef void orthonormalise(index n, Matrix a, Matrix normals, Matrix q) noexcept nogil:
    """The Q of a = Q R, by Householder's reflections, which give whole axes even where `a` is singular."""
    cdef real* normal
    cdef double length, scale
    cdef index i, j
    for j in range(n):
        normal, length = entry(normals, j, 0), 0
        for i in range(j, n):
            normal[i] = entry(a, i, j)[0]
            length += normal[i] * normal[i]
        length = sqrt(length)
        scale = 1 / sqrt(length * (length + fabs(normal[j]))) if length > 1e-15 else 0
        normal[j] += copysign(length, normal[j])
        for i in range(j, n):
            normal[i] *= scale
        reflect(n, j, normal, a)
    memset(q.data, 0, n * q.row_stride * sizeof(real))
    for j in range(n - 1, -1, -1):
        entry(q, j, j)[0] = 1
        reflect(n, j, entry(normals, j, 0), q)


cdef Matrix turn_side(const Side* side, real** work) noexcept nogil:
    """One step of orthogonal iteration. Returns the new axes as columns along the old, in `work[0]`."""
    cdef index order[MAX_SIDE]
    cdef Matrix covariance = side.covariance
    cdef index n = side.size, stride = covariance.row_stride, i, j
    cdef Matrix turn = matrix(work[0], stride), a = matrix(work[1], stride)
    cdef double floor, scale
    for i in range(n):  # by falling variance, which they nearly are already
        j = i
        while j and entry(covariance, order[j - 1], order[j - 1])[0] < entry(covariance, i, i)[0]:
            order[j] = order[j - 1]
            j -= 1
        order[j] = i
    floor = 1e-9 * entry(covariance, order[0], order[0])[0] + EPSILON * EPSILON
    memset(a.data, 0, n * stride * sizeof(real))
    for j in range(n):
        scale = 1 / (fabs(entry(covariance, order[j], order[j])[0]) + floor)
        for i in range(n):
            entry(a, i, j)[0] = scale * entry(covariance, order[j], i)[0]
        entry(a, order[j], j)[0] = 1
    orthonormalise(n, a, matrix(work[2], stride), turn)
    product(n, n, n, covariance, turn, zeros(), a)
    product(n, n, n, flipped(turn), a, zeros(), covariance)
    product(n, n, n, flipped(turn), side.axes, zeros(), a)
    memcpy(side.axes.data, a.data, n * stride * sizeof(real))
    transpose(n, n, a.data, stride, side.columns.data, stride)
    return turn


cdef inline void carry_over(const Soap* soap, bint on_left, Matrix turn, Matrix moments) noexcept nogil:
    cdef Matrix turned = matrix(soap.work[1], moments.row_stride)
    if on_left:
        product(soap.n_rows, soap.n_columns, soap.n_rows, flipped(turn), moments, zeros(), turned)
    else:
        product(soap.n_rows, soap.n_columns, soap.n_columns, moments, turn, zeros(), turned)
    memcpy(moments.data, turned.data, soap.n_rows * moments.row_stride * sizeof(real))


cdef void turn_with_moments(Soap* soap, bint on_left) noexcept nogil:
    """The second moments are shared out as if the old axes had been uncorrelated."""
    cdef const Side* side = &soap.left if on_left else &soap.right
    cdef Matrix turn = turn_side(side, soap.work)
    cdef index i
    carry_over(soap, on_left, turn, soap.first)
    for i in range(side.size * turn.row_stride):
        turn.data[i] *= turn.data[i]
    carry_over(soap, on_left, turn, soap.second)


cdef inline void add_to_covariance(
    const Side* side, double tick, index depth, Matrix slopes, real* work
) noexcept nogil:
    """`slopes` has the side's axes as its columns."""
    cdef Matrix covariance = side.covariance, weighted = matrix(work, covariance.row_stride)
    cdef vec* sums = <vec*>covariance.data
    cdef index i
    for i in range(side.size * covariance.row_stride // LANES):
        sums[i] *= splat(1 - tick * COVARIANCE_SHARE)
    for i in range(depth * covariance.row_stride // LANES):
        (<vec*>work)[i] = splat(tick) * (<vec*>slopes.data)[i]
    product(side.size, side.size, depth, flipped(slopes), weighted, covariance, covariance)


cdef void measure_covariances(const Soap* soap, double tick, Matrix slopes) noexcept nogil:
    """`slopes` is in `work[0]`."""
    cdef Matrix across = matrix(soap.work[1], soap.left.covariance.row_stride)
    if soap.right.axes.data != NULL:
        add_to_covariance(&soap.right, tick, soap.n_rows, slopes, soap.work[2])
    if soap.left.axes.data != NULL:
        transpose(soap.n_rows, soap.n_columns, slopes.data, slopes.row_stride, across.data, across.row_stride)
        add_to_covariance(&soap.left, tick, soap.n_columns, across, soap.work[2])


cdef inline void change_axes(Soap* soap, Matrix left, Matrix right) noexcept nogil:
    """work[0] <- left work[0] right, without a factor that is NULL."""
    cdef index n_rows = soap.n_rows, n_columns = soap.n_columns, stride = soap.first.row_stride
    cdef Matrix own = matrix(soap.work[0], stride), spare = matrix(soap.work[1], stride)
    if left.data != NULL:
        product(n_rows, n_columns, n_rows, left, own, zeros(), spare)
        own, spare = spare, own
    if right.data != NULL:
        product(n_rows, n_columns, n_columns, own, right, zeros(), spare)
        own, spare = spare, own
    soap.work[0], soap.work[1] = own.data, spare.data


cdef void move_matrix(
    Soap* soap, const Step* step, index count, double decay, real* parameters, const real* gradient
) noexcept nogil:
    """`count` is the number of this step, from 1, among all that the moments have seen."""
    cdef vec* first = <vec*>soap.first.data
    cdef vec* second = <vec*>soap.second.data
    cdef vec* slopes
    cdef vec slope, limit
    cdef index stride = soap.first.row_stride, row, column, i
    cdef real excess = (<const real*>&step.excess)[0], pull, rate = soap.scale * (<const real*>&step.rate)[0]
    # Early axes are worth turning to at once, however rough.
    cdef bint turns = count % TURNING_STEPS == 0 or count & (count - 1) == 0
    for row in range(soap.n_rows):
        pull = 2 * decay * (row >= soap.first_decayed)
        for column in range(soap.n_columns):
            i = row * soap.stride + column
            soap.work[0][row * stride + column] = excess * (gradient[i] + pull * parameters[i])
    change_axes(soap, soap.left.axes, soap.right.columns)
    if turns or count % COVARIANCE_STEPS == 0:
        measure_covariances(soap, (<const real*>&step.tick)[0], matrix(soap.work[0], stride))
    slopes = <vec*>soap.work[0]
    for i in range(soap.n_rows * stride // LANES):
        limit = splat(MAX_SPIKE) * (root(second[i]) + splat(EPSILON))
        slope = (slopes[i] if count == 1 else maximum(-limit, minimum(limit, slopes[i]))) + splat(NUDGE)
        first[i] += step.first_share * (step.tick * slope - first[i])
        second[i] += step.second_share * (slope * slope - second[i])
        slopes[i] = (first[i] + splat(LOOK_AHEAD) * (step.tick * slope - first[i])) / (root(second[i]) + splat(EPSILON))
    change_axes(soap, soap.left.columns, soap.right.axes)
    for row in range(soap.n_rows):
        for column in range(soap.n_columns):
            parameters[row * soap.stride + column] -= rate * soap.work[0][row * stride + column]
    if turns and soap.left.axes.data != NULL:
        turn_with_moments(soap, True)
    if turns and soap.right.axes.data != NULL:
        turn_with_moments(soap, False)


cdef Matrix matrix_of(array):
    return zeros() if array is None else matrix(<real*><size_t>array.ctypes.data, array.strides[0] // sizeof(real))


cdef Side side_of(dict arrays, str name, index size) except *:
    if f"{name} axes" in arrays and size > MAX_SIDE:
        raise ValueError(f"Expected axes only on a side of at most {MAX_SIDE}.")
    axes, columns, covariance = (arrays.get(f"{name} {part}") for part in ("axes", "columns", "covariance"))
    return Side(size, matrix_of(axes), matrix_of(columns), matrix_of(covariance))


cdef Soap soap_of(own, work) except *:
    """From a `MatrixMemory`."""
    cdef Soap soap
    soap.n_rows, soap.n_columns = own.shape
    soap.part, soap.start, soap.stride = own.part, own.start, own.stride
    soap.first_decayed, soap.scale = own.has_shifts, own.scale
    soap.left, soap.right = side_of(own.arrays, "left", soap.n_rows), side_of(own.arrays, "right", soap.n_columns)
    soap.first, soap.second = matrix_of(own.arrays["first"]), matrix_of(own.arrays["second"])
    for number in range(3):
        soap.work[number] = matrix_of(work[number:]).data
    return soap
