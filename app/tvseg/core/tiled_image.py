"""An image and a segmentation that are read a window at a time, for formats that stream."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tvseg.core.arrays import Array, Ints, Labels, Shape
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.tile_runner import TileRunner
from tvseg.core.tiles import Window


@dataclass(frozen=True)
class TiledImage:
    shape: Shape

    sample: DecodedImage
    """Some of the pixels, with the metadata of the whole image."""

    read: Callable[[Window], DecodedImage]
    runner: TileRunner


@dataclass(frozen=True)
class TiledSegmentation:
    image: TiledImage

    windows: Sequence[Window]
    """The tiles, without halos."""

    read_labels: Callable[[Window], Labels]
    count: int

    tile_ranges: Ints
    """(count + 1, 2): the indices of the first and the last tile of each label."""

    is_zero_masked: bool
    """False if label 0 is also the background between instances."""

    def read_with_margin(self, window: Window, margin: int) -> Labels:
        """Return the labels of `window` and `margin` pixels around it: 0 off the image."""
        rows, columns = (
            slice(max(span.start - margin, 0), min(span.stop + margin, size))
            for span, size in zip(window, self.image.shape, strict=True)
        )
        padding = [
            (margin - span.start + clipped.start, margin + span.stop - clipped.stop)
            for span, clipped in zip(window, (rows, columns), strict=True)
        ]
        return np.pad(self.read_labels((rows, columns)), padding)

    def crosses_tiles(self, labels: Ints) -> Array:
        """Return whether each of `labels` may lie in more than one tile."""
        return self.tile_ranges[labels, 0] != self.tile_ranges[labels, 1]
