"""JPEG 2000. GDAL reads the header and windows; imagecodecs, which converts YCbCr, the whole."""

from functools import partial

import numpy as np

from tvseg.core.arrays import Array
from tvseg.core.tiles import Window
from tvseg.imaging.raster import (
    Content,
    PageHeader,
    PageSelection,
    Raster,
    WindowReader,
    load_content,
    read_prefix,
)
from tvseg.imaging.readers.gdal import (
    apply_dataset_metadata,
    describe_dataset,
    open_content,
    read_samples,
)
from tvseg.imaging.sizes import check_overview, check_page

DRIVER = "JP2OpenJPEG"
YCBCR_BOX, MAX_HEADER_BYTES = b"colr\1\0\0\0\0\0\x12", 4096


def open_jpeg_2000(content: Content, selection: PageSelection) -> PageHeader:
    from imagecodecs import jpeg2k_decode

    check_page(selection.page, 1)
    with open_content(content, DRIVER) as dataset:
        factors = [2**level for level in range(1 + len(dataset.overviews(1)))]
        shapes = [(-(-dataset.height // each), -(-dataset.width // each)) for each in factors]
        roles = [role.name for role in dataset.colorinterp]
        declared_bits = dataset.get_tag_item("NBITS", "IMAGE_STRUCTURE", bidx=1)
        bit_depth = int(declared_bits or 8 * np.dtype(dataset.dtypes[0]).itemsize)
        lossy = dataset.get_tag_item("COMPRESSION_REVERSIBILITY", "IMAGE_STRUCTURE") == "LOSSY"
    check_overview(selection.overview, len(shapes) - 1)

    open_dataset = partial(open_content, content, DRIVER, overview=selection.overview)

    def describe_samples(samples: Array) -> Raster:
        return Raster(
            samples,
            "rgb" if roles[:3] == ["red", "green", "blue"] else "bands",
            roles.index("alpha") if "alpha" in roles[1:] else None,
            max_value=2**bit_depth - 1 if bit_depth < 8 and "palette" not in roles else None,
            lossy=lossy,
        )

    def decode() -> Raster:
        samples = jpeg2k_decode(load_content(content), planar=False, skipres=selection.overview)
        with open_dataset() as dataset:
            return apply_dataset_metadata(describe_samples(np.atleast_3d(samples)), dataset)

    def read(window: Window) -> tuple[Array, None]:
        with open_dataset() as dataset:
            return read_samples(dataset, window), None

    def interpret(samples: Array) -> Raster:
        with open_dataset() as dataset:
            return describe_dataset(describe_samples(samples), dataset)

    def open_windows() -> WindowReader:
        with open_dataset() as dataset:
            return WindowReader(read, interpret, dataset.block_shapes[0])

    needs_conversion = "palette" in roles or YCBCR_BOX in read_prefix(content, MAX_HEADER_BYTES)
    shape = *shapes[selection.overview], len(roles)
    windows = None if needs_conversion else open_windows
    return PageHeader("JPEG 2000", 1, *shape, bit_depth, decode, shapes, open_windows=windows)
