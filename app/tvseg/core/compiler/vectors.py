"""The Numba types and the LLVM IR of the vectors that `simd` declares."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import do_boundscheck, get_or_insert_function
from numba.extending import lower_builtin, models, register_model, type_callable

from tvseg.core import simd
from tvseg.core.simd import WIDTH

_INT = ir.IntType(32)
_FLOATS, _BITS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.IntType(1), WIDTH)
_FUSED = ("contract",)


class _VectorType(types.Type):
    """The Numba type of a float or boolean vector."""


_FLOAT_VECTOR, _BOOLEAN_VECTOR = _VectorType("float_vector"), _VectorType("boolean_vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        super().__init__(manager, vector_type, _FLOATS if vector_type == _FLOAT_VECTOR else _BITS)


def _register_lowering(
    name: Any, emit: Callable[..., Any], result: Any, *argument_types: Any
) -> None:
    """Register `emit` as the LLVM lowering of `name`, for arguments of `argument_types`."""

    is_operator = name.__module__ != simd.__name__

    def typer(*actual_types: Any) -> Any:
        has_vector = {_FLOAT_VECTOR, _BOOLEAN_VECTOR} & set(actual_types)
        return None if is_operator and not has_vector else result

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = zip(values, signature.args, argument_types, strict=True)
        return emit(
            builder, *(_cast_operand(context, builder, *argument) for argument in arguments)
        )

    typers: list[Any] = [  # Numba reads the typer's signature, and takes no *args.
        lambda: typer(),
        lambda a: typer(a),
        lambda a, b: typer(a, b),
        lambda a, b, c: typer(a, b, c),
        lambda a, b, c, d: typer(a, b, c, d),
    ]
    type_callable(name)(lambda _: typers[len(argument_types)])
    if not is_operator:
        lower_builtin(name, *[types.Any] * len(argument_types))(lower)
    else:
        for pair in (
            (_VectorType, _VectorType),
            (_VectorType, types.Number),
            (types.Number, _VectorType),
        ):
            lower_builtin(name, *pair)(lower)


def _cast_operand(
    context: Any, builder: Any, value: Any, actual_type: Any, expected_type: Any
) -> Any:
    if expected_type is types.Array:
        if (actual_type.dtype, actual_type.layout) != (types.float32, "C"):
            raise TypeError(f"Vectors need a contiguous float32 array, not {actual_type}.")
        return context, context.make_array(actual_type)(context, builder, value)
    if expected_type != _FLOAT_VECTOR or actual_type == _FLOAT_VECTOR:
        return context.cast(builder, value, actual_type, expected_type)
    scalar = context.cast(builder, value, actual_type, types.float32)
    first = builder.insert_element(_FLOATS(None), scalar, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, WIDTH)(None))


def _implement(
    declaration: Any, result: Any, *argument_types: Any
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register an emitter, which takes an IR builder and the arguments, for `declaration`."""

    def register(emit: Callable[..., Any]) -> Callable[..., Any]:
        _register_lowering(declaration, emit, result, *argument_types)
        return emit

    return register


def _call_llvm(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(
        get_or_insert_function(builder.module, function_type, name), arguments, **flags
    )


def _get_address(builder: Any, operand: Any, index: Any) -> Any:
    context, array = operand
    if context.enable_boundscheck:
        for end in index, builder.add(index, index.type(WIDTH - 1)):
            do_boundscheck(context, builder, end, array.nitems)
    return builder.bitcast(builder.gep(array.data, [index]), _FLOATS.as_pointer())


@_implement(simd.broadcast, _FLOAT_VECTOR, _FLOAT_VECTOR)
def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    return scalar


@_implement(simd.get_lane_indices, _FLOAT_VECTOR)
def _emit_get_lane_indices(builder: Any) -> Any:
    return _FLOATS([float(lane) for lane in range(WIDTH)])


@_implement(simd.load, _FLOAT_VECTOR, types.Array, types.intp)
def _emit_load(builder: Any, array: Any, index: Any) -> Any:
    return builder.load(_get_address(builder, array, index), align=4)


@_implement(simd.store, types.none, types.Array, types.intp, _FLOAT_VECTOR)
def _emit_store(builder: Any, array: Any, index: Any, vector: Any) -> None:
    # Without the fence, storing a `where` can become a masked store: ten times slower on AMD CPUs.
    vector = _call_llvm(builder, f"llvm.arithmetic.fence.v{WIDTH}f32", _FLOATS, vector)
    builder.store(vector, _get_address(builder, array, index), align=4)


@_implement(simd.where, _FLOAT_VECTOR, _BOOLEAN_VECTOR, _FLOAT_VECTOR, _FLOAT_VECTOR)
def _emit_where(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    return builder.select(condition, if_true, if_false)


@_implement(simd.reduce_all, types.boolean, _BOOLEAN_VECTOR)
def _emit_reduce_all(builder: Any, condition: Any) -> Any:
    return _call_llvm(builder, f"llvm.vector.reduce.and.v{WIDTH}i1", ir.IntType(1), condition)


@_implement(simd.reduce_sum, types.float32, _FLOAT_VECTOR)
def _emit_reduce_sum(builder: Any, vector: Any) -> Any:
    name, zero = f"llvm.vector.reduce.fadd.v{WIDTH}f32", ir.FloatType()(-0.0)
    return _call_llvm(builder, name, zero.type, zero, vector, fastmath=("reassoc",))


def _define_operators() -> None:
    for name in "add", "sub", "mul":

        def emit_arithmetic(builder: Any, a: Any, b: Any, name: str = name) -> Any:
            return getattr(builder, f"f{name}")(a, b, flags=_FUSED)

        for operator_name in name, f"i{name}":
            _register_lowering(
                getattr(operator, operator_name),
                emit_arithmetic,
                _FLOAT_VECTOR,
                _FLOAT_VECTOR,
                _FLOAT_VECTOR,
            )
    for name, sign in {"lt": "<", "le": "<=", "eq": "=="}.items():

        def emit_comparison(builder: Any, a: Any, b: Any, sign: str = sign) -> Any:
            return builder.fcmp_ordered(sign, a, b)

        _register_lowering(
            getattr(operator, name), emit_comparison, _BOOLEAN_VECTOR, _FLOAT_VECTOR, _FLOAT_VECTOR
        )
    _register_lowering(
        operator.and_, ir.IRBuilder.and_, _BOOLEAN_VECTOR, _BOOLEAN_VECTOR, _BOOLEAN_VECTOR
    )


_define_operators()
