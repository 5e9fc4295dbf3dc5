"""Merging each small region into the adjacent region that is nearest in mean colour."""

from dataclasses import replace

import numpy as np

from tvseg.core.arrays import Array, Floats, Ints, Labels, Planes
from tvseg.core.jit import inline, kernel
from tvseg.core.runs import Runs
from tvseg.core.union_find import find

U32 = np.uint32
U64 = np.uint64
NO_NEIGHBOUR = U64(2**64 - 1)


def merge_small_regions(
    labels: Labels, planes: Planes, min_size: int, min_count: int = 1
) -> Labels:
    """Merge until no region with a neighbour is under `min_size`, or `min_count` remain.

    `labels` and the result have no gaps in their numbering. Colours are means of `planes`.
    """
    if min_size <= 1:
        return labels
    return merge_small_runs(Runs.from_labels(labels), planes, min_size, min_count).to_labels()


def merge_small_runs(
    runs: Runs, planes: Planes, min_size: int, min_count: int = 1, edges: Ints | None = None
) -> Runs:
    """Apply `merge_small_regions` to `runs`; only along `edges`, (n, 2) labels, if given."""
    if min_size <= 1 or not (runs.compute_areas()[1:] < min_size).any():
        return runs
    edges = runs.find_neighbours() if edges is None else edges.copy()
    sums = runs.compute_sums(planes)
    node_count = len(sums)
    parent, nearest = np.arange(node_count, dtype=np.int32), np.full(node_count, NO_NEIGHBOUR)
    means = np.empty((node_count, len(planes)), np.float32)
    _merge_into_nearest(edges, sums, min_size, node_count - 1 - min_count, parent, nearest, means)
    return replace(runs, labels=_number_roots(parent, np.zeros_like(parent)).take(runs.labels))


@kernel
def _merge_into_nearest(
    edges: Ints,
    sums: Array,
    min_size: int,
    max_merges: int,
    parent: Ints,
    nearest: Array,
    means: Floats,
) -> None:
    """Merge in rounds. Each at least halves the small regions, and drops the inactive edges."""
    bands, active_count = means.shape[1], len(edges)
    while active_count and max_merges > 0:
        for region in range(len(parent)):
            parent[region] = find(parent, region)
            for band in range(bands if parent[region] == region else 0):
                means[region, band] = sums[region, band] / sums[region, bands]
        previous_count, active_count = active_count, 0
        for index in range(previous_count):  # Branchless compaction.
            first, second = U32(parent[U32(edges[index, 0])]), U32(parent[U32(edges[index, 1])])
            edges[U32(active_count), 0], edges[U32(active_count), 1] = first, second
            active_count += (first != second) & (
                min(sums[first, bands], sums[second, bands]) < min_size
            )
        for index in range(active_count):
            first, second = U32(edges[index, 0]), U32(edges[index, 1])
            distance = _encode_distance(means, first, second)
            nearest[first] = min(nearest[first], distance | U64(second))
            nearest[second] = min(nearest[second], distance | U64(first))
        for region in range(len(parent)):
            if (
                nearest[region] != NO_NEIGHBOUR
                and sums[region, bands] < min_size
                and max_merges > 0
            ):
                other = find(parent, int(np.int32(nearest[region])))
                if other != region:
                    parent[region], max_merges = other, max_merges - 1
                    for column in range(bands + 1):
                        sums[other, column] += sums[region, column]
            nearest[region] = NO_NEIGHBOUR


@inline
def _encode_distance(means: Floats, first: U32, second: U32) -> U64:
    """Return the squared distance in the upper 32 bits. Non-negative floats sort as integers."""
    squared = np.float32(0)
    for band in range(means.shape[1]):
        difference = means[first, band] - means[second, band]
        squared += difference * difference
    return U64(np.float32(squared).view(U32)) << U64(32)


@kernel
def _number_roots(parent: Ints, labels: Ints) -> Ints:
    """Return the new label of each region, ordered by the lowest old label of each set."""
    count = 0
    for region in range(1, len(parent)):
        root = find(parent, region)
        if labels[root] == 0:
            count += 1
            labels[root] = count
        labels[region] = labels[root]
    return labels
