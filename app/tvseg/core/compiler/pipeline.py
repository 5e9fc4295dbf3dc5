"""From a Python function to an object file.

Numba would optimise each helper and generate its machine code, and then do both again in every
caller. Here functions are only translated to LLVM IR, and each kernel is optimised once.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from llvmlite.binding import parse_assembly
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime.nrt import rtsys
from numba.core.targetconfig import ConfigStack

from tvseg.core.compiler import hints, vectors  # noqa: F401  They register the intrinsics.
from tvseg.core.machine_code import ENTRY_SYMBOL, ENVIRONMENT_SYMBOL, MachineCode

FAST_MATH_FLAGS = {"reassoc", "contract", "arcp", "nsz", "nnan", "ninf"}
REFERENCE_COUNTERS = "NRT_incref", "NRT_decref"


class _IrLibrary(JITCodeLibrary):
    """Holds linked LLVM IR, which it neither optimises nor compiles."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _IrCodegen(JITCPUCodegen):
    _library_class = _IrLibrary

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _IrCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _get_codegen().create_library(function.__name__)
        return super().compile_extra(function)


@cache
def _get_codegen() -> Any:
    return _IrCodegen("tvseg")


def get_callee_type(function: Callable[..., Any], uses_fast_math: bool) -> Any:
    """Return the type of `function` in the caller being compiled, whose fast math it inherits."""
    caller_flags = ConfigStack.top_or_none()
    inherits_fast_math = bool(caller_flags and caller_flags.fastmath)
    return _get_dispatcher(function, uses_fast_math or inherits_fast_math)._numba_type_


@cache
def _get_dispatcher(function: Callable[..., Any], uses_fast_math: bool) -> Any:
    """Return the Numba object that translates `function` for each combination of argument types."""
    without_wrappers: Any = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(
        function,
        pipeline_class=_IrCompiler,
        error_model="numpy",  # A zero test before each division would block vectorising.
        fastmath=uses_fast_math and FAST_MATH_FLAGS,
        forceinline=True,
        **without_wrappers,
    )


@global_compiler_lock  # type: ignore[untyped-decorator]
def compile_kernel(
    function: Callable[..., Any], uses_fast_math: bool, arguments: tuple[Any, ...]
) -> MachineCode:
    """Compile `function` for the types of `arguments`."""
    dispatcher = _get_dispatcher(function, uses_fast_math)
    types = tuple(map(numba.typeof, arguments))
    dispatcher.compile(types)
    result = dispatcher.overloads[types]
    module = _link_entry_point(result)
    _optimise_module(module)
    if any(value.name.startswith("numba.dynamic.globals") for value in module.global_variables):
        raise TypeError(f"{function.__name__} reads a large global array. Pass it as an argument.")
    symbols = (*module.functions, *module.global_variables)
    return MachineCode(
        _get_codegen()._tm.emit_object(module),
        [symbol.name for symbol in symbols if symbol.is_declaration],
        list(result.environment.consts),
    )


def _link_entry_point(result: Any) -> Any:
    """Return an LLVM module with the function of `result`, and only its CPython wrapper public."""
    context, description = result.target_context, result.fndesc
    library = _get_codegen().create_library(description.qualname)
    with context.push_code_library(library):
        context.create_cpython_wrapper(
            library, description, result.environment, result.call_helper, release_gil=True
        )
    library.add_linking_library(rtsys.library)
    library.finalize()
    module, body = library._final_module, result.library._get_module_for_linking().clone()
    if not _needs_reference_counts(result, body):
        body.link_in(_parse_empty_reference_counts(body))
        for name in REFERENCE_COUNTERS:
            body.get_function(name).linkage = "internal"
    module.link_in(body)
    public_names = {
        description.llvm_cpython_wrapper_name: ENTRY_SYMBOL,
        description.env_name: ENVIRONMENT_SYMBOL,
    }
    for symbol in *module.functions, *module.global_variables:
        if symbol.name in public_names:
            symbol.name, symbol.linkage = public_names[symbol.name], "external"
        elif not symbol.is_declaration and symbol.linkage.name != "private":
            symbol.linkage = "internal"
    for attribute in "noinline", "optnone":  # The wrapper only converts arguments.
        module.get_function(ENTRY_SYMBOL).add_function_attribute(attribute)
    return module


def _needs_reference_counts(result: Any, body: Any) -> bool:
    """Return whether a kernel allocates or returns an array. Its caller owns all other arrays."""
    result_model = result.target_context.data_model_manager[result.signature.return_type]
    allocates = any(
        re.match("NRT_.*(alloc|new)", function.name, re.I) for function in body.functions
    )
    return allocates or result_model.contains_nrt_meminfo()


def _parse_empty_reference_counts(body: Any) -> Any:
    """Return a module that overrides the atomic counting, which each slice would otherwise do."""
    definitions = (
        f"define void @{name}(ptr) alwaysinline {{ ret void }}" for name in REFERENCE_COUNTERS
    )
    module = parse_assembly("\n".join(definitions))
    module.data_layout, module.triple = body.data_layout, body.triple
    return module


def _optimise_module(module: Any) -> None:
    """Inline, and remove the reference counts that would block vectorising. Then optimise."""
    codegen = _get_codegen()
    builder = codegen._pass_builder(opt=0)
    passes = builder.getModulePassManager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_refprune_pass()
    passes.run(module, builder)
    passes, builder = codegen._module_pass_manager()
    passes.run(module, builder)
