"""Cues from a coarse grid of learned features.

A patch on a boundary mixes both sides, which would surround every object with a spurious region.
So the features are sampled at the leaves and then smoothed by edge-aware diffusion.
"""

import cv2
import numpy as np

from tvseg.core.arrays import Floats, Labels
from tvseg.core.labels import compute_region_sums
from tvseg.segmentation.merging.codebook import compute_codebook_cues
from tvseg.segmentation.merging.diffusion import DiffusionOperators, TransitionMatrix
from tvseg.segmentation.merging.products import compute_edge_distances

EMBEDDING_SIZE = 16
"""The leading features embed a patch among the image's large parts. The rest describe it."""

DISTANCE_FLOOR = 0.02
EPSILON = 1e-6
MAP_WIDTH = 1024
"""Coordinates go to `cv2.remap` in rows of this length: it limits each side to 32,766."""

NEAR_STEPS, MIDDLE_STEPS, FAR_STEPS = 4, 8, 24
"""Diffusion steps."""

CONDUCTANCE_DECAY = 5
"""The feature-aware conductance of an edge is proportional to exp(-this * feature distance)."""

MIN_CONDUCTANCE = np.float32(1e-5)
SELF_LOOP_WEIGHT = 0.1

FEATURE_CODEWORDS, EMBEDDING_CODEWORDS = 32, 16
CODEBOOK_SCALE = 100
"""Converts unit-length features to units comparable with Lab."""


def compute_feature_cues(
    grid: Floats, leaves: Labels, operators: DiffusionOperators, colour_affinity: Floats
) -> tuple[dict[str, Floats], Floats]:
    """Return the cues of each edge, and the (regions, EMBEDDING_SIZE) embedding of the leaves.

    `grid` is (rows, columns, features), and `colour_affinity` has one value per edge.
    """

    def compute_distances(values: Floats) -> Floats:
        return compute_edge_distances(values, operators.edges) + DISTANCE_FLOOR

    sampled = sample_at_centroids(grid, leaves)
    diffused = operators.edge_aware.diffuse(sampled, NEAR_STEPS)
    embedding, near = np.split(diffused, [EMBEDDING_SIZE], axis=1)
    descriptors = sampled[:, EMBEDDING_SIZE:]
    difference = compute_distances(descriptors)
    conductances = (
        operators.conductances * colour_affinity * np.exp(-CONDUCTANCE_DECAY * difference)
    )
    self_loops = SELF_LOOP_WEIGHT * np.sqrt(operators.areas) + EPSILON
    feature_aware = TransitionMatrix.from_edges(
        operators.edges, conductances + MIN_CONDUCTANCE, self_loops
    )
    middle = feature_aware.diffuse(descriptors, MIDDLE_STEPS)
    norms = np.linalg.norm(near, axis=1, keepdims=True)
    cues = {
        "feature_difference": difference,
        "feature_angle": compute_distances(near / (norms + EPSILON)),
        "feature_near": compute_distances(near),
        "feature_middle": compute_distances(middle),
        "feature_far": compute_distances(feature_aware.diffuse(middle, FAR_STEPS)),
        "embedding_difference": compute_distances(embedding),
    }
    by_feature = compute_codebook_cues(CODEBOOK_SCALE * near, FEATURE_CODEWORDS, operators)
    by_embedding = compute_codebook_cues(CODEBOOK_SCALE * embedding, EMBEDDING_CODEWORDS, operators)
    return cues | by_feature.to_dict("feature") | by_embedding.to_dict("embedding"), embedding


def sample_at_centroids(grid: Floats, leaves: Labels) -> Floats:
    """Return (regions, features): `grid` interpolated bilinearly at the centroid of each leaf."""
    sums = compute_region_sums(leaves, np.indices(leaves.shape, np.float32))
    centroids = sums[:, :2] / np.maximum(sums[:, 2:], 1)
    coordinates = (centroids + 0.5) / leaves.shape * grid.shape[:2] - 0.5
    row_count = -(-len(coordinates) // MAP_WIDTH)
    y, x = (np.resize(axis, (row_count, MAP_WIDTH)) for axis in coordinates.astype(np.float32).T)
    samples = cv2.remap(grid, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(samples, np.float32).reshape(-1, grid.shape[2])[: len(coordinates)]
