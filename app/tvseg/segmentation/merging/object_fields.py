"""Recognising a field of small objects, such as cells, coins, letters or the lines of a drawing.

In a scene, repeated small elements are the texture of a larger surface. In an image without larger
structure they are the subject, the more so on a plain background.
"""

from math import prod, sqrt

import cv2
import numpy as np

from tvseg.core.arrays import Array, Floats, Mask, Planes
from tvseg.core.blur import blur_planes
from tvseg.core.quantiles import compute_quantile

GRID_SIDE = 128
"""The statistics are taken at about this resolution, squared."""

OBJECT_SIGMA, ILLUMINATION_SIGMA = 4, 12
"""In blocks of 2x2 grid points. Detail lies below the first, and illumination above the second."""

ILLUMINATION_STEP = 4

EPSILON, RATIO_OFFSET = 1e-3, 0.1

FIELD_BIASES = np.array([-4.9, -3.4])
FIELD_WEIGHTS = np.array([[-2.0, -1.0, 0, 0], [0, 0, -2.05, -1.2]])
"""Two tests on `measure_field_statistics`, of which an image must pass one: the first allows
uneven lighting, and the second a noisy background."""


def compute_field_score(planes: Planes, valid: Mask | None) -> float:
    """Return at most 0 for a scene, at least 1 for a field of objects, or between if ambiguous."""
    return float(np.max(FIELD_BIASES + FIELD_WEIGHTS @ measure_field_statistics(planes, valid)))


def measure_field_statistics(planes: Planes, valid: Mask | None) -> Array:
    """Return the logarithms of four ratios, each of which is low in a field of objects.

    They are the variance of structure to that of detail, without the illumination; the median of
    the gradient to its mean; the first ratio with the illumination; and the median of the distance
    from the median colour to its root mean square.
    """
    shape = planes.shape[1:]
    pixel_count = prod(shape) if valid is None else np.count_nonzero(valid)
    step = min(max(round(sqrt(pixel_count) / GRID_SIDE), 1), min(shape) // 2)
    if step == 0:
        return np.zeros(FIELD_WEIGHTS.shape[1])
    grid = _average_blocks(planes, step)
    rows, columns = (length // 2 for length in grid.shape[1:])
    is_valid = np.ones((rows, columns), bool)
    if valid is not None and (sampled := valid[:: 2 * step, :: 2 * step][:rows, :columns]).any():
        is_valid = sampled
    indices = np.flatnonzero(is_valid)

    def select(values: Planes) -> Floats:
        return values[:, :rows, :columns].reshape(len(values), -1).take(indices, axis=1)

    points, right, below = (select(grid[:, y::2, x::2]) for y, x in [(0, 0), (0, 1), (1, 0)])
    median = np.array([compute_quantile(plane, 0.5) for plane in points], np.float32)[:, None, None]
    distances = np.linalg.norm(grid - median, axis=0, keepdims=True)
    blocks = _average_blocks(np.concatenate([grid, distances]), 2)
    coarse, illumination = select(blur_planes(blocks, OBJECT_SIGMA)), select(_blur_widely(blocks))
    detail = (points - coarse[:-1]).var(axis=1).sum() + EPSILON
    distance = select(distances[:, ::2, ::2])[0] + EPSILON
    distance_detail = (distance - coarse[-1]).var() + RATIO_OFFSET * detail
    # A textured shape with the mean colour of its background shows only in the distances.
    structure, unlit_structure = (
        max(values[:-1].var(axis=1).sum() / detail, values[-1].var() / distance_detail) + EPSILON
        for values in (coarse, coarse - illumination)
    )
    gradient = np.sqrt(((right - points) ** 2 + (below - points) ** 2).sum(axis=0)) + EPSILON
    return np.log(
        [
            unlit_structure,
            compute_quantile(gradient, 0.5) / gradient.mean() + RATIO_OFFSET,
            structure,
            compute_quantile(distance, 0.5) / np.sqrt(np.mean(distance**2)) + RATIO_OFFSET,
        ]
    )


def _blur_widely(planes: Planes) -> Planes:
    """Blur by ILLUMINATION_SIGMA, at a resolution where the kernel is short."""
    size = [-(-length // ILLUMINATION_STEP) for length in planes.shape[:0:-1]]
    small = np.stack([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in planes])
    blurred = blur_planes(small, ILLUMINATION_SIGMA / ILLUMINATION_STEP)
    return np.stack([cv2.resize(plane, planes.shape[:0:-1]) for plane in blurred])


def _average_blocks(planes: Planes, size: int) -> Planes:
    rows, columns = (length // size for length in planes.shape[1:])
    cropped = planes[:, : rows * size, : columns * size]
    return np.stack(
        [cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_AREA) for plane in cropped]
    )
