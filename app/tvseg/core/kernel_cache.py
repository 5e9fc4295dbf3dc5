"""The on-disk cache of compiled kernels.

Numba's own cache checks only the kernel's file, so it runs stale code after an edit to an inlined
function, and it raises on a corrupt entry or a full disk. Here each entry is one file with a
checksum, and any invalid entry is a cache miss.
"""

import os
import pickle
import sys
from collections.abc import Callable, Hashable
from contextlib import ExitStack, suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from tvseg.core.machine_code import MachineCode, get_numba_directory
from tvseg.core.source_hash import PACKAGE_DIRECTORY, hash_sources

CACHE_VARIABLE = "NUMBA_CACHE_DIR"
CHECKSUM_SIZE = sha256().digest_size
COMPILER_VARIABLES = ("BOUNDSCHECK", "CPU_FEATURES", "CPU_NAME", "ENABLE_AVX", "OPT")
"""The NUMBA_* variables that change the machine code."""


class KernelCache:
    """The entries of one function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._py_func = function

    def load_or_compile(
        self, signature: Hashable, compile_code: Callable[[], MachineCode]
    ) -> MachineCode:
        """Return the entry for `signature`. Of concurrent processes, only one compiles it."""
        path = self._get_entry_path(signature, _describe_target())
        if code := self._read_entry(path):
            return code
        from filelock import FileLock

        with ExitStack() as stack:
            with suppress(OSError):  # An unusable cache: every process compiles for itself.
                stack.enter_context(FileLock(path.with_suffix(".lock")))
            if not (code := self._read_entry(path)):
                self._write_entry(path, code := compile_code())
        return code

    def set_marker(self, value: bool) -> bool:
        """Store a `value` that expires as the kernels do. Return whether the cache is writable."""
        path = self._get_entry_path("marker", _describe_target())
        self._write_entry(path, value)
        return self._read_entry(path) is not None

    def get_marker(self) -> bool:
        return bool(self._read_entry(self._get_entry_path("marker", _describe_target())))

    def _write_entry(self, path: Path, content: object) -> None:
        payload = pickle.dumps(content)
        with suppress(OSError):  # A partial entry fails its checksum.
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self._compute_checksum(payload) + payload)

    def _read_entry(self, path: Path) -> Any:
        with suppress(OSError):
            entry = path.read_bytes()
            checksum, payload = entry[:CHECKSUM_SIZE], entry[CHECKSUM_SIZE:]
            if checksum == self._compute_checksum(payload):
                return pickle.loads(payload)
        return None

    def _get_entry_path(self, signature: Hashable, target: str) -> Path:
        """Return one path for each `signature` and `target`, which is reused across edits."""
        name = f"{self._py_func.__module__}.{self._py_func.__name__}"
        suffix = sha256(repr((signature, target)).encode()).hexdigest()[:16]
        return _get_cache_directory() / f"{name}.{suffix}.kernel"

    def _compute_checksum(self, payload: bytes) -> bytes:
        """Hash `payload` with the compiler's version, the package and the function's own file."""
        source = Path(self._py_func.__code__.co_filename).read_bytes()
        return sha256(_hash_inputs() + source + payload).digest()


@cache
def _get_cache_directory() -> Path:
    if directory := os.environ.get(CACHE_VARIABLE):
        return Path(directory)
    if not os.access(PACKAGE_DIRECTORY, os.W_OK):
        from platformdirs import user_cache_path

        installation = sha256(os.fsencode(PACKAGE_DIRECTORY)).hexdigest()[:16]
        with suppress(RuntimeError):  # The user has no home directory.
            return user_cache_path("tvseg") / installation
    return PACKAGE_DIRECTORY / "__pycache__"


@cache
def _describe_target() -> str:
    """Return the interpreter, the CPU and the compiler's settings."""
    from llvmlite import binding

    variables = [os.environ.get(f"NUMBA_{name}") for name in COMPILER_VARIABLES]
    cpu = binding.get_host_cpu_name(), binding.get_host_cpu_features()
    return repr((sys.implementation.cache_tag, binding.get_process_triple(), cpu, variables))


@cache
def _hash_inputs() -> bytes:
    return (get_numba_directory() / "_version.py").read_bytes() + hash_sources().encode()
