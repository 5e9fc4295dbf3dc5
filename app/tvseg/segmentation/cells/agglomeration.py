"""Merging the fragments of a watershed by the mean strength of the membrane between them.

A watershed alone judges a membrane by its weakest pixel, so one faded spot joins two cells.
"""

from typing import NamedTuple

import numpy as np

from tvseg.core.arrays import Floats, Labels
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.jit import vector_inline, vector_kernel
from tvseg.segmentation.merging.agglomerate import MergeState, merge_all, order_merges
from tvseg.segmentation.merging.graph import build_region_graph

LENGTH, STRENGTH = range(2)
"""The columns of an edge's sums over its pixel pairs."""

COST_SCALE = 8
"""The queue of `merge_all` orders costs only to 1/64."""


class FragmentSums(NamedTuple):
    scalars: Floats
    """(regions, 2): the area and the perimeter, which `merge_all` updates and the cost ignores."""


def merge_fragments(fragments: Labels, membrane: Floats, max_strength: float) -> Labels:
    """Merge while two regions have a mean `membrane` probability under `max_strength` between them.

    `fragments` is a partition with consecutive labels from 1.
    """
    graph = build_region_graph(fragments)
    if not len(graph.edges):
        return fragments
    strengths = np.add.reduceat(membrane.take(graph.pixel_pairs).max(1), graph.starts[:-1])
    sums = np.stack([graph.lengths, strengths], 1, dtype=np.float32)
    regions = FragmentSums(np.ones((fragments.max() + 1, 2), np.float32))
    weights = np.array([COST_SCALE], np.float32)
    order, costs = order_merges(_merge_by_strength, graph.edges, sums, regions, weights)
    is_weak = np.maximum.accumulate(costs) < COST_SCALE * max_strength
    return Hierarchy(fragments).apply_merges(graph.edges[order[is_weak]])


@vector_inline
def _compute_cost(
    regions: FragmentSums, first: int, second: int, edge: Floats, weights: Floats
) -> np.float32:
    return np.float32(weights[0] * edge[STRENGTH] / edge[LENGTH])


@vector_kernel
def _merge_by_strength(state: MergeState, weights: Floats) -> int:
    return merge_all(state, _compute_cost, weights, 1)
