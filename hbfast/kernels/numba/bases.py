"""Each basis gives G(q), its decay -G'(q) and its curvature G''(q)."""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np
from numba.core.errors import NumbaError

from hbfast.kernels.bases import Basis
from hbfast.kernels.layout import Shape
from hbfast.kernels.numba.vector import (
    Kernel,
    Pointer,
    Vec,
    exp_minus,
    inlined,
    is_null,
    lane_of,
    logarithm,
    maximum,
    minimum,
    root,
    with_lane,
)

Activation = Callable[[Vec, float], tuple[Vec, Vec, Vec]]
MAX_DISTANCE = {"float32": 1e18, "float64": 1e120}
PROBES = np.geomspace(1e-6, 1e6, 241).tolist()


@inlined
def gaussian(q: Vec, max_distance: float) -> tuple[Vec, Vec, Vec]:
    value = exp_minus(q)
    return value, value, value


@inlined
def inverse_multiquadric(q: Vec, max_distance: float) -> tuple[Vec, Vec, Vec]:
    value = 1.0 / root(1.0 + minimum(q, max_distance))
    falloff = value * value
    decay = 0.5 * value * falloff
    return value, decay, 1.5 * decay * falloff


@inlined
def matern52(q: Vec, max_distance: float) -> tuple[Vec, Vec, Vec]:
    near = minimum(q, max_distance)
    r = root(5.0 * near)
    falloff = exp_minus(r)
    return (1.0 + r + 5 / 3 * near) * falloff, 5 / 6 * (1.0 + r) * falloff, 25 / 12 * falloff


@inlined
def wendland(q: Vec, max_distance: float) -> tuple[Vec, Vec, Vec]:
    r = root(minimum(q, max_distance))
    falloff = maximum(1.0 - r, 0.0)
    square = falloff * falloff
    # G'' has a pole at the centre, but always multiplies something of size r^2.
    return square * square * (4.0 * r + 1.0), 10.0 * square * falloff, 15.0 * square / maximum(r, 1e-15)


@inlined
def thin_plate(q: Vec, max_distance: float) -> tuple[Vec, Vec, Vec]:
    near = minimum(q, max_distance)
    apart = maximum(near, 1 / max_distance)
    log_r = 0.5 * logarithm(apart)
    return near * log_r, -0.5 - log_r, 0.5 / apart


@inlined
def cubic(q: Vec, max_distance: float) -> tuple[Vec, Vec, Vec]:
    near = minimum(q, max_distance)
    r = root(near)
    return near * r, -1.5 * r, 0.75 / maximum(r, 1e-15)


@inlined
def multiquadric(q: Vec, max_distance: float) -> tuple[Vec, Vec, Vec]:
    square = 1.0 + minimum(q, max_distance)
    value = root(square)
    decay = -0.5 / value
    return value, decay, 0.5 * decay / square


BUILT_IN = {
    each.__name__: each
    for each in (gaussian, inverse_multiquadric, matern52, wendland, thin_plate, cubic, multiquadric)
}


def compiled_now(basis: Basis) -> Basis:
    """Numba freezes the globals that a function reads, so it is compiled anew once its values have changed."""
    functions = [getattr(function, "py_func", function) for function in (basis.value, basis.derivative)]
    return Basis(*(_compiled(each, tuple(_outcome(each, q) for q in PROBES)) for each in functions))


def _outcome(function: Callable[[float], float], q: float) -> str:
    try:
        with np.errstate(all="ignore"):
            return repr(function(q))
    except Exception:  # compiled code gives infinity or NaN instead, or the compiler says what is wrong
        return "fails"


@cache
def _compiled(function: Callable[[float], float], outcomes: tuple[str, ...]) -> Callable[[float], float]:
    try:
        return numba.njit("float64(float64)", error_model="numpy")(function)
    except (NumbaError, TypeError) as error:
        raise ValueError(f"A Basis needs Python functions of one float that numba.njit compiles. {error}") from error


@cache
def users_own(compiled: Basis, lanes: int) -> Activation:
    value_at, derivative_at = compiled.value, compiled.derivative

    @inlined
    def own(q: Vec, max_distance: float) -> tuple[Vec, Vec, Vec]:
        # Never quite at the centre, where q log q or the slope of a root has no value.
        near = value = decay = maximum(minimum(q, max_distance), 1 / max_distance)
        for lane in range(lanes):
            value = with_lane(value, value_at(lane_of(near, lane)), lane)
            decay = with_lane(decay, -derivative_at(lane_of(near, lane)), lane)
        return value, decay, decay  # no curvature: Network refuses the Hessian

    return own


def activation_of(shape: Shape) -> tuple[Activation, float]:
    function = BUILT_IN[shape.basis] if isinstance(shape.basis, str) else users_own(shape.basis, shape.lanes)
    return function, MAX_DISTANCE[shape.dtype]


def activate(shape: Shape) -> Kernel:
    activation, max_distance = activation_of(shape)

    def kernel(_: Pointer, values: Pointer, decays: Pointer, n_vectors: int) -> None:
        if is_null(decays):
            for i in range(n_vectors):
                values[i] = activation(values[i], max_distance)[0]
        else:
            for i in range(n_vectors):
                values[i], decays[i], _curvature = activation(values[i], max_distance)

    return kernel
