"""The leaves of `merge`: watershed basins, small near likely boundaries and large elsewhere."""

import numpy as np

from tvseg.core.arrays import Floats, Labels, Mask
from tvseg.core.blur import blur_planes
from tvseg.core.labels import label_components
from tvseg.segmentation.merging.pixel_features import PixelFeatures
from tvseg.segmentation.merging.strokes import label_strokes, separate_strokes
from tvseg.segmentation.watershed import label_basins

FINE_SIGMA, COARSE_SIGMA = 0.7, 2.35
COARSE_LOGIT, FINE_LOGIT = -4.5, -1.5
"""The blur of the gradient goes from coarse to fine between these log odds of a boundary."""

FINE_PIXEL_COUNT, COARSE_PIXEL_COUNT = 25_000, 75_000
"""A small image has few leaves anyway, so its blur becomes fine throughout."""

GRADIENT_FLOOR, LOGIT_WEIGHT = 0.5, 0.15

SEED_GRID_SPACING, SEED_GRID_GRADIENT = 9, 0.001
"""A grid of shallow minima divides the constant areas of a drawing into leaves of normal size."""


def oversegment_image(
    pixel_features: PixelFeatures, valid: Mask | None, coarseness: float = 1
) -> Labels:
    """Return the watershed basins of the blurred gradient magnitude, within `valid`.

    At a `coarseness` of 0 they are small everywhere.
    """
    leaves = label_basins(_compute_elevation(pixel_features, coarseness))
    if valid is not None:
        leaves = label_components(leaves * valid)
    if pixel_features.field_fraction:
        leaves = separate_strokes(leaves, label_strokes(pixel_features.planes[0]))
    return leaves


def _compute_elevation(pixel_features: PixelFeatures, coarseness: float) -> Floats:
    """The network misses the smallest objects, so a field of them is blurred finely throughout."""
    gradient, structure = pixel_features.gradient, pixel_features.structure
    elevation = blur_planes(gradient[None], FINE_SIGMA)[0]
    if scene_fraction := 1 - pixel_features.field_fraction:
        size_factor = np.interp(gradient.size, (FINE_PIXEL_COUNT, COARSE_PIXEL_COUNT), (0, 1))
        coarse_fraction = ((structure.logits - FINE_LOGIT) / (COARSE_LOGIT - FINE_LOGIT)).clip(0, 1)
        coarse_fraction *= np.float32(scene_fraction * coarseness * size_factor)
        change = blur_planes(gradient[None], COARSE_SIGMA)[0]
        change -= elevation
        change *= structure.upsample(coarse_fraction)
        elevation += change
        elevation += GRADIENT_FLOOR
        elevation *= structure.upsample(np.exp(structure.logits * (LOGIT_WEIGHT * scene_fraction)))
    elevation += _compute_seed_grid(gradient.shape[0])[:, None]
    elevation += _compute_seed_grid(gradient.shape[1])
    return elevation


def _compute_seed_grid(length: int) -> Floats:
    """Return a triangle wave that is symmetric about the centre, so that a mirror keeps it."""
    offsets = abs(np.arange(length, dtype=np.float32) - (length - 1) / 2) % SEED_GRID_SPACING
    return SEED_GRID_GRADIENT * np.minimum(offsets, SEED_GRID_SPACING - offsets)
