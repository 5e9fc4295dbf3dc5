"""Merging regions along edges in order of weight, with the result of one global sort.

Most edges are inside a region by the time that their turn comes. So each stage sorts only those of
its edges that still connect two regions.

The order of two edges matters only if they have a region in common. So each tile merges by itself,
for a round of several stages, but defers the edges of shared regions: those that another tile may
change. A region becomes shared with its first deferred edge. One pass over the deferred edges of
all tiles ends the round.
"""

from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np

from tvseg.core.arrays import Array
from tvseg.core.jit import inline, kernel
from tvseg.core.prefetch import prefetch
from tvseg.core.threads import parallel_map
from tvseg.segmentation.graph_based.edge_list import (
    EdgeList,
    allocate_edges,
    allocate_pair_cache,
    append_edge_if,
    concatenate_edges,
    is_new_pair,
    pack_pair,
    unpack_pair,
)
from tvseg.segmentation.graph_based.forest import (
    SHARED,
    Forest,
    create_forest,
    find_ancestor,
    find_root,
    union_by_size,
)
from tvseg.segmentation.graph_based.keys import (
    STAGE_COUNT,
    WEIGHT_OFFSET,
    ZERO_KEY,
    compute_threshold,
    get_lowest_key,
    get_stage,
)
from tvseg.segmentation.graph_based.pixel_graph import (
    BLOCK_NODES,
    DIRECTIONS,
    GraphTile,
    PixelGraph,
    count_edges,
    get_edge_key,
    get_edge_nodes,
    list_twins,
)
from tvseg.segmentation.graph_based.radix_sort import allocate_sort_space, compute_order

F32 = np.float32
I32 = np.int32
U32 = np.uint32
U64 = np.uint64

ROUND_STAGES = 4
"""Longer rounds reload a tile into the cache less often, but defer more edges."""
PREFETCH_DISTANCE = 10


class Pass(NamedTuple):
    """The stages of a round, over the edges of a tile's blocks or else over deferred edges."""

    k: F32
    min_size: int
    first_stage: int
    stop_stage: int
    first_block: int
    stop_block: int
    offsets: Array
    deferred: EdgeList


class Unmerged(NamedTuple):
    """The edges that a pass leaves, in order of key."""

    deferred: EdgeList

    rejected: EdgeList
    """Only those of regions under `min_size`."""


def merge_regions(
    graph: PixelGraph, tiles: list[GraphTile], k: F32, min_size: int
) -> tuple[Forest, list[list[EdgeList]], list[EdgeList]]:
    """Return the regions, the rejected edges of each tile, and those of the last passes.

    `k` is in units of weight. Only the rejected edges of regions under `min_size` are listed.
    """
    threshold = int((WEIGHT_OFFSET + k).view(U32)) | bool(k)  # Like `compute_threshold`.
    forest = create_forest(len(graph.edges) * BLOCK_NODES, threshold)
    twins, edge_counts = list_twins(tiles, forest.parent), count_edges(graph, tiles)
    forest.records["size"][twins[0]] = 0
    offsets = [(DIRECTIONS @ (tile.width, 1)).astype(U32) for tile in tiles]
    tile_rejected: list[list[EdgeList]] = [[] for _ in tiles]
    shared_rejected, no_edges = [], allocate_edges(0)

    def run_pass(source: Pass, stage_capacity: int, capacity: int) -> Unmerged:
        can_defer = len(tiles) > 1 and source.deferred is no_edges
        output = Unmerged(allocate_edges(capacity * can_defer), allocate_edges(capacity))
        scratch = allocate_edges(stage_capacity), allocate_sort_space(stage_capacity)
        counts = _merge_stages(graph, source, forest, *scratch, allocate_pair_cache(), output)
        return Unmerged(*map(EdgeList.copy_first, output, counts, strict=True))

    def merge_tile(first: int, stop: int, index: int) -> EdgeList:
        tile, counts = tiles[index], edge_counts[first:stop, index].tolist()
        blocks = tile.first_block, tile.stop_block
        source = Pass(k, min_size, first, stop, *blocks, offsets[index], no_edges)
        deferred, rejected = run_pass(source, max(counts), sum(counts))
        tile_rejected[index].append(rejected)
        return deferred

    def run_round(first: int, stop: int) -> None:
        edges = concatenate_edges(parallel_map(partial(merge_tile, first, stop), range(len(tiles))))
        if count := len(edges.keys):
            source = Pass(k, min_size, first, stop, 0, 0, offsets[0], edges)
            shared_rejected.append(run_pass(source, count, count).rejected)

    # Edges of weight 0 merge in any order, so they go first, while no region is shared.
    if edge_counts[0].any():
        run_round(0, 1)
    _unite_twins(twins, forest, k)
    stages = np.flatnonzero(edge_counts[1:].any(axis=1)) + 1
    round_length = ROUND_STAGES if len(tiles) > 1 else STAGE_COUNT
    for round_stages in batched(stages.tolist(), round_length, strict=False):
        run_round(round_stages[0], round_stages[-1] + 1)
    return forest, tile_rejected, shared_rejected


@kernel
def _unite_twins(twins: Array, forest: Forest, k: F32) -> None:
    """Unite the nodes of each pixel that is in several tiles, and mark their regions as shared."""
    parent, records = forest
    for index in range(twins.shape[1]):
        first, second = find_root(parent, twins[0, index]), find_root(parent, twins[1, index])
        record, size = union_by_size(forest, first, second)
        threshold = compute_threshold(U32(ZERO_KEY), k / F32(max(size, U32(1))))
        records[record]["threshold"] = threshold | SHARED


@kernel
def _merge_stages(
    graph: PixelGraph,
    source: Pass,
    forest: Forest,
    candidates: EdgeList,
    sort_space: Array,
    pair_cache: Array,
    output: Unmerged,
) -> tuple[int, int]:
    """Run the pass `source`. Return the length of each list in `output`."""
    counts = U64(0), U64(0)
    for stage in range(source.first_stage, source.stop_stage):
        if len(source.deferred.keys):
            length = _list_deferred_edges(source.deferred, stage, forest.parent, candidates)
        else:
            length = _list_tile_edges(graph, source, stage, forest.parent, candidates)
        order = compute_order(candidates.keys[:length], 1, sort_space)
        counts = _merge_along(candidates, order, source, forest, pair_cache, output, counts)
    return int(counts[0]), int(counts[1])


@inline
def _list_tile_edges(
    graph: PixelGraph, source: Pass, stage: int, parent: Array, output: EdgeList
) -> U64:
    """List the edges of `stage` that may connect two regions, and return their count."""
    starts, ends, count = graph.stage_starts[stage], graph.stage_starts[stage + 1], U64(0)
    for block in range(source.first_block, source.stop_block):
        ahead = min(block + 2, source.stop_block - 1)
        prefetch(graph.edges[ahead], starts[ahead])
        edges, pairs = graph.edges[block, starts[block] : ends[block]], output.pairs[count:]
        # Two loops, since a store whose address is not yet known delays later loads.
        for index in range(len(edges)):
            here, there = get_edge_nodes(block, edges[index], source.offsets)
            first, second = find_ancestor(parent, here), find_ancestor(parent, there)
            parent[here], parent[there], pairs[index] = first, second, pack_pair(first, second)
        for index in range(len(edges)):
            key, (first, second) = get_edge_key(stage, edges[index]), unpack_pair(pairs[index])
            count = append_edge_if(output, count, key, pairs[index], first != second)
    return count


@inline
def _list_deferred_edges(deferred: EdgeList, stage: int, parent: Array, output: EdgeList) -> U64:
    count = U64(0)
    for index in range(len(deferred.keys)):
        key, (here, there) = deferred.keys[index], unpack_pair(deferred.pairs[index])
        if get_stage(key) == stage:
            first, second = find_ancestor(parent, here), find_ancestor(parent, there)
            count = append_edge_if(output, count, key, pack_pair(first, second), first != second)
    return count


@inline
def _prefetch_ahead(edges: EdgeList, order: Array, index: int, forest: Forest) -> None:
    """Prefetch a later edge, and the nodes of a nearer one."""
    far = order[U64(min(index + 2 * PREFETCH_DISTANCE, len(order) - 1))]
    prefetch(edges.keys, far)
    prefetch(edges.pairs, far)
    near = order[U64(min(index + PREFETCH_DISTANCE, len(order) - 1))]
    for node in unpack_pair(edges.pairs[near]):
        prefetch(forest.parent, node)
        prefetch(forest.records, node)


@inline
def _merge_along(
    edges: EdgeList,
    order: Array,
    source: Pass,
    forest: Forest,
    pair_cache: Array,
    output: Unmerged,
    counts: tuple[U64, U64],
) -> tuple[U64, U64]:
    """Merge along the edges that are below the thresholds of both regions.

    Append the others to `output`, whose lists have the lengths `counts`. Return the new lengths.
    """
    (parent, records), (deferred_count, rejected_count) = forest, counts
    ignored_flag = SHARED if len(source.deferred.keys) else U32(0)
    lowest_key = get_lowest_key(source.first_stage)
    for index in range(len(order)):
        _prefetch_ahead(edges, order, index, forest)
        key, (here, there) = edges.keys[order[index]], unpack_pair(edges.pairs[order[index]])
        first, second = find_root(parent, here), find_root(parent, there)
        a = U32(records[first]["threshold"] & ~ignored_flag)
        b = U32(records[second]["threshold"] & ~ignored_flag)
        if I32(key) < min(I32(a), I32(b)):  # A shared threshold is negative here.
            record, size = union_by_size(forest, first, second)
            threshold = compute_threshold(key, source.k / F32(size))
            records[record]["threshold"] = threshold | ignored_flag
            continue
        pair, is_new = pack_pair(first, second), is_new_pair(pair_cache, first, second)
        # A shared threshold may still rise, unless it is below every key of the round.
        if (key < min(a, b)) & (lowest_key < min(a & ~SHARED, b & ~SHARED)):
            records[first]["threshold"], records[second]["threshold"] = a | SHARED, b | SHARED
            deferred_count = append_edge_if(output.deferred, deferred_count, key, pair, is_new)
        else:
            is_kept = is_new & (
                min(records[first]["size"], records[second]["size"]) < source.min_size
            )
            rejected_count = append_edge_if(output.rejected, rejected_count, key, pair, is_kept)
    return deferred_count, rejected_count
