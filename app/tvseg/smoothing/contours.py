"""Closed object contours from a network's boundary map and embedding.

A boundary map has gaps, through which a filter would mix the colours of two objects. So the basins
of the map are agglomerated, and each contour is kept or removed as a whole.
"""

from typing import NamedTuple

import numpy as np

from tvseg.core.arrays import Floats, Labels, Planes
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.jit import vector_inline, vector_kernel
from tvseg.core.labels import compute_region_sums
from tvseg.segmentation.merging.agglomerate import MergeState, merge_all, order_merges
from tvseg.segmentation.merging.graph import build_region_graph
from tvseg.segmentation.watershed import label_basins

F32 = np.float32

AREA, UNUSED = range(2)
"""The columns of `ObjectSums.scalars`. The agglomeration keeps a perimeter in the second."""

LENGTH, PROBABILITY = range(2)
"""The columns of an edge's sums over its pixel pairs."""

AREA_UNIT = 250
PROBABILITY_OFFSET, DISTANCE_OFFSET = F32(0.001), F32(0.5)

WEIGHTS = np.array([0.45, 0.7], F32)
"""The exponents of the area and of the feature distance, against that of the probability."""


class ObjectSums(NamedTuple):
    """Sums over each region's pixels, in units of `AREA_UNIT` pixels."""

    scalars: Floats
    features: Floats


def label_objects(logits: Floats, features: Planes, max_cost: float) -> Labels:
    """Return the regions that remain after every merge with a cost of at most `max_cost`.

    `logits` is the (height, width) boundary map. `features` is (channels, height, width), and the
    distance between two regions' means of it adds to the cost of their merge.
    """
    basins = label_basins(logits)
    graph = build_region_graph(basins)
    probability = (1 + np.tanh(graph.compute_side_means(logits).max(0) / 2)) / 2
    lengths = graph.lengths.astype(F32)
    edge_sums = np.stack([lengths, lengths * probability], axis=1)
    sums = (compute_region_sums(basins, features) / AREA_UNIT).astype(F32)
    regions = ObjectSums(sums[:, -1:].repeat(2, 1), sums[:, :-1].copy())
    order, costs = order_merges(_merge_objects, graph.edges, edge_sums, regions, WEIGHTS)
    merges = graph.edges[order[np.maximum.accumulate(costs) <= max_cost]]
    return Hierarchy(basins).apply_merges(merges)


@vector_kernel
def _merge_objects(state: MergeState, weights: Floats) -> int:
    return merge_all(state, _compute_cost, weights, UNUSED)


@vector_inline
def _compute_cost(
    regions: ObjectSums, first: int, second: int, edge: Floats, weights: Floats
) -> F32:
    first_scale = F32(1) / regions.scalars[first, AREA]
    second_scale = F32(1) / regions.scalars[second, AREA]
    squared_distance = DISTANCE_OFFSET
    for column in range(regions.features.shape[1]):
        first_mean = regions.features[first, column] * first_scale
        squared_distance += (first_mean - regions.features[second, column] * second_scale) ** 2
    return (
        np.log(edge[PROBABILITY] / edge[LENGTH] + PROBABILITY_OFFSET)
        - weights[0] * np.log(first_scale + second_scale)
        + weights[1] * np.log(squared_distance)
    )
