"""Noise and compression artefacts. Each function maps a (height, width, 3) image on 0..1."""

import cv2
import numpy as np
from numpy.random import Generator

from tvseg.core.arrays import Array

SIGMA_RANGE = 3, 40
PHOTON_COUNT_RANGE = 15, 300
LOW_QUALITY_RANGE, HIGH_QUALITY_RANGE = (7, 40), (70, 98)

GAUSSIAN_PROBABILITY, POISSON_PROBABILITY, LOW_QUALITY_PROBABILITY = 0.45, 0.1, 0.15
HIGH_QUALITY_PROBABILITY = 0.2


def add_gaussian_noise(image: Array, sigma: float, rng: Generator) -> Array:
    """Add white noise with the standard deviation `sigma`, on a scale of 0..255."""
    return (image + sigma / 255 * rng.standard_normal(image.shape, np.float32)).clip(0, 1)


def add_poisson_noise(image: Array, photon_count: float, rng: Generator) -> Array:
    """Add shot noise, where a value of 1 corresponds to `photon_count` photons."""
    return (rng.poisson(image * photon_count) / photon_count).clip(0, 1).astype(np.float32)


def compress_jpeg(image: Array, quality: int) -> Array:
    """Encode and decode `image` as a JPEG with `quality` on 1..100."""
    bgr = np.rint(image[..., ::-1] * 255).astype(np.uint8)
    _, encoded = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB)) / np.float32(255)


def degrade_randomly(image: Array, rng: Generator) -> Array:
    """Apply noise, JPEG compression, both or neither. A grey image stays grey."""
    is_grey, draw = np.array_equal(image[..., 0], image[..., 2]), rng.random()
    if draw < GAUSSIAN_PROBABILITY:
        image = add_gaussian_noise(image, rng.uniform(*SIGMA_RANGE), rng)
    elif draw < GAUSSIAN_PROBABILITY + POISSON_PROBABILITY:
        image = add_poisson_noise(image, np.exp(rng.uniform(*np.log(PHOTON_COUNT_RANGE))), rng)
    elif draw < GAUSSIAN_PROBABILITY + POISSON_PROBABILITY + LOW_QUALITY_PROBABILITY:
        image = compress_jpeg(image, int(rng.integers(*LOW_QUALITY_RANGE)))
    if is_grey:
        image = image[..., [1, 1, 1]]
    if rng.random() < HIGH_QUALITY_PROBABILITY:
        image = compress_jpeg(image, int(rng.integers(*HIGH_QUALITY_RANGE)))
    return image
