"""Estimating the range of high-bit-depth values that corresponds to 0..255 in an 8-bit image.

The estimate depends on the values alone, so that a file and its array give the same result. For
floats it is proportional to them, so that their unit does not matter.
"""

from functools import lru_cache
from math import ceil, sqrt

import cv2
import numpy as np

from tvseg.core.arrays import Array, Mask
from tvseg.core.decoded_image import Scaling
from tvseg.core.quantiles import compute_quantile
from tvseg.imaging.standard_ranges import Range, find_8_bit_range, round_range

SAMPLE_COUNT, COLOUR_SAMPLE_COUNT = 65_536, 8192
TAIL_PERCENT = 0.5

NOISE_SPAN = 10
"""Pure noise spans about 5.5 times the median difference between adjacent pixels."""

SPARSE_SPAN = 30
"""The same for the extremes, beyond which they are objects on a noisy background."""

FILL_VALUE_GAP = 2
"""A single value this many spans from all the others is a fill value, such as -9999."""

MIN_COLOUR_SPAN = 0.25
"""Three bands share a range only if each that holds a signal spans this fraction of it."""

MAX_MAGNITUDE = 1e300
"""Values are clipped to this, so that their differences are finite."""

BLOCK_PIXEL_COUNT = 1 << 16


def estimate_scaling(pixels: Array, valid: Mask | None, is_rgb: bool = False) -> Scaling:
    """Estimate a range for each band of (height, width, bands) `pixels`.

    If `is_rgb`, the first three bands share a range where they can, which preserves hues.
    """
    band_count = pixels.shape[2]
    low, high, from_8_bit = np.zeros(band_count), np.ones(band_count), np.zeros(band_count, bool)
    rows, columns = sample_coordinates(pixels.shape[:2], valid, SAMPLE_COUNT)
    if not len(rows):
        return Scaling(low, high, from_8_bit)
    has_pair = columns > 0 if valid is None else (columns > 0) & valid[rows, columns - 1]
    # Each sampled pixel is paired with its left neighbour, or with itself if it has none.
    offsets, flat = rows * pixels.shape[1] + columns, pixels.reshape(-1, band_count)
    sample, left = (
        convert_to_float64(flat.take(each, 0)) for each in (offsets, offsets - has_pair)
    )

    def estimate_range(bands: slice) -> None:
        values, neighbours = sample[:, bands], left[:, bands]
        used = _find_bulk_range(values, np.abs(values - neighbours).compress(has_pair, 0))
        used = used or _find_sparse_range(pixels[..., bands], valid, compute_quantile(values, 0.5))
        grid = find_8_bit_range(values, *used, pixels.dtype)
        if not grid:
            used = _exclude_fill_value(values, neighbours, *used)
        low[bands], high[bands] = grid or round_range(*used, pixels.dtype)
        from_8_bit[bands] = grid is not None

    first_separate = 0
    if is_rgb:
        estimate_range(slice(0, 3))
        step = ceil(len(sample) / COLOUR_SAMPLE_COUNT)
        values, differences = (
            sample[::step],
            np.abs(sample[::step] - left[::step])[has_pair[::step]],
        )
        signals = (_find_bulk_range(values[:, band], differences[:, band]) for band in range(3))
        min_span = MIN_COLOUR_SPAN * (high[0] - low[0])
        if from_8_bit[0] or all(used[1] - used[0] >= min_span for used in signals if used):
            first_separate = 3
    for band in range(first_separate, band_count):
        estimate_range(slice(band, band + 1))
    return Scaling(low, high, from_8_bit)


def sample_coordinates(
    shape: tuple[int, ...], valid: Mask | None, max_count: int
) -> tuple[Array, Array]:
    """Return the rows and columns of up to `max_count` evenly distributed valid pixels."""
    offsets = None if valid is None else np.flatnonzero(valid)
    count = shape[0] * shape[1] if offsets is None else len(offsets)
    indices = _sample_indices(count, max_count)
    return np.divmod(indices if offsets is None else offsets[indices], shape[1])


@lru_cache(maxsize=4)
def _sample_indices(count: int, max_count: int) -> Array:
    """Return up to `max_count` indices below `count`. The result is shared: do not modify it."""
    indices = np.arange(min(count, max_count))
    if count <= max_count:
        return indices
    # A stride of the golden ratio aliases with no stripe or grid.
    return np.sort(indices * ceil(count * (sqrt(5) - 1) / 2) % count + indices % 7) % count


def convert_to_float64(values: Array) -> Array:
    return values.astype(np.float64).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)


def _find_bulk_range(sample: Array, differences: Array) -> Range | None:
    """Return the range without far outliers, or None if the bulk of `sample` is only noise."""
    values = np.sort(sample, axis=None)
    fractions = np.array([TAIL_PERCENT, 100 - TAIL_PERCENT]) / 100
    low, high = values[np.rint(fractions * (len(values) - 1)).astype(int)]
    span = high - low
    if span <= NOISE_SPAN * (compute_quantile(differences, 0.5) if differences.size else 0):
        return None
    start, stop = values.searchsorted(low - span), values.searchsorted(high + span, "right")
    return values[start], values[stop - 1]


def _exclude_fill_value(sample: Array, neighbours: Array, low: float, high: float) -> Range:
    """Narrow `low`..`high` if one end is an undeclared nodata value, however many pixels it has."""
    for fill_value in low, high:
        is_data = (sample != fill_value) & (neighbours != fill_value)
        if not 0 < np.count_nonzero(is_data) < (1 - TAIL_PERCENT / 100) * sample.size:
            continue
        data = sample[is_data]
        differences = np.abs(data - neighbours[is_data])
        used = _find_bulk_range(data, differences)
        if not used and np.ptp(data) > SPARSE_SPAN * compute_quantile(differences, 0.5):
            used = data.min(), data.max()
        if used and max(used[0] - fill_value, fill_value - used[1]) > FILL_VALUE_GAP * np.ptp(used):
            return used
    return low, high


def _find_sparse_range(pixels: Array, valid: Mask | None, background: float) -> Range:
    """Return the range of a few small objects on a uniform background, without hot pixels."""
    step = max(1, BLOCK_PIXEL_COUNT // pixels.shape[1])  # Row blocks bound the float64 copies.
    blocks = [
        (band, top) for band in np.moveaxis(pixels, 2, 0) for top in range(0, len(pixels), step)
    ]
    extremes = []
    for band, top in blocks:
        halo = min(top, 1)
        rows = slice(top - halo, top + step + 1)
        offsets = convert_to_float64(band[rows]) - background
        if valid is not None:
            offsets[~valid[rows]] = 0
        # OpenCV filters float32. A power of two brings any unit into its range without rounding.
        exponent = int(np.frexp(max(offsets.max(), -offsets.min()))[1])
        filtered = cv2.medianBlur(np.ldexp(offsets, -exponent).astype(np.float32), 3)
        filtered = filtered[halo : halo + step]
        extremes += np.ldexp([float(filtered.min()), float(filtered.max())], exponent).tolist()
    margin = 2 * (max(extremes) - min(extremes)) or np.inf
    low, high = np.add(background, [min(extremes) - margin, max(extremes) + margin])
    minimum = maximum = background
    for band, top in blocks:
        rows = slice(top, top + step)
        is_inlier = (band[rows] >= low) & (band[rows] <= high) & (valid is None or valid[rows])
        inliers = convert_to_float64(band[rows][is_inlier])
        minimum, maximum = inliers.min(initial=minimum), inliers.max(initial=maximum)
    return minimum, maximum
