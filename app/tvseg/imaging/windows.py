"""Reading any window of a page that may be too large for memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import batched, chain, islice
from math import prod

import numpy as np

from tvseg.core.arrays import Array, Mask, Shape
from tvseg.core.threads import parallel_map
from tvseg.core.tiles import Window
from tvseg.core.windows import list_grid_windows
from tvseg.imaging.block_cache import BLOCK_SIDE, MIN_CACHED_PIXELS, BlockCache
from tvseg.imaging.raster import PageHeader, Raster, ReadWindow, WindowReader

MAX_UNSAMPLED_PIXELS = 1 << 22
BLOCK_SHAPE = BLOCK_SIDE, BLOCK_SIDE
PATCH_SHAPE, PATCH_COUNT, MAX_PATCH_ATTEMPTS = (64, 256), 16, 192
PLASTIC_RATIO = 1.324717957244746
"""Its first two negative powers step through a plane evenly, wherever the sequence stops."""

type Patch = tuple[Array, Mask | None, Mask]
"""The samples, the file's own mask, and the mask upload."""


class PageWindows:
    """The windows of a page, all interpreted alike.

    What depends on the values, such as whether a fourth band is alpha, is decided on `sample`.
    A page that cannot be read in windows is decoded whole.
    """

    def __init__(self, header: PageHeader, patch_count: int = PATCH_COUNT) -> None:
        self.shape, self._patch_count = (header.height, header.width), patch_count
        if header.open_windows:
            self._reader = header.open_windows()
        else:
            self._reader = _wrap_raster(raster := header.decode())
            self.shape = raster.samples.shape[0], raster.samples.shape[1]
        self._read = self._reader.read
        if chunk_shape := self._reader.chunk_shape:
            self._read = BlockCache(self._read, self.shape, chunk_shape).read
        self.sample = self.read_sample()[0]

    def read(self, window: Window) -> Raster:
        """Return `window`, with the metadata of the whole page. Thread-safe."""
        samples, valid = self._read(window)
        return replace(self.sample, samples=samples, valid=valid)

    def read_sample(self, read_mask: Callable[[Window], Mask] | None = None) -> tuple[Raster, Mask]:
        """Return the page if it is small, or else patches of it, stacked vertically.

        Also return the same part of the mask that `read_mask` reads.
        """

        def read_patch(read: ReadWindow, window: Window) -> Patch:
            samples, valid = read(window)
            mask = read_mask(window) if read_mask else np.ones(samples.shape[:2], bool)
            return samples, valid, mask

        # The cache would decode a whole block for a patch, and evict it before it is used again.
        read = self._read if prod(self.shape) <= MIN_CACHED_PIXELS else self._reader.read
        if prod(self.shape) <= MAX_UNSAMPLED_PIXELS:
            patches = [read_patch(read, np.s_[0 : self.shape[0], 0 : self.shape[1]])]
        else:
            batches = batched(_iter_patch_windows(self.shape), self._patch_count, strict=False)
            spread = (parallel_map(partial(read_patch, read), batch) for batch in batches)
            # The data of a nearly empty raster is found only by reading all of it.
            blocks = map(
                partial(read_patch, self._read), _list_full_windows(self.shape, BLOCK_SHAPE)
            )
            patches = (
                self._select_patches(chain.from_iterable(spread))
                or self._select_patches(_split_blocks(filter(_is_informative, blocks)))
                or [read_patch(read, np.s_[0:1, 0:1])]
            )
        samples, valid, mask = (
            None if parts[0] is None else np.concatenate(parts)
            for parts in zip(*patches, strict=True)
        )
        assert samples is not None
        assert mask is not None
        return replace(self._reader.interpret(samples), valid=valid), mask

    def _select_patches(self, patches: Iterable[Patch]) -> list[Patch]:
        return list(islice(filter(_is_informative, patches), self._patch_count))


def _wrap_raster(raster: Raster) -> WindowReader:
    def read(window: Window) -> tuple[Array, Mask | None]:
        return raster.samples[window].copy(), None if raster.valid is None else raster.valid[window]

    return WindowReader(read, lambda samples: replace(raster, samples=samples), None)


def _iter_patch_windows(shape: Shape) -> Iterator[Window]:
    """The positions depend only on `shape`, so every encoding of an image has the same sample.

    They lie on a grid, so that most are within one tile of the file.
    """
    height, width = np.minimum(shape, PATCH_SHAPE).tolist()
    for index in range(MAX_PATCH_ATTEMPTS):
        top = int((0.5 + index / PLASTIC_RATIO) % 1 * (shape[0] // height)) * height
        left = int((0.5 + index / PLASTIC_RATIO**2) % 1 * (shape[1] // width)) * width
        yield np.s_[top : top + height, left : left + width]


def _list_full_windows(shape: Shape, cell_shape: Shape) -> list[Window]:
    """Return windows of one size that cover `shape`. Those at its far sides overlap others."""
    height, width = np.minimum(shape, cell_shape).tolist()
    return [
        np.s_[rows.stop - height : rows.stop, columns.stop - width : columns.stop]
        for rows, columns in list_grid_windows((height, width), shape)
    ]


def _split_blocks(blocks: Iterable[Patch]) -> Iterator[Patch]:
    for samples, valid, mask in blocks:
        for window in _list_full_windows((len(mask), mask.shape[1]), PATCH_SHAPE):
            yield samples[window].copy(), None if valid is None else valid[window], mask[window]


def _is_informative(patch: Patch) -> bool:
    """Return False for a patch that is masked or uniform, as the collar of a map is."""
    samples, valid, mask = patch
    if not (mask if valid is None else mask & valid).any():
        return False
    return not ((samples == samples[0, 0]) | (samples != samples)).all()
