"""Halving an image's resolution, and doubling it again with sharp region boundaries."""

import cv2
import numpy as np

from tvseg.core.arrays import Labels, Planes
from tvseg.core.jit import kernel
from tvseg.core.threads import map_row_blocks

COLOUR_TOLERANCE = 0.03
"""Colour distances well below this, for values on 0..1, leave the choice to the position."""


def pad_to_even_size(planes: Planes) -> Planes:
    """Repeat the last row and column of (bands, height, width) `planes` if their count is odd."""
    padding = [(0, 0), *((0, length % 2) for length in planes.shape[1:])]
    return np.pad(planes, padding, "edge") if any(after for _, after in padding) else planes


def downsample_planes(planes: Planes) -> Planes:
    """Return the mean of each 2x2 block. The height and the width must be even."""
    return _resize_planes(planes, planes.shape[1] // 2, planes.shape[2] // 2)


def upsample_regions(values: Planes, labels: Labels, small: Planes, large: Planes) -> Planes:
    """Interpolate `values` at twice their resolution, but never between two of their `labels`.

    `small` is `downsample_planes(large)`, and has the shape of `values`. A pixel between regions
    takes the value of the neighbour in `small` that best matches its colour in `large`.
    """
    result = _resize_planes(values, *large.shape[1:])

    def sharpen_rows(top: int, bottom: int) -> None:
        _sharpen_boundaries(values, labels, small, large, top, bottom, result)

    map_row_blocks(sharpen_rows, *large.shape[1:])
    return result


def _resize_planes(planes: Planes, height: int, width: int) -> Planes:
    result = np.empty((len(planes), height, width), np.float32)
    for plane, target in zip(planes, result, strict=True):
        cv2.resize(plane, (width, height), target)
    return result


@kernel
def _sharpen_boundaries(
    values: Planes,
    labels: Labels,
    small: Planes,
    large: Planes,
    top: int,
    bottom: int,
    result: Planes,
) -> None:
    height, width = labels.shape
    for y in range(top, bottom):
        rows = max(y - 1, 0) // 2, min((y + 1) // 2, height - 1)
        upper, lower = labels[rows[0]], labels[rows[1]]
        for x in range(2 * width):
            left, right = max(x - 1, 0) >> 1, min((x + 1) >> 1, width - 1)
            if upper[left] == upper[right] == lower[left] == lower[right]:
                continue
            best_cost, best_row, best_column = np.inf, 0, 0
            for row in rows:
                for column in (left, right):
                    cost = COLOUR_TOLERANCE**2
                    for band in range(len(small)):
                        cost += (small[band, row, column] - large[band, y, x]) ** 2
                    cost *= 1 + (row != y // 2) + (column != x // 2)
                    if cost < best_cost:
                        best_cost, best_row, best_column = cost, row, column
            for band in range(len(values)):
                result[band, y, x] = values[band, best_row, best_column]
