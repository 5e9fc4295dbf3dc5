"""Random fields and warps on the square grid of a scene."""

import cv2
import numpy as np
from numpy.random import Generator

from tvseg.core.arrays import Array

SIZE = 256
ROWS, COLUMNS = np.indices((SIZE, SIZE), np.float32)
MIN_CELL_SIZE, MIN_AMPLITUDE = 1.5, 0.004


def sample_log_uniform(low: float, high: float, rng: Generator) -> float:
    return float(low * (high / low) ** rng.random())


def sample_ramp(rng: Generator) -> Array:
    """Return each pixel's signed distance from a line through the centre, at a random angle."""
    angle = rng.uniform(0, 2 * np.pi)
    return (COLUMNS - SIZE / 2) * float(np.cos(angle)) + (ROWS - SIZE / 2) * float(np.sin(angle))


def sample_noise(cell_size: float, rng: Generator) -> Array:
    """Return smooth noise of about unit variance, with features of `cell_size` pixels."""
    count = int(SIZE / cell_size) + 3
    cells = rng.standard_normal((count, count), np.float32)
    upsampled = cv2.resize(cells, None, fx=cell_size, fy=cell_size, interpolation=cv2.INTER_CUBIC)
    return upsampled[:SIZE, :SIZE]


def sample_fractal_noise(cell_size: float, roughness: float, rng: Generator) -> Array:
    """Return a sum of octaves of noise, each with `roughness` times the previous amplitude."""
    total, amplitude, variance = np.zeros((SIZE, SIZE), np.float32), 1.0, 0.0
    while cell_size >= MIN_CELL_SIZE and amplitude > MIN_AMPLITUDE:
        total += amplitude * sample_noise(cell_size, rng)
        variance += amplitude**2
        amplitude, cell_size = amplitude * roughness, cell_size / 2
    return total / variance**0.5


def sample_warp(
    image: Array, scale: float, angle: float, rng: Generator, stretch: float = 1
) -> Array:
    """Return the 2x3 matrix from the scene's coordinates to a random window of `image`."""
    cos, sin = np.cos(angle), np.sin(angle)
    linear = np.diag([1 / stretch, 1]) @ [[cos, -sin], [sin, cos]] / scale
    extent = np.array(image.shape[1::-1])
    margin = np.minimum(extent / 2, 0.4 * SIZE / scale)
    centre = rng.uniform(margin, extent - margin)
    return np.column_stack([linear, centre - linear @ [SIZE / 2, SIZE / 2]])


def warp_image(image: Array, warp: Array, interpolation: int = cv2.INTER_CUBIC) -> Array:
    """Resample `image`, reflected at its border, on the scene's grid."""
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, warp, (SIZE, SIZE), flags=flags, borderMode=cv2.BORDER_REFLECT)
