"""Gaussian blur, with the kernel radius and border mode of `scipy.ndimage.gaussian_filter`."""

import cv2
import numpy as np

from tvseg.core.arrays import Planes
from tvseg.core.threads import MIN_PIXELS_PER_THREAD, parallel_map

SIGMAS_IN_RADIUS = 4


def blur_planes(planes: Planes, sigma: float) -> Planes:
    """Blur each plane by `sigma` pixels. Return `planes` itself if the kernel radius is 0."""
    radius = int(SIGMAS_IN_RADIUS * sigma + 0.5)
    if radius == 0:
        return planes
    window, blurred = (2 * radius + 1,) * 2, np.empty_like(planes)

    def blur_bands(bands: range) -> None:
        for band in bands:
            cv2.GaussianBlur(planes[band], window, sigma, blurred[band], sigma, cv2.BORDER_REFLECT)

    step = 1 if planes[0].size > MIN_PIXELS_PER_THREAD else len(planes)
    parallel_map(blur_bands, [range(band, band + step) for band in range(0, len(planes), step)])
    return blurred
