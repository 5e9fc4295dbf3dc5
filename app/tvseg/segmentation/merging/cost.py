"""The cost of merging two regions: a weighted sum of terms."""

from typing import NamedTuple

import numpy as np

from tvseg.core.arrays import Floats
from tvseg.core.jit import vector_inline
from tvseg.segmentation.merging.approximations import approximate_log as log

F32 = np.float32

AREA, BORDER_LENGTH, GRADIENT, PERIMETER, SQUARED_COLOUR = range(5)
"""The columns of `RegionSums.scalars`. BORDER_LENGTH is the length along the image border."""

LENGTH, LOG_ODDS, PROBABILITY, LIGHTNESS, LOG_CONTRAST = range(5)
"""The columns of an edge's sums over its pixel pairs. LOG_ODDS and PROBABILITY are those of a
true boundary."""

TERMS = (
    *("offset", "log_odds", "probability", "contrast", "valley_depth", "length"),
    *("size", "large_size", "joint_size", "perimeter", "border_contact", "enclosure"),
    *("small_elongation", "joint_elongation", "small_variance", "large_variance"),
    *("min_gradient", "small_energy", "large_energy"),
    *("colour_distance", "texture_distance", "cooccurrence_distance", "embedding_distance"),
)
"""`small` and `large` refer to the two regions, and `joint` to their union."""

LARGE_LOG_AREA = F32(2)
"""The log area above which the cost grows quadratically."""

# These keep divisors and the arguments of logarithms positive. The fitted weights depend on them.
HISTOGRAM_OFFSET = F32(1e-6)
PROBABILITY_OFFSET = F32(0.001)
VALLEY_OFFSET = F32(1.5)
VARIANCE_OFFSET = F32(4)
COLOUR_OFFSET = F32(10)
TEXTURE_OFFSET = F32(0.05)
BORDER_CONTACT_OFFSET = F32(0.003)
GRADIENT_OFFSET = F32(1)
CHI_SQUARED_OFFSET = F32(1)
EMBEDDING_OFFSET = F32(0.5)


class RegionSums(NamedTuple):
    """Sums over each region's pixels, one row per label. Merging two regions adds their rows."""

    scalars: Floats
    """(regions, 5): AREA to SQUARED_COLOUR."""

    colour: Floats
    """(regions, planes), lightness first."""

    texture: Floats
    """(regions, TEXTURE_COUNT), energy first."""

    cooccurrence: Floats
    """(regions, codewords): the co-occurrence histogram."""

    embedding: Floats
    """(regions, dimensions): the embedding of learned features. No columns in `merge`."""


@vector_inline
def compute_terms(regions: RegionSums, first: int, second: int, edge: Floats) -> tuple[F32, ...]:
    """Return the TERMS for the labels `first` and `second`, whose edge has the sums `edge`."""
    scalars, colour, texture = regions.scalars, regions.colour, regions.texture
    is_ordered = scalars[first, AREA] <= scalars[second, AREA]
    small, large = (first, second) if is_ordered else (second, first)
    a, b = F32(1) / scalars[small, AREA], F32(1) / scalars[large, AREA]
    chi_squared = F32(0)
    for codeword in range(regions.cooccurrence.shape[1]):
        p, q = regions.cooccurrence[small, codeword] * a, regions.cooccurrence[large, codeword] * b
        chi_squared += (p - q) * (p - q) / (p + q + HISTOGRAM_OFFSET)
    length, size = edge[LENGTH], -log(a + b)
    log_joint_area = log(scalars[small, AREA] + scalars[large, AREA])
    # Rounding can take a perimeter below its part, as can an edge across a corner.
    small_perimeter = max(scalars[small, PERIMETER], length)
    large_perimeter = max(scalars[large, PERIMETER], length)
    joint_perimeter = max(small_perimeter + large_perimeter - F32(2) * length, F32(1))
    valley_depth = min(colour[small, 0] * a, colour[large, 0] * b) - edge[LIGHTNESS] / length
    return (
        F32(1),
        edge[LOG_ODDS] / length,
        log(edge[PROBABILITY] / length + PROBABILITY_OFFSET),
        edge[LOG_CONTRAST] / length,
        log(max(valley_depth, F32(0)) + VALLEY_OFFSET),
        log(length),
        size,
        max(size - LARGE_LOG_AREA, F32(0)) ** 2,
        log_joint_area,
        log(min(small_perimeter, large_perimeter)),
        log(scalars[small, BORDER_LENGTH] * a + BORDER_CONTACT_OFFSET),
        length / small_perimeter,
        log(small_perimeter * small_perimeter * a),
        F32(2) * log(joint_perimeter) - log_joint_area,
        log(_compute_variance(regions, small, a) + VARIANCE_OFFSET),
        log(_compute_variance(regions, large, b) + VARIANCE_OFFSET),
        log(min(scalars[small, GRADIENT] * a, scalars[large, GRADIENT] * b) + GRADIENT_OFFSET),
        texture[small, 0] * a,
        texture[large, 0] * b,
        log(_compute_squared_distance(colour, small, large, a, b) + COLOUR_OFFSET),
        log(_compute_squared_distance(texture, small, large, a, b) + TEXTURE_OFFSET),
        log(chi_squared + CHI_SQUARED_OFFSET),
        log(_compute_squared_distance(regions.embedding, small, large, a, b) + EMBEDDING_OFFSET),
    )


@vector_inline
def _compute_squared_distance(
    sums: Floats, first: int, second: int, first_scale: F32, second_scale: F32
) -> F32:
    total = F32(0)
    for column in range(sums.shape[1]):
        difference = sums[first, column] * first_scale - sums[second, column] * second_scale
        total += difference * difference
    return total


@vector_inline
def _compute_variance(regions: RegionSums, label: int, inverse_area: F32) -> F32:
    squared_mean = _compute_squared_distance(regions.colour, label, label, inverse_area, F32(0))
    return max(regions.scalars[label, SQUARED_COLOUR] * inverse_area - squared_mean, F32(0))


@vector_inline
def compute_cost(
    regions: RegionSums, first: int, second: int, edge: Floats, weights: Floats
) -> F32:
    return sum_terms(compute_terms(regions, first, second, edge), weights)


@vector_inline
def sum_terms(terms: tuple[F32, ...], weights: Floats) -> F32:
    """Return the dot product of `terms` and `weights`."""
    total = F32(0)
    for index, term in enumerate(terms):
        total += weights[index] * term
    return total
