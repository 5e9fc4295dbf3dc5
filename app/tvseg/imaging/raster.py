"""What readers take and return: a page selection, a page header, and the stored samples."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from tvseg.core.arrays import Array, Mask, Shape
from tvseg.core.metadata import ImageMetadata
from tvseg.core.tiles import Window

type Content = bytes | Path
"""A file: in memory, or on this machine, of which only the needed parts are read."""

type Source = Content | Array | PageHeader
"""A file, an array, or a page of a stack that is already open."""

type ReadWindow = Callable[[Window], tuple[Array, Mask | None]]
"""Returns the `samples` and `valid` of a window, as in a `Raster`. Thread-safe."""

ColourModel = Literal["bands", "rgb", "cmyk", "lab"]


@dataclass(frozen=True)
class PageSelection:
    """The options of the same names in `ReadParams`."""

    page: int = 1
    axes: str | None = None
    overview: int = 0


@dataclass(frozen=True)
class Raster:
    samples: Array
    """(height, width, samples) as stored, alpha included: neither inverted nor rescaled."""

    colour_model: ColourModel = "bands"
    alpha_index: int | None = None
    premultiplied: bool = False

    palette: Array | None = None
    """(entries, 3 or 4) uint8, indexed by the first sample."""

    palette_is_lut: bool = False
    """Whether the first sample is a measurement, which `palette` only colours for display."""

    max_value: int | None = None
    """The value of white, if the format fixes it at another than 255."""

    icc_profile: bytes | None = None

    applies_profile: bool | None = None
    """Whether `icc_profile` is applied, if that was decided for all windows of the page."""

    orientation: int = 1
    """The EXIF orientation in the file."""

    is_oriented: bool = False
    """Whether `orientation` has been applied to `samples`."""

    lossy: bool = False
    nodata: float | None = None

    valid: Mask | None = None
    """The mask band of the file, or the unmasked pixels of a masked array."""

    metadata: ImageMetadata = field(default_factory=ImageMetadata)
    """Its `bands` describe `samples`."""

    @classmethod
    def from_interleaved(cls, samples: Array, **fields: Any) -> Self:
        """Wrap a grey, grey-alpha, RGB or RGBA array."""
        samples = np.atleast_3d(samples)
        count = samples.shape[2]
        alpha_index = count - 1 if count in (2, 4) else None
        return cls(samples, "rgb" if count > 2 else "bands", alpha_index, **fields)


@dataclass(frozen=True)
class WindowReader:
    read: ReadWindow

    interpret: Callable[[Array], Raster]
    """Describe samples that represent the page, with the metadata of all of it."""

    chunk_shape: Shape | None
    """The smallest part that the file decodes. None if `read` needs no cache."""

    def decode(self, shape: Shape) -> Raster:
        """Return the whole page, whose size is `shape`."""
        samples, valid = self.read(np.s_[0 : shape[0], 0 : shape[1]])
        return replace(self.interpret(samples), valid=valid)


@dataclass(frozen=True)
class PageHeader:
    """What is known about a page before it is decoded. The size is that before orientation."""

    format: str
    page_count: int
    height: int
    width: int
    sample_count: int
    bit_depth: int
    decode: Callable[[], Raster]

    level_shapes: Sequence[Shape] = ()
    """The full resolution and then each overview, if the format has overviews."""

    stack: Sequence[Callable[[], Raster]] = ()
    """A decoder for each page of the same size and dtype, this one included."""

    page_axes: Mapping[str, int] = field(default_factory=dict)
    """As in `ImageMetadata`."""

    open_windows: Callable[[], WindowReader] | None = None
    """None if the page can only be decoded whole."""

    @property
    def sample_bytes(self) -> int:
        return -(-self.bit_depth // 8)


def read_prefix(content: Content, length: int) -> bytes:
    """Return up to `length` bytes from the start of a file."""
    if isinstance(content, Path):
        with content.open("rb") as file:
            return file.read(length)
    return content[:length]


def load_content(content: Content) -> bytes:
    return content.read_bytes() if isinstance(content, Path) else content
