"""Flushing subnormal floats to zero. Intel CPUs compute with them up to 40 times more slowly."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tvseg.core.jit import kernel

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
FLUSH_BITS = 0x8040
"""The flush-to-zero and denormals-are-zero bits of x86's MXCSR register."""


@contextmanager
def flush_subnormals() -> Iterator[None]:
    """Treat subnormal operands and results as zero within the block, in the calling thread only.

    A thread that is started within the block inherits the mode, so start none there.
    """
    previous = _set_flush_bits(FLUSH_BITS) if IS_X86 else 0
    try:
        yield
    finally:
        if IS_X86:
            _set_flush_bits(previous)


@kernel
def _set_flush_bits(bits: int) -> int:
    """Set MXCSR's `FLUSH_BITS` to `bits`, and return their previous value."""
    return exchange_flush_bits(bits)


def exchange_flush_bits(bits: int) -> Any:
    """The instructions of `_set_flush_bits`. `compiler.hints` implements them."""
