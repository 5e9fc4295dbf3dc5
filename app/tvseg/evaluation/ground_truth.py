"""A ground truth with the pixels to score and its boundaries, computed once."""

from functools import cached_property

import cv2
import numpy as np

from tvseg.core.arrays import Array, Labels, Mask
from tvseg.errors import BadFile
from tvseg.evaluation.boundary_maps import find_boundaries, find_thin_boundaries
from tvseg.evaluation.boundary_matching import BoundaryPoints, get_tolerance
from tvseg.evaluation.contingency import ContingencyTable, compact_labels, compute_contingency_table


class PreparedGroundTruth:
    """All arrays are (height, width).

    `boundaries` replaces the boundaries of `labels`. `valid` is the image's mask, outside which
    nothing is scored. `ignored` marks the pixels that this ground truth leaves unlabelled.
    """

    def __init__(
        self,
        labels: Array,
        boundaries: Mask | None = None,
        *,
        valid: Mask | None = None,
        ignored: Mask | None = None,
    ) -> None:
        self.labels, self.boundaries, self.valid = compact_labels(labels), boundaries, valid
        self.ignored = ignored if ignored is not None and ignored.any() else None
        self.scored = valid
        if self.ignored is not None:
            self.scored = ~self.ignored if valid is None else valid & ~self.ignored
        if self.scored is not None and not self.scored.any():
            raise BadFile(
                "A truth has no pixel to score: all are masked, transparent, nodata or equal to "
                "ignore_label."
            )

    def compute_contingency_table(self, labels: Labels) -> ContingencyTable:
        if self.scored is None:
            return compute_contingency_table(labels, self.labels)
        return compute_contingency_table(labels[self.scored], self.labels[self.scored])

    @cached_property
    def boundary_points(self) -> BoundaryPoints:
        if self.ignored is not None:
            boundaries = _find_boundaries_across_gaps(self.labels, self.ignored)
        elif self.boundaries is not None:
            boundaries = self.boundaries
        else:
            boundaries = find_thin_boundaries(self.labels)
        return BoundaryPoints.from_mask(remove_mask_border(boundaries, self.valid))

    @cached_property
    def uncertain(self) -> Mask | None:
        """The pixels at which an unmatched predicted boundary is not a false positive."""
        return None if self.ignored is None else self.ignored | find_boundaries(self.ignored)


def remove_mask_border(boundaries: Mask, valid: Mask | None) -> Mask:
    """Remove the boundary pixels that are masked or lie on the border of the mask."""
    return boundaries if valid is None else boundaries & valid & ~find_boundaries(valid)


def _find_boundaries_across_gaps(labels: Labels, ignored: Mask) -> Mask:
    """Put a boundary along the middle of a narrow ignored gap, as PASCAL VOC has around objects."""
    distance, nearest = cv2.distanceTransformWithLabels(
        ignored.astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    filled = labels[~ignored][nearest.astype(np.int32, copy=False) - 1]
    return find_thin_boundaries(filled) & (distance <= get_tolerance(ignored.shape))
