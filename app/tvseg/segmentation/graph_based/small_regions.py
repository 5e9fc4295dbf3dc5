"""The paper's last step: each region under `min_size` merges along its lowest-weight edge."""

import numpy as np

from tvseg.core.jit import kernel
from tvseg.core.threads import parallel_map
from tvseg.segmentation.graph_based.edge_list import (
    EdgeList,
    append_edge_if,
    concatenate_edges,
    unpack_pair,
)
from tvseg.segmentation.graph_based.forest import SHARED, Forest, find_root, union_by_size


def merge_along_rejected(
    forest: Forest, tile_edges: list[list[EdgeList]], shared_edges: list[EdgeList], min_size: int
) -> None:
    """Merge along the rejected edges: those of each tile in order, and those of shared regions.

    As in `merging`, each tile defers what depends on another tile to a last pass.
    """

    def merge_tile(parts: list[EdgeList]) -> list[EdgeList]:
        return [part.copy_first(_merge_or_defer(part, forest, min_size, False)) for part in parts]

    deferred = [part for parts in parallel_map(merge_tile, tile_edges) for part in parts]
    if len(tile_edges) > 1:
        edges = concatenate_edges(shared_edges + deferred)
        _merge_or_defer(edges.take(edges.keys.argsort(stable=True)), forest, min_size, True)


@kernel
def _merge_or_defer(edges: EdgeList, forest: Forest, min_size: int, is_last_pass: bool) -> int:
    """Move the deferred edges to the front of `edges`, and return their count."""
    (parent, records), count = forest, np.uint64(0)
    for index in range(len(edges.keys)):
        here, there = unpack_pair(edges.pairs[index])
        first, second = find_root(parent, here), find_root(parent, there)
        a, b = records[first], records[second]
        if min(a["size"], b["size"]) >= min_size or first == second:
            continue
        if is_last_pass or (a["threshold"] | b["threshold"]) < SHARED:
            union_by_size(forest, first, second)
        else:
            a["threshold"], b["threshold"] = a["threshold"] | SHARED, b["threshold"] | SHARED
            count = append_edge_if(edges, count, edges.keys[index], edges.pairs[index], True)
    return int(count)
