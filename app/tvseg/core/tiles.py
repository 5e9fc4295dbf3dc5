"""Splitting an image into overlapping tiles whose results join without seams."""

from dataclasses import dataclass
from math import ceil
from typing import Protocol

from tvseg.core.arrays import Shape
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.metadata import ImageMetadata

Window = tuple[slice, slice]


class RasterSource(Protocol):
    """An image that is decoded a window at a time."""

    @property
    def shape(self) -> Shape: ...

    @property
    def band_count(self) -> int: ...

    @property
    def metadata(self) -> ImageMetadata: ...

    def read(self, window: Window) -> DecodedImage:
        """Return `window`, with the scaling of the whole raster."""


@dataclass(frozen=True)
class Tile:
    input_window: Window
    """The part of the image that is processed, including the halo."""

    crop_window: Window
    """The part of the tile's result without the halo."""

    output_window: Window
    """The position of that part in the image."""


@dataclass(frozen=True)
class Tiling:
    size: int
    """A tile's output has about `size` squared pixels."""

    halo: int
    """The radius of the receptive field, in pixels. A multiple of `stride`."""

    stride: int
    """That of the network's coarsest grid. Tiles are aligned to it, so all pool the same pixels."""

    def list_tiles(self, shape: Shape) -> list[Tile]:
        """Return the tiles that cover an image of `shape`, row by row."""
        height, width = shape
        rows = self._split_axis(height, self.size**2 // min(width, self.size))
        columns = self._split_axis(width, self.size**2 // min(height, self.size))
        return [Tile(*zip(row, column, strict=True)) for row in rows for column in columns]

    def _split_axis(self, length: int, max_length: int) -> list[tuple[slice, slice, slice]]:
        """Return the input, crop and output slices of nearly equal parts of `length` pixels."""
        step = ceil(length / ceil(length / max_length) / self.stride) * self.stride
        slices = []
        for start in range(0, length, step):
            stop, offset = min(start + step, length), min(start, self.halo)
            input_slice = slice(start - offset, min(stop + self.halo, length))
            slices.append((input_slice, slice(offset, offset + stop - start), slice(start, stop)))
        return slices
