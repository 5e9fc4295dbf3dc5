"""Returning smoothed pixels in the axis order, dtype and mask of the caller's array."""

import numpy as np

from tvseg.core.arrays import Array
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.image_stack import ImageStack
from tvseg.imaging.readers.axes import BAND_AXES
from tvseg.imaging.readers.npy import get_array_layout
from tvseg.imaging.stacks import infer_stack_axes


def restore_page(source: object, page: DecodedImage, axes: str | None) -> Array:
    """Return the pixels of `page` like the array `source`; or, for a path, with the bands last."""
    pixels = page.pixels
    if not isinstance(source, np.ndarray):
        return pixels[..., 0] if pixels.shape[2] == 1 else pixels
    layout = get_array_layout(source.shape, axes)
    pixels = pixels > 127 if source.dtype == bool else pixels.astype(source.dtype, copy=False)
    if not np.ma.isMaskedArray(source):
        return layout.restore_axes(pixels)
    page_mask = np.ma.getmaskarray(source[layout.get_page_slices(page.page - 1)])
    is_masked = layout.arrange_page(page_mask)[..., np.subtract(page.numbered_bands, 1)]
    return np.ma.array(layout.restore_axes(pixels), mask=layout.restore_axes(is_masked))


def restore_stack(source: object, stack: ImageStack, axes: str | None) -> Array:
    """Like `restore_page`, for all pages. For a path, their axes come first."""
    pages = stack.decode_pages(range(stack.page_count))
    if not isinstance(source, np.ndarray):
        values = np.stack([restore_page(source, page, axes) for page in pages])
        return values.reshape(*stack.page_axes.values(), *values.shape[1:])
    axes = axes or infer_stack_axes(source)
    layout, shape = get_array_layout(source.shape, axes), list(source.shape)
    band_count = stack.first.pixels.shape[2]
    if band_count != layout.page_shape[2]:  # `bands` selected some. The first band axis has them.
        for index in (index for index, axis in enumerate(layout.axes) if axis in BAND_AXES):
            shape[index], band_count = band_count, 1
    result = (np.ma.zeros if np.ma.isMaskedArray(source) else np.zeros)(shape, source.dtype)
    for index, page in enumerate(pages):
        slices = layout.get_page_slices(index)
        result[slices] = restore_page(source, page, axes).reshape(result[slices].shape)
    return result
