"""`merge` with additional cues from the self-supervised features of DINOv2."""

from dataclasses import replace

from tvseg.core.hierarchy import Hierarchy
from tvseg.core.models import find_model
from tvseg.core.planar_image import PlanarImage
from tvseg.segmentation.instances import INSTANCES
from tvseg.segmentation.merge import (
    MERGE,
    Level,
    LevelParams,
    build_merge_hierarchy,
    get_working_pixel_count,
)
from tvseg.segmentation.merging.graph_features import REFERENCE_PIXEL_COUNT
from tvseg.segmentation.merging.patch_features import compute_patch_features
from tvseg.segmentation.merging.weights import load_merge_weights
from tvseg.segmentation.method import AGGLOMERATION_MODELS

INSTALL_HINT = "method=deep is not installed. Run `tvseg install deep`."

NETWORK_TIME = 5
"""The constant run time of the network, relative to `merge` at REFERENCE_PIXEL_COUNT."""


class DeepParams(LevelParams):
    level: Level = 0.68


def deep(image: PlanarImage, params: DeepParams) -> Hierarchy:
    weights, patch_features = load_merge_weights("deep"), compute_patch_features(image)
    return build_merge_hierarchy(image, params.regions or 0, weights, patch_features)


DEEP = replace(
    MERGE,
    summary="The hierarchy of merge, with self-supervised features that hold objects together.",
    params=DeepParams,
    run=deep,
    has_fixed_scale=False,
    bytes_per_tile_pixel=80,
    models=("deep", "deep_weights", *AGGLOMERATION_MODELS, *INSTANCES.models),
    get_relative_time=lambda params: (
        1 + NETWORK_TIME * REFERENCE_PIXEL_COUNT / get_working_pixel_count(params)
    ),
    get_install_hint=lambda: None if find_model("deep") else INSTALL_HINT,
)
