"""Evaluate a network from Cython without the GIL. Build with include_path=[hbfast.get_include()]."""

cimport hbfast


def tabulate(network, const double[:, ::1] X, double[:, ::1] values, double[:, :, ::1] jacobians):
    cdef hbfast.Surrogate net = hbfast.surrogate(network)
    cdef Py_ssize_t row
    features_fit = X.shape[1] == jacobians.shape[2] == net.n_features
    if not (features_fit and values.shape[1] == jacobians.shape[1] == net.n_outputs):
        raise ValueError("The arrays do not have the network's sizes.")
    with nogil:
        for row in range(X.shape[0]):
            hbfast.predict_with_jacobian(&net, &X[row, 0], &values[row, 0], &jacobians[row, 0, 0])
