"""The default method: watershed leaves, agglomerated with fitted weights."""

from bisect import bisect_left
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from tvseg.core.arrays import Floats, Labels, Planes
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.labels import compute_region_sums, intersect_labels
from tvseg.core.planar_image import PlanarImage
from tvseg.segmentation.clustering.similar_regions import compute_colour_distances
from tvseg.segmentation.instances import INSTANCES
from tvseg.segmentation.merging.graph import build_region_graph
from tvseg.segmentation.merging.graph_features import REFERENCE_PIXEL_COUNT, compute_graph_features
from tvseg.segmentation.merging.isolated_leaves import agglomerate_without_isolated
from tvseg.segmentation.merging.leaves import oversegment_image
from tvseg.segmentation.merging.pixel_features import PixelFeatures, compute_unit_gradient
from tvseg.segmentation.merging.similar_objects import find_similar_objects, order_object_merges
from tvseg.segmentation.merging.transfer import transfer_hierarchy
from tvseg.segmentation.merging.weights import Weights, compute_merge_order, load_merge_weights
from tvseg.segmentation.method import AGGLOMERATION_MODELS, Method, MethodParams
from tvseg.segmentation.postprocessing.boundary_refinement import (
    convert_to_guide,
    refine_boundaries,
)
from tvseg.segmentation.region_area import RegionArea
from tvseg.segmentation.watershed import label_basins

Level = Annotated[
    float,
    Field(ge=0, le=1, description="Larger is coarser: 0 is a thousand regions or so, 1 is one."),
]

REFINED_LEVEL = 0.25
"""Boundaries that vanish below this level have little contrast, and are not worth refining."""

MIN_LEAF_AREA = 14
"""In pixels. A smaller leaf lies on a boundary, and its mixed colour matches neither side."""

CUT_OPTIONS = "level", "regions", "region_area"

REGION_COUNT_STEPS = 100, 8192
WORKING_AREA_FACTORS = 1, 16, 128
"""The working area in REFERENCE_PIXEL_COUNT: up to each of REGION_COUNT_STEPS, and above."""


class LevelParams(MethodParams):
    level: Level = 0.66

    @model_validator(mode="after")
    def _check_single_cut(self) -> Self:
        values = self.get_explicit_values()
        cuts = [name for name in CUT_OPTIONS if values.get(name) is not None]
        if len(cuts) > 1:
            first, second = cuts[:2]
            raise ValueError(
                f"Give {first} or {second}, not both: "
                f"{first}={values[first]}, {second}={values[second]}"
            )
        return self


class MergeParams(LevelParams):
    region_area: RegionArea | None = Field(
        None,
        description="The mean area of a region, whatever the size of the image: in pixels, or with "
        "a unit such as 2ha if the file has a scale. By default 400 for a georeferenced raster and "
        "4000 for a slide.",
    )


def merge(image: PlanarImage, params: MergeParams) -> Hierarchy:
    return build_merge_hierarchy(image, params.regions or 0, load_merge_weights("merge"))


def build_merge_hierarchy(
    image: PlanarImage, min_leaf_count: int, weights: Weights, patch_features: Floats | None = None
) -> Hierarchy:
    """Oversegment and agglomerate `image`. Subdivide the leaves if under `min_leaf_count`."""
    pixel_features = PixelFeatures.from_image(image)
    objects = find_similar_objects(image, pixel_features)
    if objects is not None:
        pixel_features = replace(pixel_features, field_score=0)  # The rest is a scene.

    def agglomerate(leaves: Labels) -> Hierarchy:
        features = compute_graph_features(leaves, pixel_features, patch_features)
        if objects is None:
            merges, costs = compute_merge_order(features, weights)
        else:
            merges, costs = order_object_merges(leaves, objects.labels, features, weights)
        hierarchy = Hierarchy(leaves, merges, weights.convert_to_levels(costs))
        regions = hierarchy.cut(level=REFINED_LEVEL)
        refine_boundaries(
            leaves, convert_to_guide(pixel_features.to_uint8()), regions
        )  # Keeps every edge.
        return hierarchy

    leaves = oversegment_image(pixel_features, image.valid)
    if objects is not None:
        leaves = objects.split_leaves(leaves)
    min_leaf_area = min(MIN_LEAF_AREA, MIN_LEAF_AREA * 2 * leaves.size // REFERENCE_PIXEL_COUNT)
    hierarchy = agglomerate_without_isolated(leaves, agglomerate).merge_small_leaves(min_leaf_area)
    if min_leaf_count <= hierarchy.leaf_count:
        return hierarchy
    return _subdivide_by_basins(hierarchy, pixel_features.planes)


def _subdivide_by_basins(hierarchy: Hierarchy, planes: Planes) -> Hierarchy:
    """Split the leaves by the basins of the unblurred gradient. Similar colours merge first."""
    leaves = intersect_labels(hierarchy.leaves, label_basins(compute_unit_gradient(planes)))
    edges = build_region_graph(leaves).edges
    distances = compute_colour_distances(compute_region_sums(leaves, planes), edges)
    edges = edges[np.argsort(distances, kind="stable")]
    return transfer_hierarchy(hierarchy, hierarchy.leaves, leaves, edges)


def get_working_pixel_count(params: LevelParams) -> int:
    step = bisect_left(REGION_COUNT_STEPS, params.regions or 0)
    return REFERENCE_PIXEL_COUNT * WORKING_AREA_FACTORS[step]


MERGE = Method(
    "A hierarchy of regions from colour, texture and object boundaries.",
    MergeParams,
    merge,
    smoother="denoise",
    bytes_per_pixel=270,  # Fine noise, and an image of one column, have the most leaves.
    microseconds_per_pixel=0.13,
    working_pixels=get_working_pixel_count,
    region_count_steps=REGION_COUNT_STEPS,
    has_fixed_scale=True,
    models=(*AGGLOMERATION_MODELS, *INSTANCES.models, "map_weights"),
)
