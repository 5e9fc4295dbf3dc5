"""The values that mark nodata and opacity, for readers and writers alike."""

from functools import reduce

import numpy as np

from tvseg.core.arrays import Array, Mask

NODATA_CHUNK = b"tEXt", b"nodata\x000"
"""Marks label 0 as masked in our label PNGs. With tRNS, other readers would add an alpha band."""


def get_dtype_max(dtype: np.dtype) -> float:
    """Return the value of full brightness or full opacity: 1 for floats."""
    return np.iinfo(dtype).max if dtype.kind in "iu" else 1


def find_nodata(pixels: Array, nodata: float) -> Mask:
    """Return where (height, width, bands) `pixels` have the value `nodata` in any band.

    In an 8-bit image, every band must have it: one band of a dark or bright pixel may be 0 or 255.
    """
    with np.errstate(over="ignore"):
        matches = pixels == nodata
    return ~any_band(~matches) if pixels.itemsize == 1 else any_band(matches)


def any_band(flags: Mask) -> Mask:
    """Return `flags.any(axis=2)`, which NumPy is slow at when there are few bands."""
    return reduce(np.logical_or, np.moveaxis(flags, 2, 0))
