"""Comparing adjacent regions by their mean colours."""

import numpy as np

from tvseg.core.arrays import Array, Floats, Ints, Labels, Planes
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.jit import kernel
from tvseg.core.runs import Runs


def compute_colour_distances(sums: Array, edges: Ints) -> Floats:
    """Return the mean-colour distance of each of `edges`. `sums` is from `compute_region_sums`."""
    means = np.divide(sums[:, :-1], sums[:, -1:].clip(1), dtype=np.float32)
    distances = np.empty(len(edges), np.float32)
    _compute_distances(means, edges, distances)
    return distances


def merge_similar_regions(labels: Labels, planes: Planes, max_distance: float) -> Labels:
    """Merge, in one pass, all adjacent regions whose mean colours are within `max_distance`."""
    runs = Runs.from_labels(labels)
    edges = runs.find_neighbours()
    similar_edges = edges.compress(
        compute_colour_distances(runs.compute_sums(planes), edges) < max_distance, axis=0
    )
    return Hierarchy(labels).apply_merges(similar_edges)


@kernel
def _compute_distances(means: Floats, edges: Ints, distances: Floats) -> None:
    for index in range(len(edges)):
        squared = np.float32(0)
        for band in range(means.shape[1]):
            difference = means[edges[index, 0], band] - means[edges[index, 1], band]
            squared += difference * difference
        distances[index] = np.sqrt(squared)
