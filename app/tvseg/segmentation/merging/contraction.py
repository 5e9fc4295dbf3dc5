"""Contracting the graph of the leaves to that of a cut."""

from typing import NamedTuple

import numpy as np

from tvseg.core.arrays import Array, Floats, Ints
from tvseg.segmentation.merging.cost import LENGTH, PERIMETER, RegionSums
from tvseg.segmentation.merging.products import sum_rows


class ContractedGraph(NamedTuple):
    edges: Ints
    edge_sums: Floats
    regions: RegionSums

    first_edges: Array
    """(edges,): the index of one of the leaves' edges that each edge consists of."""


def contract_graph(
    labels: Ints, edges: Ints, edge_sums: Floats, regions: RegionSums
) -> ContractedGraph:
    """Add up the sums of the leaves with equal `labels`, and those of parallel `edges`."""
    region_count = int(labels.max()) + 1
    regions = RegionSums(*(sum_rows(sums, labels, region_count) for sums in regions))
    low, high = np.sort(labels[edges].astype(np.int64), axis=1).T
    inner_lengths = np.bincount(low, edge_sums[:, LENGTH] * (low == high), region_count)
    regions.scalars[:, PERIMETER] -= 2 * inner_lengths
    kept = np.flatnonzero(low != high)
    keys, first, groups = np.unique(
        (low * region_count + high)[kept], return_index=True, return_inverse=True
    )
    return ContractedGraph(
        np.column_stack(np.divmod(keys, region_count)).astype(np.int32),
        sum_rows(edge_sums[kept], groups.astype(np.int32), len(keys)),
        regions,
        kept[first],
    )
