"""Explicit SIMD vectors of sixteen float32 lanes, for use inside kernels.

Numba vectorises only long inner loops. The windows of the clustering methods are a few pixels
wide, so their kernels use explicit vectors, which LLVM maps to the CPU's registers.
`+`, `-` and `*` work lane by lane, and broadcast a scalar operand. `<`, `<=` and `==` give
boolean vectors, which `&` combines. Indices are checked only under NUMBA_BOUNDSCHECK.
This module only declares the functions on vectors: `compiler.vectors` implements them.
"""

from typing import Any

import numpy as np

from tvseg.core.arrays import Floats

WIDTH = 16

Vector = Any
"""Exists only inside kernels."""


def allocate_aligned(rows: int, columns: int, is_zeroed: bool = True) -> Floats:
    """Return an array aligned to a cache line: a load that spans two lines is 50% slower."""
    buffer = (np.zeros if is_zeroed else np.empty)(rows * columns + WIDTH, np.float32)
    start = -buffer.ctypes.data // buffer.itemsize % WIDTH
    return buffer[start : start + rows * columns].reshape(rows, columns)


def broadcast(scalar: Any) -> Vector:
    """Return a vector with `scalar` in every lane."""


def get_lane_indices() -> Vector:
    """Return the vector 0, 1, ..., WIDTH - 1."""


def load(array: Any, index: Any) -> Vector:
    """Return `array.flat[index : index + WIDTH]` of a contiguous float32 array."""


def store(array: Any, index: Any, vector: Vector) -> None:
    """Assign `vector` to `array.flat[index : index + WIDTH]` of a contiguous float32 array."""


def where(condition: Vector, if_true: Vector, if_false: Vector) -> Vector:
    """Select lane by lane, as `np.where` does."""


def reduce_all(condition: Vector) -> Any:
    """Return whether `condition` holds in every lane."""


def reduce_sum(vector: Vector) -> Any:
    """Return the float32 sum of the lanes, in any order."""
