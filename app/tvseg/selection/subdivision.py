"""Splitting long leaves, so that a point can move a boundary where the image has no edge."""

import numpy as np

from tvseg.core.arrays import Array, Labels
from tvseg.core.jit import kernel
from tvseg.core.labels import label_components

MAX_VARIANCE = 14
"""Of a leaf's pixels along its principal axis: that of a strip about 13 pixels long."""

SPLIT_ROUNDS = 3


def split_long_leaves(leaves: Labels) -> Labels:
    """Return a canonical label map in which each long leaf is halved up to SPLIT_ROUNDS times."""
    leaves = leaves.copy()
    for _ in range(SPLIT_ROUNDS):
        sums = np.zeros((6, leaves.max() + 1))
        _sum_moments(leaves, sums)
        _, x, y, xx, yy, xy = sums / np.maximum(sums[0], 1)
        xx, yy, xy = xx - x * x, yy - y * y, xy - x * y
        is_long = (xx + yy) / 2 + np.hypot((xx - yy) / 2, xy) > MAX_VARIANCE
        is_long[0] = False
        angles = np.arctan2(2 * xy, xx - yy) / 2
        normals = np.stack([np.cos(angles), np.sin(angles)]) * is_long
        lines = np.vstack([normals, x * normals[0] + y * normals[1]])
        _relabel_half_planes(leaves, lines, len(is_long) - 1 + is_long.cumsum())
    return label_components(leaves)


@kernel
def _sum_moments(leaves: Labels, sums: Array) -> None:
    for y in range(leaves.shape[0]):
        for x in range(leaves.shape[1]):
            for index, value in enumerate((1, x, y, x * x, y * y, x * y)):
                sums[index, leaves[y, x]] += value


@kernel
def _relabel_half_planes(leaves: Labels, lines: Array, new_labels: Array) -> None:
    for y in range(leaves.shape[0]):
        for x in range(leaves.shape[1]):
            leaf = leaves[y, x]
            if x * lines[0, leaf] + y * lines[1, leaf] > lines[2, leaf]:
                leaves[y, x] = new_labels[leaf]
