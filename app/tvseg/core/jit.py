"""Decorators for Numba kernels.

Kernels release the GIL, and `threads` runs them in parallel: Numba's own `parallel=True` aborts
under concurrent callers. Numba is imported only on a cache miss, since its import would take a
third of a short command's time.
"""

import inspect
from collections.abc import Callable, Hashable
from functools import cached_property, update_wrapper
from typing import Any, cast

import numpy as np

from tvseg.core.kernel_cache import KernelCache
from tvseg.core.machine_code import MachineCode, link_machine_code

SCALAR_TYPES = (int, float, np.number, np.bool_, type(None))


class JitFunction:
    """A function that kernels can call. LLVM inlines it into them."""

    def __init__(self, function: Callable[..., Any], uses_fast_math: bool) -> None:
        self.function, self.uses_fast_math = function, uses_fast_math
        update_wrapper(cast(Any, self), function)

    @property
    def _numba_type_(self) -> Any:
        """Numba reads this attribute when it compiles a caller."""
        from tvseg.core.compiler.pipeline import get_callee_type

        return get_callee_type(self.function, self.uses_fast_math)


class Kernel(JitFunction):
    """A function that Python can call too, with arrays, scalars and tuples of them."""

    def __init__(self, function: Callable[..., Any], uses_fast_math: bool) -> None:
        super().__init__(function, uses_fast_math)
        self.entry_points: dict[Hashable, Callable[..., Any]] = {}

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if keywords or self.function.__defaults__:
            bound = self._parameters.bind(*arguments, **keywords)
            bound.apply_defaults()
            arguments = bound.args
        signature = _describe_types(arguments)
        if not (entry_point := self.entry_points.get(signature)):
            cache = KernelCache(self.function)
            code = cache.load_or_compile(signature, lambda: self._compile(arguments))
            entry_point = self.entry_points[signature] = link_machine_code(code, self.function)
        return entry_point(*arguments)

    @cached_property
    def _parameters(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def _compile(self, arguments: tuple[Any, ...]) -> MachineCode:
        from tvseg.core.compiler.pipeline import compile_kernel

        return compile_kernel(self.function, self.uses_fast_math, arguments)


def _describe_types(values: tuple[Any, ...]) -> tuple[object, ...]:
    """Return everything that determines the Numba types of `values`, with a stable `repr`."""
    types: list[object] = [type(values)]
    for value in values:
        if isinstance(value, np.ndarray):
            flags = value.flags
            layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
            types += value.dtype, value.ndim, layout, flags.writeable
        elif isinstance(value, SCALAR_TYPES):
            types.append(type(value))
        elif isinstance(value, tuple):
            types.append(_describe_types(value))
        else:
            raise TypeError(f"Kernels take arrays, scalars and tuples, not {type(value).__name__}.")
    return tuple(types)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with exact floating-point arithmetic."""
    return cast(Function, Kernel(function, uses_fast_math=False))


def vector_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with fast math: reordered sums, fused multiply-adds and finite values only."""
    return cast(Function, Kernel(function, uses_fast_math=True))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper that only kernels call, with the floating-point rules of each caller."""
    return cast(Function, JitFunction(function, uses_fast_math=False))


def vector_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper that only kernels call, with the fast math of `vector_kernel`."""
    return cast(Function, JitFunction(function, uses_fast_math=True))
