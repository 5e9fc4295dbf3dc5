"""A watershed that is seeded by the prominent peaks of a map, in any number of dimensions.

Pixels are visited from the highest down. Each joins its highest neighbour, and where two regions
meet, the one with the lower peak is merged unless it rises far enough above that saddle. This
finds the h-maxima (Grimaud 1992) and floods from them in one pass.
"""

import numpy as np

from tvseg.core.arrays import Array, Floats, Ints, Labels, Mask
from tvseg.core.jit import kernel
from tvseg.core.union_find import find

MAX_LEVEL = 255


def label_peaks(
    elevation: Floats, mask: Mask | None, min_prominence: float, min_elevation: float = 0
) -> Labels:
    """Label the region of each peak of `elevation`, which is on 0..1, within `mask`.

    A peak needs `min_elevation`, and `min_prominence` above the saddle to any higher peak. Labels
    are positive, with gaps. Pixels outside `mask`, or in a part of it without a peak, are 0.
    """
    levels = (elevation * np.float32(MAX_LEVEL - 1) + np.float32(1.5)).astype(np.uint8)
    padded = np.pad(levels if mask is None else levels * mask, 1)  # Level 0 is never visited.
    steps = np.array([sign * stride for stride in padded.strides for sign in (-1, 1)], np.int32)
    labels = np.zeros(padded.shape, np.int32)
    order = _sort_descending(padded.ravel())
    limits = round(min_prominence * MAX_LEVEL), round(min_elevation * MAX_LEVEL)
    _grow_regions(padded.ravel(), order, steps, *limits, labels.ravel())
    return np.ascontiguousarray(labels[(slice(1, -1),) * labels.ndim])


@kernel
def _sort_descending(levels: Array) -> Ints:
    """Return the indices of the positive `levels`, highest first, by a counting sort."""
    starts = np.zeros(MAX_LEVEL + 1, np.int64)
    for level in levels:
        if level:
            starts[level - 1] += 1
    for level in range(MAX_LEVEL - 1, -1, -1):
        starts[level] += starts[level + 1]
    order = np.empty(starts[0], np.int32)
    for pixel in range(len(levels)):
        if levels[pixel]:
            order[starts[levels[pixel]]] = pixel
            starts[levels[pixel]] += 1
    return order


@kernel
def _grow_regions(
    levels: Array, order: Ints, steps: Ints, min_prominence: int, min_level: int, labels: Ints
) -> None:
    """Regions are numbered as they appear, so the lower of two numbers has the higher peak."""
    parent, peaks = np.empty(len(order) + 1, np.int32), np.empty(len(order) + 1, np.int32)
    count = 0
    for pixel in order:
        level, region, highest = np.int32(levels[pixel]), 0, 0
        for step in steps:
            neighbour = np.uint32(pixel + step)
            if labels[neighbour] and levels[neighbour] > highest:
                region, highest = labels[neighbour], levels[neighbour]
        if not region:
            count += 1
            labels[pixel], parent[count], peaks[count] = count, count, level
            continue
        labels[pixel] = region = find(parent, region)
        for step in steps:
            other = labels[np.uint32(pixel + step)]
            if other and other != region:
                other = find(parent, other)
                higher, lower = min(region, other), max(region, other)
                if peaks[lower] < max(level + min_prominence, min_level):
                    parent[lower] = region = higher
    for pixel in order:
        region = find(parent, labels[pixel])
        labels[pixel] = region if peaks[region] >= min_level else 0
