# The root of each `_kernels_<instruction set>_<float type>` module.
#
# A helper that takes `height` or `width` is inlined with a constant for it, so that its loops unroll
# and its small arrays live in registers. That is all the `if height == ...` ladders are for.

from cpython.pycapsule cimport PyCapsule_New

from hbfast.kernels.contract import require_current

include "vector.pxi"
include "products.pxi"
include "distances.pxi"
include "bases.pxi"
include "combine.pxi"
include "backward.pxi"
include "inputs.pxi"
include "point.pxi"
include "jacobians.pxi"
include "rows.pxi"
include "losses.pxi"
include "units.pxi"
include "layers.pxi"

require_current(__name__, CONTRACT_CHECKSUM)

cdef Kernels table = Kernels(
    distances=distances, activate=activate, combine=combine, backward=backward, point=point, hessian=hessian,
    jacobians=jacobians, jacobians_backward=jacobians_backward, input_gradient=input_gradient,
    affine_input_gradient=affine_input_gradient, unload=unload, keep_lowest=keep_lowest, tally=tally, load=load,
    affine=affine, affine_backward=affine_backward, add_lanes=add_lanes, jacobian_loss=jacobian_loss, prepare=prepare,
    add=add, gradient=gradient, extent=extent, load_rows=load_rows, transpose=transpose, layer_forward=layer_forward,
    layer_backward=layer_backward, prepare_layer=prepare_layer,
)
KERNELS = PyCapsule_New(&table, "hbfast.Kernels", NULL)
