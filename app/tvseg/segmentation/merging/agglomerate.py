"""Greedy agglomeration: repeatedly merge the two adjacent regions with the lowest cost.

The edges are held in a bucket queue, whose operations take constant time. Costs are updated lazily:
when a region has grown by REEVALUATION_GROWTH, or when the cheapest edge has a stale cost. So the
adjacency list of a large region is not scanned at each of its merges.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tvseg.core.arrays import Floats, Ints
from tvseg.core.jit import inline, vector_inline, vector_kernel
from tvseg.core.union_find import find
from tvseg.segmentation.merging.cost import (
    AREA,
    LENGTH,
    PERIMETER,
    RegionSums,
    compute_cost,
)

BUCKET_COUNT = 2048
BUCKETS_PER_UNIT = 64
REEVALUATION_GROWTH = 1.2
REMOVED, STALE = -1, 0

CostFunction = Callable[[Any, int, int, Floats, Floats], Any]
"""Takes the region sums, two labels, the sums of their edge, and the weights."""


class EdgeState(NamedTuple):
    ends: Ints
    sums: Floats
    costs: Floats
    evaluated_area: Floats
    """The total area of the two regions when the cost was computed; or STALE, or REMOVED."""


class AdjacencyLists(NamedTuple):
    """A linked list of half-edges per region. Half-edge h belongs to `ends[h // 2, h % 2]`."""

    head: Ints
    tail: Ints
    successor: Ints
    edge_to: Ints
    """Scratch space: the edge to each neighbour of the region being scanned, else -1."""


class BucketQueue(NamedTuple):
    """A circular doubly linked list of edges per bucket. The sentinel nodes follow the edges."""

    successor: Ints
    predecessor: Ints
    lowest_sentinel: Ints


class MergeState(NamedTuple):
    regions: Any
    """A named tuple of (regions, columns) sums, like RegionSums. `scalars` starts with AREA."""

    edges: EdgeState
    adjacency: AdjacencyLists
    queue: BucketQueue
    parent: Ints
    refreshed_area: Floats

    order: Ints
    """The index of the edge of each merge."""


def agglomerate(
    ends: Ints, sums: Floats, regions: RegionSums, weights: Floats
) -> tuple[Ints, Floats]:
    """Return the merges in order, as (n, 2) labels of adjacent leaves, and their costs.

    `ends` is (edges, 2) labels, `sums` is (edges, columns), and `weights` go to `compute_cost`.
    """
    order, costs = order_merges(merge_by_cost, ends, sums, regions, weights)
    return ends[order], costs


def order_merges(
    merge_kernel: Callable[[MergeState, Floats], int],
    ends: Ints,
    sums: Floats,
    regions: Any,
    weights: Floats,
) -> tuple[Ints, Floats]:
    """Return the edge index and the cost of each merge. `merge_kernel` calls `merge_all`."""
    count, nodes = len(regions.scalars), np.arange(len(ends) + BUCKET_COUNT, dtype=np.int32)
    head, tail, edge_to = np.full((3, count), -1, np.int32)
    state = MergeState(
        type(regions)(*(array.copy() for array in regions)),
        EdgeState(ends, sums.copy(), *np.zeros((2, len(ends)), np.float32)),
        AdjacencyLists(head, tail, np.empty(ends.size, np.int32), edge_to),
        BucketQueue(nodes, nodes.copy(), nodes[[-BUCKET_COUNT]]),
        np.arange(count, dtype=np.int32),
        regions.scalars[:, AREA].copy(),
        np.empty(count, np.int32),
    )
    order = state.order[: merge_kernel(state, weights)]
    return order, state.edges.costs[order]


@vector_kernel
def merge_by_cost(state: MergeState, weights: Floats) -> int:
    return merge_all(state, compute_cost, weights, PERIMETER)


@vector_inline
def merge_all(
    state: MergeState, cost_function: CostFunction, weights: Floats, perimeter_column: int
) -> int:
    """Merge until no edge remains, and return the merge count.

    Each cost function has a kernel that calls this: Numba cannot cache a kernel that takes one.
    """
    regions, edges, adjacency, queue, parent, refreshed_area, order = state
    ends, area, merge_count = edges.ends, regions.scalars[:, AREA], 0
    for edge in range(len(ends)):
        for end in range(2):
            _prepend(adjacency, ends[edge, end], 2 * edge + end)
        first, second = ends[edge, 0], ends[edge, 1]
        cost = cost_function(regions, first, second, edges.sums[edge], weights)
        _set_cost(edges, queue, edge, cost, area[first] + area[second])
    while True:
        edge = _find_cheapest_edge(queue)
        if edge < 0:
            return merge_count
        large, small = find(parent, ends[edge, 0]), find(parent, ends[edge, 1])
        if area[large] < area[small]:
            large, small = small, large
        scanned = small
        if large != small and edges.evaluated_area[edge] == area[large] + area[small]:
            order[merge_count], parent[small], scanned = edge, large, large
            merge_count += 1
            _merge_regions(regions, adjacency, large, small)
            regions.scalars[large, perimeter_column] -= 2 * edges.sums[edge, LENGTH]
        if parent[small] == large:
            _remove_edge(edges, queue, edge)
            if area[large] < REEVALUATION_GROWTH * refreshed_area[large]:
                continue
        refreshed_area[scanned] = area[scanned]
        _combine_parallel_edges(edges, adjacency, queue, parent, scanned)
        half_edge = adjacency.head[scanned]
        while half_edge >= 0:
            edge = half_edge >> 1
            other = find(parent, ends[edge, 1 - (half_edge & 1)])
            adjacency.edge_to[other] = -1
            if edges.evaluated_area[edge] != area[scanned] + area[other]:
                cost = cost_function(regions, scanned, other, edges.sums[edge], weights)
                _set_cost(edges, queue, edge, cost, area[scanned] + area[other])
            half_edge = adjacency.successor[half_edge]


@inline
def _combine_parallel_edges(
    edges: EdgeState, adjacency: AdjacencyLists, queue: BucketQueue, parent: Ints, region: int
) -> None:
    """Reduce the list of `region` to one edge per neighbour, which holds the sums of all."""
    half_edge, adjacency.head[region] = adjacency.head[region], -1
    while half_edge >= 0:
        edge, successor = half_edge >> 1, adjacency.successor[half_edge]
        other = find(parent, edges.ends[edge, 1 - (half_edge & 1)])
        if edges.evaluated_area[edge] != REMOVED and other != region:
            target = adjacency.edge_to[other]
            if target < 0:
                adjacency.edge_to[other] = edge
                _prepend(adjacency, region, half_edge)
            else:
                _add_row(edges.sums, target, edge)
                edges.evaluated_area[target] = STALE
                _remove_edge(edges, queue, edge)
        half_edge = successor


@vector_inline
def _set_cost(edges: EdgeState, queue: BucketQueue, edge: int, cost: float, area: float) -> None:
    edges.costs[edge], edges.evaluated_area[edge] = cost, area
    bucket = min(max(int(cost * BUCKETS_PER_UNIT + BUCKET_COUNT // 2), 0), BUCKET_COUNT - 1)
    sentinel = len(edges.costs) + bucket
    _unlink(queue, edge)
    queue.predecessor[edge], queue.successor[edge] = queue.predecessor[sentinel], sentinel
    queue.successor[queue.predecessor[sentinel]] = edge
    queue.predecessor[sentinel] = edge
    queue.lowest_sentinel[0] = min(queue.lowest_sentinel[0], sentinel)


@inline
def _find_cheapest_edge(queue: BucketQueue) -> int:
    for sentinel in range(queue.lowest_sentinel[0], len(queue.successor)):
        if queue.successor[sentinel] != sentinel:
            queue.lowest_sentinel[0] = sentinel
            return queue.successor[sentinel]
    return -1


@inline
def _unlink(queue: BucketQueue, edge: int) -> None:
    queue.successor[queue.predecessor[edge]] = queue.successor[edge]
    queue.predecessor[queue.successor[edge]] = queue.predecessor[edge]


@inline
def _remove_edge(edges: EdgeState, queue: BucketQueue, edge: int) -> None:
    edges.evaluated_area[edge] = REMOVED
    _unlink(queue, edge)


@inline
def _prepend(adjacency: AdjacencyLists, region: int, half_edge: int) -> None:
    if adjacency.head[region] < 0:
        adjacency.tail[region] = half_edge
    adjacency.successor[half_edge], adjacency.head[region] = adjacency.head[region], half_edge


@inline
def _merge_regions(
    regions: RegionSums, adjacency: AdjacencyLists, target: int, source: int
) -> None:
    for sums in regions:
        _add_row(sums, target, source)
    adjacency.successor[adjacency.tail[target]], adjacency.tail[target] = (
        adjacency.head[source],
        adjacency.tail[source],
    )


@inline
def _add_row(sums: Floats, target: int, source: int) -> None:
    for column in range(sums.shape[1]):
        sums[target, column] += sums[source, column]
