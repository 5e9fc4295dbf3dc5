"""Specks and lines that are thinner than the leaves of an index."""

import cv2
import numpy as np

from tvseg.core.arrays import Array, Mask
from tvseg.core.quantiles import compute_quantile
from tvseg.selection.geometry import Box, Point

SAMPLE_RADIUS, MAX_WIDTH = 10, 6
"""In pixels of the index."""

MAX_DETAIL_FRACTION = 0.3
"""Of the pixels within SAMPLE_RADIUS."""

MIN_CONTRAST, MIN_CONTRAST_RATIO = 60, 6
"""An L1 distance between 8-bit colours, and its ratio to the median deviation around the point."""


def draw_detail(guide: Array, point: Point, scale: float, limit: Box, mask: Mask) -> bool:
    """If `point` is on a distinct speck or line, give that its side in `mask`, and return True.

    `guide` is the (height, width, 3) uint8 image, of which the index has one pixel per `scale`.
    No pixel outside `limit` is written.
    """
    if not (tolerance := _measure_contrast(guide, point, scale) / 2):
        return False
    # OpenCV fills where its padded mask is 0, and sets that to 2.
    filled = np.pad((mask[limit.slices] == point.is_foreground).view(np.uint8), 1)
    seed, bounds = (point.x - limit.x_min, point.y - limit.y_min), (tolerance,) * 3
    flags = 8 | 2 << 8 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY
    area, *_, (_, _, width, height) = cv2.floodFill(
        guide[limit.slices], filled, seed, (0,), bounds, bounds, flags
    )
    if area > MAX_WIDTH * scale * (width + height):  # It is part of something larger.
        return False
    mask[limit.slices][filled[1:-1, 1:-1] == 2] = point.is_foreground
    return True


def _measure_contrast(guide: Array, point: Point, scale: float) -> float:
    """Return the largest difference of a band from its surroundings; 0 if `point` is typical."""
    box = Box.from_point(point).pad(round(SAMPLE_RADIUS * scale))
    crop, step = guide[box.intersect(Box.from_shape(guide.shape[:2])).slices], round(scale)
    samples, colour = crop[::step, ::step].reshape(-1, 3), guide[point.y, point.x].astype(float)
    background = np.array([compute_quantile(band, 0.5) for band in samples.T])
    if (contrasts := abs(colour - background)).sum() <= MIN_CONTRAST:
        return 0
    deviations = abs(samples - background).sum(axis=1)
    is_similar = abs(samples - colour).sum(axis=1) < deviations
    is_distinct = contrasts.sum() > MIN_CONTRAST_RATIO * compute_quantile(deviations, 0.5)
    return float(contrasts.max()) if is_distinct and is_similar.mean() < MAX_DETAIL_FRACTION else 0
