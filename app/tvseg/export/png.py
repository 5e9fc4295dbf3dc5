"""A PNG writer on ISA-L's deflate, which is many times faster than the zlib in libpng."""

import struct
from collections.abc import Sequence

import numpy as np
from isal import isal_zlib

from tvseg.core.arrays import Array
from tvseg.core.metadata import Chunk, ImageMetadata

SIGNATURE = b"\x89PNG\r\n\x1a\n"
COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
"""By the number of samples."""

UP_FILTER = 2
BLOCK_BYTES = 1 << 18
DEFLATE_LEVEL = 0
"""ISA-L's fastest level, which does compress. Levels 1 and 2 are not deterministic."""


def encode_png(pixels: Array, bits: int = 8, chunks: Sequence[Chunk] = ()) -> bytes:
    """Encode grey, grey-alpha, RGB or RGBA integers of 8 or 16 `bits`, after ancillary `chunks`."""
    height, width, sample_count = np.atleast_3d(pixels).shape
    header = struct.pack(">IIBBBBB", width, height, bits, COLOUR_TYPES[sample_count], 0, 0, 0)
    compressed = _deflate_rows(pixels.reshape(height, -1), np.dtype(f">u{bits // 8}"))
    parts = [SIGNATURE]
    for kind, data in (b"IHDR", header), *chunks, (b"IDAT", compressed), (b"IEND", b""):
        checksum = isal_zlib.crc32(data, isal_zlib.crc32(kind))
        parts += [struct.pack(">I", len(data)), kind, data, struct.pack(">I", checksum)]
    return b"".join(parts)


def get_colour_chunks(metadata: ImageMetadata) -> Sequence[Chunk]:
    """Return the chunks that make a viewer show the pixels of an image as it shows its file."""
    if metadata.icc_profile:
        return [(b"iCCP", b"ICC profile\0\0" + isal_zlib.compress(metadata.icc_profile, 0))]
    return metadata.png_chunks


def _deflate_rows(rows: Array, stored_dtype: np.dtype) -> bytes:
    """Apply the Up filter, which turns a label map into mostly zeros, in cache-sized blocks."""
    row_length = rows.shape[1] * stored_dtype.itemsize
    step = min(len(rows), max(1, BLOCK_BYTES // row_length))
    unfiltered = np.zeros((step + 1, row_length), np.uint8)
    filtered = np.full((step, 1 + row_length), UP_FILTER, np.uint8)
    compressor, parts = isal_zlib.compressobj(DEFLATE_LEVEL), []
    for start in range(0, len(rows), step):
        count = min(step, len(rows) - start)
        unfiltered[1 : count + 1].view(stored_dtype)[:] = rows[start : start + count]
        np.subtract(unfiltered[1 : count + 1], unfiltered[:count], out=filtered[:count, 1:])
        parts.append(compressor.compress(filtered[:count].data))
        unfiltered[0] = unfiltered[count]
    return b"".join([*parts, compressor.flush()])
