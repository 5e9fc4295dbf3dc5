"""How much more each leaf resembles a region than the surroundings of that region."""

import numpy as np

from tvseg.core.arrays import Floats, Ints
from tvseg.segmentation.merging.products import multiply_matrices
from tvseg.selection.index import COLOUR_BIN_COUNT, Cues, SegmentationIndex

F32 = np.float32
EPSILON = 1e-5
MIN_SPREAD = 50
"""In squared pixels."""

SCATTER_SAMPLE_COUNT = 256
PATCH_RIDGE, HISTOGRAM_RIDGE = 8, 0.15
"""Relative to the mean variance. Patch features also encode position, so an exact discriminant of
them would only reproduce the region."""

DENSITY_FLOOR = 0.003
BIN_OFFSETS = np.subtract.outer(*np.tile(np.arange(COLOUR_BIN_COUNT), (2, 1)))
BIN_KERNEL = np.exp(-np.square(BIN_OFFSETS))


def compute_contrast_cues(index: SegmentationIndex, membership: Floats) -> Cues:
    """`membership` is in 0..1 for each leaf. A cue is positive if it resembles the region."""
    inside = membership * index.areas + EPSILON
    inside /= inside.sum()
    squares = sum((axis - (axis * inside).sum()) ** 2 for axis in index.centroids.T)
    spread = (squares * inside).sum() + MIN_SPREAD
    outside = (1 - membership) * index.areas / (1 + (squares / (4 * spread)) ** 2) + EPSILON
    weights = np.stack([inside, outside / outside.sum()], dtype=F32)
    ridge = PATCH_RIDGE if index.has_patch_features else HISTOGRAM_RIDGE
    return {
        "descriptor_contrast": _apply_discriminant(index.descriptors, weights, ridge),
        "colour_contrast": _compute_log_density_ratio(index.colour_bins, weights),
    }


def _apply_discriminant(values: Floats, weights: Floats, ridge: float) -> Floats:
    """Score each row of `values` in -1..1 by Fisher's discriminant of two weighted classes."""
    means, masses = multiply_matrices(weights, values), weights.sum(axis=0).cumsum()
    quantiles = (np.arange(SCATTER_SAMPLE_COUNT, dtype=F32) + 0.5) / SCATTER_SAMPLE_COUNT
    rows = masses.searchsorted(masses[-1] * quantiles)
    samples = values[rows] - means[(weights[1, rows] > weights[0, rows]).astype(int)]
    scatter = multiply_matrices(samples.T, samples) / len(rows)
    diagonal = ridge * np.trace(scatter) / len(scatter) + EPSILON
    scatter += diagonal * np.eye(len(scatter), dtype=F32)
    direction = np.linalg.solve(scatter, means[0] - means[1])
    scores = np.einsum("ij,j->i", values, direction) - means.mean(axis=0) @ direction
    return np.tanh(2 * scores / (direction @ (means[0] - means[1]) + 2))


def _compute_log_density_ratio(bins: Ints, weights: Floats) -> Floats:
    """Compare two smoothed colour histograms at `bins`. `weights` has a row for each."""
    densities = np.stack([np.bincount(bins, row, COLOUR_BIN_COUNT**3) for row in weights], axis=1)
    for _ in range(3):  # Each product smooths the first axis, and makes it the last.
        densities = densities.reshape(COLOUR_BIN_COUNT, -1).T @ BIN_KERNEL
    inside, outside = densities.reshape(2, -1) + DENSITY_FLOOR
    return np.log(inside / outside, dtype=F32).take(bins)
