"""A network as Numba functions of one point."""

from types import ModuleType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hbfast.embed import require_network
from hbfast.kernels.driver import Engine
from hbfast.network.model import Network

MAX_JACOBIAN_SIZE = 1 << 15  # it is built on the stack

# Numba never frees machine code, and cannot tell who has linked to it, so what it points to stays too.
_ENGINES: set[Engine] = set()


class JitNetwork(ModuleType):
    """`predict(x, out)`, `jacobian(x, out)` and `predict_with_jacobian(x, y, jacobian)`.

    It is a module so that `@njit` code can look these up on it.
    """

    predict: Any
    jacobian: Any
    predict_with_jacobian: Any


def jit(network: Network) -> JitNetwork:
    """Make functions of one point that `@njit` code can call, inside `prange` too.

    Their scratch is on the stack. A NaN or infinity in x gives NaN. A wrong shape fills the outputs with NaN and,
    outside `prange`, raises ValueError. The network's packed arrays stay alive until the process ends.

    Parameters
    ----------
    network : Network
        Such as a fitted model's `network_`.

    Returns
    -------
    module
        With `predict(x, out)`, `jacobian(x, out)` and `predict_with_jacobian(x, y, jacobian)`, where x,
        a value and a Jacobian have the shapes (n_features,), (n_outputs,) and (n_outputs, n_features).

    Examples
    --------
    >>> net = hbfast.Network([[0.0]], 1.0, [[2.0]], metric="global")
    >>> value = np.empty(1)
    >>> hbfast.jit(net).predict(np.zeros(1), value)
    >>> value
    array([2.])
    """
    n_features, n_outputs = require_network(network).n_features, network.n_outputs
    if n_features * n_outputs > MAX_JACOBIAN_SIZE:
        raise ValueError(f"hbfast.jit takes up to {MAX_JACOBIAN_SIZE} features x outputs. Use Network.predict.")
    engine = network._evaluator.engine("numba", ("point",))
    _ENGINES.add(engine)
    evaluate = _caller(*engine.entry_point())
    report = _reporter(
        f"x must have shape ({n_features},).",
        f"The value must have shape ({n_outputs},).",
        f"The Jacobian must have shape ({n_outputs}, {n_features}).",
    )
    n_entries = n_outputs * n_features

    # Copies on the stack let the arrays have any strides and type. A part that is None is compiled away.
    @numba.njit(forceinline=True)
    def attempt(x: np.ndarray, y: np.ndarray | None, jacobian: np.ndarray | None) -> int:
        """The number, from 1, of an argument of the wrong shape, or 0."""
        wrong = int(x.shape != (n_features,))
        if y is not None and y.shape != (n_outputs,):
            wrong = wrong or 2
        if jacobian is not None and jacobian.shape != (n_outputs, n_features):
            wrong = wrong or 3
        if wrong:
            if y is not None:
                y.fill(np.nan)
            if jacobian is not None:
                jacobian.fill(np.nan)
            return wrong
        point, value, slopes = _stack(n_features), _stack(n_outputs), _stack(n_entries)
        for feature in range(n_features):
            point[feature] = x[feature]
        evaluate(point, value, slopes, jacobian is not None)
        if y is not None:
            for output in range(n_outputs):
                y[output] = value[output]
        if jacobian is not None:
            for output in range(n_outputs):
                for feature in range(n_features):
                    jacobian[output, feature] = slopes[output * n_features + feature]
        return 0

    compiled, in_caller = JitNetwork(f"hbfast.jit({network!r})"), numba.njit(inline="always")
    compiled.predict_with_jacobian = in_caller(lambda x, y, jacobian: report(attempt(x, y, jacobian)))
    compiled.predict = in_caller(lambda x, out: report(attempt(x, out, None)))
    compiled.jacobian = in_caller(lambda x, out: report(attempt(x, None, out)))
    return compiled


def _reporter(*messages: str) -> Any:
    """Raises the message with a number, but not in a `prange` loop: Numba would lose it, and skip the other rows."""

    @intrinsic
    def report(typing: Any, number: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            if "numba_parfor_gufunc" not in builder.function.name:
                for each, message in enumerate(messages, 1):
                    with cgutils.if_unlikely(builder, builder.icmp_signed("==", values[0], values[0].type(each))):
                        context.call_conv.return_user_exc(builder, ValueError, (message,))
            return context.get_dummy_value()

        return types.void(number), generate

    return report


@intrinsic(prefer_literal=True)
def _stack(typing: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, *_: Any) -> Any:
        array = cgutils.alloca_once(builder, ir.ArrayType(ir.DoubleType(), size.literal_value))
        return builder.bitcast(array, ir.DoubleType().as_pointer())

    return types.CPointer(types.float64)(size), generate


def _caller(function_address: int, model_address: int) -> Any:
    @intrinsic
    def evaluate(typing: Any, x: Any, y: Any, jacobian: Any, wanted: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            x, y, jacobian, wanted = values
            # Marked as this process's own, so that Numba refuses to cache a caller on disk.
            function, model = (
                context.add_dynamic_addr(builder, at, "hbfast") for at in (function_address, model_address)
            )
            signature = ir.FunctionType(ir.VoidType(), [model.type, x.type, y.type, jacobian.type])
            arguments = [model, x, y, builder.select(wanted, jacobian, jacobian.type(None))]
            builder.call(builder.bitcast(function, signature.as_pointer()), arguments)
            return context.get_dummy_value()

        return types.void(x, y, jacobian, types.boolean), generate

    return evaluate
