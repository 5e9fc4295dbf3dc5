"""The cues that are measured on the pixel pairs of each edge. The fitted weights depend on them."""

import cv2
import numpy as np

from tvseg.core.arrays import Floats, Shape
from tvseg.core.blur import blur_planes
from tvseg.segmentation.merging.graph import RegionGraph
from tvseg.segmentation.merging.pixel_features import PixelFeatures, compute_unit_gradient

Cues = dict[str, Floats]
"""One positive value per edge, by cue name."""

# Noise floors, added to the cues so that their logarithms ignore smaller values. In Lab units.
CONTRAST_FLOOR = 0.4
GRADIENT_FLOOR = 0.4
FINE_GRADIENT_FLOOR = 0.3
MEAN_GRADIENT_FLOOR = 0.3

HIGH_ODDS_FLOOR = 0.37

# Gaussian sigmas, in pixels at half resolution.
COARSE_SIGMA = 1.8
LOCAL_MEAN_SIGMA = 0.8
WIDE_MEAN_SIGMA = 2.4
WIDE_LOGIT_SIGMA = 1.2


def compute_boundary_cues(graph: RegionGraph, pixel_features: PixelFeatures) -> tuple[Cues, Floats]:
    """Return the cues of each edge of `graph`, and the mean lightness along it."""
    blurred_planes, shape = pixel_features.blurred_planes, pixel_features.gradient.shape
    sides = np.stack([graph.compute_side_means(plane) for plane in blurred_planes], axis=1)
    fine_gradient, gradient = (
        graph.compute_side_means(plane).mean(axis=0)
        for plane in (compute_unit_gradient(pixel_features.planes[:1]), pixel_features.gradient)
    )
    coarse, coarse_chroma, local_mean, wide_mean, logit, wide_logit = graph.compute_coarse_means(
        _compute_smooth_planes(pixel_features), shape
    )
    odds = np.exp(logit)
    cues = {
        "boundary_contrast": np.linalg.norm(sides[0] - sides[1], axis=0) + CONTRAST_FLOOR,
        "fine_gradient": fine_gradient + FINE_GRADIENT_FLOOR,
        "gradient": gradient + GRADIENT_FLOOR,
        "coarse_gradient": coarse + GRADIENT_FLOOR,
        "coarse_chroma_gradient": coarse_chroma + GRADIENT_FLOOR,
        "local_mean_gradient": local_mean + MEAN_GRADIENT_FLOOR,
        "wide_mean_gradient": wide_mean + MEAN_GRADIENT_FLOOR,
        "eccentricity": np.exp(_compute_eccentricities(graph, shape)),
        "structure_odds": odds,
        "high_structure_odds": odds + HIGH_ODDS_FLOOR,
        "wide_structure_odds": np.exp(wide_logit),
    }
    return cues, sides[:, 0].mean(axis=0)


def _compute_smooth_planes(pixel_features: PixelFeatures) -> Floats:
    """Return (height, width, planes) at half resolution, in the order of their use as cues."""
    half_planes = np.stack([_halve_plane(plane) for plane in pixel_features.blurred_planes])
    coarse_planes = blur_planes(half_planes, COARSE_SIGMA)
    lightness, chroma = (2 * compute_unit_gradient(each) for each in np.split(coarse_planes, [1]))
    half_gradient, logits = (
        _halve_plane(pixel_features.gradient)[None],
        pixel_features.structure.logits,
    )
    logits = np.asarray(cv2.resize(logits, lightness.shape[::-1]))
    planes = [
        np.sqrt(lightness**2 + chroma**2),
        chroma,
        *blur_planes(half_gradient, LOCAL_MEAN_SIGMA),
        *blur_planes(half_gradient, WIDE_MEAN_SIGMA),
        logits,
        *blur_planes(logits[None], WIDE_LOGIT_SIGMA),
    ]
    return np.asarray(cv2.merge(planes))


def _halve_plane(plane: Floats) -> Floats:
    return np.asarray(cv2.pyrDown(plane), np.float32)


def _compute_eccentricities(graph: RegionGraph, shape: Shape) -> Floats:
    """Return each edge's squared distance from the centre: 0 there, and 0.5 in a corner."""
    coordinates = np.divmod(graph.pixel_pairs[graph.starts[:-1], 0], shape[1])
    y, x = (
        np.float32(axis / length - 0.5) for axis, length in zip(coordinates, shape, strict=True)
    )
    return np.asarray(y * y + x * x)
