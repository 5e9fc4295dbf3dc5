"""The result of a stitch: from the labels of each tile to those of the whole raster."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tvseg.core.arrays import Array, Floats, Ints
from tvseg.core.hierarchy import compute_leaf_labels
from tvseg.segmentation.stitching.stitch import Merges


@dataclass(frozen=True)
class Stitching:
    offsets: Array
    """(tiles + 1,): tile t has the global labels above `offsets[t]`, up to `offsets[t + 1]`."""

    lookup_table: Ints
    """From global labels to regions, which are numbered from 1 in the order of their first."""

    merges: Ints
    levels: Floats
    """The merges between the regions, as in a `Hierarchy`."""

    @staticmethod
    def from_merges(
        batches: Iterable[Merges], label_counts: Sequence[int], leaf_level: float, max_level: float
    ) -> Stitching:
        """Apply the merges up to `leaf_level`, and keep the others up to `max_level`.

        `label_counts` has those of all tiles by the time that `batches` is exhausted.
        """
        applied, kept, kept_levels = [], [], []
        for merges, levels in batches:
            is_kept = (levels > leaf_level) & (levels <= max_level)
            applied.append(merges[levels <= leaf_level])
            kept.append(merges[is_kept])
            kept_levels.append(levels[is_kept])
        offsets, levels = np.cumsum([0, *label_counts]), np.concatenate(kept_levels)
        lookup_table = compute_leaf_labels(np.concatenate(applied), int(offsets[-1]))
        order = np.argsort(levels, kind="stable")
        merges = lookup_table[np.concatenate(kept)[order]]
        return Stitching(offsets, lookup_table, merges, levels[order])

    @property
    def count(self) -> int:
        return int(self.lookup_table.max())

    def get_lookup_table(self, index: int) -> Ints:
        """Return the region of each label of tile `index`. 0 stays 0."""
        lookup_table = self.lookup_table[self.offsets[index] : self.offsets[index + 1] + 1].copy()
        lookup_table[0] = 0
        return lookup_table

    def cut(self, regions: int) -> Stitching:
        """Merge the regions until their count is closest to `regions`."""
        merge_count = max(0, self.count - regions)
        labels = compute_leaf_labels(self.merges[:merge_count], self.count)
        merges, levels = labels[self.merges[merge_count:]], self.levels[merge_count:]
        return Stitching(self.offsets, labels[self.lookup_table], merges, levels)

    def remove_small(self, areas: Ints, min_areas: Ints) -> Stitching:
        """Remove the regions under the `min_areas` of any part. Both are by global label from 1."""
        regions, limits = self.lookup_table[1:], np.zeros(self.count + 1, np.int32)
        np.maximum.at(limits, regions, min_areas)
        is_kept = np.bincount(regions, areas, len(limits)) >= limits
        is_kept[0] = False
        labels = np.cumsum(is_kept, dtype=np.int32) * is_kept
        return replace(self, lookup_table=labels[self.lookup_table])
