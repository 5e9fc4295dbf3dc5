"""Excluding leaves without neighbours from agglomeration: a mask can leave millions of them."""

from collections.abc import Callable

import numpy as np

from tvseg.core.arrays import Labels
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.labels import map_labels
from tvseg.core.runs import Runs

MAX_ISOLATED_LEAVES = 5000
"""Up to this many cost less to agglomerate than to exclude."""


def agglomerate_without_isolated(
    leaves: Labels, agglomerate: Callable[[Labels], Hierarchy]
) -> Hierarchy:
    """Return the hierarchy of `leaves`, calling `agglomerate` with the isolated ones masked."""
    leaf_count = int(leaves.max())
    if leaf_count <= MAX_ISOLATED_LEAVES or leaves.all():
        return agglomerate(leaves)
    edges = Runs.from_labels(leaves).find_neighbours()
    has_neighbour = np.zeros(leaf_count + 1, bool)
    has_neighbour[edges[edges[:, 0] != edges[:, 1]]] = True
    if leaf_count - np.count_nonzero(has_neighbour) <= MAX_ISOLATED_LEAVES:
        return agglomerate(leaves)
    if not has_neighbour.any():
        return Hierarchy(leaves)
    partial = agglomerate(map_labels(leaves, has_neighbour.cumsum(dtype=np.int32) * has_neighbour))
    original_labels = np.append(0, np.flatnonzero(has_neighbour)).astype(np.int32)
    leaves = np.where(partial.leaves > 0, map_labels(partial.leaves, original_labels), leaves)
    return Hierarchy(leaves, original_labels[partial.merges], partial.levels)
