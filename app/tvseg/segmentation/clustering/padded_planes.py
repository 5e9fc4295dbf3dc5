"""Colour features in a padded layout, for kernels that load WIDTH pixels at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np

from tvseg.core.arrays import Array, Floats, Planes, Shape
from tvseg.core.colour import convert_to_lab, convert_to_luv
from tvseg.core.planar_image import PlanarImage
from tvseg.core.simd import WIDTH, allocate_aligned
from tvseg.core.threads import map_row_blocks

PADDING_VALUE = 1e9
"""The first band of padding and masked pixels. It is far from every colour: no check is needed."""

UNROLLED_BANDS = 3
"""Kernels keep this many bands in registers and loop over the rest. Fewer are zero-padded."""

BLOCK_PIXELS = 200_000
"""The pixels converted at a time, which avoids a second copy of a large image."""

EFFECTIVE_EXTRA_BANDS = 2
"""The total squared weight of the non-colour bands, so that defaults suit any band count."""


@dataclass(frozen=True)
class PaddedPlanes:
    bands: Floats
    """(bands, plane size): flattened rows, `stride` apart, with padding around them."""

    shape: Shape
    stride: int

    start: int
    """The offset of the top left pixel."""

    def get_image_view(self, values: Array) -> Array:
        """Return a (..., height, width) view of `values`, which has the layout of `bands`."""
        height, width = self.shape
        rows = values[..., self.start : self.start + height * self.stride]
        return rows.reshape(*values.shape[:-1], height, self.stride)[..., :width]


def pad_planes(
    image: PlanarImage,
    compute_features: Callable[[PlanarImage], Planes],
    scale: float,
    padding: Shape = (0, 0),
    alignment: int = 1,
) -> PaddedPlanes:
    """Return the features of `image` times `scale`, with `padding` (rows, columns) around them.

    The stride is a multiple of `alignment`. Without padding, the image starts at offset 0.
    """
    band_count, height, width = image.planes.shape
    stride = ceil((width + padding[1]) / alignment) * alignment
    start = padding[0] * stride + padding[1]
    stop = start + height * stride
    bands = allocate_aligned(max(band_count, UNROLLED_BANDS), stop + start + WIDTH, is_zeroed=False)
    right_padding = bands[:, start:stop].reshape(len(bands), height, stride)[..., width:]
    for part in bands[:, :start], right_padding, bands[:, stop:]:
        part[0], part[1:] = PADDING_VALUE, 0
    bands[band_count:] = 0
    padded = PaddedPlanes(bands, (height, width), stride, start)
    pixels, block_rows = padded.get_image_view(bands)[:band_count], ceil(BLOCK_PIXELS / width)

    def convert_rows(top: int, bottom: int) -> None:
        for first in range(top, bottom, block_rows):
            rows = slice(first, min(first + block_rows, bottom))
            block = PlanarImage(np.ascontiguousarray(image.planes[:, rows]), image.colour)
            np.multiply(compute_features(block), np.float32(scale), out=pixels[:, rows])

    map_row_blocks(convert_rows, height, width)
    if image.valid is not None:
        pixels[0][~image.valid] = PADDING_VALUE
    return padded


def compute_lab_features(image: PlanarImage) -> Planes:
    return _scale_extra_bands(convert_to_lab(image), image.colour)


def compute_luv_features(image: PlanarImage) -> Planes:
    return _scale_extra_bands(convert_to_luv(image), image.colour)


def _scale_extra_bands(planes: Planes, colour: bool) -> Planes:
    extra_bands = planes[3 if colour else 0 :]
    if len(extra_bands) > EFFECTIVE_EXTRA_BANDS:
        extra_bands *= np.float32(sqrt(EFFECTIVE_EXTRA_BANDS / len(extra_bands)))
    return planes
