"""The matrices of a MATLAB 5 file.

SciPy's reader allocates whatever the file declares before it can be checked, so this one
checks each size first, even inside cells, structures and compressed elements.
"""

import struct
import zlib
from collections.abc import Callable, Iterator
from io import BytesIO
from math import prod

import numpy as np

from tvseg.core.arrays import Array
from tvseg.errors import TooLarge, UnsupportedFormat
from tvseg.imaging.sizes import check_limits, check_total

HEADER_BYTES, CHUNK_BYTES, MAX_TEXT_BYTES = 128, 1 << 16, 1 << 16
MAX_ELEMENTS = 1000
COMPRESSED = 15
CELL, STRUCTURE, TEXT, NUMBERS = 1, 2, 4, range(6, 16)
DTYPES = {1: "i1", 2: "u1", 3: "<i2", 4: "<u2", 5: "<i4", 6: "<u4", 7: "<f4", 9: "<f8"}
DTYPES |= {12: "<i8", 13: "<u8"}

Matrix = tuple[str, tuple[int, ...], Callable[[], Array]]
"""The name of its field or variable, its shape, and a function that reads it."""


def open_matrices(content: bytes) -> Iterator[Matrix]:
    """Yield every numeric matrix in order. Read each one before advancing the iterator."""
    if content[HEADER_BYTES - 4 : HEADER_BYTES] != b"\0\1IM":
        raise UnsupportedFormat("The MATLAB file is not of version 5 to 7. Save it with -v7.")
    reader, start = _MatrixReader(), HEADER_BYTES
    while start < len(content):
        kind, size = struct.unpack_from("<II", content, start)
        is_compressed = kind == COMPRESSED
        reader.start_variable(content[start + 8 * is_compressed : start + 8 + size], is_compressed)
        yield from reader.iterate_matrices("")
        start += 8 + size


class _MatrixReader:
    def __init__(self) -> None:
        self.element_count = self.value_count = 0

    def start_variable(self, variable: bytes, is_compressed: bool) -> None:
        self.stream, self.decompressor = (
            BytesIO(variable),
            zlib.decompressobj() if is_compressed else None,
        )

    def iterate_matrices(self, field: str) -> Iterator[Matrix]:
        self.element_count += 1
        if self.element_count > MAX_ELEMENTS:
            raise TooLarge(f"The MATLAB file holds more than {MAX_ELEMENTS} elements, the limit.")
        if not struct.unpack("<II", self._read(8))[1]:
            return
        kind = self._read_element()[1][0]
        shape = tuple(np.frombuffer(self._read_element()[1], "<u4").tolist())
        name = self._read_element()[1].decode() or field
        if kind in (CELL, STRUCTURE):
            fields = self._read_field_names() if kind == STRUCTURE else [name]
            for index in range(prod(shape) * len(fields)):
                yield from self.iterate_matrices(fields[index % len(fields)])
        elif kind in NUMBERS and prod(shape):
            check_limits(shape[0], shape[1], prod(shape[2:]))
            yield name, shape, lambda: self._read_numbers(shape)
        elif kind in NUMBERS or kind == TEXT:
            self._read_element()
        else:
            raise UnsupportedFormat(f"The MATLAB variable {name!r} is not a full numeric matrix.")

    def _read_field_names(self) -> list[str]:
        length, text = int.from_bytes(self._read_element()[1], "little"), self._read_element()[1]
        return [
            text[start : start + length].rstrip(b"\0").decode()
            for start in range(0, len(text), length)
        ]

    def _read_numbers(self, shape: tuple[int, ...]) -> Array:
        self.value_count += prod(shape)
        check_total(self.value_count, "many matrices")
        kind, data = self._read_element(8 * prod(shape))
        return np.frombuffer(data, DTYPES[kind]).reshape(shape, order="F")

    def _read_element(self, max_length: int = MAX_TEXT_BYTES) -> tuple[int, bytes]:
        tag = self._read(8)
        kind, short_size, size = struct.unpack("<HHI", tag)
        if short_size:  # Up to four bytes are stored in the tag itself.
            return kind, tag[4 : 4 + short_size]
        if size > max_length:
            raise ValueError("an element is longer than its shape allows")
        return kind, self._read(size + -size % 8)[:size]

    def _read(self, size: int) -> bytes:
        parts = []
        while size:
            if self.decompressor:
                compressed = self.decompressor.unconsumed_tail or self.stream.read(CHUNK_BYTES)
                part = self.decompressor.decompress(compressed, size)
                is_at_end = not part and (not compressed or self.decompressor.eof)
            else:
                part = self.stream.read(size)
                is_at_end = not part
            if is_at_end:
                raise ValueError("it ends inside a matrix")
            parts.append(part)
            size -= len(part)
        return b"".join(parts)
