from libc.math cimport NAN

cdef struct Activation:
    vec value  # G(q)
    vec decay  # -G'(q)
    vec curvature  # G''(q)


cdef inline Activation activation(index basis, vec q) noexcept nogil:
    cdef Activation result
    cdef vec one = splat(1), r, falloff, log_r
    if basis == GAUSSIAN:
        result.value = exp_minus(q)
        result.decay = result.value
        result.curvature = result.value
        return result
    q = minimum(q, splat(MAX_DISTANCE))
    if basis == INVERSE_MULTIQUADRIC:
        result.value = one / root(one + q)
        falloff = result.value * result.value
        result.decay = splat(0.5) * result.value * falloff
        result.curvature = splat(1.5) * result.decay * falloff
    elif basis == MATERN52:
        r = root(splat(5) * q)
        falloff = exp_minus(r)
        result.value = (one + r + splat(5.0 / 3.0) * q) * falloff
        result.decay = splat(5.0 / 6.0) * (one + r) * falloff
        result.curvature = splat(25.0 / 12.0) * falloff
    elif basis == WENDLAND:
        r = root(q)
        falloff = maximum(one - r, splat(0))
        result.value = (falloff * falloff) * (falloff * falloff) * (splat(4) * r + one)
        result.decay = splat(10) * (falloff * falloff) * falloff
        # G'' has a pole at the centre, but always multiplies something of size r^2.
        result.curvature = splat(15) * (falloff * falloff) / maximum(r, splat(1e-15))
    elif basis == THIN_PLATE:
        log_r = splat(0.5) * logarithm(maximum(q, splat(MIN_DISTANCE)))
        result.value = q * log_r
        result.decay = splat(-0.5) - log_r
        result.curvature = splat(0.5) / maximum(q, splat(MIN_DISTANCE))
    elif basis == CUBIC:
        r = root(q)
        result.value = q * r
        result.decay = splat(-1.5) * r
        result.curvature = splat(0.75) / maximum(r, splat(1e-15))
    elif basis == MULTIQUADRIC:
        result.value = root(one + q)
        result.decay = splat(-0.5) / result.value
        result.curvature = splat(0.5) * result.decay / (one + q)
    else:
        result.value = result.decay = result.curvature = splat(NAN)
    return result


cdef inline void activate_with(index basis, vec* values, vec* decays, index n_vectors) noexcept nogil:
    cdef Activation result
    cdef index i
    if decays == NULL:
        for i in range(n_vectors):
            values[i] = activation(basis, values[i]).value
    else:
        for i in range(n_vectors):
            result = activation(basis, values[i])
            values[i] = result.value
            decays[i] = result.decay


cdef void activate(const Shape* shape, vec* values, vec* decays, index n_vectors) noexcept nogil:
    if shape.basis_code == GAUSSIAN:
        activate_with(GAUSSIAN, values, decays, n_vectors)
    elif shape.basis_code == INVERSE_MULTIQUADRIC:
        activate_with(INVERSE_MULTIQUADRIC, values, decays, n_vectors)
    elif shape.basis_code == MATERN52:
        activate_with(MATERN52, values, decays, n_vectors)
    elif shape.basis_code == WENDLAND:
        activate_with(WENDLAND, values, decays, n_vectors)
    elif shape.basis_code == THIN_PLATE:
        activate_with(THIN_PLATE, values, decays, n_vectors)
    elif shape.basis_code == CUBIC:
        activate_with(CUBIC, values, decays, n_vectors)
    elif shape.basis_code == MULTIQUADRIC:
        activate_with(MULTIQUADRIC, values, decays, n_vectors)
    else:
        activate_with(shape.basis_code, values, decays, n_vectors)
