"""Compressed tiles in one append-only file, which a killed process leaves readable."""

import os
import struct
from threading import Lock
from typing import IO

from isal import isal_zlib

RECORD_HEADER = struct.Struct("<QQI")
"""The key, the length of the content, and the CRC-32 of the key and the content."""


class TileStore:
    """A thread-safe mapping from integers to bytes."""

    def __init__(self, file: IO[bytes]) -> None:
        """Keep the records in `file`, up to the first that is incomplete or corrupt."""
        self._file, self._lock = file, Lock()
        self._extents: dict[int, tuple[int, int]] = {}
        size, self._end = file.seek(0, os.SEEK_END), file.seek(0)
        while len(header := file.read(RECORD_HEADER.size)) == RECORD_HEADER.size:
            key, length, checksum = RECORD_HEADER.unpack(header)
            if not 0 < length <= size - file.tell():
                break
            if isal_zlib.crc32(file.read(length), key & 0xFFFFFFFF) != checksum:
                break
            self._add_extent(key, length)
        file.truncate(self._end)

    @property
    def byte_count(self) -> int:
        return self._end

    def __contains__(self, key: int) -> bool:
        return key in self._extents

    def __getitem__(self, key: int) -> bytes:
        offset, length = self._extents[key]
        with self._lock:
            self._file.seek(offset)
            return self._file.read(length)

    def __setitem__(self, key: int, content: bytes) -> None:
        header = RECORD_HEADER.pack(key, len(content), isal_zlib.crc32(content, key & 0xFFFFFFFF))
        with self._lock:
            self._file.seek(self._end)
            self._file.writelines([header, content])
            self._file.flush()
            self._add_extent(key, len(content))

    def _add_extent(self, key: int, length: int) -> None:
        self._extents[key] = self._end + RECORD_HEADER.size, length
        self._end += RECORD_HEADER.size + length
