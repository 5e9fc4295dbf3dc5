"""`cae_plus` for degraded images only. A clean image gains nothing from it, and skips it."""

from collections.abc import Iterable
from statistics import median_low

import cv2
import numpy as np

from tvseg.core.arrays import Planes
from tvseg.core.models import get_model_store
from tvseg.core.params import Params
from tvseg.core.planar_image import PlanarImage
from tvseg.core.quantiles import compute_quantile
from tvseg.smoothing.cae_plus import CAE_PLUS, CaePlusParams, smooth_cae_plus
from tvseg.smoothing.smoother import LearnedParams, Smoother

STRENGTHS = {5 / 255: 0, 10 / 255: 0.5}
"""By noise level. They start from 0, so that an image near the threshold is hardly changed."""

JPEG_STRENGTH = 0.5

NOISE_BLOCK_SIZE = 16
NOISE_QUANTILE = 0.25
"""Of the blocks' estimates. The lower ones contain the least texture."""

MIN_VALID_FRACTION = 0.9
NOISE_KERNEL = np.outer([1, -2, 1], [1, -2, 1]) * np.sqrt(np.pi / 2) / 6
"""Its mean absolute response to white noise is the standard deviation (Immerkær 1996)."""

BLOCKINESS_THRESHOLD = 1.4
JPEG_BLOCK_SIZE = 8
MAX_BLOCKING_STEP = 0.06
"""Differences are clipped to this, so that real edges do not dominate."""

LINE_STRIDE = 5
STEP_EPSILON = 1e-3


def denoise_image(image: PlanarImage, params: LearnedParams) -> Planes:
    if params.model:  # An unknown name is an error for a clean image too.
        get_model_store().load(params.get_model_name("cae_plus"))
    if not (strength := _select_strength(image)):
        return image.planes
    return smooth_cae_plus(image, CaePlusParams(strength=strength, model=params.model))


def select_for_tiles(windows: Iterable[PlanarImage], params: LearnedParams) -> tuple[str, Params]:
    """Return `cae_plus` if most of `windows` are degraded: a choice by tile would show."""
    if not (strength := median_low(map(_select_strength, windows))):
        return "none", Params()
    return "cae_plus", CaePlusParams(strength=strength, model=params.model)


def _select_strength(image: PlanarImage) -> float:
    """Return the strength of `cae_plus` for `image`: 0 if it is clean."""
    if measure_blockiness(image) >= BLOCKINESS_THRESHOLD:
        return JPEG_STRENGTH
    return float(np.interp(estimate_noise(image), list(STRENGTHS), list(STRENGTHS.values())))


def estimate_noise(image: PlanarImage) -> float:
    """Return the standard deviation of the noise in the valid pixels, on a scale of 0..1."""
    rows, columns = (length // NOISE_BLOCK_SIZE for length in image.shape)
    if rows * columns == 0:
        return 0

    def compute_block_means(plane: Planes) -> Planes:
        cropped = plane[: rows * NOISE_BLOCK_SIZE, : columns * NOISE_BLOCK_SIZE]
        return np.asarray(cv2.resize(cropped, (columns, rows), interpolation=cv2.INTER_AREA))

    responses = (cv2.filter2D(plane, -1, NOISE_KERNEL) for plane in image.planes)
    sigmas = np.mean([compute_block_means(np.abs(response)) for response in responses], axis=0)
    if image.valid is not None:
        sigmas = sigmas[compute_block_means(image.valid.astype(np.float32)) > MIN_VALID_FRACTION]
    return compute_quantile(sigmas, NOISE_QUANTILE) if sigmas.size else 0


def measure_blockiness(image: PlanarImage) -> float:
    """Return the ratio of the mean pixel difference on JPEG's block grid to that off the grid."""
    if min(image.shape) <= JPEG_BLOCK_SIZE**2:
        return 1
    plane, ratios = image.planes[int(image.colour)], []  # Green, or the first band.
    for lines in plane[::LINE_STRIDE], plane[:, ::LINE_STRIDE].T:
        steps = np.minimum(np.abs(np.diff(lines)), MAX_BLOCKING_STEP).mean(axis=0)
        steps = steps[: len(steps) // JPEG_BLOCK_SIZE * JPEG_BLOCK_SIZE]
        step_by_phase = steps.reshape(-1, JPEG_BLOCK_SIZE).mean(axis=0)
        ratios.append(step_by_phase.max() / (compute_quantile(step_by_phase, 0.5) + STEP_EPSILON))
    return float(min(ratios))


DENOISE = Smoother(
    "cae_plus if the image is noisy or has JPEG blocks. A clean image is unchanged.",
    LearnedParams,
    denoise_image,
    lambda _: CAE_PLUS.microseconds_per_pixel(CaePlusParams()),
    models=CAE_PLUS.models,
    select_for_tiles=select_for_tiles,
    bytes_per_tile_pixel=CAE_PLUS.bytes_per_tile_pixel,
)
