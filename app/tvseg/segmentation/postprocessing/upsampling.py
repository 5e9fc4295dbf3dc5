"""Upsampling a hierarchy from the working resolution to the full resolution."""

import cv2
import numpy as np

from tvseg.core.arrays import Array, Labels, Mask, Shape
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.labels import label_components, renumber_labels
from tvseg.segmentation.merging.transfer import transfer_hierarchy
from tvseg.segmentation.postprocessing.boundary_refinement import (
    convert_to_guide,
    refine_boundaries,
)

DILATION_RADIUS = 2


def upsample_hierarchy(
    hierarchy: Hierarchy, guide: Array, valid: Mask | None, connected: bool
) -> Hierarchy:
    """Upsample the leaves by factors of 2, and refine their boundaries at each size.

    `guide` is the uint8 image, (height, width, bands), and `valid` its mask. If `connected`, a leaf
    that the mask splits becomes one leaf per component.
    """
    leaves = hierarchy.leaves if valid is None else _dilate_into_mask(hierarchy.leaves)
    for level in _build_pyramid(convert_to_guide(guide), leaves.shape):
        size = level.shape[1::-1]
        leaves = np.asarray(cv2.resize(leaves, size, interpolation=cv2.INTER_NEAREST_EXACT))
        refine_boundaries(leaves, level)
    if valid is None:
        return Hierarchy(leaves, hierarchy.merges, hierarchy.levels)
    leaves *= valid
    components = label_components(leaves) if connected else renumber_labels(leaves)
    return (
        transfer_hierarchy(hierarchy, leaves, components)
        if len(hierarchy.merges)
        else Hierarchy(components)
    )


def _build_pyramid(guide: Array, min_shape: Shape) -> list[Array]:
    """Return the pyramid levels of `guide` that are larger than `min_shape`, smallest first."""
    levels = [guide]
    while True:
        height, width, _ = levels[0].shape
        if height // 2 <= min_shape[0] or width // 2 <= min_shape[1]:
            return levels
        even = levels[0][
            : height // 2 * 2, : width // 2 * 2
        ]  # OpenCV's fast path needs even sides.
        levels.insert(0, cv2.resize(even, (width // 2, height // 2)))


def _dilate_into_mask(leaves: Labels) -> Labels:
    """Extend `leaves` over masked pixels, so that every valid pixel gets a label after resizing."""
    dilated = cv2.dilate(leaves.astype(float), np.ones((2 * DILATION_RADIUS + 1,) * 2, np.uint8))
    return np.where(leaves == 0, dilated.astype(np.int32), leaves)
