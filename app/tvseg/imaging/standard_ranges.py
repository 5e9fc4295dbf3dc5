"""Recognising the ranges that cameras and converters give to high-bit-depth values."""

from math import log10

import numpy as np

from tvseg.core.arrays import Array

Range = tuple[float, float]

STANDARD_RANGES: list[Range] = [
    (0, 1),
    (-1, 1),
    (0, 255),
    (-128, 127),
    (0, 1023),
    (0, 4095),
    (0, 10000),
    (0, 16383),
    (0, 65535),
    (-32768, 32767),
]
MIN_FILLED_FRACTION = 0.8
MIN_INTEGER_LEVELS, MIN_FLOAT_LEVELS = 9, 32
"""Fewer distinct values than these may lie on the grid of 8-bit levels by chance."""

LEVEL_TOLERANCE = 0.04
PROBE_COUNT = 4096


def find_8_bit_range(sample: Array, low: float, high: float, dtype: np.dtype) -> Range | None:
    """Return the range on whose 256 levels the values lie, if they were converted from 8 bits."""
    if len(np.unique(sample[:: len(sample) // PROBE_COUNT + 1].clip(low, high))) > 256 + 2:
        return None  # Most images have too many levels even in a part of the sample.
    levels = np.unique(sample[(sample >= low) & (sample <= high)])
    is_float = dtype.kind == "f"
    if not (MIN_FLOAT_LEVELS if is_float else MIN_INTEGER_LEVELS) <= len(levels) <= 256:
        return None
    for start, span in _list_float_grids(levels) if is_float else _list_integer_grids(low, high):
        indices = (levels - start) * 255 / span
        nearest = np.rint(indices)
        is_on_grid = np.abs(indices - nearest).max() < LEVEL_TOLERANCE
        if is_on_grid and np.diff(nearest).all() and nearest[0] >= 0 and nearest[-1] <= 255:
            return start, start + span
    return None


def _list_integer_grids(low: float, high: float) -> list[Range]:
    """Return the (start, span) of 8-bit values scaled or bit-shifted to each standard range."""
    return [
        (start, span)
        for start, stop in _list_standard_ranges(low, high)
        for span in (stop - start, (stop - start + 1) * 255 / 256)
        if span != 255
    ]


def _list_float_grids(levels: Array) -> list[Range]:
    """Return the (start, span) of unsigned, centred and signed 8-bit values in any unit."""
    gaps = np.diff(levels)
    if gaps.min() * 256 < (extent := levels[-1] - levels[0]):
        return []
    step_count = np.rint(gaps / gaps.min()).sum()
    step = extent / step_count
    is_decimal = abs(log10(step) - round(log10(step))) < 1e-3
    if is_decimal and step_count < MIN_FILLED_FRACTION * 255:
        return []  # Counts, or measurements rounded to a decimal place.
    return [(-zero_index * step, 255 * step) for zero_index in (0, 127.5, 128)]


def round_range(low: float, high: float, dtype: np.dtype) -> Range:
    """Return a standard range that integers nearly fill, or else `low`..`high` itself."""
    if low == high:
        return next(iter(_list_standard_ranges(low, high)), (low, low + abs(low)))
    for start, stop in [] if dtype.kind == "f" else _list_standard_ranges(low, high):
        if high - low >= MIN_FILLED_FRACTION * (stop - start):
            return start, stop
    return low, high


def _list_standard_ranges(low: float, high: float) -> list[Range]:
    return [(start, stop) for start, stop in STANDARD_RANGES if start <= low and high <= stop]
