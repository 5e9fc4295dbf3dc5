"""Normalising lightness by the image's own distribution, so that dusk has daylight's contrast."""

from math import log

import numpy as np

from tvseg.core.arrays import Array, Floats, Planes
from tvseg.core.colour import LAB_RANGE
from tvseg.core.jit import vector_kernel

TARGET_LIGHTNESS, MIN_GAMMA = 0.65, 0.35
"""A gamma of at least MIN_GAMMA raises a lower mean lightness to this fraction of white."""

BLACK_OFFSET = 0.04
"""Limits the slope of the gamma curve at black, and so the amplification of noise."""

EQUALISED_MEDIANS = 0.15, 0.3
"""The median lightness below which a scene is equalised fully, and above which not at all."""

EQUALISATION_EXPONENT, DENSITY_OFFSET, MAX_SLOPE = 0.7, 0.1, 3
HISTOGRAM_WINDOW = np.hanning(61)
KNOT_COUNT = 257
MAX_GAIN = 8


def compute_gamma(mean: float, target: float, min_gamma: float) -> float:
    """Return the exponent, from `min_gamma` to 1, that maps `mean` closest to `target` < 1."""
    return log(target) / log(min(max(mean, target ** (1 / min_gamma)), target))


def compute_gain(deviation: float, target: float) -> float:
    """Return the factor, from 1 to MAX_GAIN, that brings `deviation` closest to `target`."""
    return target / min(max(deviation, target / MAX_GAIN), target)


def normalise_tone(planes: Planes, sample: Floats, scene_fraction: float) -> None:
    """Apply a tone curve to `planes` in place: lightness on 0..100, then its opponent planes.

    `sample` holds lightness values of valid pixels. Only a scene is equalised, in proportion to
    `scene_fraction`: a dark background has no detail to bring out.
    """
    knots = np.linspace(0, 1, KNOT_COUNT)
    bins = (sample * ((KNOT_COUNT - 1) / LAB_RANGE) + 0.5).clip(0, KNOT_COUNT - 1).astype(int)
    histogram = np.bincount(bins, minlength=KNOT_COUNT) / len(bins)
    shifted = (knots + BLACK_OFFSET) / (1 + BLACK_OFFSET)
    gamma = compute_gamma(float(histogram @ shifted), TARGET_LIGHTNESS, MIN_GAMMA)
    if gamma == 1:
        return
    curve = shifted**gamma
    curve = (curve - curve[0]) / (1 - curve[0])
    median = np.interp(0.5, histogram.cumsum(), knots)
    if strength := scene_fraction * np.interp(median, EQUALISED_MEDIANS, (1, 0)):
        curve = np.interp(curve, knots, _compute_equalisation(curve, histogram, strength))
    chroma_gains = shifted ** ((gamma - 1) / 2)
    _apply_curve(planes, (curve * LAB_RANGE).astype(np.float32), chroma_gains.astype(np.float32))


def _compute_equalisation(values: Array, frequencies: Array, strength: float) -> Array:
    """Return the curve on 0..1 that partly equalises `values`, which have `frequencies`."""
    histogram = np.histogram(values, KNOT_COUNT - 1, (0, 1), weights=frequencies)[0]
    density = np.convolve(histogram, HISTOGRAM_WINDOW, "same")
    slopes = (density / density.mean() + DENSITY_OFFSET) ** (strength * EQUALISATION_EXPONENT)
    curve = np.append(0, np.minimum(slopes / slopes.mean(), MAX_SLOPE).cumsum())
    return curve / curve[-1]


@vector_kernel
def _apply_curve(planes: Planes, curve: Floats, chroma_gains: Floats) -> None:
    """Interpolate `curve` linearly, and extrapolate it beyond black and white."""
    gains = np.empty(planes.shape[2], np.float32)
    for y in range(planes.shape[1]):
        lightness = planes[0, y]
        for x in range(len(gains)):
            position = lightness[x] * np.float32((KNOT_COUNT - 1) / LAB_RANGE)
            knot = np.uint32(min(max(position, np.float32(0)), np.float32(KNOT_COUNT - 2)))
            low, high = curve[knot], curve[knot + np.uint32(1)]
            lightness[x] = low + (high - low) * (position - np.float32(knot))
            gains[x] = chroma_gains[knot]
        for plane in range(1, len(planes)):
            row = planes[plane, y]
            for x in range(len(gains)):
                row[x] *= gains[x]
