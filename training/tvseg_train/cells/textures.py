"""Random fields from which the synthetic images are composed. Lengths are in pixels."""

from math import ceil, exp, log

import cv2
import numpy as np
from numpy.random import Generator

from tvseg.core.arrays import Array

SIZE = 96
"""The side of every synthetic image."""

GRID = np.mgrid[:SIZE, :SIZE][::-1].astype(np.float32)
"""(2, SIZE, SIZE): the x and y coordinate of each pixel."""

RESOLVED_WAVELENGTH = 1.3
"""Finer texture loses contrast, since each pixel averages it."""


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return exp(rng.uniform(log(low), log(high)))


def sample_optional(rng: Generator, probability: float, high: float) -> float:
    """Return a value from 0 to `high` with `probability`, and otherwise 0."""
    return rng.uniform(0, high) if rng.random() < probability else 0


def blur(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), max(sigma, 0.1))


def ramp(values: Array, width: float | Array = 1) -> Array:
    """Return a step from 0 to 1 that is centred on 0 and `width` wide."""
    return np.clip(values / width + 0.5, 0, 1)


def generate_noise(rng: Generator, wavelength: float) -> Array:
    """Return smooth noise of about unit variance, with features `wavelength` apart."""
    noise = _sample_lattice(rng, GRID / np.float32(max(wavelength, 1)))
    return noise * min(wavelength / RESOLVED_WAVELENGTH, 1)


def generate_fractal_noise(rng: Generator, wavelength: float) -> Array:
    """Return three octaves of noise, from `wavelength` downwards."""
    gain = rng.uniform(0.4, 1.1)
    octaves = (gain**octave * generate_noise(rng, wavelength / 2**octave) for octave in range(3))
    return np.asarray(sum(octaves)) / (1 + gain**2 + gain**4) ** 0.5


def generate_fibres(rng: Generator, width: float) -> Array:
    """Return noise of about unit variance in wavy, parallel streaks that are `width` wide."""
    angle, width = rng.uniform(0, np.pi), max(width, 1)
    cosine, sine = float(np.cos(angle)), float(np.sin(angle))
    along, across = cosine * GRID[0] + sine * GRID[1], cosine * GRID[1] - sine * GRID[0]
    across += generate_noise(rng, width * rng.uniform(10, 30)) * width * rng.uniform(0.5, 4)
    return _sample_lattice(rng, np.stack([along / rng.uniform(3, 12), across]) / width)


def generate_ridges(rng: Generator, wavelength: float, width: float) -> Array:
    """Return curved lines of height 1 that are about `width` wide and `wavelength` apart."""
    return render_lines(np.abs(generate_noise(rng, wavelength)) * (wavelength / 1.5), width)


def render_lines(distance: Array, width: float | Array) -> Array:
    """Return 1 where `distance` is not positive, and a Gaussian profile of `width` elsewhere."""
    return np.exp(-np.square(distance.clip(0)) / (width * width + 0.35))


def generate_spots(rng: Generator, spacing: float, sigma: float) -> Array:
    """Return Gaussian spots of height up to about 1, on average `spacing` apart."""
    impulses = np.zeros(SIZE * SIZE, np.float32)
    count = rng.poisson(min(SIZE / spacing, SIZE / 2) ** 2)
    impulses[rng.integers(SIZE * SIZE, size=count)] = rng.uniform(0.4, 1.2, count)
    return blur(impulses.reshape(SIZE, SIZE), sigma) * (2 * np.pi * sigma**2)


def generate_patches(rng: Generator, wavelength: float, threshold: float, softness: float) -> Array:
    """Return 1 where fractal noise exceeds `threshold`, and 0 elsewhere."""
    noise = generate_noise(rng, wavelength) + 0.2 * generate_noise(rng, wavelength / 4)
    return ramp(noise - threshold, softness)


def _sample_lattice(rng: Generator, coordinates: Array) -> Array:
    coordinates = coordinates - coordinates.min((1, 2), keepdims=True)
    coordinates += rng.random((2, 1, 1), np.float32) + 1
    width, height = (ceil(axis.max()) + 3 for axis in coordinates)
    lattice = rng.standard_normal((height, width), np.float32)
    return 1.15 * cv2.remap(lattice, coordinates[0], coordinates[1], cv2.INTER_CUBIC)
