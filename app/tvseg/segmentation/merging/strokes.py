"""Thin strokes on a plain background, such as letters and the lines of a drawing."""

import cv2
import numpy as np

from tvseg.core.arrays import Floats, Labels, Mask
from tvseg.core.labels import map_labels
from tvseg.core.quantiles import compute_quantile
from tvseg.core.runs import Runs

STROKE_WINDOW, PEAK_WINDOW = np.ones((5, 5), np.uint8), np.ones((3, 3), np.uint8)
STROKE_SCALE = 2
"""Converts lightness to uint8."""

MIN_STROKE_CONTRAST = 20 * STROKE_SCALE
MIN_STROKE_TO_BACKGROUND = 3
"""The minimum contrast of a stroke, relative to the variation of its background."""

MIN_STROKE_AREA = 14

NOISE_QUANTILE, NOISE_FACTOR = 0.25, 2
"""A gradient of up to this multiple of this quantile is noise."""


def compute_stroke_fraction(strokes: Labels, gradient: Floats) -> float:
    """Return the fraction of the squared `gradient`, without noise, that lies at `strokes`."""
    floor = NOISE_FACTOR * compute_quantile(gradient[::2, ::2], NOISE_QUANTILE)
    energy = np.maximum(gradient - floor, 0) ** 2
    is_near = cv2.dilate((strokes > 0).view(np.uint8), STROKE_WINDOW) > 0
    return float(energy[is_near].sum() / (energy.sum() or 1))


def separate_strokes(leaves: Labels, strokes: Labels) -> Labels:
    """Make each of `strokes` one leaf, and split the `leaves` that it crosses.

    The watershed of a blurred gradient runs along such a stroke, and divides it between its sides.
    """
    stroke_labels = strokes * (leaves > 0)
    if not stroke_labels.any():
        return leaves
    # Without corners, so that no leaf continues across a diagonal stroke.
    rest = Runs.from_labels(leaves * (stroke_labels == 0)).label_components(include_corners=False)
    labels = np.where(stroke_labels, stroke_labels + rest.labels.max(), rest.to_labels())
    return Runs.from_labels(labels).label_components().to_labels()


def label_strokes(lightness: Floats) -> Labels:
    """Label the connected thin strokes that have at least MIN_STROKE_AREA pixels."""
    is_stroke = _find_strokes(lightness).view(np.uint8)
    _, strokes, statistics, _ = cv2.connectedComponentsWithStats(is_stroke)
    is_kept = statistics[:, cv2.CC_STAT_AREA] >= MIN_STROKE_AREA
    is_kept[0] = False
    return map_labels(np.asarray(strokes, np.int32), is_kept.cumsum(dtype=np.int32) * is_kept)


def _find_strokes(lightness: Floats) -> Mask:
    """Return the pixels above half the local peak of a top-hat transform."""
    pixels = cv2.convertScaleAbs(lightness - lightness.min(), alpha=STROKE_SCALE)
    if 2 * np.count_nonzero(pixels > pixels.mean()) < pixels.size:  # The background is dark.
        pixels = cv2.bitwise_not(pixels)
    background = cv2.morphologyEx(pixels, cv2.MORPH_CLOSE, STROKE_WINDOW)
    contrast = cv2.subtract(background, pixels)
    peak = cv2.dilate(contrast, PEAK_WINDOW)
    variation = cv2.morphologyEx(background, cv2.MORPH_GRADIENT, STROKE_WINDOW)
    is_distinct = (peak > MIN_STROKE_CONTRAST) & (variation < peak // MIN_STROKE_TO_BACKGROUND)
    return np.asarray(is_distinct & (contrast > peak // 2))
