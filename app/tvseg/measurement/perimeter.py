"""The perimeter estimate of `skimage.measure.perimeter` (Benkrid et al. 2000), for all regions.

Each border pixel of a region contributes a length that depends on how many of its side and corner
neighbours are border pixels of the same region.
"""

import numpy as np

from tvseg.core.arrays import Array, Labels
from tvseg.core.jit import kernel

MARGIN = 2
"""A pixel's steps depend on the labels up to this far from it."""


def count_perimeter_steps(labels: Labels, region_count: int, has_margin: bool = False) -> Array:
    """Return (regions, 3): the vertical, horizontal and diagonal steps along each boundary.

    If `has_margin`, the outer `MARGIN` pixels belong to other tiles, and have no steps here.
    """
    padded = labels if has_margin else np.pad(labels, 1)
    border_labels, steps = np.zeros_like(padded), np.zeros((region_count, 3))
    _keep_border_pixels(padded.ravel(), padded.shape[1], border_labels.ravel())
    counted = border_labels
    if has_margin:
        counted = np.pad(border_labels[MARGIN:-MARGIN, MARGIN:-MARGIN], MARGIN)
    _accumulate_steps(counted.ravel(), border_labels.ravel(), padded.shape[1], steps)
    return steps


def compute_perimeters(steps: Array, spacing: Array) -> Array:
    """Return (regions,) lengths. `spacing` is (1 or regions, 2): a pixel's height and width."""
    return (steps * np.column_stack([spacing, np.hypot(*spacing.T)])).sum(1)


@kernel
def _keep_border_pixels(labels: Labels, stride: int, border_labels: Labels) -> None:
    """Copy the labels of pixels that differ from a side neighbour. Slices let this vectorise."""
    centre, result = labels[stride:-stride], border_labels[stride:]
    left, right, below = labels[stride - 1 :], labels[stride + 1 :], labels[2 * stride :]
    for pixel in range(len(centre)):
        label = centre[pixel]
        differs = (label != left[pixel]) | (label != right[pixel])
        differs |= (label != labels[pixel]) | (label != below[pixel])
        result[pixel] = label if differs else 0


@kernel
def _accumulate_steps(counted: Labels, border_labels: Labels, stride: int, steps: Array) -> None:
    for pixel in range(len(border_labels)):
        label = counted[pixel]
        if label == 0:
            continue
        vertical = horizontal = corners = 0
        for sign in (-1, 1):
            vertical += border_labels[pixel + sign * stride] == label
            horizontal += border_labels[pixel + sign] == label
            corners += border_labels[pixel + sign * stride - 1] == label
            corners += border_labels[pixel + sign * stride + 1] == label
        sides, straight, diagonal = vertical + horizontal, 0.0, 0.0
        if 2 <= sides <= 3 and corners <= 2:
            straight = 1 / sides
        elif (sides == 0 and corners == 2) or (sides == 1 and corners == 3):
            diagonal = 1.0
        elif sides == 1 and 1 <= corners <= 2:
            straight = diagonal = 0.5
        steps[label - 1, 0] += straight * vertical
        steps[label - 1, 1] += straight * horizontal
        steps[label - 1, 2] += diagonal
