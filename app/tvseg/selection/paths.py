"""Shortest paths, merge levels and flooding on a region adjacency graph."""

from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from tvseg.core.arrays import Array, Floats, Ints, Mask
from tvseg.core.jit import kernel
from tvseg.core.union_find import find


class Adjacency(NamedTuple):
    """Compressed sparse rows: node n has the entries `starts[n] : starts[n + 1]`."""

    starts: Ints
    neighbours: Ints
    edge_indices: Ints

    @staticmethod
    def from_edges(edges: Ints, node_count: int) -> Adjacency:
        ends = edges.ravel()
        order = np.argsort(ends, kind="stable").astype(np.int32)
        starts = np.append(0, np.bincount(ends, minlength=node_count).cumsum())
        return Adjacency(starts.astype(np.int32), ends[order ^ 1], order // 2)


def compute_path_costs(graph: Adjacency, edge_costs: Floats, seeds: Array) -> Floats:
    """Return each node's least sum of `edge_costs` from `seeds`; infinite if there is no path."""
    costs = np.full(len(graph.starts) - 1, np.inf, np.float32)
    costs[seeds] = 0
    _run_dijkstra(*graph, edge_costs, costs)
    return costs


def compute_merge_levels(merges: Ints, levels: Floats, node_count: int, seeds: Array) -> Floats:
    """Return the level at which each node merges with any of `seeds`; infinite if it never does.

    `merges` and `levels` are those of a `Hierarchy`.
    """
    result = np.full(node_count, np.inf, np.float32)
    result[seeds] = 0
    parent = np.arange(node_count, dtype=np.int32)
    _propagate_levels(merges, levels, parent, parent.copy(), result)
    return result


def flood_graph(graph: Adjacency, costs: Floats, seed: int, is_allowed: Mask) -> Ints:
    """Return the allowed nodes that connect to `seed`, always taking the cheapest adjacent one.

    The result starts with `seed`, and each of its prefixes is connected.
    """
    order = np.empty(len(costs), np.int32)
    return order[: _flood(graph.starts, graph.neighbours, costs, seed, ~is_allowed, order)]


@kernel
def _run_dijkstra(
    starts: Ints, neighbours: Ints, edge_indices: Ints, edge_costs: Floats, costs: Floats
) -> None:
    # Non-negative floats sort as their bits do, so a heap item is one integer: cost, then node.
    bits = costs.view(np.int32)
    heap = [np.int64(node) for node in range(len(costs)) if costs[node] == 0]
    while heap:
        item = heappop(heap)
        node = item & 0xFFFFFFFF
        if item >> 32 != bits[node]:
            continue
        for entry in range(starts[node], starts[node + 1]):
            other, cost = neighbours[entry], costs[node] + edge_costs[edge_indices[entry]]
            if cost < costs[other]:
                costs[other] = cost
                heappush(heap, np.int64(bits[other]) << 32 | other)


@kernel
def _propagate_levels(
    merges: Ints, levels: Floats, parent: Ints, successors: Ints, result: Floats
) -> None:
    """`successors` links the nodes of each region in a cycle, so each gets its level once."""
    for index in range(len(merges)):
        first, second = find(parent, merges[index, 0]), find(parent, merges[index, 1])
        node = first if result[first] == np.inf else second
        if min(result[first], result[second]) < np.inf:
            while result[node] == np.inf:
                result[node], node = levels[index], successors[node]
        successors[first], successors[second] = successors[second], successors[first]
        parent[max(first, second)] = min(first, second)


@kernel
def _flood(
    starts: Ints, neighbours: Ints, costs: Floats, seed: int, is_closed: Mask, order: Ints
) -> int:
    bits, heap, count = costs.view(np.int32), [np.int64(seed)], 0
    is_closed[seed] = True
    while heap:
        node = order[count] = heappop(heap) & 0xFFFFFFFF
        count += 1
        for entry in range(starts[node], starts[node + 1]):
            other = neighbours[entry]
            if not is_closed[other]:
                is_closed[other] = True
                key = np.int64(bits[other])
                key ^= (key >> 31) & 0x7FFFFFFF  # The bits of negative floats sort in reverse.
                heappush(heap, key << 32 | other)
    return count
