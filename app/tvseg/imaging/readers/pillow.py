"""WebP, GIF, BMP and PNM. Pillow's plugins are called directly, so no other format is reachable."""

import re
import struct
from functools import partial
from io import BytesIO
from math import prod
from typing import Any

import numpy as np

from tvseg.core.arrays import Array
from tvseg.imaging.orientation import parse_exif_orientation
from tvseg.imaging.raster import PageHeader, PageSelection, Raster
from tvseg.imaging.sizes import check_frame, check_limits, check_page

# By first chunk: the offset of the size, the bits of a side, the shift of the height, and the bias.
_WEBP_SIZE_FIELDS = {b"VP8 ": (26, 14, 16, 0), b"VP8L": (21, 14, 14, 1), b"VP8X": (24, 24, 24, 1)}


def open_webp(content: bytes, selection: PageSelection) -> PageHeader:
    from PIL.WebPImagePlugin import WebPImageFile

    offset, bits, shift, bias = _WEBP_SIZE_FIELDS[content[12:16]]
    fields = int.from_bytes(content[offset : offset + 6], "little")
    # The decoder allocates the canvas when it opens the file.
    check_limits((fields >> shift) % 2**bits + bias, fields % 2**bits + bias)
    lossy = b"VP8L" not in content
    return _build_header("WebP", WebPImageFile(BytesIO(content)), selection.page, lossy=lossy)


def open_gif(content: bytes, selection: PageSelection) -> PageHeader:
    from PIL.GifImagePlugin import GifImageFile

    width, height = struct.unpack_from("<HH", content, 6)
    check_limits(max(height, 1), max(width, 1))
    return _build_header("GIF", GifImageFile(BytesIO(content)), selection.page)


def open_bmp(content: bytes, selection: PageSelection) -> PageHeader:
    from PIL.BmpImagePlugin import BmpImageFile

    return _build_header("BMP", BmpImageFile(BytesIO(content)), selection.page)


def open_pnm(content: bytes, selection: PageSelection) -> PageHeader:
    """Pillow parses the header. It would rescale the values, and cut colours to 8 bits."""
    from PIL.PpmImagePlugin import PpmImageFile

    image = PpmImageFile(BytesIO(content))
    if image.mode in ("1", "F"):
        return _build_header("PNM", image, selection.page, 1 if image.mode == "1" else 32)
    check_page(selection.page, 1)
    offset, shape = image.tile[0].offset, (image.height, image.width, len(image.getbands()))
    max_value = int(_strip_comments(content[:offset]).split()[-1])
    dtype = np.dtype(">u2" if max_value > 255 else "u1")

    def decode() -> Raster:
        if content[:2] in (b"P2", b"P3"):
            values = np.fromstring(_strip_comments(content[offset:]), np.uint16, sep=" ")
        else:
            values = np.frombuffer(content, dtype, prod(shape), offset)
        samples = values[: prod(shape)].reshape(shape).astype(dtype, copy=False)
        return Raster.from_interleaved(samples, max_value=max_value if max_value < 255 else None)

    return PageHeader("PNM", 1, *shape, max_value.bit_length(), decode)


def decode_frame(image: Any, page: int, lossy: bool = False) -> Raster:
    """Decode a frame of an open Pillow `image`, counted from 1."""
    check_frame(page, image.height, image.width)
    image.seek(page - 1)
    check_limits(image.height, image.width)  # A later frame of a GIF may enlarge the canvas.
    samples = np.asarray(image)
    return Raster.from_interleaved(
        samples.astype(np.uint8) if image.mode == "1" else samples,
        palette=_read_palette(image) if image.mode == "P" else None,
        max_value=1 if image.mode == "1" else None,
        icc_profile=image.info.get("icc_profile"),
        orientation=parse_exif_orientation(image.info.get("exif")),
        lossy=lossy,
    )


def _build_header(
    name: str, image: Any, page: int, bit_depth: int = 8, lossy: bool = False
) -> PageHeader:
    page_count = getattr(image, "n_frames", 1)
    check_page(page, page_count)
    shape = image.height, image.width, 3 if image.mode == "P" else len(image.getbands())
    stack = [partial(decode_frame, image, index + 1, lossy) for index in range(page_count)]
    return PageHeader(name, page_count, *shape, bit_depth, stack[page - 1], stack=stack)


def _read_palette(image: Any) -> Array:
    mode = "RGBA" if image.has_transparency_data else "RGB"
    image.apply_transparency()
    return np.array(image.getpalette(mode), np.uint8).reshape(-1, len(mode))


def _strip_comments(text: bytes) -> bytes:
    return re.sub(rb"#[^\r\n]*", b"", text)
