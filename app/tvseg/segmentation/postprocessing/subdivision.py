"""Subdividing the leaves of a hierarchy, when more regions are requested than a method made."""

import numpy as np

from tvseg.core.arrays import Ints, Labels
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.labels import intersect_labels
from tvseg.core.planar_image import PlanarImage
from tvseg.core.runs import Runs
from tvseg.segmentation.merging.small_regions import merge_small_runs
from tvseg.segmentation.merging.transfer import transfer_hierarchy
from tvseg.segmentation.merging.weights import compute_merge_order, load_merge_weights
from tvseg.segmentation.postprocessing.postprocess import measure_regions
from tvseg.segmentation.slic import DEFAULT_COMPACTNESS, MIN_AREA_FRACTION, compute_superpixels

MIN_SUPERPIXELS, SUPERPIXEL_GROWTH = 2000, 4
"""Every request takes the same steps of subdivision until it is met, so all cuts are nested."""

SUPERPIXELS_PER_REGION = 2
MAX_SUBDIVIDED_REGIONS = 50_000


def can_subdivide(image: PlanarImage, leaf_count: int, min_leaf_count: int) -> bool:
    """Return whether `min_leaf_count` exceeds `leaf_count` and is within reach of subdivision."""
    max_count = min(MAX_SUBDIVIDED_REGIONS, image.planes[0].size)
    return image.markers is None and leaf_count < min_leaf_count <= max_count


def subdivide_leaves(
    hierarchy: Hierarchy, image: PlanarImage, min_leaf_count: int, min_size: int
) -> Hierarchy:
    """Split the leaves into `min_leaf_count` or more parts of at least `min_size` pixels.

    The parts of each old leaf merge first, so every cut of `hierarchy` remains a cut.
    """
    count = MIN_SUPERPIXELS
    while count < hierarchy.leaf_count:
        count *= SUPERPIXEL_GROWTH
    while True:
        hierarchy = _split_by_superpixels(hierarchy, image, count, min_size)
        is_exhausted = count >= SUPERPIXELS_PER_REGION * min_leaf_count
        if is_exhausted or hierarchy.leaf_count >= min_leaf_count:
            return hierarchy
        count *= SUPERPIXEL_GROWTH


def _split_by_superpixels(
    hierarchy: Hierarchy, image: PlanarImage, count: int, min_size: int
) -> Hierarchy:
    old_leaves = hierarchy.leaves
    leaves = intersect_labels(old_leaves, compute_superpixels(image, count, DEFAULT_COMPACTNESS))
    # The intersection leaves fragments along the old boundaries, which must not count as regions.
    min_size = max(min_size, int(MIN_AREA_FRACTION * np.count_nonzero(old_leaves) / count))
    if min_size > 1:
        edges = _find_internal_edges(old_leaves, leaves)
        runs = merge_small_runs(Runs.from_labels(leaves), image.planes, min_size, edges=edges)
        leaves = runs.to_labels()
    old_labels = np.zeros(leaves.max() + 1, np.int32)
    old_labels[leaves] = old_leaves
    features = measure_regions(leaves, image)
    is_internal = np.equal(*old_labels[features.edges].T)
    merges, _ = compute_merge_order(features.select_edges(is_internal), load_merge_weights("merge"))
    edges = np.concatenate([merges, _find_internal_edges(old_leaves, leaves), features.edges])
    return transfer_hierarchy(hierarchy, old_leaves, leaves, edges)


def _find_internal_edges(old_leaves: Labels, leaves: Labels) -> Ints:
    """Return (n, 2), with duplicates: the 8-connected `leaves` that lie in the same old leaf."""
    edges = []
    for first, second in (
        (np.s_[:, :-1], np.s_[:, 1:]),
        (np.s_[:-1], np.s_[1:]),
        (np.s_[:-1, :-1], np.s_[1:, 1:]),
        (np.s_[:-1, 1:], np.s_[1:, :-1]),
    ):
        is_edge = (old_leaves[first] == old_leaves[second]) & (leaves[first] != leaves[second])
        edges.append(np.column_stack([leaves[first][is_edge], leaves[second][is_edge]]))
    return np.concatenate(edges)
