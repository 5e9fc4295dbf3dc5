"""A cache hint for kernels with random access to arrays larger than the CPU cache."""

from typing import Any

from tvseg.core.arrays import Array


def prefetch(vector: Array, index: Any) -> None:
    """Start to load `vector[index]`, and do not wait for it. `compiler.hints` implements it."""
