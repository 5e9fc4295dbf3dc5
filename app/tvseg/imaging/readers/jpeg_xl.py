"""JPEG XL."""

from math import prod

import numpy as np

from tvseg.imaging.raster import PageHeader, PageSelection, Raster
from tvseg.imaging.sizes import check_frame, check_page


def open_jpeg_xl(content: bytes, selection: PageSelection) -> PageHeader:
    from imagecodecs import JPEGXL, jpegxl_decode, jpegxl_info

    info = jpegxl_info(content, planar=False, keeporientation=True)
    page_count, bit_depth = info["frames"], info["bitspersample"]
    check_page(selection.page, page_count)
    height, width, *samples = info["shape"][page_count > 1 :]
    extra_channels = list(info["extrachannels"])
    colour_count = prod(samples) - len(extra_channels)

    def decode() -> Raster:
        check_frame(selection.page, height, width)
        values = jpegxl_decode(content, selection.page - 1, planar=False, keeporientation=True)
        has_alpha = JPEGXL.CHANNEL.ALPHA in extra_channels
        return Raster(
            np.reshape(values, (height, width, -1)),
            "rgb" if colour_count == 3 else "bands",
            colour_count + extra_channels.index(JPEGXL.CHANNEL.ALPHA) if has_alpha else None,
            max_value=2**bit_depth - 1 if bit_depth < 8 else None,
            icc_profile=info["iccprofile"] if colour_count == 3 and bit_depth in (8, 16) else None,
            orientation=int(info["orientation"]),
            lossy=info["xyb"] or b"jbrd" in content[:4096],  # jbrd marks a recompressed JPEG.
        )

    return PageHeader("JPEG XL", page_count, height, width, prod(samples), bit_depth, decode)
