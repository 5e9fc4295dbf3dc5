"""Dividing an n-dimensional array into pages of (height, width, bands), by its axes."""

from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np

from tvseg.core.arrays import Array
from tvseg.errors import BadFile, BadOption

BAND_AXES = "CSE"
"""tifffile's codes for channel, sample and wavelength. Any other axis but Y and X spans pages."""

MAX_OBVIOUS_BANDS = 16
"""A last axis up to this size is taken for bands, whatever the sizes of the others."""

AXES_HELP = "one letter for each axis, with Y for rows, X for columns, C for bands and Z for pages"


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]

    axes: str
    """One letter for each entry of `shape`."""

    @classmethod
    def from_option(cls, shape: tuple[int, ...], option: str) -> Self:
        """Apply the `axes` option, which may omit all the axes of size 1."""
        axes = option.upper()
        if len(axes) == sum(size > 1 for size in shape):
            letters = iter(axes)
            axes = "".join(next(letters) if size > 1 else "Q" for size in shape)
        is_valid = axes.isascii() and axes.isalpha() and axes.count("Y") == axes.count("X") == 1
        if len(axes) != len(shape) or not is_valid:
            raise BadOption(f"axes={option!r} does not fit the shape {shape}. Give {AXES_HELP}.")
        return cls(shape, axes)

    @classmethod
    def from_array_shape(cls, shape: tuple[int, ...]) -> Self:
        """Assume (height, width) or (height, width, bands), apart from axes of size 1."""
        axes = list(range(len(shape)))
        while len(axes) > 3 and shape[axes[-1]] == 1:
            axes.pop()
        has_band_axis = len(axes) > 2 and shape[axes[-1]] <= MAX_OBVIOUS_BANDS
        for axis in [axis for axis in axes if shape[axis] == 1]:
            if len(axes) > 2 + has_band_axis:
                axes.remove(axis)
        sizes = [shape[axis] for axis in axes]
        if len(axes) > 3 or (len(axes) == 3 and not has_band_axis and sizes[0] < min(sizes[1:])):
            raise build_ambiguity_error(shape)
        letters = dict(zip(axes, "YXC", strict=False))
        return cls(shape, "".join(letters.get(axis, "Q") for axis in range(len(shape))))

    @property
    def page_shape(self) -> tuple[int, int, int]:
        """(height, width, bands)."""
        height, width, band_count = (
            prod(size for size, axis in zip(self.shape, self.axes, strict=True) if axis in letters)
            for letters in ("Y", "X", BAND_AXES)
        )
        return height, width, band_count

    @property
    def page_count(self) -> int:
        return prod(self.shape) // prod(self.page_shape)

    @property
    def page_axes(self) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for size, axis in zip(self.shape, self.axes, strict=True):
            if size > 1 and axis not in "YX" + BAND_AXES:
                sizes[axis] = sizes.get(axis, 1) * size
        return sizes

    def get_page_slices(self, page_index: int) -> tuple[slice, ...]:
        """Return the slice of each axis that selects a page, counted from 0."""
        slices = []
        for size, axis in zip(self.shape[::-1], self.axes[::-1], strict=True):
            if axis in "YX" + BAND_AXES:
                slices.append(slice(0, size))
            else:
                page_index, index = divmod(page_index, size)
                slices.append(slice(index, index + 1))
        return tuple(slices[::-1])

    def arrange_page(self, selected: Array) -> Array:
        """Transpose the values that `get_page_slices` selects to (height, width, bands)."""
        moved = np.moveaxis(selected, (self.axes.index("Y"), self.axes.index("X")), (0, 1))
        return moved.reshape(self.page_shape)

    def restore_axes(self, pixels: Array) -> Array:
        """Invert `arrange_page` for any number of bands. The axes that span pages are dropped."""
        axes = ["C" if axis in BAND_AXES else axis for axis in self.axes]
        order = ["YXC".index(axis) for axis in dict.fromkeys(axes) if axis in "YXC"]
        restored = (pixels if len(order) == 3 else pixels[..., 0]).transpose(order)
        return restored.reshape(self.shape) if restored.size == prod(self.shape) else restored


def build_ambiguity_error(shape: tuple[int, ...]) -> BadFile:
    examples = {3: "CYX, axes=ZYX or axes=YXC", 4: "ZCYX or axes=ZYXC"}
    example = examples.get(sum(size > 1 for size in shape), "TZCYX")
    return BadFile(
        f"The array has shape {shape}, and does not say which axes are rows, columns and bands. "
        f"Give the option axes: {AXES_HELP}, as in axes={example}."
    )
