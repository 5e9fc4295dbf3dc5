"""An image as a method gets it: normalised, at its working shape, and smoothed."""

from math import prod, sqrt

from tvseg.core.arrays import Shape
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.planar_image import PlanarImage
from tvseg.imaging.normalisation import (
    normalise_image,
)
from tvseg.jobs.options import Choice, SegmentJob
from tvseg.segmentation.registry import METHODS
from tvseg.smoothing.registry import SMOOTHERS

FULL_SIZE_FRACTION, RAMP_EXPONENT = 0.5, 4
"""Downsampling to this fraction of the pixels or more would cost more than it saves. Below it, the
working size falls to the method's own along a steep power law, and not in a step."""


def preprocess_image(image: DecodedImage, shape: Shape, smoother: Choice) -> PlanarImage:
    """Normalise `image`, downsample it to `shape` and smooth it."""
    return SMOOTHERS[smoother.name].apply(normalise_image(image, shape), smoother.params)


def compute_working_shape(shape: Shape, job: SegmentJob) -> Shape:
    """Return the shape at which the smoother and the method process an image of `shape`."""
    shape = limit_side(shape, job.read.max_side)
    if get_pixel_count := METHODS[job.method.name].working_pixels:
        area_fraction = get_pixel_count(job.method.params) / prod(shape)
        ramp = (area_fraction / FULL_SIZE_FRACTION) ** RAMP_EXPONENT
        shape = _scale_shape(shape, sqrt(max(area_fraction, ramp)))
    return shape


def limit_side(shape: Shape, max_side: int | None) -> Shape:
    """Return `shape`, scaled down so that its longer side is at most `max_side`."""
    return _scale_shape(shape, max_side / max(shape)) if max_side else shape


def _scale_shape(shape: Shape, scale: float) -> Shape:
    if scale >= 1:
        return shape
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))
