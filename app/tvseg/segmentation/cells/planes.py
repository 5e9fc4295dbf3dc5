"""Selecting and resizing the planes that the networks see."""

import cv2
import numpy as np

from tvseg.core.arrays import Planes, Shape
from tvseg.core.planar_image import PlanarImage

UNUSED_CHANNEL_FRACTION = 0.15
"""An RGB image with a channel this dark is fluorescence in display colours, which mean nothing."""


def select_planes(image: PlanarImage) -> Planes:
    """Return the RGB planes of a true-colour `image`, and otherwise one grey plane."""
    if len(image.planes) == 1:
        return image.planes
    if not image.colour:
        return np.asarray(image.planes.mean(0, keepdims=True))
    rgb = image.planes[:3]
    maxima = rgb[:, ::4].max((1, 2))
    is_false_colour = maxima.min() < UNUSED_CHANNEL_FRACTION * maxima.max()
    return np.asarray(rgb.max(0, keepdims=True)) if is_false_colour else rgb


def halve_planes(planes: Planes) -> Planes:
    """Return the means of 2 x 2 blocks. An odd side is resampled to half, rounded up."""
    return resize_planes(planes, ((planes.shape[1] + 1) // 2, (planes.shape[2] + 1) // 2))


def resize_planes(planes: Planes, shape: Shape) -> Planes:
    """Resample `planes` to `shape` bilinearly, which skips pixels below half of their size."""
    resized = np.empty((len(planes), *shape), np.float32)
    for plane, output in zip(planes, resized, strict=True):
        cv2.resize(plane, shape[::-1], output)
    return resized
