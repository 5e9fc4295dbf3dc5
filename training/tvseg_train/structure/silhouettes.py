"""Random object shapes, as (SIZE, SIZE) boolean masks."""

import cv2
import numpy as np
from numpy.random import Generator

from tvseg.core.arrays import Array, Mask
from tvseg_train.structure.fields import (
    COLUMNS,
    ROWS,
    SIZE,
    sample_fractal_noise,
    sample_log_uniform,
    sample_ramp,
)
from tvseg_train.synthetic import sample_polygon

RADIUS_RANGE = 18, 100
ROUGHNESS_RANGE = 0.3, 0.65
REGION_FRACTION_RANGE = 0.02, 0.7


def sample_silhouette(labels: Array, rng: Generator) -> Mask:
    """Return a region of the label map `labels`, a horizon, a polygon or a body with limbs."""
    draw = rng.random()
    if draw < 0.25:
        region = labels == labels[*rng.integers(SIZE, size=2)]
        if REGION_FRACTION_RANGE[0] < region.mean() < REGION_FRACTION_RANGE[1]:
            return cv2.GaussianBlur(region.astype(np.float32), (0, 0), 1.2) > 0.5
    if draw < 0.45:
        relief = sample_fractal_noise(100, rng.uniform(*ROUGHNESS_RANGE), rng)
        return sample_ramp(rng) + sample_log_uniform(1, 30, rng) * relief > rng.uniform(-30, 110)
    centre, radius = rng.uniform(0, SIZE, 2), sample_log_uniform(*RADIUS_RANGE, rng)
    if draw < 0.6:
        vertices = sample_polygon(centre, 1.5 * radius, rng)
        return cv2.fillPoly(np.zeros((SIZE, SIZE), np.uint8), [vertices], (1,)) > 0
    return _sample_body(centre, radius, rng)


def _sample_body(centre: Array, radius: float, rng: Generator) -> Mask:
    """Return one broad ellipse and up to four narrower ones, distorted by fractal noise."""
    canvas = np.zeros((SIZE, SIZE), np.float32)
    parts = [(centre, radius, rng.uniform(0.4, 0.8))]
    parts += [
        (rng.normal(centre, radius / 2), radius * rng.uniform(0.4, 1), rng.uniform(0.12, 0.8))
        for _ in range(rng.integers(5))
    ]
    for position, length, aspect in parts:
        axes, angle = (int(length), int(length * aspect) + 2), rng.uniform(0, 180)
        cv2.ellipse(canvas, position.astype(int).tolist(), axes, angle, 0, 360, (1,), cv2.FILLED)
    amplitude, roughness = radius * rng.uniform(0.02, 0.2), rng.uniform(*ROUGHNESS_RANGE)
    x, y = (grid + amplitude * sample_fractal_noise(50, roughness, rng) for grid in (COLUMNS, ROWS))
    blurred = cv2.GaussianBlur(canvas, (0, 0), 1.5)
    return cv2.remap(blurred, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) > 0.5
