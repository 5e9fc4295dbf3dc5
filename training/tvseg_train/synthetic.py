"""Synthetic images, which supply the colours and edges that a few photos lack."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from tvseg.core.arrays import Array

IMAGE_SIZE = 256
OVERSAMPLING = 2
SHAPE_COUNT = 160
MIN_RADIUS, MAX_RADIUS = 3, 200


def generate_dead_leaves(textures: Sequence[Array], rng: Generator) -> Array:
    """Return a uint8 RGB image of overlapping shapes, each with a colour and a patch of `textures`.

    The dead leaves model has the statistics of natural images (Lee, Mumford and Huang 2001).
    """
    size = IMAGE_SIZE * OVERSAMPLING
    canvas = np.full((size, size, 3), 128, np.float32)
    base_colour, colour_spread = rng.uniform(40, 215, 3), rng.uniform(0.25, 1)
    for radius in np.geomspace(MAX_RADIUS, MIN_RADIUS, SHAPE_COUNT) * OVERSAMPLING:
        vertices = sample_polygon(rng.uniform(0, size, 2), radius, rng)
        mask = cv2.fillPoly(np.zeros((size, size), np.uint8), [vertices], (1,))
        left, top, width, height = cv2.boundingRect(mask)
        if width:
            window = np.s_[top : top + height, left : left + width]
            colour = base_colour + colour_spread * (sample_colour(rng) - base_colour)
            fill = colour + _sample_texture(textures, height, width, rng)
            np.copyto(canvas[window], fill, where=mask[window][..., None] > 0)
    blurred = cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.3, 1.3))
    downsampled = cv2.resize(blurred, (IMAGE_SIZE, IMAGE_SIZE), interpolation=cv2.INTER_AREA)
    return downsampled.clip(0, 255).round().astype(np.uint8)


def sample_polygon(centre: Array, radius: float, rng: Generator) -> Array:
    """Return the (count, 2) x and y of a polygon inscribed in a random ellipse around `centre`."""
    angles = np.sort(rng.uniform(0, 2 * np.pi, rng.choice([3, 5, 8, 60])))
    points = np.cos(angles) + 1j * np.sin(angles) * min(1, rng.uniform(0.03, 1.3))
    points *= radius * np.exp(1j * rng.uniform(0, np.pi))
    return (centre + np.stack([points.real, points.imag], 1)).astype(np.int32)


def sample_colour(rng: Generator) -> Array:
    """Return an RGB colour around 0..255, usually of low saturation, as in photos."""
    return rng.uniform(0, 255) + rng.normal(0, rng.choice([10, 30, 80]), 3)


def _sample_texture(textures: Sequence[Array], height: int, width: int, rng: Generator) -> Array:
    """Return a zero-mean (height, width, 3) patch of one of `textures`, with a random contrast."""
    texture = textures[int(rng.integers(len(textures)))]
    rows, columns = height // OVERSAMPLING + 1, width // OVERSAMPLING + 1
    max_offsets = np.subtract(texture.shape[:2], (rows, columns))
    top, left = (rng.integers(max(1, max_offset)) for max_offset in max_offsets)
    patch: Array = texture[top : top + rows, left : left + columns].astype(np.float32)
    patch = cv2.resize(patch - patch.mean((0, 1)), (width, height), interpolation=cv2.INTER_CUBIC)
    return patch * rng.uniform(0, 1) ** 2
