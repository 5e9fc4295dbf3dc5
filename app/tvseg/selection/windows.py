"""Choosing the part of the image that is segmented around a selection.

Windows have few lengths and positions along each axis, so that similar selections share an index.
"""

from math import sqrt

from tvseg.core.arrays import Shape
from tvseg.selection.geometry import Box

MIN_WINDOW_SIDE = 48
LENGTH_RATIO = sqrt(2)
POSITIONS_PER_LENGTH = 6
MAX_AREA_FRACTION = 0.4
"""A window with more of the current one's area adds too little resolution to be worth its index."""

MIN_MARGIN, MARGIN = 0.03, 0.2
"""The context around a selection, as fractions of the mean of its height and width."""


def choose_window(selection: Box, shape: Shape, current: Box | None = None) -> Box:
    """Return a window around `selection` in an image of `shape`: `current`, while it suits."""
    if not (current and current.contains(_add_margin(selection, MIN_MARGIN, shape))):
        current = Box.from_shape(shape)
    needed = _add_margin(selection, MARGIN, shape)
    x_min, x_max = _cover_interval(needed.x_min, needed.x_max, shape[1])
    y_min, y_max = _cover_interval(needed.y_min, needed.y_max, shape[0])
    window = Box(x_min, y_min, x_max, y_max)
    return window if window.area <= MAX_AREA_FRACTION * current.area else current


def _add_margin(box: Box, fraction: float, shape: Shape) -> Box:
    return box.pad(round(fraction * sum(box.shape) / 2) + 1).intersect(Box.from_shape(shape))


def _cover_interval(start: int, stop: int, size: int) -> tuple[int, int]:
    """Return the shortest possible interval within 0..`size` that contains `start`..`stop`."""
    result, length = (0, size), size
    while (length := round(length / LENGTH_RATIO)) >= MIN_WINDOW_SIDE:
        stride = length // POSITIONS_PER_LENGTH
        first = round((start + stop - length) / (2 * stride)) * stride
        first = max(0, min(first, size - length))
        if first <= start and stop <= first + length:
            result = first, first + length
    return result
