"""Many similar objects on a background, such as letters, nuclei or coins.

They are thin strokes, or what the network of `instances` finds.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tvseg.core.arrays import Floats, Ints, Labels, Mask, Planes
from tvseg.core.hierarchy import compute_smaller_areas
from tvseg.core.labels import compute_areas, intersect_labels
from tvseg.core.planar_image import PlanarImage
from tvseg.core.quantiles import compute_quantile
from tvseg.segmentation.cells.calibration import calibrate
from tvseg.segmentation.cells.network import Output
from tvseg.segmentation.cells.prediction import predict_maps
from tvseg.segmentation.instances import MODEL, label_instances
from tvseg.segmentation.merging.graph_features import PENALTY_WEIGHT, GraphFeatures
from tvseg.segmentation.merging.pixel_features import PixelFeatures, compute_unit_gradient
from tvseg.segmentation.merging.strokes import (
    compute_stroke_fraction,
    label_strokes,
    separate_strokes,
)
from tvseg.segmentation.merging.weights import Weights, compute_merge_order, group_objects

MIN_FIELD_SCORE = -1
"""Only about one photo in twenty scores more, and pays for the network."""

MIN_STROKE_GRADIENT_FRACTION = 0.9
MIN_OBJECT_COUNT = 12
LOW_LOGIT, HIGH_LOGIT, MIN_CONFIDENT_FRACTION = -1.4, 2.2, 0.28
"""Of the pixels with a foreground logit above the first, this fraction must exceed the second."""

MIN_EXPLAINED_VARIANCE = 0.1

MAX_STROKE_AREA_FRACTION = 0.5
FLAT_QUANTILE, EDGE_QUANTILE, MIN_GRADIENT_RATIO = 0.2, 0.9, 0.05
"""Of the gradient in the objects. A lower ratio between the two indicates flat colours."""

BACKGROUND_CONTRAST_FRACTION = 0.3
"""An edge with less of the objects' contrast is penalised: it follows only lighting or density."""

MAX_FORCED_COST = -0.05
"""Just below the default cut, which is at cost 0."""


class SimilarObjects(NamedTuple):
    labels: Labels
    """0 is the background."""

    are_strokes: bool

    def split_leaves(self, leaves: Labels) -> Labels:
        """Return leaves that each lie in one object, or in the background."""
        if self.are_strokes:
            return separate_strokes(leaves, self.labels)
        return intersect_labels(leaves, self.labels)


def find_similar_objects(
    image: PlanarImage, pixel_features: PixelFeatures
) -> SimilarObjects | None:
    """Return the objects of `image` if they are its subject."""
    if pixel_features.field_score < MIN_FIELD_SCORE:
        return None
    strokes = label_strokes(pixel_features.planes[0])
    if compute_stroke_fraction(strokes, pixel_features.gradient) > MIN_STROKE_GRADIENT_FRACTION:
        return SimilarObjects(strokes, are_strokes=True)
    maps = predict_maps(MODEL, image, calibrate(MODEL, [image]))
    logits = maps[Output.FOREGROUND]
    if np.sum(logits > HIGH_LOGIT) <= MIN_CONFIDENT_FRACTION * np.sum(logits > LOW_LOGIT):
        return None
    labels = label_instances(maps, image.shape)
    is_subject = (
        np.count_nonzero(compute_areas(labels)[1:]) >= MIN_OBJECT_COUNT
        and _compute_explained_variance(pixel_features.blurred_planes, labels > 0)
        > MIN_EXPLAINED_VARIANCE
        and not _is_drawn(pixel_features.planes, labels > 0, strokes)
    )
    return SimilarObjects(labels, are_strokes=False) if is_subject else None


def order_object_merges(
    leaves: Labels, objects: Labels, features: GraphFeatures, weights: Weights
) -> tuple[Ints, Floats]:
    """Return the merges and costs with which the default cut has each object as one region.

    Each of `leaves` lies in one of `objects` or in their background, which merges as in a scene,
    but has no region that is smaller than a typical object.
    """
    object_labels = np.zeros(len(features.regions.scalars), np.int32)
    object_labels[leaves] = objects
    is_internal = np.equal(*object_labels[features.edges].T)
    differences = features.cues["colour_difference"]
    object_contrast = differences[~is_internal].sum() / max(np.count_nonzero(~is_internal), 1)
    ratios = np.maximum(BACKGROUND_CONTRAST_FRACTION * object_contrast / differences, 1)
    penalty = features.low_contrast_penalty + PENALTY_WEIGHT * np.log(ratios, dtype=np.float32)
    internal = replace(features, low_contrast_penalty=penalty).select_edges(is_internal)
    merges, costs = compute_merge_order(internal, weights)
    object_areas = compute_areas(objects)[1:]
    min_area = compute_quantile(object_areas[object_areas > 0], 0.5)
    is_small = compute_smaller_areas(merges, compute_areas(leaves)) < min_area  # Such as a halo.
    is_forced = is_small | (object_labels[merges[:, 0]] > 0)
    costs = np.where(is_forced, MAX_FORCED_COST - np.logaddexp(0, -costs), costs)
    order = np.argsort(costs, kind="stable")
    return group_objects(features, weights, merges[order], costs[order])


def _compute_explained_variance(planes: Planes, objects: Mask) -> float:
    """Return the fraction of the variance of `planes` that lies between objects and background."""
    values, is_object = planes[:, ::2, ::2].reshape(len(planes), -1), objects[::2, ::2].ravel()
    covariances = np.mean(values * (is_object - is_object.mean()), axis=1)
    variance = is_object.var() * values.var(axis=1).sum()
    return float(covariances @ covariances / variance) if variance else 0


def _is_drawn(planes: Planes, objects: Mask, strokes: Labels) -> bool:
    """Return whether `objects` are thin or flat. The network would split letters and polygons."""
    gradient = compute_unit_gradient(planes[:1])[objects]
    flat, edge = (compute_quantile(gradient, each) for each in (FLAT_QUANTILE, EDGE_QUANTILE))
    stroke_area = np.count_nonzero(strokes)
    return bool(
        flat < MIN_GRADIENT_RATIO * edge or stroke_area > MAX_STROKE_AREA_FRACTION * len(gradient)
    )
