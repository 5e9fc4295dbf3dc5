"""Everything that is computed once for a window of an image, whatever the prompts."""

from dataclasses import dataclass, replace
from math import sqrt

import cv2
import numpy as np

from tvseg.core.arrays import Array, Floats, Ints, Labels, Mask
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.labels import compute_region_sums, map_labels
from tvseg.core.planar_image import PlanarImage
from tvseg.imaging.normalisation import normalise_image
from tvseg.segmentation.merging.diffusion import TransitionMatrix
from tvseg.segmentation.merging.feature_cues import EMBEDDING_SIZE, sample_at_centroids
from tvseg.segmentation.merging.graph_features import REFERENCE_PIXEL_COUNT, compute_graph_features
from tvseg.segmentation.merging.leaves import oversegment_image
from tvseg.segmentation.merging.patch_features import compute_patch_features
from tvseg.segmentation.merging.pixel_features import PixelFeatures
from tvseg.segmentation.merging.products import compute_edge_distances
from tvseg.segmentation.merging.transfer import compute_merge_indices
from tvseg.segmentation.merging.weights import (
    agglomerate_leaves,
    compute_edge_sums,
    load_merge_weights,
)
from tvseg.segmentation.postprocessing.boundary_refinement import (
    convert_to_guide,
    refine_boundaries,
)
from tvseg.segmentation.registry import METHODS
from tvseg.selection.geometry import Box
from tvseg.selection.paths import Adjacency, compute_merge_levels, compute_path_costs
from tvseg.selection.subdivision import split_long_leaves
from tvseg.smoothing.registry import SMOOTHERS

MIN_PIXEL_COUNT, MAX_UPSAMPLING = 300**2, 4
"""A smaller window is upsampled, which gives it smaller leaves."""

LEAF_COARSENESS = 0.8
"""A click can ask for a boundary that the network finds unlikely."""

IMAGE_PATCH_COUNT, WINDOW_PATCH_COUNT = 360, 196
"""A window holds little but the object, and a click may have to wait for its index."""

CONDUCTANCE_EXPONENT, SELF_LOOP_WEIGHT = 8, 0.05
MAX_PROBABILITY = 0.9
"""Keeps conductances far from the slow subnormal floats."""

FEATURE_STEPS = 4
COLOUR_BIN_COUNT = 16
COST_SCALE = 0.35
"""Makes boundary probabilities comparable with the distances between patch features."""

MIN_LEVEL, MIN_EDGE_COST = 0.3, 2e-4
DISTANCE_FLOOR, COLOUR_FLOOR = 0.03, 4.5
EPSILON = 1e-6


type Cues = dict[str, Array]
"""One value per leaf, edge or candidate region, by name."""


@dataclass(frozen=True)
class SegmentationIndex:
    """The leaves of a window and their graph. Sizes are in pixels of `leaves`.

    Arrays over leaves include label 0, which is masked and has no edges.
    """

    window: Box
    leaves: Labels
    areas: Floats
    centroids: Floats
    """(leaves, 2): x and y."""

    border_lengths: Floats
    """The pixels of each leaf on the border of the window."""

    has_patch_features: bool

    descriptors: Floats
    """(leaves, dimensions): patch features, or else histograms of nearby colours and textures."""

    embeddings: Floats
    """(leaves, dimensions), of unit length. They vary less within an object than descriptors."""

    colour_bins: Ints
    """Each leaf's flat index in a histogram with COLOUR_BIN_COUNT bins along three axes."""

    merges: Ints
    levels: Floats
    """Those of the hierarchy."""

    edges: Ints
    graph: Adjacency
    lengths: Floats

    edge_cues: Cues
    """`probability` of a true boundary; `level` at which the ends merge; `distance` between their
    descriptors, and `log_distance`; the logarithm of their `colour` difference; and `bias`, 1."""

    @property
    def scale(self) -> Array:
        """The image pixels per pixel of `leaves`, along x and y."""
        return np.divide(self.window.shape, self.leaves.shape)[::-1]

    def convert_coordinates(self, coordinates: Array) -> Array:
        """Convert continuous (..., 2) x and y from the image to `leaves`."""
        return (coordinates - self.window[:2]) / self.scale

    def map_leaves(self, values: Array) -> Array:
        """Return `values[leaves]`, for integer or boolean `values`."""
        return map_labels(self.leaves, values.astype(np.int32)).astype(values.dtype)

    def sample_mask(self, mask: Mask) -> Mask:
        """Resample the window of the full-resolution `mask` to the shape of `leaves`."""
        crop, size = mask[self.window.slices].view(np.uint8), self.leaves.shape[::-1]
        return cv2.resize(crop, size, interpolation=cv2.INTER_NEAREST_EXACT).view(bool)

    def compute_leaf_fractions(self, mask: Mask) -> Floats:
        """Return the fraction of each leaf in `mask`, which has the shape of `leaves`."""
        counts = np.bincount(self.leaves[mask], minlength=len(self.areas))
        return (counts / np.maximum(self.areas, 1)).astype(np.float32)

    def compute_merge_levels(self, seeds: Array) -> Floats:
        """Return the level of the hierarchy at which each leaf merges with any of `seeds`."""
        levels = compute_merge_levels(self.merges, self.levels, len(self.areas), seeds)
        return levels.clip(MIN_LEVEL, 1)

    def compute_geodesic_distances(self, seeds: Array) -> Floats:
        """Return the cost of the path from `seeds` to each leaf that crosses the least contrast."""
        cues = self.edge_cues
        contrasts: Array = (
            cues["distance"] if self.has_patch_features else COST_SCALE * cues["probability"]
        )
        return compute_path_costs(self.graph, contrasts**2 + MIN_EDGE_COST, seeds)


def build_index(image: DecodedImage, window: Box, method: str) -> SegmentationIndex:
    """Segment `window` of `image` with `method`, which is `merge` or `deep`."""
    planar_image = _prepare_window(image, window, METHODS[method].smoother)
    pixel_features = PixelFeatures.from_image(planar_image)
    patch_count = IMAGE_PATCH_COUNT if window.shape == image.shape else WINDOW_PATCH_COUNT
    patches = compute_patch_features(planar_image, patch_count) if method == "deep" else None
    leaves = split_long_leaves(
        oversegment_image(pixel_features, planar_image.valid, LEAF_COARSENESS)
    )
    graph_features = compute_graph_features(leaves, pixel_features, patches)
    guide = convert_to_guide(pixel_features.to_uint8())
    refine_boundaries(leaves, guide)

    weights, edges = load_merge_weights(method), graph_features.edges
    hierarchy = agglomerate_leaves(leaves, graph_features, weights)
    lengths, _, probability_sums = compute_edge_sums(graph_features, weights).T
    probabilities = probability_sums / lengths
    areas, centroids, colours = _measure_leaves(leaves, guide)
    embeddings: Array
    descriptors: Array
    if patches is None:
        histograms = graph_features.regions.cooccurrence
        descriptors = np.sqrt(histograms / (histograms.sum(axis=1, keepdims=True) + EPSILON))
        embeddings = descriptors - descriptors.mean(axis=0)
    else:
        conductances = (1 - np.minimum(probabilities, MAX_PROBABILITY)) ** CONDUCTANCE_EXPONENT
        self_loops = SELF_LOOP_WEIGHT * np.sqrt(areas) + EPSILON
        diffusion = TransitionMatrix.from_edges(edges, lengths * conductances, self_loops)
        features = diffusion.diffuse(sample_at_centroids(patches, leaves), FEATURE_STEPS)
        embeddings, descriptors = np.split(features, [EMBEDDING_SIZE], axis=1)
    distances = compute_edge_distances(descriptors, edges)
    border = np.concatenate([leaves[0], leaves[-1], leaves[:, 0], leaves[:, -1]])
    bins = (colours * (COLOUR_BIN_COUNT / 256)).astype(int)
    norms = np.linalg.norm(embeddings, axis=1, keepdims=True)
    return SegmentationIndex(
        window=window,
        leaves=leaves,
        areas=areas,
        centroids=centroids,
        border_lengths=np.bincount(border[border > 0], minlength=len(areas)).astype(np.float32),
        has_patch_features=patches is not None,
        descriptors=np.ascontiguousarray(descriptors),
        embeddings=np.divide(embeddings, norms + EPSILON),
        colour_bins=np.ravel_multi_index(tuple(bins.T), (COLOUR_BIN_COUNT,) * 3).astype(np.int32),
        merges=hierarchy.merges,
        levels=hierarchy.levels,
        edges=edges,
        graph=Adjacency.from_edges(edges, len(areas)),
        lengths=lengths.copy(),
        edge_cues={
            "bias": np.ones_like(distances),
            "probability": probabilities,
            "level": hierarchy.levels[compute_merge_indices(hierarchy, edges)],
            "distance": distances,
            "log_distance": np.log(distances + DISTANCE_FLOOR),
            "colour": np.log(compute_edge_distances(colours, edges) + COLOUR_FLOOR),
        },
    )


def _measure_leaves(leaves: Labels, guide: Array) -> tuple[Floats, Floats, Floats]:
    """Return the area, the centroid and the mean colour in `guide` of each leaf."""
    coordinates = np.indices(leaves.shape, np.float32)[::-1] + np.float32(0.5)
    planes = np.ascontiguousarray(np.concatenate([coordinates, np.moveaxis(guide, 2, 0)]))
    sums = compute_region_sums(leaves, planes)
    sums[0] = 0
    means = (sums / np.maximum(sums[:, -1:], 1)).astype(np.float32)
    return sums[:, -1].astype(np.float32), np.asfortranarray(means[:, :2]), means[:, 2:-1]


def _prepare_window(image: DecodedImage, window: Box, smoother_name: str) -> PlanarImage:
    """Return `window` of `image`, normalised, smoothed and at its working resolution."""
    crops = {
        name: np.ascontiguousarray(values[window.slices])
        for name in ("pixels", "valid", "depth")
        if (values := getattr(image, name)) is not None
    }
    pixel_count = min(max(window.area, MIN_PIXEL_COUNT), REFERENCE_PIXEL_COUNT)
    scale = min(sqrt(pixel_count / window.area), MAX_UPSAMPLING)
    height, width = (max(1, round(scale * side)) for side in window.shape)
    result = normalise_image(replace(image, **crops), min(window.shape, (height, width)))  # type: ignore[arg-type]
    smoother = SMOOTHERS[smoother_name]
    planes, valid = smoother.run(result, smoother.params()), result.valid
    if scale > 1:
        size = width, height
        planes = np.stack(
            [cv2.resize(each, size, interpolation=cv2.INTER_CUBIC) for each in planes]
        )
        if valid is not None:
            valid = (
                cv2.resize(valid.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0
            )
    return replace(result, planes=planes, valid=valid)
