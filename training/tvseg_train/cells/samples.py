"""From a rendered image to a training sample: the camera, the contrast and the target maps."""

import cv2
import numpy as np
from numpy.random import Generator

from tvseg.core.arrays import Array, Labels
from tvseg_train.cells.textures import (
    GRID,
    blur,
    generate_noise,
    sample_log_uniform,
    sample_optional,
)

RGB, TARGETS = slice(0, 3), slice(3, None)
"""The channels of a sample."""

CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def sample_diameter(rng: Generator, working_diameter: float) -> float:
    """Return a diameter that deviates from `working_diameter` as the size estimate does."""
    return working_diameter * float(np.exp(rng.normal(0, 0.22)))


def simulate_camera(
    rng: Generator, image: Array, max_blur: float, max_noise: float, max_shading: float = 0.35
) -> Array:
    """Apply defocus, uneven illumination and noise to a (height, width, bands) `image` on 0..1."""
    image = blur(image, 0.3 + max_blur * rng.random() ** 2).reshape(image.shape)
    shading = generate_noise(rng, rng.uniform(70, 250))[..., None]
    image = image * np.exp(sample_optional(rng, 0.5, max_shading) * shading)
    flare = generate_noise(rng, rng.uniform(80, 250))[..., None]
    image += sample_optional(rng, 0.25, 0.7 * max_shading) * flare
    noise: Array = rng.standard_normal(image.shape, np.float32)
    if rng.random() < 0.5:  # Resampling and demosaicing correlate the noise.
        noise = 1.6 * blur(noise, rng.uniform(0.4, 0.8)).reshape(image.shape)
    shot_noise = rng.random()
    deviation = np.sqrt(1 - shot_noise + shot_noise * image.clip(0))
    image += sample_log_uniform(rng, max_noise / 40, max_noise) * deviation * noise
    if rng.random() < 0.15:
        step = max_noise * sample_log_uniform(rng, 0.05, 0.4)
        image = np.round(image / step) * step
    return image


def encode_sample(rng: Generator, image: Array, *targets: Array | float) -> Array:
    """Return a uint8 array of `image` as RGB at a random contrast, then `targets`, each on 0..1."""
    low, high = np.quantile(image[::2, ::2], (0.001, 0.999)).tolist()
    # A crop spans only a part of the range of the image that it comes from.
    gain = rng.uniform(0.7, 1.15) if rng.random() < 0.85 else sample_log_uniform(rng, 0.12, 0.8)
    offset = sample_optional(rng, 0.4, max(1 - gain, 0))
    sample = np.empty((*image.shape[:2], RGB.stop + len(targets)), np.float32)
    sample[..., RGB] = (image - low) * (gain / max(high - low, 1e-3)) + offset
    for channel, target in enumerate(targets, TARGETS.start):
        sample[..., channel] = target
    return np.rint(sample.clip(0, 1) * 255).astype(np.uint8)


def compute_centre_map(labels: Labels, max_depth: float) -> Array:
    """Return each pixel's distance to its region's boundary, relative to the region's maximum.

    That maximum is limited to `max_depth` pixels. The map is 0 where `labels` is 0.
    """
    values = labels.astype(np.float32)
    is_inner = cv2.erode(values, CROSS) == cv2.dilate(values, CROSS)
    distance = cv2.distanceTransform(is_inner.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    distance = (np.minimum(distance, len(labels)) + 0.5) * (labels > 0)
    maxima = np.ones(labels.max() + 1, np.float32)
    np.maximum.at(maxima, labels.ravel(), distance.ravel())
    return np.asarray(distance / maxima.clip(max=max_depth)[labels])


def find_contacts(labels: Labels) -> Array:
    """Return the mask of the pixels that have two different objects in their 3 x 3 window."""
    values = labels.astype(np.float32)
    lowest = cv2.erode(np.where(labels > 0, values, np.inf), np.ones((3, 3)))
    return np.asarray(cv2.dilate(values, np.ones((3, 3))) > lowest)


def compute_offsets(labels: Labels) -> Array:
    """Return (2, height, width): the x and y distance from each pixel to its region's centroid."""
    areas = np.bincount(labels.ravel()).clip(1)
    centroids = np.array([np.bincount(labels.ravel(), axis.ravel()) / areas for axis in GRID])
    return np.asarray((centroids[:, labels] - GRID) * (labels > 0))
