"""Per-pixel features that depend only on the pixels within RADIUS.

Each band is measured against its own local contrast. So its unit and its range do not matter, and
neither does a cloud elsewhere in the raster. The fitted weights depend on every constant here.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from tvseg.core.arrays import Floats, Labels, Mask, Planes
from tvseg.core.blur import blur_planes
from tvseg.core.jit import kernel
from tvseg.core.labels import label_components
from tvseg.segmentation.watershed import label_basins

F32 = np.float32

WINDOW_SIZE = 65
"""The side of the square over which a band's contrast is averaged."""

RADIUS = 48
"""That of the window and the filters, plus the extent of a leaf."""

BRIGHTNESS_WEIGHT = F32(0.02)
"""This fraction of a value is added to the contrast, so that smooth areas are not amplified."""

MAX_RELATIVE_BRIGHTNESS = F32(100)
"""In units of the contrast. It bounds the effect of an offset, as in elevations or kelvins."""

MIN_CONTRAST = F32(1e-12)
BAND_DIFFERENCE_WEIGHT = 8
"""Added to the squared weight of a gradient in which the bands differ. Shading is common to all."""

GRADIENT_FLOOR = F32(0.1)
LEAF_SIGMA = 0.8
SOBEL_SCALE = 1 / 8

LOG_GRADIENT, LOG_CONTRAST = range(2)
"""The planes of `MapFeatures.cues`."""


@dataclass(frozen=True)
class MapFeatures:
    planes: Planes

    contrasts: Planes
    """The local contrast of each of `planes`, in its own unit."""

    cues: Planes
    """The log of the gradient in units of `contrasts`, and of the contrast over the brightness."""

    @staticmethod
    def from_planes(
        planes: Planes, valid: Mask | None, band_weights: Floats | None = None
    ) -> MapFeatures:
        """Measure `planes`, whose masked pixels repeat the nearest `valid` one."""
        contrasts, sums = np.empty_like(planes), np.zeros((4, *planes.shape[1:]), F32)
        flat_sums = sums.reshape(len(sums), -1)
        valid_fraction = None if valid is None else _average(valid.astype(F32)).clip(1e-6)
        for band, plane in enumerate(planes):
            dx, dy = _differentiate(plane, 1, 0), _differentiate(plane, 0, 1)
            magnitude = np.asarray(cv2.magnitude(dx, dy), F32)
            if valid is None or valid_fraction is None:
                contrasts[band] = _average(magnitude)
            else:
                contrasts[band] = _average(magnitude * valid) / valid_fraction
            weight = F32(1 if band_weights is None else band_weights[band])
            contrast = contrasts[band].ravel()
            _accumulate_band(plane.ravel(), dx.ravel(), dy.ravel(), contrast, weight, flat_sums)
        _combine_bands(flat_sums, F32(1 / len(planes)))
        return MapFeatures(planes, contrasts, np.log(sums[:2], out=sums[:2]))

    def oversegment(self, valid: Mask | None) -> Labels:
        """Return the watershed basins of the blurred log gradient, within `valid`."""
        leaves = label_basins(blur_planes(self.cues[LOG_GRADIENT, None], LEAF_SIGMA)[0])
        return leaves if valid is None else label_components(leaves * valid)


def _differentiate(plane: Floats, x_order: int, y_order: int) -> Floats:
    border = cv2.BORDER_REFLECT
    return np.asarray(cv2.Sobel(plane, -1, x_order, y_order, scale=SOBEL_SCALE, borderType=border))


def _average(plane: Floats) -> Floats:
    return np.asarray(cv2.blur(plane, (WINDOW_SIZE,) * 2, borderType=cv2.BORDER_REFLECT))


@kernel
def _accumulate_band(
    values: Floats, dx: Floats, dy: Floats, contrasts: Floats, weight: F32, sums: Floats
) -> None:
    """Turn `contrasts` from mean gradients into local contrasts, and add the band to `sums`.

    Its rows are the squared gradient, both derivatives, and contrast over brightness.
    """
    squares, x_sums, y_sums, ratios = sums[0], sums[1], sums[2], sums[3]
    for pixel in range(len(values)):
        mean_gradient = max(contrasts[pixel], MIN_CONTRAST)
        brightness = min(abs(values[pixel]), MAX_RELATIVE_BRIGHTNESS * mean_gradient)
        contrast = mean_gradient + BRIGHTNESS_WEIGHT * brightness
        ratios[pixel] += contrast / (contrast + brightness)
        contrasts[pixel] = contrast / weight
    for pixel in range(len(values)):
        x, y = dx[pixel] / contrasts[pixel], dy[pixel] / contrasts[pixel]
        squares[pixel] += x * x + y * y
        x_sums[pixel] += x
        y_sums[pixel] += y


@kernel
def _combine_bands(sums: Floats, inverse_band_count: F32) -> None:
    """Replace the first rows of `sums` with the cues, before any logarithm is taken."""
    squares, x_sums, y_sums, ratios = sums[0], sums[1], sums[2], sums[3]
    for pixel in range(len(squares)):
        total = squares[pixel] * inverse_band_count
        x, y = x_sums[pixel] * inverse_band_count, y_sums[pixel] * inverse_band_count
        difference = max(total - (x * x + y * y), F32(0))
        gradient = np.sqrt(total + F32(BAND_DIFFERENCE_WEIGHT) * difference)
        squares[pixel] = gradient + GRADIENT_FLOOR
        x_sums[pixel] = ratios[pixel] * inverse_band_count
