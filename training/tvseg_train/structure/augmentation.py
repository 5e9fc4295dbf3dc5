"""Data augmentation of labelled images."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from tvseg.core.arrays import Array
from tvseg_train.degradation import add_gaussian_noise
from tvseg_train.images import sample_window

PERMUTATION_PROBABILITY, GREY_PROBABILITY = 0.4, 0.08
SATURATION_RANGE, WHITE_BALANCE_RANGE, LOG_GAMMA_RANGE = (0.4, 1.3), (0.9, 1.1), (-0.45, 0.6)
MAX_GAIN, MIN_GAIN = 1.2, 0.2
NOISE_PROBABILITY, MAX_SIGMA = 0.2, 16


def sample_labelled_crop(scenes: Sequence[Array], size: int, rng: Generator) -> Array:
    """Return a rotated, flipped and recoloured crop: RGB on 0..1, then the targets."""
    window = sample_window(scenes[int(rng.integers(len(scenes)))], size, rng)
    crop = np.rot90(window, int(rng.integers(4)))[:: rng.choice([-1, 1])].astype(np.float32, "C")
    mixed = cv2.transform(np.ascontiguousarray(crop[..., :3]), _sample_colour_matrix(rng) / 255)
    gamma = np.float32(np.exp(rng.uniform(*LOG_GAMMA_RANGE)))
    gain = MAX_GAIN - (MAX_GAIN - MIN_GAIN) * rng.random() ** 2
    crop[..., :3] = (gain * mixed.clip(0, 1) ** gamma).clip(0, 1)
    return crop


def add_random_noise(image: Array, rng: Generator) -> Array:
    """Add Gaussian noise to an RGB `image` with `NOISE_PROBABILITY`. A grey image stays grey."""
    if rng.random() >= NOISE_PROBABILITY:
        return image
    noisy = add_gaussian_noise(image, rng.uniform(0, MAX_SIGMA), rng)
    return noisy[..., [1, 1, 1]] if np.array_equal(image[..., 0], image[..., 2]) else noisy


def _sample_colour_matrix(rng: Generator) -> Array:
    """Return a 3x3 matrix that changes the saturation, white balance and channel order."""
    grey = np.full((3, 3), 1 / 3)
    if rng.random() < GREY_PROBABILITY:
        return grey
    matrix = grey + rng.uniform(*SATURATION_RANGE) * (np.eye(3) - grey)
    matrix *= rng.uniform(*WHITE_BALANCE_RANGE, (3, 1))
    return matrix[rng.permutation(3)] if rng.random() < PERMUTATION_PROBABILITY else matrix
