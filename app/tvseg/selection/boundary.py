"""From a mask at the working resolution to the pixels of the image."""

from math import ceil

import cv2
import numpy as np

from tvseg.core.arrays import Array, Floats, Ints, Mask
from tvseg.core.jit import inline, kernel
from tvseg.selection.geometry import Box

BLUR_SIGMA = 1.2
"""Of the mask, in cells, or in image pixels if those are larger."""

BLUR_RADIUS = 4
"""That of OpenCV's Gaussian kernel, in units of sigma."""

SAMPLE_RADIUS = 4
"""The colours of the two sides are sampled up to this many cells from a boundary cell."""

PRIOR_WEIGHT = 0.95
"""Of the mask, against a weight of up to 1 for the colour of a pixel."""

NOISE_WEIGHT, NOISE_FLOOR = 1.0, 30.0
SATURATION = 0.98


def write_mask(
    source: Mask, is_updated: Mask, window: Box, limit: Box, guide: Array, target: Mask
) -> None:
    """Upsample `source`, a grid of cells over `window`, into `target` where `is_updated`.

    No pixel outside `limit` is written. A pixel near the boundary takes the side whose local
    colour in `guide`, the (height, width, 3) uint8 image, is closer to its own.
    """
    if not (updated := Box.from_mask(is_updated)).area:
        return
    sigma = BLUR_SIGMA * max(1, source.shape[0] / window.shape[0])
    sides, prior = source * np.float32(2) - np.float32(1), np.zeros(source.shape, np.float32)
    margin = SAMPLE_RADIUS + ceil(BLUR_RADIUS * sigma)
    cells = updated.pad(margin).intersect(Box.from_shape(source.shape)).slices
    prior[cells] = cv2.GaussianBlur(sides[cells], (0, 0), sigma, borderType=cv2.BORDER_REPLICATE)
    row_starts = _compute_cell_starts(window.y_min, window.y_max, source.shape[0])
    column_starts = _compute_cell_starts(window.x_min, window.x_max, source.shape[1])
    x_min, x_max = column_starts[[updated.x_min, updated.x_max]].tolist()
    y_min, y_max = row_starts[[updated.y_min, updated.y_max]].tolist()
    limit = limit.intersect(Box(x_min, y_min, x_max, y_max))
    _write_cells(sides, prior, is_updated, row_starts, column_starts, tuple(limit), guide, target)


def _compute_cell_starts(start: int, stop: int, cell_count: int) -> Ints:
    """Return (cell_count + 1,): the first pixel whose centre lies in each cell."""
    return np.ceil(np.linspace(start, stop, cell_count + 1) - 0.5).astype(np.int32)


@kernel
def _write_cells(
    sides: Floats,
    prior: Floats,
    is_updated: Mask,
    row_starts: Ints,
    column_starts: Ints,
    limit: tuple[int, ...],
    guide: Array,
    target: Mask,
) -> None:
    row_count, column_count = sides.shape
    moments = np.empty((2, 5), np.float32)
    row_scale = row_count / (row_starts[-1] - row_starts[0])
    column_scale = column_count / (column_starts[-1] - column_starts[0])
    for row in range(row_count):
        top, bottom = max(row_starts[row], limit[1]), min(row_starts[row + 1], limit[3])
        for column in range(column_count if top < bottom else 0):
            left, right = (
                max(column_starts[column], limit[0]),
                min(column_starts[column + 1], limit[2]),
            )
            if not is_updated[row, column] or left >= right:
                continue
            if abs(prior[row, column]) > SATURATION:
                for y in range(top, bottom):
                    for x in range(left, right):
                        target[y, x] = sides[row, column] > 0
                continue
            _sum_colours(sides, prior, row, column, row_starts, column_starts, guide, moments)
            red, green, blue, offset, confidence = _fit_discriminant(moments)
            for y in range(top, bottom):
                for x in range(left, right):
                    pixel = guide[y, x]
                    side = red * pixel[0] + green * pixel[1] + blue * pixel[2] + offset
                    v = (y + 0.5 - row_starts[0]) * row_scale - 0.5
                    u = (x + 0.5 - column_starts[0]) * column_scale - 0.5
                    score = PRIOR_WEIGHT * _interpolate(prior, v, u)
                    target[y, x] = score + confidence * min(max(side, -1), 1) > 0


@inline
def _sum_colours(
    sides: Floats,
    prior: Floats,
    row: int,
    column: int,
    row_starts: Ints,
    column_starts: Ints,
    guide: Array,
    moments: Floats,
) -> None:
    """Store each side's weighted sums of three bands, of their squares and of 1 near a cell."""
    moments[:] = 0
    for v in range(max(row - SAMPLE_RADIUS, 0), min(row + SAMPLE_RADIUS + 1, sides.shape[0])):
        y = min((row_starts[v] + row_starts[v + 1]) // 2, len(guide) - 1)
        first, stop = max(column - SAMPLE_RADIUS, 0), column + SAMPLE_RADIUS + 1
        for u in range(first + (first + v) % 2, min(stop, sides.shape[1]), 2):  # A checkerboard.
            x = min((column_starts[u] + column_starts[u + 1]) // 2, guide.shape[1] - 1)
            side = int(sides[v, u] > 0)
            weight = np.float32((0.5 + 0.5 * sides[v, u] * prior[v, u]) ** 6)  # Favours interiors.
            for band in range(3):
                value = np.float32(guide[y, x, band])
                moments[side, band] += weight * value
                moments[side, 3] += weight * value * value
            moments[side, 4] += weight


@inline
def _fit_discriminant(moments: Floats) -> tuple[float, float, float, float, float]:
    """Return a linear function that is -1 and 1 at the two mean colours, and its reliability."""
    if min(moments[0, 4], moments[1, 4]) <= 0:
        return 0.0, 0.0, 0.0, 0.0, 0.0
    distance = offset = variance = 0.0
    for band in range(4):
        moments[0, band] /= moments[0, 4]
        moments[1, band] /= moments[1, 4]
    for band in range(3):
        background, foreground = moments[0, band], moments[1, band]
        distance += (foreground - background) ** 2
        offset += background**2 - foreground**2
        variance -= background**2 + foreground**2
    variance += moments[0, 3] + moments[1, 3]
    scale = 1 / (distance + 1e-3)
    return (
        2 * scale * (moments[1, 0] - moments[0, 0]),
        2 * scale * (moments[1, 1] - moments[0, 1]),
        2 * scale * (moments[1, 2] - moments[0, 2]),
        scale * offset,
        distance / (distance + NOISE_WEIGHT * variance + NOISE_FLOOR),
    )


@inline
def _interpolate(plane: Floats, y: float, x: float) -> float:
    y, x = max(y, 0), max(x, 0)
    top, left = int(y), int(x)
    bottom, right = min(top + 1, plane.shape[0] - 1), min(left + 1, plane.shape[1] - 1)
    upper = plane[top, left] + (x - left) * (plane[top, right] - plane[top, left])
    lower = plane[bottom, left] + (x - left) * (plane[bottom, right] - plane[bottom, left])
    return upper + (y - top) * (lower - upper)
