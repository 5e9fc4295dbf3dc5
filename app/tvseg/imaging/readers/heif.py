"""HEIC and AVIF, the two codecs of the HEIF container."""

import struct
from io import BytesIO
from typing import Any

import numpy as np

from tvseg.errors import UnsupportedFormat
from tvseg.imaging.orientation import parse_exif_orientation
from tvseg.imaging.raster import PageHeader, PageSelection, Raster
from tvseg.imaging.sizes import check_frame, check_limits, check_page

AV1_HIGH_BIT_DEPTH, AV1_TWELVE_BITS = 0x40, 0x20


def open_heic(content: bytes, selection: PageSelection) -> PageHeader:
    try:
        import pillow_heif
    except ModuleNotFoundError:
        raise UnsupportedFormat(
            "Reading HEIC needs the heic extra, which bundles GPL code. Install it with: "
            "pip install '.[heic]'. Or send the image as JPEG or AVIF."
        ) from None

    file = pillow_heif.open_heif(BytesIO(content), convert_hdr_to_8bit=False, hdr_to_16bit=False)
    check_page(selection.page, len(file))
    # Page 1 is the primary image, which a viewer shows, wherever the file stores it.
    image: Any = sorted(file, key=lambda image: not image.info["primary"])[selection.page - 1]
    bit_depth, mode = image.info["bit_depth"], image.mode.partition(";")[0]

    def decode() -> Raster:
        return Raster.from_interleaved(
            np.array(image),  # A view would not keep the decoder's memory alive.
            premultiplied=mode.endswith("a"),
            max_value=2**bit_depth - 1 if bit_depth > 8 else None,
            icc_profile=image.info.get("icc_profile"),
            orientation=pillow_heif.set_orientation(dict(image.info)) or 1,
            is_oriented=True,
            lossy=True,
        )

    return PageHeader("HEIC", len(file), image.size[1], image.size[0], len(mode), bit_depth, decode)


def open_avif(content: bytes, selection: PageSelection) -> PageHeader:
    """Pillow parses the header. Its decoder has 8 bits and a process-wide size limit."""
    from imagecodecs import avif_decode
    from PIL.AvifImagePlugin import AvifImageFile

    if (offset := content.find(b"ispe", 0, 4096)) > 0:  # Past its own limit, libavif only "fails".
        width, height = struct.unpack_from(">II", content, offset + 8)
        check_limits(height, width)
    image = AvifImageFile(BytesIO(content))
    check_page(selection.page, image.n_frames)
    flags = content[content.index(b"av1C") + 6]
    bit_depth = 8 + 2 * bool(flags & AV1_HIGH_BIT_DEPTH) + 2 * bool(flags & AV1_TWELVE_BITS)

    def decode() -> Raster:
        check_frame(selection.page, image.height, image.width)
        samples = avif_decode(content, selection.page - 1)
        return Raster.from_interleaved(
            samples,
            max_value=None if samples.dtype == np.uint8 else 2**bit_depth - 1,
            icc_profile=image.info.get("icc_profile"),
            orientation=parse_exif_orientation(image.info.get("exif")),
            lossy=True,
        )

    shape = image.height, image.width, len(image.getbands())
    return PageHeader("AVIF", image.n_frames, *shape, bit_depth, decode)
