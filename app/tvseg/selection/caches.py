"""Bounded caches for the intermediate results of one image: in memory, or in a directory."""

import mmap
import os
import pickle
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, Protocol

from cachetools import LRUCache

from tvseg.core.files import write_atomically

MAX_CACHE_BYTES = 64 * 10**6
"""About 25 indices."""

ALIGNMENT = 64


class Cache(Protocol):
    """It may lose any item at any time."""

    def get(self, key: str) -> Any:
        """Return the value of `key`, or None."""

    def put(self, key: str, value: object) -> None: ...


class MemoryCache:
    def __init__(self) -> None:
        self._items: LRUCache[str, Any] = LRUCache(MAX_CACHE_BYTES, _measure_bytes)

    def get(self, key: str) -> Any:
        return self._items.get(key)

    def put(self, key: str, value: object) -> None:
        with suppress(ValueError):  # The value is larger than the cache.
            self._items[key] = value


class DirectoryCache:
    """One pickle per item, in a private directory that several processes share.

    Arrays are memory-mapped, so reading an item costs the same for an image of any size.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def get(self, key: str) -> Any:
        try:
            with (self.directory / key).open("rb") as file:
                offsets, start = pickle.load(file), _align(file.tell())
                content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))[start:]
            os.utime(self.directory / key)
        except FileNotFoundError:
            return None
        structure, *buffers = (content[offset : offset + size] for offset, size in offsets)
        return pickle.loads(structure, buffers=buffers)

    def put(self, key: str, value: object) -> None:
        if not self.directory.is_dir():  # Its owner has gone, so nothing would delete a new one.
            return
        parts = _serialise(value)
        starts = list(accumulate((_align(len(part)) for part in parts), initial=0))
        header = pickle.dumps(
            [(start, len(part)) for start, part in zip(starts, parts, strict=False)]
        )
        chunks: list[Any] = []
        for part in header, *parts:
            chunks += [part, bytes(-len(part) % ALIGNMENT)]
        with suppress(OSError):  # On a full disk, the item is computed again.
            write_atomically(self.directory / key, chunks)


def _serialise(value: object) -> list[bytes | memoryview]:
    """Return the pickle of `value`, and then the buffers of its arrays, which are not copied."""
    buffers: list[pickle.PickleBuffer] = []
    structure = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return [structure, *(buffer.raw() for buffer in buffers)]


def _measure_bytes(value: object) -> int:
    return sum(map(len, _serialise(value)))


def _align(size: int) -> int:
    return size + -size % ALIGNMENT
