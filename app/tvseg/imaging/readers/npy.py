"""NumPy arrays, in memory or as NPY files."""

from dataclasses import replace
from functools import partial
from io import BytesIO
from math import prod

import numpy as np

from tvseg.core.arrays import Array
from tvseg.core.metadata import ImageMetadata
from tvseg.core.nodata import any_band
from tvseg.errors import BadFile, UnsupportedFormat
from tvseg.imaging.raster import PageHeader, PageSelection, Raster
from tvseg.imaging.readers.axes import Layout
from tvseg.imaging.sizes import check_limits, check_page


def read_npy_header(content: bytes) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    """Return the shape, whether it is in Fortran order, the dtype and the offset of the values."""
    stream, npy = BytesIO(content), np.lib.format
    is_version_1 = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
    return *read_header(stream), stream.tell()


def open_npy(content: bytes, selection: PageSelection) -> PageHeader:
    shape, is_fortran_order, dtype, offset = read_npy_header(content)
    if dtype.hasobject:
        raise UnsupportedFormat(
            "The NPY file holds pickled Python objects, which are never loaded. "
            "Save an array of numbers."
        )
    check_limits(*get_array_layout(shape, selection.axes).page_shape)
    values = np.frombuffer(content, dtype, prod(shape), offset)
    array = values.reshape(shape, order="F" if is_fortran_order else "C")
    return replace(open_array(array, selection), format="NPY")


def open_array(array: Array, selection: PageSelection) -> PageHeader:
    """Three bands are RGB. A fourth is an ordinary band, since an array declares no alpha."""
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise BadFile(f"The array has dtype {array.dtype}. Give integers or floats up to 64 bits.")
    layout = get_array_layout(array.shape, selection.axes)
    check_page(selection.page, layout.page_count)

    def decode(page_index: int) -> Raster:
        selected, valid = array[layout.get_page_slices(page_index)], None
        samples = layout.arrange_page(np.asarray(selected))
        if np.ma.is_masked(selected):
            valid = ~any_band(layout.arrange_page(np.ma.getmaskarray(selected)))
        return Raster(
            samples.astype(np.uint8) if array.dtype == bool else samples,
            "rgb" if samples.shape[2] == 3 else "bands",
            max_value=1 if array.dtype == bool else None,
            valid=valid,
            metadata=ImageMetadata(page_axes=layout.page_axes),
        )

    stack = [partial(decode, index) for index in range(layout.page_count)]
    bit_depth, decode_page = 8 * array.itemsize, stack[selection.page - 1]
    return PageHeader(
        "array",
        len(stack),
        *layout.page_shape,
        bit_depth,
        decode_page,
        stack=stack,
        page_axes=layout.page_axes,
    )


def get_array_layout(shape: tuple[int, ...], axes: str | None) -> Layout:
    if len(shape) < 2 or min(shape) < 1:
        raise BadFile(
            f"The array has shape {shape}. Give (height, width) or (height, width, bands)."
        )
    return Layout.from_option(shape, axes) if axes else Layout.from_array_shape(shape)
