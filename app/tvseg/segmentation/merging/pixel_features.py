"""Per-pixel features of any image: lightness and opponent planes, and their gradient."""

from dataclasses import dataclass

import cv2
import numpy as np

from tvseg.core.arrays import Array, Floats, Mask, Planes
from tvseg.core.blur import blur_planes
from tvseg.core.colour import convert_to_lab
from tvseg.core.planar_image import PlanarImage
from tvseg.segmentation.merging.object_fields import compute_field_score
from tvseg.segmentation.merging.structure_maps import StructureMaps
from tvseg.segmentation.merging.tone import compute_gain, normalise_tone
from tvseg.segmentation.watershed import compute_gradient_magnitude

SOBEL_GAIN = 8
UINT8_SCALE = 1.5
CHROMA_WEIGHT = 2
BAND_DIFFERENCE_WEIGHT = 4
"""The total squared weight of the opponent planes of an image that is not in colour."""

BLUR_SIGMA = 1
MIN_DEVIATION = 20
"""An image with a lower standard deviation in Lab is amplified to it."""

LIGHTNESS_LIMITS = -25, 150
"""A large area far beyond black or white, such as undeclared nodata, would dominate a codebook."""

SAMPLE_STEP = 3


@dataclass(frozen=True)
class PixelFeatures:
    planes: Planes
    """Lightness on 0..100, then the opponent planes: chroma, or each band minus the mean."""

    blurred_planes: Planes

    gradient: Floats
    """(height, width): the gradient magnitude of `blurred_planes`."""

    structure: StructureMaps

    field_score: float
    """At most 0 for a scene, and at least 1 for a field of small objects."""

    gain: float
    """The factor by which a faint image was amplified."""

    @staticmethod
    def from_image(image: PlanarImage) -> PixelFeatures:
        planes = _convert_to_opponent(image)
        field_score = compute_field_score(planes, image.valid)
        lightness = _sample_pixels(planes[:1], image.valid)[0]
        normalise_tone(
            planes[:3] if image.colour else planes, lightness, 1 - _clip_score(field_score)
        )
        planes[0].clip(*LIGHTNESS_LIMITS, out=planes[0])
        gain = _normalise_contrast(planes, image.valid)
        blurred_planes = blur_planes(planes, BLUR_SIGMA)
        gradient = compute_unit_gradient(blurred_planes)
        structure = StructureMaps.from_planes(image.planes)
        return PixelFeatures(planes, blurred_planes, gradient, structure, field_score, gain)

    @property
    def field_fraction(self) -> float:
        return _clip_score(self.field_score)

    def to_uint8(self) -> Array:
        """Return (height, width, planes), with the range of each plane centred on 128."""
        pixels = np.empty((*self.gradient.shape, len(self.planes)), np.uint8)
        for index, plane in enumerate(self.planes):
            shift = 128 - UINT8_SCALE * float(plane.max() + plane.min()) / 2
            pixels[..., index] = cv2.addWeighted(
                plane, UINT8_SCALE, plane, 0, shift, dtype=cv2.CV_8U
            )
        return pixels


def compute_unit_gradient(planes: Planes) -> Floats:
    """Return the gradient magnitude of `planes`, in their units per pixel."""
    gradient = compute_gradient_magnitude(planes)
    gradient /= SOBEL_GAIN
    return gradient


def _clip_score(score: float) -> float:
    return min(max(score, 0), 1)


def _convert_to_opponent(image: PlanarImage) -> Planes:
    planes = convert_to_lab(image)
    if image.colour:
        planes[1:3] *= CHROMA_WEIGHT
    elif len(planes) > 1:
        lightness = planes.mean(axis=0, keepdims=True)
        planes -= lightness
        weight = np.float32(np.sqrt(BAND_DIFFERENCE_WEIGHT / len(planes)))
        planes = np.concatenate([lightness, planes * weight])
    return planes


def _normalise_contrast(planes: Planes, valid: Mask | None) -> float:
    deviation = float(np.sqrt(_sample_pixels(planes, valid).var(axis=1).sum()))
    if (gain := compute_gain(deviation, MIN_DEVIATION)) > 1:
        planes *= gain
    return gain


def _sample_pixels(planes: Planes, valid: Mask | None) -> Floats:
    sample = planes[:, ::SAMPLE_STEP, ::SAMPLE_STEP] if valid is None else planes[:, valid]
    return sample.reshape(len(planes), -1)
