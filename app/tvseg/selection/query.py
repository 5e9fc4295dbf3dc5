"""One prompt, expressed on the leaves of an index: which of them should change side?"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from tvseg.core.arrays import Array, Floats, Mask
from tvseg.selection.confidence import ConfidenceMap
from tvseg.selection.geometry import Box, Point
from tvseg.selection.index import SegmentationIndex

type QueryKind = Literal["point", "correction", "box"]
"""A `point` or a `box` gives a whole object, and a `correction` changes a part of one."""

RADIUS_FLOOR, MAX_DISTANCE = 2, 500
OBJECT_LEVEL, MAX_POINT_RADIUS = 0.62, 200
"""The radius of a `point` ends at the nearest boundary that is above OBJECT_LEVEL."""

PROXIMITY_RATIO = 1.2


@dataclass(frozen=True)
class Query:
    """Coordinates and distances are in pixels of `index.leaves`. Arrays have a value per leaf."""

    index: SegmentationIndex
    kind: QueryKind

    is_foreground: bool
    """The side to which the chosen leaves change."""

    is_selected: Mask
    """Whether most of the leaf is in the mask that a correction changes."""

    is_allowed: Mask
    """Whether the leaf may change side."""

    same_leaves: Array
    """The leaves of the points on this side. The last one is the prompt's, unless it is a box."""

    opposite_leaves: Array

    position: Floats
    """The x and y of the point, or the (2, 2) minima and maxima of the box."""

    previous: Floats | None = None
    """The log odds that the leaf is on the object, according to the earlier queries."""

    distance_map: Floats | None = None
    """For a correction: the distance from each pixel to the boundary of the mask."""

    @property
    def sign(self) -> int:
        return 1 if self.is_foreground else -1

    @property
    def is_done(self) -> Mask:
        """Whether the leaf is on the prompt's side already."""
        return self.is_selected == self.is_foreground

    @cached_property
    def seeds(self) -> Array:
        """The leaves at which paths start: that of the point, or those outside the box."""
        if self.kind != "box":
            return self.same_leaves[-1:]
        outside = np.flatnonzero(~self.is_allowed & (self.index.areas > 0))
        return outside if len(outside) else np.flatnonzero(self.index.border_lengths)

    @cached_property
    def levels(self) -> Floats:
        return self.index.compute_merge_levels(self.seeds)

    @cached_property
    def distances(self) -> Floats:
        """From the point to the centroid of the leaf."""
        x, y = self.index.centroids.T - self.position[:, None]
        return np.sqrt(x * x + y * y)

    @cached_property
    def boundary_distances(self) -> Floats:
        return self._sample_distance_map(self.index.centroids)

    @cached_property
    def radius(self) -> float:
        """An estimate of the largest disc within what should change."""
        if self.kind == "box":
            return float(np.diff(self.position, axis=0).min()) / 4
        if self.kind == "correction":
            return float(self._sample_distance_map(self.position)) + RADIUS_FLOOR
        outside = self.distances[self.levels > OBJECT_LEVEL]
        return float(outside.min(initial=MAX_POINT_RADIUS)) + RADIUS_FLOOR

    @property
    def proximities(self) -> Floats:
        """1 at the point, and 0 from a little beyond `radius`."""
        return np.maximum(0, 1 - self.distances / (PROXIMITY_RATIO * self.radius))

    @staticmethod
    def from_box(index: SegmentationIndex, box: Box) -> Query:
        corners = index.convert_coordinates(np.reshape(box, (2, 2))).astype(np.float32)
        is_allowed, leaves = _find_leaves_in_box(index, box), np.empty(0, int)
        return Query(index, "box", True, is_allowed & False, is_allowed, leaves, leaves, corners)

    @staticmethod
    def from_points(
        index: SegmentationIndex,
        points: tuple[Point, ...],
        confidence: ConfidenceMap | None = None,
        mask: Mask | None = None,
        box: Box | None = None,
    ) -> Query:
        """Return the query of the last of `points`: a correction, given the image's `mask`."""
        is_foreground = points[-1].is_foreground
        values = np.array([each for each in points if index.window.contains(Box.from_point(each))])
        positions = index.convert_coordinates(values[:, :2] + 0.5)
        columns, rows = positions.astype(int).T
        leaves, is_same = index.leaves[rows, columns], values[:, 2] == is_foreground
        sampled = np.zeros(index.leaves.shape, bool) if mask is None else index.sample_mask(mask)
        is_selected = index.compute_leaf_fractions(sampled) > 0.5
        is_allowed = (is_selected != is_foreground) & (index.areas > 0)
        if box:
            is_allowed &= _find_leaves_in_box(index, box)
        is_allowed[leaves[~is_same]] = False
        is_allowed[leaves[-1]] = True
        query = Query(
            *(index, "point", is_foreground, is_selected, is_allowed),
            same_leaves=leaves[is_same],
            opposite_leaves=leaves[~is_same],
            position=positions[-1].astype(np.float32),
            previous=confidence.sample(index) if confidence else None,
        )
        return query if mask is None else _convert_to_correction(query, sampled)

    def _sample_distance_map(self, coordinates: Floats) -> Floats:
        assert self.distance_map is not None
        columns, rows = coordinates.astype(int).T
        return np.minimum(self.distance_map[rows, columns], MAX_DISTANCE)


def _convert_to_correction(query: Query, mask: Mask) -> Query:
    """`mask` has the shape of the leaves. Where `query.previous` disagrees with it, it is 0."""
    inside, outside = (
        cv2.distanceTransform(side.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_3)
        for side in (mask, ~mask)
    )
    signs = query.is_selected * np.float32(2) - 1
    previous = signs if query.previous is None else query.previous
    previous = signs * np.maximum(signs * previous, 1e-3)
    return replace(query, kind="correction", previous=previous, distance_map=inside + outside)


def _find_leaves_in_box(index: SegmentationIndex, box: Box) -> Mask:
    low, high = index.convert_coordinates(np.reshape(box, (2, 2)))
    is_inside = ((low <= index.centroids) & (index.centroids < high)).all(axis=1)
    column, row = np.clip((low + high) / 2, 0, np.subtract(index.leaves.shape, 1)[::-1]).astype(int)
    is_inside[0] = False
    is_inside[index.leaves[row, column]] = True  # The box may be smaller than any leaf.
    return is_inside
