"""Agglomerating the part of a graph that does not depend on what lies beyond its open border.

A node on that border is pending, and so is any region that would merge with a pending one. Those
merges are left to a later pass, which sees both sides (after Lu, Zlateski and Seung 2021). The
pending nodes are small at the border and grow with the distance from it, so there are few.
"""

from dataclasses import dataclass
from math import log

import numpy as np

from tvseg.core.arrays import Array, Floats, Ints, Mask
from tvseg.core.hierarchy import compute_leaf_labels
from tvseg.core.jit import kernel
from tvseg.core.union_find import find
from tvseg.segmentation.maps.cost import AREA
from tvseg.segmentation.maps.graph import MapGraph
from tvseg.segmentation.maps.weights import MapWeights
from tvseg.segmentation.merging.agglomerate import BUCKETS_PER_UNIT

MIN_LEVEL = 1e-6
"""Keeps the merges out of the cut at level 0, except those that every cut must include."""


@dataclass(frozen=True)
class Reduction:
    merges: Ints
    """(merges, 2): labels of adjacent leaves."""

    levels: Floats

    graph: MapGraph
    """What remains to be merged."""

    lookup_table: Ints
    """From the old nodes to those of `graph`. 0 for a region that has no neighbour left."""


@dataclass(frozen=True)
class Agglomerator:
    weights: MapWeights

    pixel_count: int
    """That of the whole raster, which is the region area of level 1."""

    min_size: int

    def convert_to_levels(self, areas: Array | float) -> Floats:
        """Return the levels whose regions have the mean `areas`. The scale is logarithmic."""
        levels = np.log(areas) / log(max(self.pixel_count, 2))
        return np.asarray(np.clip(levels, MIN_LEVEL, 1), np.float32)

    def reduce(self, graph: MapGraph, open_nodes: Ints) -> Reduction:
        """Apply the merges of `graph` that no neighbour of `open_nodes` can change."""
        order, costs = graph.order_merges(self.weights.term_weights)
        # The queue does not sort within a bucket, where the order depends on distant merges.
        buckets = np.maximum.accumulate(np.floor(costs * BUCKETS_PER_UNIT))
        node_count, pairs = len(graph.region_sums), graph.ends.take(order, axis=0)
        is_pending, smaller_areas = np.zeros(node_count, bool), np.zeros(len(order))
        is_pending[open_nodes] = True
        parent, areas = np.arange(node_count, dtype=np.int32), graph.region_sums[:, AREA]
        _replay_merges(pairs, parent, areas.astype(float), is_pending, smaller_areas)
        is_final = smaller_areas > 0
        buckets, smaller_areas = buckets[is_final], smaller_areas[is_final]
        merge_areas = self.weights.compute_merge_areas(buckets / BUCKETS_PER_UNIT, smaller_areas)
        levels = self.convert_to_levels(merge_areas)
        levels[smaller_areas < self.min_size] = 0
        lookup_table = compute_leaf_labels(pairs[is_final], node_count - 1)
        is_kept = np.zeros(node_count, bool)
        is_kept[lookup_table[open_nodes]] = is_kept[lookup_table[pairs[~is_final]]] = True
        is_kept[0] = False
        lookup_table = (np.cumsum(is_kept, dtype=np.int32) * is_kept).take(lookup_table)
        merges = graph.contacts.take(order[is_final], axis=0)
        return Reduction(merges, levels, graph.contract(lookup_table), lookup_table)


@kernel
def _replay_merges(
    pairs: Ints, parent: Ints, areas: Array, is_pending: Mask, smaller_areas: Array
) -> None:
    """Store the area of the smaller region of each merge, unless either region is pending."""
    for index in range(len(pairs)):
        first, second = find(parent, pairs[index, 0]), find(parent, pairs[index, 1])
        if is_pending[first] or is_pending[second]:
            is_pending[first] = True
        else:
            smaller_areas[index] = min(areas[first], areas[second])
        areas[first] += areas[second]
        parent[second] = first
