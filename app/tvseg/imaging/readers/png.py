"""PNG and APNG."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from itertools import takewhile

import numpy as np

from tvseg.core.metadata import ImageMetadata
from tvseg.errors import UnsupportedFormat
from tvseg.imaging.orientation import parse_exif_orientation
from tvseg.imaging.raster import PageHeader, PageSelection, Raster
from tvseg.imaging.readers.pillow import decode_frame
from tvseg.imaging.sizes import check_page

SIGNATURE_LENGTH = 8
INDEXED_COLOUR = 3
SAMPLE_COUNTS = {0: 1, 2: 3, INDEXED_COLOUR: 3, 4: 2, 6: 4}
COLOUR_CHUNK_LENGTHS = {b"cICP": 4, b"sRGB": 1, b"gAMA": 4, b"cHRM": 32}
PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"acTL", b"fcTL", b"fdAT", b"IEND")
MAX_PROFILE_LENGTH = 1 << 24


def open_png(content: bytes, selection: PageSelection) -> PageHeader:
    before_pixels = takewhile(lambda chunk: chunk[0] != b"IDAT", _read_chunks(content))
    chunks = {kind: bytes(chunk[8:-4]) for kind, chunk in before_pixels}
    width, height, bit_depth, colour_type = struct.unpack_from(">IIBB", chunks[b"IHDR"])
    page_count = 1
    if b"acTL" in chunks:  # Without an fcTL before it, the still image is a page of its own.
        page_count = max(1, int.from_bytes(chunks[b"acTL"][:4]) + (b"fcTL" not in chunks))
    check_page(selection.page, page_count)
    if selection.page > 1 and bit_depth == 16:
        raise UnsupportedFormat(
            f"page={selection.page} of a 16-bit animated PNG cannot be read at its full bit depth. "
            "Save the frames as a TIFF."
        )

    def decode() -> Raster:
        if selection.page > 1 or colour_type == INDEXED_COLOUR:
            raster = _decode_with_pillow(content, selection.page)
        else:
            raster = _decode_with_libpng(content, bit_depth)
        profile = _decompress_profile(chunks.get(b"iCCP"))
        colour_chunks = tuple(
            (kind, data)
            for kind, data in chunks.items()
            if COLOUR_CHUNK_LENGTHS.get(kind) == len(data) and not profile
        )
        return replace(
            raster,
            icc_profile=profile,
            orientation=parse_exif_orientation(chunks.get(b"eXIf")),
            metadata=ImageMetadata(png_chunks=colour_chunks),
        )

    sample_count = SAMPLE_COUNTS[colour_type]
    return PageHeader("PNG", page_count, height, width, sample_count, bit_depth, decode)


def _read_chunks(content: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Yield the type of each chunk, and the whole chunk: length, type, data and checksum."""
    offset, view = SIGNATURE_LENGTH, memoryview(content)
    while offset + 8 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, offset)
        yield kind, view[offset : offset + 12 + length]
        offset += 12 + length


def _decode_with_libpng(content: bytes, bit_depth: int) -> Raster:
    from imagecodecs import png_decode

    samples = png_decode(content)
    if bit_depth >= 8:
        return Raster.from_interleaved(samples)
    max_value = 2**bit_depth - 1  # libpng has rescaled the stored values to 0..255.
    return Raster.from_interleaved(samples // np.uint8(255 // max_value), max_value=max_value)


def _decode_with_pillow(content: bytes, page: int) -> Raster:
    """Pillow keeps palette indices and composes frames. It would reject a long text chunk."""
    from PIL.PngImagePlugin import PngImageFile

    chunks = (chunk for kind, chunk in _read_chunks(content) if kind in PIXEL_CHUNKS)
    stream = BytesIO(b"".join([content[:SIGNATURE_LENGTH], *chunks]))
    return decode_frame(PngImageFile(stream), page)


def _decompress_profile(data: bytes | None) -> bytes | None:
    if data:
        with suppress(zlib.error):  # After the profile's name and the compression method.
            return zlib.decompressobj().decompress(data.partition(b"\0")[2][1:], MAX_PROFILE_LENGTH)
    return None
