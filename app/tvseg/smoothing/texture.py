"""Attenuating spots and stripes by their size, independently of their contrast.

On a step or a ramp, the median of a pixel and one on either side is the pixel itself. So boundaries
are preserved, and only structures narrower than the spacing are attenuated.
"""

import numpy as np

from tvseg.core.arrays import Floats, Planes
from tvseg.core.jit import inline, kernel

SPACINGS = 8, 4, 2
MEDIAN_RADIUS = sum(SPACINGS)


def attenuate_texture(planes: Planes, fraction: float) -> None:
    """Move the brightness of `planes` by `fraction` towards the median at each of `SPACINGS`.

    `planes` are on 0..1, and are modified in place. Their hue is preserved.
    """
    _, height, width = planes.shape
    brightness, buffers = planes.mean(axis=0), np.empty((2, height, width), np.float32)
    filtered, padded_row = brightness, np.empty(width + 2 * max(SPACINGS), np.float32)
    for index, spacing in enumerate(SPACINGS):
        _blend_with_median(filtered, spacing, np.float32(fraction), padded_row, buffers[index % 2])
        filtered = buffers[index % 2]
    _replace_brightness(planes, brightness, filtered)


@inline
def _compute_median(first: np.float32, second: np.float32, third: np.float32) -> np.float32:
    return min(max(second, min(first, third)), max(first, third))


@kernel
def _blend_with_median(
    plane: Floats, spacing: int, fraction: np.float32, padded_row: Floats, output: Floats
) -> None:
    """Take the vertical median, then the horizontal median of those. The border is replicated."""
    height, width = plane.shape
    left, middle, right = padded_row, padded_row[spacing:], padded_row[2 * spacing :]
    for y in range(height):
        above, below = plane[max(y - spacing, 0)], plane[min(y + spacing, height - 1)]
        row, output_row = plane[y], output[y]
        for x in range(width):
            middle[x] = _compute_median(above[x], row[x], below[x])
        for x in range(spacing):
            left[x], middle[width + x] = middle[0], middle[width - 1]
        for x in range(width):
            median = _compute_median(left[x], middle[x], right[x])
            output_row[x] = row[x] + fraction * (median - row[x])


@kernel
def _replace_brightness(planes: Planes, old: Floats, new: Floats) -> None:
    """Add `new - old` to each plane, and clip the result to 0..1."""
    for band in range(len(planes)):
        for y in range(len(old)):
            row, old_row, new_row = planes[band, y], old[y], new[y]
            for x in range(len(row)):
                shifted = row[x] + (new_row[x] - old_row[x])
                row[x] = _compute_median(np.float32(0), shifted, np.float32(1))
