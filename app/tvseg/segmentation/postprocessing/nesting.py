"""Continuing a hierarchy below one of its cuts with another that was built at a finer scale."""

from dataclasses import replace

import numpy as np

from tvseg.core.arrays import Array, Ints, Labels
from tvseg.core.hierarchy import Hierarchy, compute_leaf_labels, compute_smaller_areas
from tvseg.core.labels import compute_areas
from tvseg.core.runs import Runs
from tvseg.segmentation.merging.transfer import compute_merge_indices, mark_spanning_forest

MAX_FRAGMENT_FRACTION = 0.5
"""A split is a fragment's if it separates less than this fraction of what it does in `fine`."""


def nest_hierarchies(coarse: Hierarchy, region_count: int, fine: Hierarchy) -> Hierarchy:
    """Return the cuts of `coarse` up to `region_count` regions, then the splits of `fine`."""
    skipped = min(max(coarse.leaf_count - region_count, 0), len(coarse.merges))
    parents = compute_leaf_labels(coarse.merges[:skipped], coarse.leaf_count)
    coarse = Hierarchy(
        coarse.apply_merges(coarse.merges[:skipped]),
        parents[coarse.merges[skipped:]],
        coarse.levels[skipped:],
    )
    runs, coarse_labels, fine_labels = _intersect_runs(coarse.leaves, fine.leaves)
    parent_runs = replace(runs, labels=coarse_labels[runs.labels])
    # A coarse region may be connected only through a corner.
    edges = np.concatenate([runs.find_neighbours(), runs.labels[parent_runs.find_connections()]])
    edges = np.unique(edges.view(np.int64)).view(np.int32).reshape(-1, 2)
    coarse_indices = compute_merge_indices(coarse, coarse_labels[edges])
    fine_indices = compute_merge_indices(fine, fine_labels[edges])
    order = np.lexsort((fine_indices, coarse_indices))
    order = order[mark_spanning_forest(edges[order], len(fine_labels))]
    inner, outer = np.split(order, [np.count_nonzero(coarse_indices[order] < 0)])
    counts = _rank_splits(edges[inner], runs.compute_areas(), fine, fine_indices[inner])
    coarse_levels, fine_levels = (np.append(each.levels, np.float32(1)) for each in (coarse, fine))
    inner_levels = fine_levels.take(fine_indices[inner], mode="clip").clip(max=coarse_levels[0])
    levels = np.append(inner_levels, coarse_levels.take(coarse_indices[outer], mode="clip"))
    order = np.append(inner[np.argsort(-counts, kind="stable")], outer)
    return Hierarchy(runs.to_labels(), edges[order], levels)


def _intersect_runs(coarse: Labels, fine: Labels) -> tuple[Runs, Ints, Ints]:
    """Return the components on which both maps are constant, and each one's label in both."""
    starts = np.union1d(Runs.from_labels(coarse).starts, Runs.from_labels(fine).starts)
    coarse_labels, fine_labels = coarse.take(starts[:-1]), fine.take(starts[:-1])
    keys = np.unique(coarse_labels.astype(np.int64) << 32 | fine_labels, return_inverse=True)[1]
    labels = (keys.astype(np.int32) + 1) * (coarse_labels != 0)
    runs = Runs((len(fine), fine.shape[1]), starts, labels).label_components()
    lookup_tables = np.zeros((2, runs.labels.max() + 1), np.int32)
    lookup_tables[:, runs.labels] = coarse_labels, fine_labels
    return runs, lookup_tables[0], lookup_tables[1]


def _rank_splits(merges: Ints, areas: Ints, fine: Hierarchy, fine_indices: Ints) -> Array:
    """Return the region count at which to undo each of `merges`, those of `fine_indices`.

    Both hierarchies trace the same boundary slightly differently, which leaves fragments along
    it. A fragment is split off only among regions of its own size.
    """
    total_area, smaller_areas = areas[1:].sum(), compute_smaller_areas(merges, areas.copy())
    fine_areas = np.append(compute_smaller_areas(fine.merges, compute_areas(fine.leaves)), 0)
    is_fragment = smaller_areas < MAX_FRAGMENT_FRACTION * fine_areas.take(fine_indices, mode="clip")
    counts = fine.leaf_count - fine_indices.astype(float)
    return np.where(is_fragment, np.maximum(counts, total_area / smaller_areas), counts)
