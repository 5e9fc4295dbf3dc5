"""The cost of merging two regions of a map: a weighted sum of terms, with sizes in pixels."""

from typing import NamedTuple

import numpy as np

from tvseg.core.arrays import Floats
from tvseg.core.jit import vector_inline, vector_kernel
from tvseg.segmentation.merging.agglomerate import MergeState, merge_all
from tvseg.segmentation.merging.approximations import approximate_log as log
from tvseg.segmentation.merging.cost import sum_terms

F32 = np.float32

AREA, PERIMETER, TEXTURE, FIRST_BAND = range(4)
"""The columns of a region's sums. TEXTURE sums the log gradient. From FIRST_BAND, the values of all
bands, then their contrasts."""

LENGTH, LOG_GRADIENT, LOG_CONTRAST = range(3)
"""The columns of an edge's sums over its pixel pairs: 1, then `MapFeatures.cues`."""

TERMS = (
    *("size", "squared_size", "joint_size", "length", "perimeter"),
    *("gradient", "contrast", "contrast_by_size"),
    *("min_texture", "max_texture", "texture_distance", "texture_distance_by_size"),
    *("distance", "band_difference", "band_difference_by_size"),
)

# The terms named `by_size` are multiplied by the log size, centred and scaled by these.
SIZE_CENTRE, SIZE_SCALE = F32(5), F32(0.25)

# Noise floors, so that the logarithms ignore smaller values.
DISTANCE_FLOOR = F32(0.05)
BAND_DIFFERENCE_FLOOR = F32(0.005)
TEXTURE_FLOOR = F32(0.2)

MAX_DIFFERENCE = F32(100)
"""In units of the local contrast, which is 0 in a constant area."""

CONTRAST_OFFSET = F32(2)
"""Centres the log of contrast over brightness."""


class MapRegions(NamedTuple):
    scalars: Floats
    """(regions, FIRST_BAND + 2 * bands): sums over each region's pixels."""


@vector_inline
def compute_terms(regions: MapRegions, first: int, second: int, edge: Floats) -> tuple[F32, ...]:
    """Return the TERMS for the labels `first` and `second`, whose edge has the sums `edge`."""
    sums = regions.scalars
    band_count = (sums.shape[1] - FIRST_BAND) // 2
    first_scale, second_scale = F32(1) / sums[first, AREA], F32(1) / sums[second, AREA]
    total = squares = contrast_ratios = F32(0)
    for column in range(FIRST_BAND, FIRST_BAND + band_count):
        first_contrast = sums[first, column + band_count] * first_scale
        second_contrast = sums[second, column + band_count] * second_scale
        scale = F32(1) / (first_contrast + second_contrast)
        difference = sums[first, column] * first_scale - sums[second, column] * second_scale
        difference = min(max(difference * scale, -MAX_DIFFERENCE), MAX_DIFFERENCE)
        total += difference
        squares += difference * difference
        contrast_ratios += F32(2) * (first_contrast - second_contrast) * scale  # About their log.
    mean, mean_square = total / F32(band_count), squares / F32(band_count)
    band_difference = log(max(mean_square - mean * mean, F32(0)) + BAND_DIFFERENCE_FLOOR)
    first_texture = sums[first, TEXTURE] * first_scale
    second_texture = sums[second, TEXTURE] * second_scale
    texture_difference = first_texture - second_texture + contrast_ratios / F32(band_count)
    texture_distance = log(abs(texture_difference) + TEXTURE_FLOOR)
    contrast = edge[LOG_CONTRAST] / edge[LENGTH] + CONTRAST_OFFSET
    size = -log(first_scale + second_scale)
    relative_size = (size - SIZE_CENTRE) * SIZE_SCALE
    return (
        size,
        relative_size * relative_size,
        log(sums[first, AREA] + sums[second, AREA]),
        log(edge[LENGTH]),
        log(max(min(sums[first, PERIMETER], sums[second, PERIMETER]), F32(1))),
        edge[LOG_GRADIENT] / edge[LENGTH],
        contrast,
        contrast * relative_size,
        min(first_texture, second_texture),
        max(first_texture, second_texture),
        texture_distance,
        texture_distance * relative_size,
        log(mean_square + DISTANCE_FLOOR),
        band_difference,
        band_difference * relative_size,
    )


@vector_inline
def _compute_cost(
    regions: MapRegions, first: int, second: int, edge: Floats, weights: Floats
) -> F32:
    return sum_terms(compute_terms(regions, first, second, edge), weights)


@vector_kernel
def merge_by_map_cost(state: MergeState, weights: Floats) -> int:
    """The kernel for `order_merges`. `weights` has one value for each of TERMS."""
    return merge_all(state, _compute_cost, weights, PERIMETER)
