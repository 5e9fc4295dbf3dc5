"""Transferring a hierarchy to leaves that were resampled or subdivided."""

import numpy as np

from tvseg.core.arrays import Ints, Labels, Mask
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.jit import kernel
from tvseg.core.union_find import union
from tvseg.segmentation.merging.graph import build_region_graph

NEVER = np.iinfo(np.int32).max
"""The merge index of two leaves in different trees."""


def transfer_hierarchy(
    hierarchy: Hierarchy, old_leaves: Labels, new_leaves: Labels, edges: Ints | None = None
) -> Hierarchy:
    """Transfer `hierarchy` from `old_leaves` to `new_leaves`, two (height, width) label maps.

    Adjacent new leaves merge at the level at which the old leaves that contain them merged.
    Those within one old leaf merge first, in the order of `edges`: (n, 2) labels of all adjacent
    new leaves.
    """
    if edges is None:
        edges = build_region_graph(new_leaves).edges
    old_labels = np.zeros(new_leaves.max() + 1, np.int32)
    old_labels[new_leaves] = old_leaves
    merge_indices = compute_merge_indices(hierarchy, old_labels.take(edges))
    order = np.argsort(merge_indices, kind="stable")
    order = order[mark_spanning_forest(edges.take(order, axis=0), len(old_labels))]
    levels = np.append(hierarchy.levels, np.float32(1)).take(merge_indices[order], mode="clip")
    return Hierarchy(new_leaves, edges[order], levels)


def mark_spanning_forest(edges: Ints, node_count: int) -> Mask:
    """Return whether each of `edges`, in order, unites two sets of nodes."""
    in_forest = np.empty(len(edges), bool)
    _mark_spanning_forest(edges, np.arange(node_count, dtype=np.int32), in_forest)
    return in_forest


def compute_merge_indices(hierarchy: Hierarchy, pairs: Ints) -> Ints:
    """Return the index of the merge that unites each of `pairs`, (n, 2) leaves; or -1, or NEVER."""
    node_count = hierarchy.leaf_count + 1
    parent, sizes = np.arange(node_count, dtype=np.int32), np.ones(node_count, np.int32)
    merged_at, merge_indices = np.full_like(sizes, NEVER), np.empty(len(pairs), np.int32)
    _find_merge_indices(hierarchy.merges, pairs, parent, sizes, merged_at, merge_indices)
    return merge_indices


@kernel
def _find_merge_indices(
    merges: Ints, edges: Ints, parent: Ints, sizes: Ints, merged_at: Ints, result: Ints
) -> None:
    """Store the index of the merge that unites the ends of each edge; -1 if they are equal.

    Union by size without path compression keeps each link's merge index, on paths of O(log n).
    """
    for index in range(len(merges)):
        first, second = merges[index, 0], merges[index, 1]
        while parent[first] != first or parent[second] != second:
            first, second = parent[first], parent[second]
        if sizes[first] < sizes[second]:
            first, second = second, first
        parent[second], merged_at[second] = first, index
        sizes[first] += sizes[second]
    for edge in range(len(edges)):
        first, second, result[edge] = edges[edge, 0], edges[edge, 1], -1
        while first != second and result[edge] != NEVER:
            if merged_at[first] > merged_at[second]:
                first, second = second, first
            result[edge], first = merged_at[first], parent[first]


@kernel
def _mark_spanning_forest(edges: Ints, parent: Ints, in_forest: Mask) -> None:
    for edge in range(len(edges)):
        in_forest[edge] = union(parent, edges[edge, 0], edges[edge, 1])
