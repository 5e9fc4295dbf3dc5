"""Links a compiled kernel into this process, with llvmlite and Numba's C runtime alone.

Importing the `numba` package would load its whole compiler. This module and `compiler` depend on
Numba's internals, so pyproject.toml bounds its version.
"""

import ctypes
import pickle
import sys
from collections.abc import Callable
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

ENTRY_SYMBOL, ENVIRONMENT_SYMBOL = "tvseg_entry", "tvseg_environment"

_library_numbers = count()
_link_lock = Lock()


class MachineCode(NamedTuple):
    object_file: bytes
    """Defines `ENTRY_SYMBOL`, a CPython function, and the pointer `ENVIRONMENT_SYMBOL`."""

    imported_symbols: list[str]

    constants: list[Any]
    """The Python objects that the function reads from its environment, such as result dtypes."""


def link_machine_code(code: MachineCode, function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `code`, which was compiled from `function`, as a built-in function."""
    from llvmlite.binding import JITLibraryBuilder

    with _link_lock:
        builder = JITLibraryBuilder().add_object_img(code.object_file).add_current_process()
        addresses = _get_runtime_addresses()
        for name in addresses.keys() & code.imported_symbols:
            builder.import_symbol(name, addresses[name])
        builder.export_symbol(ENTRY_SYMBOL).export_symbol(ENVIRONMENT_SYMBOL)
        library = builder.link(_get_linker(), f"kernel{next(_library_numbers)}")
        library.detach()  # Never unload it: another thread may be running it at exit.
        runtime = _load_extension("numba._dynfunc")
    environment = runtime.Environment(function.__globals__)
    environment.consts.extend(code.constants)
    ctypes.c_void_p.from_address(library[ENVIRONMENT_SYMBOL]).value = id(environment)
    address = library[ENTRY_SYMBOL]
    return runtime.make_function(runtime, function.__name__, "", address, environment, library)


@cache
def get_numba_directory() -> Path:
    spec: Any = find_spec("numba")
    return Path(spec.origin).parent


@cache
def _get_linker() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.create_lljit_compiler()


@cache
def _get_runtime_addresses() -> dict[str, int]:
    """Return the address of each of Numba's C functions, by the name that compiled code uses."""
    allocator = _load_extension("numba.core.runtime._nrt_python")
    allocator.memsys_use_cpython_allocator()  # As Numba does, which lets tracemalloc see it.
    addresses = {
        name if name.startswith("_") else f"NRT_{name}": address
        for name, address in allocator.c_helpers.items()
    }
    for module_name in "numba._helperlib", "numba._dynfunc":
        helpers = _load_extension(module_name).c_helpers
        addresses |= {f"numba_{name}": address for name, address in helpers.items()}
    return addresses | {"numba_unpickle": ctypes.cast(_unpickle, ctypes.c_void_p).value or 0}


@ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)  # type: ignore[untyped-decorator]
def _unpickle(address: int, size: int, _checksum: int) -> Any:
    """Load a constant, such as the class of a result. Numba's function would import Numba."""
    return pickle.loads(ctypes.string_at(address, size))


@cache
def _load_extension(name: str) -> Any:
    """Return the C extension `name` of Numba, without importing the packages that contain it."""
    if name in sys.modules:
        return sys.modules[name]
    directory = get_numba_directory().joinpath(*name.split(".")[1:-1])
    spec: Any = PathFinder.find_spec(name, [str(directory)])
    module = module_from_spec(spec)
    sys.modules.pop(name, None)  # A later `import numba` must bind it to its package.
    return module
