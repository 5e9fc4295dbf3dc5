"""From any method's clusters to a canonical label map, and from that to a hierarchy."""

from math import sqrt

from tvseg.core.arrays import Labels
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.labels import renumber_labels
from tvseg.core.planar_image import PlanarImage
from tvseg.core.runs import Runs
from tvseg.segmentation.merging.block_downsampler import BlockDownsampler
from tvseg.segmentation.merging.graph_features import (
    REFERENCE_PIXEL_COUNT,
    GraphFeatures,
    compute_graph_features,
)
from tvseg.segmentation.merging.isolated_leaves import agglomerate_without_isolated
from tvseg.segmentation.merging.pixel_features import PixelFeatures
from tvseg.segmentation.merging.small_regions import merge_small_regions, merge_small_runs
from tvseg.segmentation.merging.transfer import transfer_hierarchy
from tvseg.segmentation.merging.weights import agglomerate_leaves, load_merge_weights
from tvseg.segmentation.method import Method, MethodParams

MAX_AGGLOMERATED_REGIONS = 100_000
"""Agglomeration takes 2 kB per region, so above this count the smallest merge by colour first."""

MIN_PIXELS_PER_REGION = 16
"""The mean region area in the downsampled image on which the cues are measured."""


def postprocess_labels(
    labels: Labels, image: PlanarImage, method: Method, params: MethodParams
) -> Labels:
    """Apply the mask of `image`, `params.connected` and `params.min_size` to `labels`."""
    if params.connected and not method.needs_component_labelling:
        return merge_small_regions(labels, image.planes, params.min_size)
    if image.valid is not None:
        labels = labels * image.valid
    if params.connected:
        runs = Runs.from_labels(labels).label_components()
    else:
        runs = Runs.from_labels(renumber_labels(labels))
    return merge_small_runs(runs, image.planes, params.min_size).to_labels()


def agglomerate_regions(labels: Labels, image: PlanarImage, min_leaf_count: int) -> Hierarchy:
    """Return a hierarchy over the regions of `labels`, by the weights of `merge`."""
    weights, max_count = load_merge_weights("merge"), max(MAX_AGGLOMERATED_REGIONS, min_leaf_count)

    def agglomerate(leaves: Labels) -> Hierarchy:
        return agglomerate_leaves(leaves, measure_regions(leaves, image), weights)

    if labels.max() <= max_count:
        return agglomerate_without_isolated(labels, agglomerate)
    coarse = merge_small_regions(labels, image.planes, labels.size // max_count + 1, max_count)
    hierarchy = agglomerate_without_isolated(coarse, agglomerate)
    # Without a requested count, the result is the finest cut, which must equal `labels`.
    return hierarchy if min_leaf_count else transfer_hierarchy(hierarchy, coarse, labels)


def measure_regions(labels: Labels, image: PlanarImage) -> GraphFeatures:
    """Return the graph features of `labels`, measured on a downsampled copy of a large `image`."""
    pixel_count = max(REFERENCE_PIXEL_COUNT, MIN_PIXELS_PER_REGION * int(labels.max()))
    block_size = min(round(sqrt(labels.size / pixel_count)), *image.shape)
    downsampler = BlockDownsampler(image.shape, block_size) if block_size > 1 else None
    pixel_features = PixelFeatures.from_image(
        downsampler.downsample_image(image) if downsampler else image
    )
    return compute_graph_features(labels, pixel_features, downsampler=downsampler)
