"""Decoding each block of a file once, however many overlapping windows need it."""

import mmap
import weakref
from collections import deque
from math import prod
from tempfile import TemporaryFile
from threading import Lock

import numpy as np

from tvseg.core.arrays import Array, Mask, Shape
from tvseg.core.tiles import Window
from tvseg.core.windows import Position, get_grid_window, get_window_shape, iter_overlaps
from tvseg.imaging.raster import ReadWindow

BLOCK_SIDE = 1024
MIN_CACHED_PIXELS = 1 << 25
GOLDEN_RATIO = 1.618


class BlockCache:
    """The most recent rows of decoded blocks, in a temporary file.

    In memory, they would grow with the width of the raster: a strip spans all of it.
    """

    def __init__(self, read: ReadWindow, shape: Shape, chunk_shape: Shape) -> None:
        """`read` decodes a window of a raster of `shape`, stored in chunks of `chunk_shape`."""
        self._read, self._shape = read, shape
        width = min(max(1, BLOCK_SIDE // chunk_shape[1]) * chunk_shape[1], shape[1])
        height = max(1, BLOCK_SIDE**2 // width // chunk_shape[0]) * chunk_shape[0]
        self._block_shape = min(height, shape[0]), width
        self._row_count = MIN_CACHED_PIXELS // (height * shape[1]) + 1
        """The rows of blocks that are kept."""
        self._slots: dict[Position, tuple[Position, list[tuple[np.dtype, tuple[int, ...]]]]] = {}
        """The position of the block in each slot, and the dtype and shape of its arrays."""
        self._locks = dict[Position, Lock]()
        self._file, self._file_lock = TemporaryFile(), Lock()  # noqa: SIM115
        self._offsets: dict[tuple[Position, int], int] = {}
        """By slot and array."""
        self._end = 0
        weakref.finalize(self, self._file.close)

    def read(self, window: Window) -> tuple[Array, Mask | None]:
        """Return the samples of `window`, and its mask if the raster has one. Thread-safe."""
        results: list[Array] = []
        # One row of windows must stay cached while the next starts.
        row_count = 2 * get_window_shape(window)[0] // self._block_shape[0] + 2
        self._row_count = max(self._row_count, row_count)
        overlaps = deque(iter_overlaps(window, self._block_shape))
        # Adjacent windows need the same strips. Each starts at another, to decode in parallel.
        overlaps.rotate(int(window[1].start / BLOCK_SIDE * GOLDEN_RATIO * len(overlaps)))
        for position, source, target in overlaps:
            slot = position[0] % self._row_count, position[1]
            with self._locks.setdefault(slot, Lock()):
                if slot not in self._slots or self._slots[slot][0] != position:
                    self._store_block(slot, position)
                for index, (dtype, shape) in enumerate(self._slots[slot][1]):
                    if index == len(results):
                        results.append(np.empty(get_window_shape(window) + shape[2:], dtype))
                    with self._map_array(slot, index, prod(shape) * dtype.itemsize) as buffer:
                        results[index][target] = np.ndarray(shape, dtype, buffer)[source]
        return results[0], results[1] if len(results) > 1 else None

    def _store_block(self, slot: Position, position: Position) -> None:
        self._slots.pop(slot, None)
        block = self._read(get_grid_window(position, self._block_shape, self._shape))
        arrays = [np.ascontiguousarray(array) for array in block if array is not None]
        with self._file_lock:
            for index, array in enumerate(arrays):
                if (slot, index) not in self._offsets:
                    self._offsets[slot, index] = self._end
                    length = prod(self._block_shape) * array[0, 0].nbytes
                    self._end += length + -length % mmap.ALLOCATIONGRANULARITY
                self._file.seek(self._offsets[slot, index])
                self._file.write(array.data)
            self._file.flush()
        self._slots[slot] = position, [(array.dtype, array.shape) for array in arrays]

    def _map_array(self, slot: Position, index: int, length: int) -> mmap.mmap:
        offset = self._offsets[slot, index]
        return mmap.mmap(self._file.fileno(), length, access=mmap.ACCESS_READ, offset=offset)
