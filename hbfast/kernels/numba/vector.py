"""A SIMD register as a Numba type. + - * / act on all lanes, and splat a scalar operand."""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, overload, register_model, type_callable

from hbfast.kernels.layout import Shape

# Names for annotations; Numba infers the real types.
Vec: TypeAlias = Any
Pointer: TypeAlias = Any
Kernel: TypeAlias = Callable[..., None]
Function = TypeVar("Function", bound=Callable[..., Any])

ROWS = 4  # rows in a register tile
MAX_PANEL = 4
JIT_OPTIONS = {"error_model": "numpy", "_nrt": False}

# As in vector.h: (mantissa bits, cut-off, Chebyshev fit of (2^f - 1) / f with the highest power first).
EXP_CONSTANTS = {
    32: (23, 44.0, (0.0013381302537320797, 0.009666368515385448, 0.05550381013796457, 0.2402234903802036,
                    0.6931471805599453)),
    64: (52, 350.0, (4.4549605981865186e-10, 7.072585949269223e-09, 1.0178062445845774e-07, 1.321544258792169e-06,
                     1.525273382983612e-05, 0.0001540353044173605, 0.0013333558146416936, 0.009618129107606888,
                     0.0555041086648216, 0.24022650695910097, 0.6931471805599453)),
}  # fmt: skip
# Likewise, of (log((1 + s) / (1 - s)) - 2 s) / s^3 in s^2.
LOG_TERMS = {
    32: (0.29580046168312196, 0.3998877843365144, 0.6666668504478588),
    64: (0.14616576421644387, 0.15331711346672997, 0.18182889433757515, 0.22222211130560726, 0.28571428626001427,
         0.3999999999989945, 0.666666666666667),
}  # fmt: skip


class Vector(types.Type):
    def __init__(self, real: types.Float, lanes: int) -> None:
        self.real, self.lanes = real, lanes
        super().__init__(f"Vector({real}, {lanes})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.real).get_value_type(), vector.lanes))


def inlined(function: Function) -> Function:
    """A kernel's helper: compiled for the constants it is called with, so that its loops unroll."""
    options = JIT_OPTIONS | {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    overload(function, jit_options=options, prefer_literal=True, strict=False)(lambda *arguments: function)
    return function


def panels(shape: Shape, count: int) -> tuple[int, int, int]:
    """Cut `count` into register tiles: their height, where the whole ones end, and the height of the rest."""
    height = shape.cython_build().BUILT_PANEL
    return height, count - count % height, count % height


def _lanes(context: Any, builder: Any, value: Any, given: types.Type, vector: Vector) -> Any:
    if given == vector:
        return value
    scalar = context.cast(builder, value, given, vector.real)
    empty = context.get_value_type(vector)(ir.Undefined)
    first = builder.insert_element(empty, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, vector.lanes)(None))


def _lanewise(emit: Callable[..., Any], *operands: types.Type) -> Any:
    """An intrinsic's signature and code, for operands of which at least one is a vector."""
    vector = next(operand for operand in operands if isinstance(operand, Vector))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_lanes(context, builder, value, given, vector) for value, given in pairs))

    return vector(*operands), generate


def _define_operator(instruction: str, *operators: Callable[..., Any]) -> None:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, instruction)(left, right, flags=("contract",))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _lanewise(emit, *signature.args)[1](context, builder, signature, values)

    def infer(left: Any, right: Any) -> Vector | None:
        return next((operand for operand in (left, right) if isinstance(operand, Vector)), None)

    for python_operator in operators:
        type_callable(python_operator)(lambda context: infer)
        for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(python_operator, *operands)(lower)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul)
_define_operator("fdiv", operator.truediv)


@intrinsic
def at(typing: Any, pointer: Any, offset: Any) -> Any:
    """pointer + offset"""
    return pointer(pointer, types.intp), lambda context, builder, _, values: builder.gep(values[0], [values[1]])


@intrinsic
def is_null(typing: Any, pointer: Any) -> Any:
    return types.boolean(pointer), lambda context, builder, _, values: cgutils.is_null(builder, values[0])


@intrinsic
def zero(typing: Any, like: Any) -> Any:
    """A vector of zeros, of the type that `like` points to."""
    return like.dtype(like), lambda context, *_: context.get_constant_null(like.dtype)


@intrinsic
def registers(typing: Any, like: Any) -> Any:
    """A local array for one register tile of what `like` points to."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        tile = cgutils.alloca_once(builder, ir.ArrayType(context.get_value_type(like.dtype), MAX_PANEL * ROWS))
        return builder.bitcast(tile, context.get_value_type(like))

    return like(like), generate


def _if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@intrinsic
def minimum(typing: Any, left: Any, right: Any) -> Any:
    return _lanewise(lambda builder, a, b: _if_less(builder, a, b, a, b), left, right)


@intrinsic
def maximum(typing: Any, left: Any, right: Any) -> Any:
    return _lanewise(lambda builder, a, b: _if_less(builder, b, a, a, b), left, right)


@intrinsic
def root(typing: Any, vector: Any) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        name = f"llvm.sqrt.v{vector.lanes}f{vector.real.bitwidth}"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(value.type, [value.type]), name)
        return builder.call(function, [value])

    return _lanewise(emit, vector)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        value, count = values[0], vector.lanes
        while count := count // 2:
            picks = (ir.VectorType(cgutils.int32_t, count)(list(range(start, start + count))) for start in (0, count))
            value = builder.fadd(*[builder.shuffle_vector(value, value, pick) for pick in picks])
        return builder.extract_element(value, cgutils.int32_t(0))

    return vector.real(vector), generate


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=("contract",)), c, flags=("contract",))


def _polynomial(builder: Any, terms: tuple[float, ...], x: Any) -> Any:
    value, *others = (x.type([term] * x.type.count) for term in terms)
    for term in others:
        value = _multiply_add(builder, value, x, term)
    return value


@intrinsic
def exp_minus(typing: Any, vector: Any) -> Any:
    """exp(-q) for q >= 0, and exactly 0 from the cut-off on; see vector.h."""
    mantissa_bits, cutoff, terms = EXP_CONSTANTS[vector.real.bitwidth]

    def emit(builder: Any, q: Any) -> Any:
        def splat(value: float) -> Any:
            return q.type([value] * vector.lanes)

        bits = ir.VectorType(ir.IntType(vector.real.bitwidth), vector.lanes)
        minus_log2e, rounder = splat(-math.log2(math.e)), splat(1.5 * 2.0**mantissa_bits)
        rounded = _multiply_add(builder, q, minus_log2e, rounder)
        fraction = _multiply_add(builder, q, minus_log2e, builder.fsub(rounder, rounded))
        power = _polynomial(builder, (*terms, 1.0), fraction)
        exponent = builder.shl(builder.bitcast(rounded, bits), bits([mantissa_bits] * vector.lanes))
        scaled = builder.bitcast(builder.add(builder.bitcast(power, bits), exponent), q.type)
        return _if_less(builder, q, splat(cutoff), scaled, splat(0.0))

    return _lanewise(emit, vector)


@intrinsic
def logarithm(typing: Any, vector: Any) -> Any:
    """log(q) for a normal q > 0; see vector.h."""
    width = vector.real.bitwidth
    mantissa_bits, bits = EXP_CONSTANTS[width][0], ir.VectorType(ir.IntType(width), vector.lanes)

    def emit(builder: Any, q: Any) -> Any:
        def splat(value: float) -> Any:
            return q.type([value] * vector.lanes)

        shift = bits([mantissa_bits] * vector.lanes)
        given, one, lowest, counter = (
            builder.bitcast(each, bits) for each in (q, splat(1.0), splat(0.5**0.5), splat(2.0**mantissa_bits))
        )
        biased = builder.lshr(builder.add(given, builder.sub(one, lowest)), shift)
        counted, bias = (builder.bitcast(builder.add(counter, n), q.type) for n in (biased, builder.lshr(one, shift)))
        m = builder.bitcast(builder.add(builder.sub(given, builder.shl(biased, shift)), one), q.type)
        s = builder.fdiv(builder.fsub(m, splat(1.0)), builder.fadd(m, splat(1.0)))
        log_m = builder.fmul(s, _polynomial(builder, (*LOG_TERMS[width], 2.0), builder.fmul(s, s)))
        return _multiply_add(builder, builder.fsub(counted, bias), splat(math.log(2)), log_m)

    return _lanewise(emit, vector)


@intrinsic
def lane_of(typing: Any, vector: Any, lane: Any) -> Any:
    return vector.real(vector, types.intp), lambda context, builder, _, values: builder.extract_element(*values)


@intrinsic
def with_lane(typing: Any, vector: Any, value: Any, lane: Any) -> Any:
    return vector(vector, vector.real, types.intp), lambda context, builder, _, values: builder.insert_element(*values)


@inlined
def triangle(n: int) -> int:
    return n * (n + 1) >> 1
