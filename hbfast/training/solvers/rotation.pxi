# Adam along each unit's own axes: those in which the covariance of its gradient is diagonal, as in SOAP
# (Vyas et al. 2024). A unit's centre, factors and weights pull on much the same rows, and steps that ignore
# that zigzag. A few Jacobi rotations in each step keep the axes up to date, so no step waits for a factorisation.
#
# For n parameters, `memory` is [n scales][n first moments][the covariance's lower triangle][n axes of n], with
# the moments along the axes.

cdef enum:
    MAX_AXES = 256

# A smaller share of the summed variances is rounding, and must not be blown up into a whole step.
cdef double ROUNDING = 1e-7


cdef inline void move_along_panel(
    const Step* step, index n, index first_axis, index height, vec* memory, const vec* gradient, vec floor,
    vec* slopes, vec* moves,
) noexcept nogil:
    """Take `height` axes from the gradient to the move at once, while they are in the first-level cache."""
    cdef vec* first = memory + n + first_axis
    cdef const vec* axes = memory + 2 * n + triangle(n) + first_axis * n
    cdef vec* row
    cdef vec along[MAX_PANEL]
    cdef vec keep = splat(1) - step.second_share, share, move
    cdef index i, j
    for i in range(height):
        along[i] = splat(NUDGE)
    for j in range(n):
        for i in range(height):
            along[i] += axes[i * n + j] * gradient[j]
    for i in range(height):
        slopes[first_axis + i] = along[i]
        first[i] += step.first_share * (along[i] - first[i])
        row, share = memory + 2 * n + triangle(first_axis + i), step.second_share * along[i]
        for j in range(first_axis + i + 1):
            row[j] = keep * row[j] + share * slopes[j]
        along[i] = first[i] / root(maximum(row[first_axis + i], floor))
    for j in range(n):
        move = moves[j]
        for i in range(height):
            move += along[i] * axes[i * n + j]
        moves[j] = move


cdef inline void move_along_axes(const Step* step, index n, vec* memory, vec* gradient, vec* parameters) noexcept nogil:
    cdef vec slopes[MAX_AXES]
    cdef vec moves[MAX_AXES]
    cdef vec floor = splat(0)
    cdef index i, panel
    for i in range(n):
        gradient[i] *= memory[i]
        floor += memory[2 * n + triangle(i) + i] + step.second_share * gradient[i] * gradient[i]
        moves[i] = splat(0)
    floor = splat(ROUNDING) * floor + splat(EPSILON * EPSILON)
    for panel in range(n // MAX_PANEL):
        move_along_panel(step, n, panel * MAX_PANEL, MAX_PANEL, memory, gradient, floor, slopes, moves)
    for i in range(n - n % MAX_PANEL, n):
        move_along_panel(step, n, i, 1, memory, gradient, floor, slopes, moves)
    for i in range(n):
        parameters[i] -= step.rate * memory[i] * moves[i]


cdef inline void turn(vec* a, vec* b, vec cosine, vec sine) noexcept nogil:
    a[0], b[0] = cosine * a[0] - sine * b[0], sine * a[0] + cosine * b[0]


cdef inline void turn_pair(index n, vec* memory, index p, index q) noexcept nogil:
    """Turn axes p < q by the smaller angle that leaves them uncorrelated."""
    cdef vec* covariance = memory + 2 * n
    cdef vec* axes = covariance + triangle(n)
    cdef vec* row_p = covariance + triangle(p)
    cdef vec* row_q = covariance + triangle(q)
    cdef vec zero = splat(0), one = splat(1)
    cdef vec scale = one / (maximum(row_p[p] + row_q[q], zero) + splat(EPSILON * EPSILON))
    cdef vec gap = (row_q[q] - row_p[p]) * scale, cross = splat(2) * row_q[p] * scale
    cross = if_less(maximum(cross, -cross), splat(1e-6), zero, cross)  # smaller turns would end in subnormals
    cdef vec length = root(gap * gap + cross * cross) + splat(1e-12)
    cdef vec tangent = cross / (gap + if_less(gap, zero, -length, length))
    cdef vec cosine = one / root(one + tangent * tangent)
    cdef vec sine = tangent * cosine
    cdef index k
    row_p[p] -= tangent * row_q[p]
    row_q[q] += tangent * row_q[p]
    row_q[p] = zero
    for k in range(p):
        turn(row_p + k, row_q + k, cosine, sine)
    for k in range(p + 1, q):
        turn(covariance + triangle(k) + p, row_q + k, cosine, sine)
    for k in range(q + 1, n):
        turn(covariance + triangle(k) + p, covariance + triangle(k) + q, cosine, sine)
    for k in range(n):
        turn(axes + p * n + k, axes + q * n + k, cosine, sine)
    turn(memory + n + p, memory + n + q, cosine, sine)


cdef inline void turn_axes(index n, vec* memory, index n_done, index count) noexcept nogil:
    """The next `count` of an endless cycle through all pairs of axes, by their distance apart."""
    cdef index number, p, q
    for number in range(n_done, n_done + count):
        p = number % n
        q = (p + 1 + number // n % (n // 2)) % n
        turn_pair(n, memory, min(p, q), max(p, q))
