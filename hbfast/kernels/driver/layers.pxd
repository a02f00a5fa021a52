# Rows up through the layers below the last, and gradients down again. A point is a tile of one row.

from hbfast.kernels.contract cimport TILE_ROWS, Layer, index, real
from hbfast.kernels.driver.model cimport Model, real_at


cdef inline index row_bytes(const Model* model) noexcept nogil:
    return model.layers[0].stride * model.itemsize if model.n_layers else 0


cdef inline const Layer* top_layer(const Model* model) noexcept nogil:
    return model.layers + model.n_layers - 1


cdef inline real* forward_layers(const Model* model, real* rows, index n_rows) noexcept nogil:
    """Returns where the first row's u is."""
    cdef index number
    for number in range(model.n_layers):
        model.kernels.layer_forward(model.layers + number, <real*>model.blocks, rows, n_rows)
    return real_at(model, rows, top_layer(model).values_at)


cdef inline real* backward_layers(
    const Model* model, real* rows, index n_rows, real* gradient, bint adds, bint to_inputs
) noexcept nogil:
    """From dH/du in the top layer's `by_values`. Returns where the first row's dH/d(inputs) is, if it goes so far."""
    cdef index number
    for number in range(model.n_layers - 1, -1, -1):
        model.kernels.layer_backward(
            model.layers + number, model.transposed if number or to_inputs else NULL, rows, n_rows, gradient, adds
        )
    return real_at(model, rows, model.layers[0].by_inputs_at)
