"""Random textures: edges of any contrast that are not object boundaries."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from tvseg.core.arrays import Array
from tvseg_train.images import TEXTURE_PHOTOS, load_sample_photo
from tvseg_train.structure.fields import (
    SIZE,
    sample_fractal_noise,
    sample_log_uniform,
    sample_noise,
    sample_ramp,
    sample_warp,
    warp_image,
)
from tvseg_train.synthetic import sample_colour

SMOOTH_PROBABILITY = 0.25
SMOOTH_CONTRAST_RANGE, CONTRAST_RANGE = (0.005, 0.08), (0.08, 0.6)
SHADING_RANGE, TINT_RANGE = (0.02, 0.25), (0.01, 0.1)
"""Like the contrasts, these are standard deviations of the logarithm of the colour."""

MAX_SPOT_COUNT = 900


def sample_texture(base_colour: Array, rng: Generator) -> Array:
    """Return a shaded (SIZE, SIZE, 3) texture on 0..1, of a colour related to `base_colour`."""
    colour = base_colour + rng.uniform(0.2, 1) * (sample_base_colour(rng) - base_colour)
    contrast_range = SMOOTH_CONTRAST_RANGE if rng.random() < SMOOTH_PROBABILITY else CONTRAST_RANGE
    local_contrast = np.exp(rng.uniform(0, 0.5) * sample_noise(rng.uniform(30, 120), rng))
    pattern = _sample_pattern(rng) * local_contrast
    shading = sample_fractal_noise(sample_log_uniform(40, 200, rng), rng.uniform(0.3, 0.7), rng)
    tint = sample_fractal_noise(sample_log_uniform(4, 80, rng), 0.7, rng)
    mixing = np.column_stack(
        [
            sample_log_uniform(*contrast_range, rng) * rng.normal(1, 0.15, 3),
            np.full(3, sample_log_uniform(*SHADING_RANGE, rng)),
            sample_log_uniform(*TINT_RANGE, rng) * rng.normal(0, 1, 3),
            np.log(colour),
        ]
    )
    return np.exp(cv2.transform(cv2.merge([pattern, shading, tint]), mixing)).clip(0, 1)


def sample_base_colour(rng: Generator) -> Array:
    """Return an RGB colour on 0..1, far enough from black and white to carry a texture."""
    return (0.08 + 0.77 * sample_colour(rng) / 255).clip(0.03, 0.95)


def _sample_pattern(rng: Generator) -> Array:
    """Return a (SIZE, SIZE) pattern with zero mean and unit variance."""
    samplers = _sample_photo_pattern, _sample_grain, _sample_stripes, _sample_spots, _sample_blocks
    pattern = samplers[rng.choice(5, p=[0.22, 0.38, 0.12, 0.16, 0.12])](rng).astype(np.float32)
    return (pattern - pattern.mean()) / (pattern.std() + 1e-6)


def _sample_photo_pattern(rng: Generator) -> Array:
    photo = _load_texture_photo(TEXTURE_PHOTOS[rng.integers(len(TEXTURE_PHOTOS))])
    scale, stretch = sample_log_uniform(0.6, 2.2, rng), sample_log_uniform(1, 3, rng)
    return warp_image(photo, sample_warp(photo, scale, rng.uniform(0, 2 * np.pi), rng, stretch))


def _sample_grain(rng: Generator) -> Array:
    """Return fractal noise, which may be stretched like fur or thresholded like foliage."""
    grain = sample_fractal_noise(sample_log_uniform(3, 32, rng), rng.uniform(0.5, 1.2), rng)
    if rng.random() < 0.5:
        angle, stretch = rng.uniform(0, np.pi), sample_log_uniform(1, 10, rng)
        grain = warp_image(grain, sample_warp(grain, 1, angle, rng, stretch))
    return _threshold_softly(grain, rng) if rng.random() < 0.4 else grain


def _sample_stripes(rng: Generator) -> Array:
    """Return curved stripes, or a grid of two sets of them."""
    frequency = 2 * np.pi / sample_log_uniform(6, 36, rng)
    waves = []
    for _ in range(rng.choice([1, 2], p=[0.6, 0.4])):
        bend = sample_log_uniform(0.3, 10, rng) * sample_noise(rng.uniform(30, 100), rng)
        waves.append(np.sin(frequency * (sample_ramp(rng) + bend)))
    return _threshold_softly(np.max(waves, 0), rng) + 0.15 * sample_noise(2, rng)


def _sample_spots(rng: Generator) -> Array:
    """Return small overlapping ellipses with a common size and a preferred orientation."""
    canvas = np.full((SIZE, SIZE), 128, np.uint8)
    radius, aspect = sample_log_uniform(2, 11, rng), sample_log_uniform(1, 3, rng)
    count = min(MAX_SPOT_COUNT, int((SIZE / radius) ** 2 * sample_log_uniform(0.02, 0.5, rng)))
    centres = rng.integers(SIZE, size=(count, 2)).tolist()
    axes = (radius * rng.uniform(0.4, 1.3, (count, 1)) * [aspect, 1 / aspect]).astype(int).tolist()
    angles = rng.normal(rng.uniform(0, 180), sample_log_uniform(5, 120, rng), count)
    values = rng.uniform(0, 255, count)
    for centre, semi_axes, angle, value in zip(centres, axes, angles, values, strict=True):
        cv2.ellipse(canvas, centre, semi_axes, angle, 0, 360, (value,), cv2.FILLED)
    blurred = cv2.GaussianBlur(canvas.astype(np.float32), (0, 0), rng.uniform(0.5, 1.2))
    return blurred + 5 * sample_noise(2, rng)


def _sample_blocks(rng: Generator) -> Array:
    """Return a sheared grid of rectangles of random values, like windows or masonry."""
    cell_size = sample_log_uniform(4, 16, rng)
    cells = rng.normal(0, rng.uniform(0.3, 1), (SIZE // 2, SIZE // 2)).astype(np.float32)
    cells[:: rng.integers(2, 5)] = cells[:, :: rng.integers(2, 5)] = rng.normal(0, 1)
    warp = sample_warp(cells, cell_size, rng.normal(0, 0.1), rng, sample_log_uniform(0.5, 2, rng))
    blocks = cv2.GaussianBlur(warp_image(cells, warp, cv2.INTER_NEAREST), (0, 0), 0.8)
    return blocks + 0.2 * sample_noise(3, rng)


def _threshold_softly(field: Array, rng: Generator) -> Array:
    return np.tanh((field - rng.uniform(0, 1)) * sample_log_uniform(0.8, 5, rng))


@cache
def _load_texture_photo(file_name: str) -> Array:
    return np.ascontiguousarray(load_sample_photo(file_name)[..., 0])
