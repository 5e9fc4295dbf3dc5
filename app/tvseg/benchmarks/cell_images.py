"""Plain images of cells with known labels. They share no code with the training images."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from tvseg.core.arrays import Array, Labels, Shape

NOISE_DEVIATION = 6
"""In grey levels of 255."""


def make_nuclei(shape: Shape, diameter: float, seed: int = 0) -> tuple[Array, Labels]:
    """Return a uint8 image of bright discs, of which about a third touch, and its labels."""
    rng = np.random.default_rng(seed)
    centres = _jitter_grid(shape, 2.6 * diameter, 0.1, rng)
    angles = rng.uniform(0, 2 * np.pi, len(centres[::5]))
    partners = centres[::5] + 0.88 * diameter * np.column_stack([np.sin(angles), np.cos(angles)])
    centres = np.vstack([centres, partners])
    distance, nearest = KDTree(centres).query(np.moveaxis(np.indices(shape), 0, -1))
    radius = distance / (diameter / 2 * rng.uniform(0.9, 1.1, len(centres)))[nearest]
    brightness = rng.uniform(110, 190, len(centres))[nearest] * (1 - 0.3 * radius**2)
    labels = np.where(radius < 1, nearest + 1, 0).astype(np.int32)
    return _add_blur_and_noise(25 + brightness * (labels > 0), diameter, rng), labels


def make_membranes(shape: Shape, diameter: float, seed: int = 0) -> tuple[Array, Labels]:
    """Return a uint8 image of Voronoi cells with bright membranes, and its labels."""
    rng = np.random.default_rng(seed)
    centres = _jitter_grid(shape, diameter * np.sqrt(np.pi) / 2, 0.35, rng)
    distances, nearest = KDTree(centres).query(np.moveaxis(np.indices(shape), 0, -1), 2)
    membranes = np.exp(-np.square((distances[..., 1] - distances[..., 0]) / (1 + diameter / 10)))
    cytoplasm = rng.uniform(30, 70, len(centres))[nearest[..., 0]]
    labels = (nearest[..., 0] + 1).astype(np.int32)
    return _add_blur_and_noise(cytoplasm + 140 * membranes, diameter, rng), labels


def _jitter_grid(shape: Shape, spacing: float, jitter: float, rng: np.random.Generator) -> Array:
    grid = np.mgrid[spacing / 2 : shape[0] : spacing, spacing / 2 : shape[1] : spacing]
    points = grid.reshape(2, -1).T
    return points + spacing * rng.uniform(-jitter, jitter, points.shape)


def _add_blur_and_noise(image: Array, diameter: float, rng: np.random.Generator) -> Array:
    blurred = cv2.GaussianBlur(image, (0, 0), 0.4 + diameter / 50)
    return rng.normal(blurred, NOISE_DEVIATION).clip(0, 255).astype(np.uint8)
