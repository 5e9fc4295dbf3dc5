"""A stack of pages that are processed as one job, and its segmentation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from tvseg.core.arrays import Array, Floats, Ints
from tvseg.core.decoded_image import DecodedImage


@dataclass(frozen=True)
class ImageStack:
    """Pages of one size, dtype and normalisation. They are decoded on demand."""

    first: DecodedImage
    """The first page. Its metadata holds for all pages."""

    decode_page: Callable[[int], DecodedImage]
    """Takes the index of a page, from 0."""

    anisotropy: float | None = None
    """The distance between slices in pixel widths, if the pages along Z form volumes."""

    warnings: tuple[str, ...] = ()

    @property
    def page_axes(self) -> dict[str, int]:
        return self.first.metadata.page_axes

    @property
    def page_count(self) -> int:
        return prod(self.page_axes.values())

    @property
    def is_volume(self) -> bool:
        return self.anisotropy is not None

    @property
    def groups(self) -> Array:
        """(group count, pages per group): the page indices of each volume, or each page alone."""
        indices = np.arange(self.page_count)
        if not self.is_volume:
            return indices[:, None]
        indices = indices.reshape(list(self.page_axes.values()))
        return np.moveaxis(indices, list(self.page_axes).index("Z"), -1).reshape(
            -1, self.page_axes["Z"]
        )

    def decode_pages(self, indices: Sequence[int] | Array) -> list[DecodedImage]:
        return [self.decode_page(int(index)) for index in indices]

    def get_group_position(self, group_index: int) -> dict[str, int]:
        """Return the table columns that identify one of `groups`, counted from 1."""
        if self.is_volume:
            return {"frame": group_index + 1} if len(self.page_axes) > 1 else {}
        position = {"page": group_index + 1}
        if self.page_axes.keys() == {"T", "Z"}:
            indices = np.unravel_index(group_index, list(self.page_axes.values()))
            for axis, index in zip(self.page_axes, indices, strict=True):
                position["frame" if axis == "T" else "slice"] = int(index) + 1
        return position


@dataclass(frozen=True)
class StackSegmentation:
    stack: ImageStack

    labels: Ints
    """(pages, height, width). The labels of each group are consecutive from 1."""

    counts: Sequence[int]
    """The region count of each group."""


@dataclass(frozen=True)
class PlanarVolume:
    """The counterpart of `PlanarImage` in three dimensions."""

    planes: Floats
    """(bands, slices, height, width)."""

    anisotropy: float
    """The distance between slices, in pixel widths."""

    colour: bool = False

    valid: Array | None = None
    markers: Ints | None = None
    """Both (slices, height, width)."""


def stack_valid_masks(pages: Sequence[DecodedImage]) -> Array | None:
    """Return the (pages, height, width) valid pixels, or None if all are valid."""
    if all(page.valid is None for page in pages):
        return None
    return np.stack([np.ones(p.shape, bool) if p.valid is None else p.valid for p in pages])
