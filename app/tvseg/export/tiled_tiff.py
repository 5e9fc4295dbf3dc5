"""A tiled TIFF with overviews, from an image that is read a window at a time."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
from isal import isal_zlib

from tvseg.core.arrays import Array, Shape
from tvseg.core.metadata import ImageMetadata, PixelSpacing
from tvseg.core.tile_runner import TileRunner
from tvseg.core.tile_store import TileStore
from tvseg.core.tiles import Window
from tvseg.core.windows import Position, get_window_shape, iter_overlaps, list_grid_windows
from tvseg.export.png import DEFLATE_LEVEL
from tvseg.export.tiff import GDAL_NODATA, build_directory_options
from tvseg.measurement.image_metadata import MICROMETRES_PER_UNIT

TILE_SIDE = 512
TILE_SHAPE, BLOCK_SHAPE = (TILE_SIDE, TILE_SIDE), (2 * TILE_SIDE, 2 * TILE_SIDE)
"""A block of four tiles gives one tile of the next overview."""

MAX_CLASSIC_BYTES = 4 * 10**9
"""Beyond this, the file is a BigTIFF."""

REDUCED_IMAGE = 1


def write_tiff_pyramid(
    file: IO[bytes],
    shape: Shape,
    read: Callable[[Window], Array],
    runner: TileRunner,
    metadata: ImageMetadata,
    nodata: float | None,
    colour: bool = False,
    alpha: bool = False,
) -> None:
    """Write the (height, width, samples) windows of `read` to `file`.

    The last arguments are those of `encode_tiff`. Overviews take the nearest pixel, so they hold
    only labels that exist, and they halve the image until it fits one tile.
    """
    from tifffile import TiffWriter

    pixel, shapes = read(np.s_[0:1, 0:1]), [shape]
    metadata = replace(metadata, spacing=_convert_to_centimetres(metadata.spacing))
    options = build_directory_options(metadata, pixel.size, nodata, colour, alpha)
    while max(shapes[-1]) > TILE_SIDE:
        shapes.append((-(-shapes[-1][0] // 2), -(-shapes[-1][1] // 2)))
    # tifffile takes each level in order, so the tiles wait in a file.
    with TemporaryFile(dir=runner.directory) as spool:
        pyramid = _Pyramid(TileStore(spool), pixel)
        for level, level_shape in enumerate(shapes):
            read_level = partial(pyramid.read_halved, level - 1) if level else read
            store_block = partial(pyramid.store_block, level, read_level)
            stage = f"overview {level}" if level else "write"
            list(runner.map(stage, store_block, list_grid_windows(BLOCK_SHAPE, level_shape)))
        with TiffWriter(file, bigtiff=pyramid.store.byte_count > MAX_CLASSIC_BYTES) as writer:
            for level, (height, width) in enumerate(shapes):
                positions = product(range(-(-height // TILE_SIDE)), range(-(-width // TILE_SIDE)))
                writer.write(
                    (pyramid.store[_get_key(level, position)] for position in positions),
                    shape=(height, width, pixel.size) if pixel.size > 1 else (height, width),
                    dtype=pixel.dtype,
                    tile=TILE_SHAPE,
                    metadata=None,
                    **(_select_overview_options(options) if level else options),
                )


class _Pyramid:
    """The deflated tiles of each level. `pixel` gives their dtype and sample count."""

    def __init__(self, store: TileStore, pixel: Array) -> None:
        self.store, self._pixel = store, pixel

    def store_block(self, level: int, read: Callable[[Window], Array], window: Window) -> None:
        samples = read(window)
        for position, _, part in iter_overlaps(window, TILE_SHAPE):
            tile = samples[part]
            if tile.shape[:2] != TILE_SHAPE:
                padding = (0, TILE_SIDE - len(tile)), (0, TILE_SIDE - tile.shape[1]), (0, 0)
                tile = np.pad(tile, padding, "edge")
            content = isal_zlib.compress(np.ascontiguousarray(tile).data, DEFLATE_LEVEL)
            self.store[_get_key(level, position)] = content

    def read_halved(self, level: int, window: Window) -> Array:
        """Return `window` of the level after `level`."""
        half_shape = TILE_SIDE // 2, TILE_SIDE // 2
        samples = np.empty((*get_window_shape(window), self._pixel.size), self._pixel.dtype)
        offset = level % 2  # Alternating keeps the chosen pixel near the centre of its cell.
        for position, source, target in iter_overlaps(window, half_shape):
            content = isal_zlib.decompress(self.store[_get_key(level, position)])
            tile = np.frombuffer(content, samples.dtype).reshape(*TILE_SHAPE, -1)
            samples[target] = tile[offset::2, offset::2][source]
        return samples


def _convert_to_centimetres(spacing: PixelSpacing | None) -> PixelSpacing | None:
    """Other units need ImageJ's description, under which overviews are read as a broken stack."""
    if spacing is None or spacing.unit not in MICROMETRES_PER_UNIT:
        return None
    factor = MICROMETRES_PER_UNIT[spacing.unit] / MICROMETRES_PER_UNIT["centimeter"]
    return PixelSpacing(spacing.x * factor, spacing.y * factor, "centimeter")


def _get_key(level: int, position: Position) -> int:
    return level << 48 | position[0] << 24 | position[1]


def _select_overview_options(options: Mapping[str, Any]) -> dict[str, Any]:
    names = "photometric", "planarconfig", "extrasamples", "compression", "software"
    tags = [tag for tag in options["extratags"] if tag[0] == GDAL_NODATA]
    return {name: options[name] for name in names} | {
        "extratags": tags,
        "subfiletype": REDUCED_IMAGE,
    }
