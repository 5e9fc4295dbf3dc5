"""Minimum-cost maximum matching in a sparse bipartite graph.

The algorithm is successive shortest paths (Jonker and Volgenant 1987). The scores need only the
set of matched columns, which permits pruning: the columns that a failed search visited are
matched in every maximum matching, so later searches skip them.
"""

from dataclasses import dataclass

import numpy as np

from tvseg.core.arrays import Array, Ints, Mask
from tvseg.core.jit import inline, kernel

UNMATCHED = -1
UNVISITED = 2**62
PRUNED = -1
"""A distance that no path can improve."""

COLUMN_BITS = 26
"""A heap key has the distance in its high bits and the column in these low bits."""


@dataclass(frozen=True)
class BipartiteGraph:
    """In compressed sparse row form: row r has the edges from `offsets[r]` to `offsets[r + 1]`."""

    offsets: Ints
    columns: Ints
    costs: Ints
    column_count: int


def find_matched_columns(graph: BipartiteGraph, max_edge_visits: int) -> Mask | None:
    """Return whether each column is matched, or None if `max_edge_visits` is exceeded."""
    edges = graph.offsets, graph.columns, graph.costs
    row_match = np.full(len(graph.offsets) - 1, UNMATCHED, np.int32)
    column_match, match_cost = np.full((2, graph.column_count), UNMATCHED, np.int32)
    _match_greedily(*edges, row_match, column_match, match_cost)
    free_rows = np.flatnonzero((row_match == UNMATCHED) & (np.diff(graph.offsets) > 0))
    # In index order, the rows along a boundary would need ever longer augmenting paths.
    free_rows = np.random.default_rng(0).permutation(free_rows)
    is_complete = _augment_matching(
        *edges,
        free_rows,
        row_match,
        column_match,
        match_cost,
        potential=np.zeros(graph.column_count, np.int64),
        distance=np.full(graph.column_count, UNVISITED, np.int64),
        previous_row=np.empty(graph.column_count, np.int32),
        previous_cost=np.empty(graph.column_count, np.int32),
        visited=np.empty(graph.column_count + 1, np.int32),
        heap=np.empty(len(graph.columns) + 1, np.int64),
        visits_left=max_edge_visits,
    )
    return column_match != UNMATCHED if is_complete else None


@kernel
def _match_greedily(
    offsets: Ints, columns: Ints, costs: Ints, row_match: Ints, column_match: Ints, match_cost: Ints
) -> None:
    """Each row bids for its cheapest column, and the lowest bid for a column wins."""
    for row in range(len(row_match)):
        cheapest = offsets[row]
        if cheapest == offsets[row + 1]:
            continue
        for edge in range(cheapest + 1, offsets[row + 1]):
            cheapest = edge if costs[edge] < costs[cheapest] else cheapest
        column = columns[cheapest]
        if column_match[column] != UNMATCHED:
            if match_cost[column] <= costs[cheapest]:
                continue
            row_match[column_match[column]] = UNMATCHED
        row_match[row], column_match[column], match_cost[column] = column, row, costs[cheapest]


@kernel
def _augment_matching(
    offsets: Ints,
    columns: Ints,
    costs: Ints,
    free_rows: Array,
    row_match: Ints,
    column_match: Ints,
    match_cost: Ints,
    potential: Array,
    distance: Array,
    previous_row: Ints,
    previous_cost: Ints,
    visited: Ints,
    heap: Array,
    visits_left: int,
) -> bool:
    """Run Dijkstra's algorithm on reduced costs from each free row to the nearest free column."""
    for row in free_rows:
        row_distance = heap_size = visited_count = 0
        sink, shortest = UNMATCHED, UNVISITED
        while row != UNMATCHED:
            visits_left -= offsets[row + 1] - offsets[row]
            for edge in range(np.uint32(offsets[row]), np.uint32(offsets[row + 1])):
                column = np.uint32(columns[edge])
                length = row_distance + costs[edge] + potential[column]
                if length < distance[column] and length < shortest:
                    visited[visited_count] = column
                    visited_count += distance[column] == UNVISITED
                    distance[column] = length
                    previous_row[column], previous_cost[column] = row, costs[edge]
                    if column_match[column] == UNMATCHED:
                        sink, shortest = columns[edge], length
                    else:
                        _push_heap(heap, heap_size, length << COLUMN_BITS | column)
                        heap_size += 1
            row = UNMATCHED
            while heap_size and row == UNMATCHED and heap[0] >> COLUMN_BITS < shortest:
                length, nearest = heap[0] >> COLUMN_BITS, heap[0] & (2**COLUMN_BITS - 1)
                heap_size -= 1
                _pop_heap(heap, heap_size)
                if length == distance[nearest]:
                    row = column_match[nearest]
                    row_distance = length - match_cost[nearest] - potential[nearest]
        if visits_left < 0:
            return False
        for index in range(visited_count):
            reached = visited[index]
            potential[reached] += 0 if sink == UNMATCHED else max(0, shortest - distance[reached])
            distance[reached] = PRUNED if sink == UNMATCHED else UNVISITED
        while sink != UNMATCHED:
            row = previous_row[sink]
            column_match[sink], match_cost[sink] = row, previous_cost[sink]
            row_match[row], sink = sink, row_match[row]
    return True


@inline
def _push_heap(heap: Array, size: int, key: int) -> None:
    while size and key < heap[(size - 1) >> 1]:
        heap[size] = heap[(size - 1) >> 1]
        size = (size - 1) >> 1
    heap[size] = key


@inline
def _pop_heap(heap: Array, size: int) -> None:
    """Remove the smallest key. `size` is the number of keys afterwards."""
    key, parent = heap[size], 0
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        child += heap[child + 1] < heap[child]
        if key <= heap[child]:
            break
        heap[parent], parent = heap[child], child
    heap[parent] = key
