"""JPEG and MPO. Pillow's parser is not used, since it applies a process-wide size limit."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress

import simplejpeg

from tvseg.core.arrays import Array
from tvseg.imaging.orientation import parse_exif_orientation
from tvseg.imaging.raster import PageHeader, PageSelection, Raster
from tvseg.imaging.sizes import check_page

APP1, APP2, START_OF_SCAN = 0xE1, 0xE2, 0xDA
START_OF_FRAME = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
END_OF_IMAGE = b"\xff\xd9"
MP_ENTRY_TAG, MP_MULTI_FRAME_CLASS = 0xB002, 2
COLOUR_SPACES = {1: "GRAY", 3: "RGB", 4: "CMYK"}

_SEGMENT_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])")
_LOST_DATA_MESSAGE = re.compile("premature end|bad huffman|bad arithmetic|instead of RST", re.I)

Segment = tuple[int, int, bytes]
"""The marker, the offset of the data in the file, and the data."""


def open_jpeg(content: bytes, selection: PageSelection) -> PageHeader:
    segments = list(_read_segments(content))
    frame_offsets = [0, *_find_mpo_frames(segments)]
    check_page(selection.page, len(frame_offsets))
    if selection.page > 1:
        content = content[frame_offsets[selection.page - 1] :]
        segments = list(_read_segments(content))
    frame_headers = [data for marker, _, data in segments if marker in START_OF_FRAME]
    bit_depth, height, width, sample_count = struct.unpack_from(">BHHB", frame_headers[0])

    def decode() -> Raster:
        samples = _decode_samples(content, COLOUR_SPACES[sample_count], segments[-1][1])
        if sample_count == 4:  # CMYK is stored inverted, as Photoshop writes it.
            samples = 2**bit_depth - 1 - samples
        exif = next((data for _, data in _find_segments(segments, APP1, b"Exif\0\0")), None)
        # Each part of a profile starts with its sequence number and the number of parts.
        parts = sorted(data for _, data in _find_segments(segments, APP2, b"ICC_PROFILE\0"))
        return Raster(
            samples.reshape(height, width, sample_count),
            "cmyk" if sample_count == 4 else "rgb" if sample_count == 3 else "bands",
            icc_profile=b"".join(part[2:] for part in parts) if bit_depth == 8 else None,
            orientation=parse_exif_orientation(exif),
            lossy=True,
        )

    return PageHeader("JPEG", len(frame_offsets), height, width, sample_count, bit_depth, decode)


def _read_segments(content: bytes) -> Iterator[Segment]:
    """Yield the segments up to the first scan. Like libjpeg, skip stray bytes between them."""
    offset = 2
    while match := _SEGMENT_MARKER.search(content, offset):
        start = match.end() + 2
        offset = max(start, match.end() + int.from_bytes(content[match.end() : start]))
        yield match[1][0], start, content[start:offset]
        if match[1][0] == START_OF_SCAN:
            return
    raise ValueError("it ends before its first scan")


def _find_segments(segments: list[Segment], marker: int, name: bytes) -> list[tuple[int, bytes]]:
    """Return the offset and the data after `name`, for the application segments of that name."""
    return [
        (offset + len(name), data[len(name) :])
        for other_marker, offset, data in segments
        if other_marker == marker and data.startswith(name)
    ]


def _find_mpo_frames(segments: list[Segment]) -> list[int]:
    """Return the offsets of further views, but not of the previews and gain maps of phones."""
    for base, data in _find_segments(segments, APP2, b"MPF\0"):
        from PIL import Image

        with suppress(Exception):  # Viewers show the first frame of a corrupt MPO.
            index = Image.Exif()
            index.load(data)
            entries = struct.iter_unpack(f"{index.endian}3I2H", index[MP_ENTRY_TAG])
            return [
                base + offset
                for attributes, _, offset, *_ in list(entries)[1:]
                if (attributes >> 16) & 0xFF == MP_MULTI_FRAME_CLASS
            ]
    return []


def _decode_samples(content: bytes, colour_space: str, scan_offset: int) -> Array:
    try:
        # With an end marker added, the decoder complains only if pixel data is missing.
        terminated = content if content.endswith(END_OF_IMAGE) else content + END_OF_IMAGE
        return simplejpeg.decode_jpeg(terminated, colour_space)
    except ValueError as error:
        if _LOST_DATA_MESSAGE.search(str(error)) or content.find(END_OF_IMAGE, scan_offset) < 0:
            raise
    # simplejpeg also rejects 12 bits, rare subsampling, and irregularities that viewers ignore.
    from imagecodecs import jpeg_decode

    return jpeg_decode(content, outcolorspace=colour_space.replace("GRAY", "GRAYSCALE"))
