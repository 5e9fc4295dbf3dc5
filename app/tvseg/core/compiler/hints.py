"""The LLVM IR of `prefetch` and of `exchange_flush_bits`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from tvseg.core.prefetch import prefetch
from tvseg.core.subnormals import FLUSH_BITS, exchange_flush_bits

READ, HIGH_LOCALITY, DATA_CACHE = 0, 3, 1

type_callable(prefetch)(lambda _: lambda vector, index: types.none)
type_callable(exchange_flush_bits)(lambda _: lambda bits: types.int32)


def _emit_prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector_type, index_type = signature.args
    vector = context.make_array(vector_type)(context, builder, values[0])
    index = context.cast(builder, values[1], index_type, types.intp)
    address = cgutils.get_item_pointer(context, builder, vector_type, vector, [index])
    hints = [cgutils.int32_t(hint) for hint in (READ, HIGH_LOCALITY, DATA_CACHE)]
    function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] + [cgutils.int32_t] * 3)
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), *hints])
    return context.get_dummy_value()


def _emit_flush_bits_exchange(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    word = cgutils.int32_t
    bits = context.cast(builder, values[0], signature.args[0], types.int32)
    register = cgutils.alloca_once(builder, word)
    function_type = ir.FunctionType(ir.VoidType(), [register.type])
    store, load = (
        cgutils.get_or_insert_function(builder.module, function_type, f"llvm.x86.sse.{name}")
        for name in ("stmxcsr", "ldmxcsr")
    )
    builder.call(store, [register])
    value = builder.load(register)
    builder.store(builder.or_(builder.and_(value, word(~FLUSH_BITS)), bits), register)
    builder.call(load, [register])
    return builder.and_(value, word(FLUSH_BITS))


lower_builtin(prefetch, types.Array, types.Integer)(_emit_prefetch)
lower_builtin(exchange_flush_bits, types.Integer)(_emit_flush_bits_exchange)
