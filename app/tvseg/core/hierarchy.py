"""A region hierarchy and its cuts."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tvseg.core.arrays import Floats, Ints, Labels
from tvseg.core.jit import kernel
from tvseg.core.labels import compute_areas, map_labels
from tvseg.core.union_find import find, union


@dataclass(frozen=True)
class Hierarchy:
    """A spanning forest over the finest regions. Its arrays are never modified in place."""

    leaves: Labels
    """The finest regions, as a canonical label map."""

    merges: Ints = field(default_factory=lambda: np.empty((0, 2), np.int32))
    """(merge count, 2): adjacent leaves whose regions merge, in order. Any subset is a cut."""

    levels: Floats = field(default_factory=lambda: np.empty(0, np.float32))
    """(merge count,), non-decreasing, in (0, 1]: the lowest level that includes each merge."""

    requested_level: float | None = None
    """That of the cut that a job requests by `region_area`, which only its build can convert."""

    @cached_property
    def leaf_count(self) -> int:
        return int(self.leaves.max())

    def cut(self, *, level: float | None = None, regions: int | None = None) -> Labels:
        """Return the cut whose region count is closest to `regions`, or else the cut at `level`."""
        if regions is not None:
            merge_count = max(0, self.leaf_count - regions)
        else:
            merge_count = int(np.searchsorted(self.levels, np.float32(level or 0), side="right"))
        return self.apply_merges(self.merges[:merge_count])

    def apply_merges(self, merges: Ints) -> Labels:
        """Return the label map after `merges`, (n, 2) leaf labels; `leaves` itself if n is 0."""
        if not len(merges):
            return self.leaves
        return map_labels(self.leaves, compute_leaf_labels(merges, self.leaf_count))

    def merge_small_leaves(self, min_size: int) -> Hierarchy:
        """Return a hierarchy whose leaves include every merge of a region under `min_size`."""
        if min_size <= 1 or not len(self.merges):
            return self
        is_small = compute_smaller_areas(self.merges, compute_areas(self.leaves)) < min_size
        if not is_small.any():
            return self
        lookup_table = compute_leaf_labels(self.merges[is_small], self.leaf_count)
        leaves = map_labels(self.leaves, lookup_table)
        return Hierarchy(leaves, lookup_table[self.merges[~is_small]], self.levels[~is_small])


@kernel
def compute_leaf_labels(merges: Ints, leaf_count: int) -> Ints:
    """Return the lookup table from leaf to region after `merges`, ordered by lowest leaf."""
    parent, labels = np.empty(leaf_count + 1, np.int32), np.empty(leaf_count + 1, np.int32)
    for leaf in range(leaf_count + 1):
        parent[leaf] = leaf
    for index in range(len(merges)):
        union(parent, merges[index, 0], merges[index, 1])
    count = 0
    for leaf in range(leaf_count + 1):
        root = find(parent, leaf)
        labels[leaf] = count if root == leaf else labels[root]
        count += root == leaf
    return labels


@kernel
def compute_smaller_areas(merges: Ints, areas: Ints) -> Ints:
    """Return the area of the smaller region of each merge. Overwrites `areas`."""
    parent, smaller_areas = np.empty(len(areas), np.int32), np.empty(len(merges), np.int32)
    for leaf in range(len(areas)):
        parent[leaf] = leaf
    for index in range(len(merges)):
        first, second = find(parent, merges[index, 0]), find(parent, merges[index, 1])
        smaller_areas[index] = min(areas[first], areas[second])
        areas[first] += areas[second]
        parent[second] = first
    return smaller_areas
