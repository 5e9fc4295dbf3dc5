"""Grouping pixels into objects by the centroids that they point at."""

import cv2
import numpy as np

from tvseg.core.arrays import Array, Floats, Labels, Planes
from tvseg.core.jit import kernel
from tvseg.segmentation.cells.network import OFFSET_UNIT, Output
from tvseg.segmentation.cells.peaks import label_peaks

STEP_COUNT = 2
"""A pixel moves by its offset, and again by the more accurate one where it arrives."""

VOTE_SIGMA = 1
FULL_DENSITY = 30
"""The density of votes, per pixel, that is the top of the elevation map."""

MIN_PROMINENCE, MIN_PEAK = 0.08, 0.2
"""On the elevation map, which is the square root of the density."""


def label_by_votes(maps: Planes, weights: Floats) -> Labels:
    """Label each pixel of positive weight by the peak of the votes that its own vote joins.

    `maps` are the channels of `Output`, and `weights` is (height, width), on 0..1.
    """
    pixels = np.flatnonzero(weights)
    targets = _follow_offsets(maps[Output.OFFSET_X], maps[Output.OFFSET_Y], pixels)
    votes = np.bincount(targets, weights.ravel()[pixels], weights.size).astype(np.float32)
    density = cv2.GaussianBlur(votes.reshape(weights.shape), (5, 5), VOTE_SIGMA)
    elevation = np.sqrt(np.minimum(density / FULL_DENSITY, 1))
    peaks = label_peaks(elevation, density > 0, MIN_PROMINENCE, MIN_PEAK)
    labels = np.zeros(weights.shape, np.int32)
    labels.ravel()[pixels] = peaks.ravel()[targets]
    return labels


@kernel
def _follow_offsets(offsets_x: Floats, offsets_y: Floats, pixels: Array) -> Array:
    """Return the flat index at which each of `pixels` arrives, within the image."""
    height, width = offsets_x.shape
    targets = np.empty_like(pixels)
    for index in range(len(pixels)):
        row, column = divmod(pixels[index], width)
        y, x = float(row), float(column)
        for _ in range(STEP_COUNT):
            y = min(max(y + OFFSET_UNIT * offsets_y[row, column], 0), height - 1)
            x = min(max(x + OFFSET_UNIT * offsets_x[row, column], 0), width - 1)
            row, column = int(y + 0.5), int(x + 0.5)
        targets[index] = row * width + column
    return targets
