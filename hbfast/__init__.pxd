# Evaluating a network from Cython, without the GIL. See docs/embedding.md.

ctypedef void (*PointFunction)(const void*, const double*, double*, double*) noexcept nogil

ctypedef struct Surrogate:
    PointFunction evaluate
    const void* model
    Py_ssize_t n_features
    Py_ssize_t n_outputs


cdef inline Surrogate surrogate(network) except *:
    """A view of a `hbfast.Network`. It is valid, on any thread, while you hold a reference to the network."""
    from hbfast.embed.cython import entry_point

    cdef size_t function, model
    function, model, n_features, n_outputs = entry_point(network)
    return Surrogate(<PointFunction>function, <const void*>model, n_features, n_outputs)


cdef inline void predict(const Surrogate* net, const double* x, double* y) noexcept nogil:
    """x has n_features values and y has n_outputs. A NaN or infinity in x gives NaN."""
    net.evaluate(net.model, x, y, NULL)


cdef inline void predict_with_jacobian(
    const Surrogate* net, const double* x, double* y, double* jacobian
) noexcept nogil:
    """`jacobian` is n_outputs x n_features, row by row."""
    net.evaluate(net.model, x, y, jacobian)
