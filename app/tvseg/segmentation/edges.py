"""The Canny (1986) edge map of a smoothed image, as Sun and Ho propose."""

from typing import Self

import cv2
import numpy as np
from pydantic import Field, model_validator

from tvseg.core.arrays import Array, Mask, Planes, Shape
from tvseg.core.blur import SIGMAS_IN_RADIUS, blur_planes
from tvseg.core.params import Params
from tvseg.core.planar_image import PlanarImage
from tvseg.core.threads import parallel_map

MAX_QUANTISED_GRADIENT = 24_000
"""OpenCV takes int16 gradients, and its direction test overflows above this."""

MIN_BLOCK_RADII = 8
"""The minimum height of a row block, in filter radii, which bounds the cost of its halo."""

SOBEL_GAIN = 4
BLOCK_PIXELS = 200_000
LOW_THRESHOLD_FRACTION = 0.5
DEFAULT_HIGH, MIN_DEFAULT_HIGH = 0.2, 0.02
MAX_GRADIENT_FRACTION = 0.4


class EdgeParams(Params):
    high: float | None = Field(
        None,
        ge=0.0001,
        le=2,
        description="A step this high, on a 0..1 scale, starts an edge. "
        f"Default: {DEFAULT_HIGH}, or less in an image of low contrast.",
    )
    low: float | None = Field(
        None, ge=0, le=2, description="A step this high continues one. Default: half of `high`."
    )
    sigma: float = Field(
        1.5, ge=0, le=50, description="Scale of the gradient in pixels. 0 is a bare Sobel filter."
    )

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.low and self.high and self.low > self.high:
            raise ValueError(f"low={self.low} must not exceed high={self.high}")
        return self


def detect_edges(
    image: PlanarImage, params: EdgeParams, full_shape: Shape, valid: Mask | None
) -> Mask:
    """Return a one-pixel-wide edge map of `full_shape`, from each pixel's strongest band."""
    gradient = _compute_gradient(image.planes, params.sigma)
    if image.shape != full_shape:  # Upsampling the gradient keeps the edges thin.
        size = full_shape[::-1]
        gradient = [
            cv2.resize(derivative, size, interpolation=cv2.INTER_CUBIC) for derivative in gradient
        ]
    if valid is not None:
        for derivative in gradient:
            derivative *= valid
    max_gradient = max(cv2.norm(derivative, cv2.NORM_INF) for derivative in gradient)
    adaptive_high = min(DEFAULT_HIGH, max(MIN_DEFAULT_HIGH, MAX_GRADIENT_FRACTION * max_gradient))
    high = params.high or max(adaptive_high, params.low or 0)
    low = LOW_THRESHOLD_FRACTION * high if params.low is None else params.low
    quantisation = MAX_QUANTISED_GRADIENT / max(max_gradient, high)
    dx, dy = (
        cv2.addWeighted(derivative, quantisation, derivative, 0, 0, dtype=cv2.CV_16S)
        for derivative in gradient
    )
    return cv2.Canny(dx, dy, low * quantisation, high * quantisation, L2gradient=True) > 0


def _compute_gradient(planes: Planes, sigma: float) -> list[Array]:
    """Return (dx, dy) of the strongest band, scaled so that a step edge gives its height."""
    radius = int(SIGMAS_IN_RADIUS * sigma) + 2  # Of the blur and the Sobel filter together.
    step = blur_planes(np.array([[[0] * radius + [1] * radius]], np.float32), sigma)[0, 0]
    scale = 1 / SOBEL_GAIN / float(np.max(step[2:] - step[:-2]))
    gradient = np.empty((2, *planes.shape[1:]), np.float32)
    height = max(BLOCK_PIXELS // planes.shape[2], MIN_BLOCK_RADII * radius)

    def process_block(top: int) -> None:
        above = min(top, radius)
        blurred = blur_planes(planes[:, top - above : top + height + radius], sigma)
        gradient[:, top : top + height] = _select_max_gradient(blurred, scale)[
            :, above : above + height
        ]

    parallel_map(process_block, range(0, planes.shape[1], height))
    return list(gradient)


def _select_max_gradient(planes: Planes, scale: float) -> Array:
    best = np.zeros((3, *planes.shape[1:]), np.float32)
    for plane in planes:
        dx = cv2.Sobel(plane, -1, 1, 0, scale=scale, borderType=cv2.BORDER_REPLICATE)
        dy = cv2.Sobel(plane, -1, 0, 1, scale=scale, borderType=cv2.BORDER_REPLICATE)
        magnitude = cv2.magnitude(dx, dy)
        is_larger = (magnitude > best[2]).view(np.uint8)
        for source, target in zip((dx, dy, magnitude), best, strict=True):
            cv2.copyTo(source, is_larger, target)
    return best[:2]
