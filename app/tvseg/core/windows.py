"""Windows of an image, and the cells of a regular grid that they touch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from tvseg.core.arrays import Shape
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.metadata import ImageMetadata
from tvseg.core.tiles import Tile, Window

type Position = tuple[int, int]
"""The row and the column of a cell in a grid."""


@dataclass(frozen=True)
class ArraySource:
    """A `RasterSource` on an image in memory."""

    image: DecodedImage

    @property
    def shape(self) -> Shape:
        return self.image.shape

    @property
    def band_count(self) -> int:
        return self.image.pixels.shape[2]

    @property
    def metadata(self) -> ImageMetadata:
        return self.image.metadata

    def read(self, window: Window) -> DecodedImage:
        return crop_image(self.image, window)


def crop_image(image: DecodedImage, window: Window) -> DecodedImage:
    """Return `window` of `image`. The metadata remains that of the whole."""
    arrays = {
        name: np.ascontiguousarray(array[window])
        for name, array in vars(image).items()
        if isinstance(array, np.ndarray)
    }
    if "valid" in arrays and arrays["valid"].all():
        return replace(image, **{**arrays, "valid": None})  # type: ignore[arg-type]
    return replace(image, **arrays)  # type: ignore[arg-type]


def get_window_shape(window: Window) -> Shape:
    return window[0].stop - window[0].start, window[1].stop - window[1].start


def get_grid_window(position: Position, cell_shape: Shape, shape: Shape) -> Window:
    """Return the cell at `position`, clipped to an image of `shape`."""
    rows, columns = (
        slice(index * step, min((index + 1) * step, size))
        for index, step, size in zip(position, cell_shape, shape, strict=True)
    )
    return rows, columns


def list_grid_windows(cell_shape: Shape, shape: Shape) -> list[Window]:
    """Return the cells that cover an image of `shape`, row by row."""
    overlaps = iter_overlaps((slice(0, shape[0]), slice(0, shape[1])), cell_shape)
    return [target for _, _, target in overlaps]


def list_grid_tiles(shape: Shape, size: int, halo: int, stride: int) -> list[Tile]:
    """Return the square cells of `size` that cover `shape`, row by row, each with its `halo`.

    The halos are widened to multiples of `stride`, so that all tiles sample the same grid.
    """

    def add_halo(span: slice, length: int) -> tuple[slice, slice, slice]:
        start = max((span.start - halo) // stride * stride, 0)
        stop = min(-(-(span.stop + halo) // stride) * stride, length)
        return slice(start, stop), slice(span.start - start, span.stop - start), span

    windows = list_grid_windows((size, size), shape)
    return [Tile(*zip(*map(add_halo, each, shape, strict=True), strict=True)) for each in windows]


def iter_overlaps(window: Window, cell_shape: Shape) -> Iterator[tuple[Position, Window, Window]]:
    """Yield each cell that `window` touches, with the overlap within the cell and the window."""
    for rows, columns in product(*map(_split_span, window, cell_shape, strict=True)):
        yield (rows[0], columns[0]), (rows[1], columns[1]), (rows[2], columns[2])


def _split_span(span: slice, step: int) -> Iterator[tuple[int, slice, slice]]:
    for index in range(span.start // step, -(-span.stop // step)):
        origin = index * step
        start, stop = max(span.start, origin), min(span.stop, origin + step)
        in_cell = slice(start - origin, stop - origin)
        yield index, in_cell, slice(start - span.start, stop - span.start)
