"""The inputs of one job, decoded a window at a time."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tvseg.core.arrays import Mask, Shape
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.metadata import ImageMetadata
from tvseg.core.nodata import any_band
from tvseg.core.tiles import Window
from tvseg.errors import TvsegError
from tvseg.imaging.auxiliary import Alignment, read_auxiliary
from tvseg.imaging.bands import split_alpha
from tvseg.imaging.conversion import convert_raster
from tvseg.imaging.grids import check_same_grid
from tvseg.imaging.masks import decode_mask
from tvseg.imaging.options import ReadParams
from tvseg.imaging.raster import PageHeader, Raster, Source
from tvseg.imaging.readers.registry import open_page
from tvseg.imaging.sizes import check_same_size
from tvseg.imaging.uploads import Uploads, describe_source, open_image
from tvseg.imaging.validity import compute_valid_mask
from tvseg.imaging.windows import PageWindows


@dataclass(frozen=True)
class WindowedRaster:
    """A `RasterSource` on files or their bytes. It pickles without its open files and caches.

    It reads the image and the mask of `uploads`.
    """

    uploads: Uploads
    options: ReadParams

    @cached_property
    def header(self) -> PageHeader:
        return open_image(self.uploads, self.options, is_tiled=True)

    @cached_property
    def sample(self) -> DecodedImage:
        """Patches of the raster, with the metadata, scaling and report of the whole."""
        raster, mask = self._page.sample, None
        if self._read_mask:
            raster, mask = self._page.read_sample(self._read_mask)
            raster = replace(self._page.sample, samples=raster.samples, valid=raster.valid)
        image = convert_raster(raster, self.options.bands, mask)
        image = describe_source(image, self.header, self.uploads.name, self.options, 1)
        del image.report["masked"]  # It would count only the sample.
        return image

    @property
    def shape(self) -> Shape:
        return self._page.shape

    @property
    def band_count(self) -> int:
        return self.sample.pixels.shape[2]

    @property
    def metadata(self) -> ImageMetadata:
        return self.sample.metadata

    @property
    def has_alpha(self) -> bool:
        """Whether any window may have an alpha band. One that is all opaque may have none."""
        return self.sample.alpha is not None or self._page.sample.valid is not None

    def read(self, window: Window) -> DecodedImage:
        """Return `window`, with the metadata and the scaling of the whole raster. Thread-safe."""
        is_converted = self.sample.report["colour"].endswith("from ICC profile")
        raster = replace(self._page.read(window), applies_profile=is_converted)
        mask = self._read_mask(window) if self._read_mask else None
        image = convert_raster(raster, self.options.bands, mask, scaling=self.sample.scaling)
        return replace(image, metadata=self.metadata)

    def __getstate__(self) -> dict[str, Any]:
        return {"uploads": self.uploads, "options": self.options}

    @cached_property
    def _page(self) -> PageWindows:
        return PageWindows(self.header)

    @cached_property
    def _read_mask(self) -> Callable[[Window], Mask] | None:
        if self.uploads.mask is None:
            return None
        georeference = self._page.sample.metadata.georeference
        alignment = Alignment(self.shape, georeference, self.options.page, axes=self.options.axes)
        if read_window := _open_plain_mask(self.uploads.mask, alignment):
            return read_window
        return read_auxiliary("mask", self.uploads.mask, alignment, decode_mask).__getitem__


def _open_plain_mask(source: Source, alignment: Alignment) -> Callable[[Window], Mask] | None:
    """Return None unless the mask has windows, and selects exactly its non-zero pixels."""
    with suppress(TvsegError):  # `read_auxiliary` reports it.
        header = open_page(source, is_tiled=True)
        if header.open_windows and header.page_count == 1:
            page = PageWindows(header)
            check_same_size("mask", page.shape, alignment.shape or ())
            georeference = page.sample.metadata.georeference
            check_same_grid("mask", georeference, alignment.georeference, page.shape)
            if np.array_equal(decode_mask(page.sample), _find_non_zero(page.sample)):
                return lambda window: _find_non_zero(page.read(window))
    return None


def _find_non_zero(raster: Raster) -> Mask:
    is_non_zero, valid = any_band(split_alpha(raster, None)[0] != 0), compute_valid_mask(raster)
    return is_non_zero if valid is None else is_non_zero & valid
