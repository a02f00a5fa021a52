# The root of each `_kernels_<instruction set>_<float type>` module.
#
# A helper that takes `height` or `width` is inlined with a constant for it, so that its loops unroll
# and its small arrays live in registers. That is all the `if height == ...` ladders are for.

include "vector.pxi"
include "distances.pxi"
include "bases.pxi"
include "combine.pxi"
include "backward.pxi"
include "point.pxi"
include "rows.pxi"
include "losses.pxi"
include "units.pxi"

ADDRESSES = {
    "distances": <size_t>distances,
    "activate": <size_t>activate,
    "combine": <size_t>combine,
    "backward": <size_t>backward,
    "point": <size_t>point,
    "hessian": <size_t>hessian,
    "keep_lowest": <size_t>keep_lowest,
    "load": <size_t>load,
    "affine": <size_t>affine,
    "affine_backward": <size_t>affine_backward,
    "loss": <size_t>loss,
    "prepare": <size_t>prepare,
    "add": <size_t>add,
    "gradient": <size_t>gradient,
    "extent": <size_t>extent,
}
