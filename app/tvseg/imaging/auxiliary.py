"""The auxiliary inputs of an image: opening them, and preparing the depth and the markers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from tvseg.core.arrays import Array, Labels, Mask
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.labels import label_components
from tvseg.core.metadata import Georeference
from tvseg.errors import BadFile, TooLarge, TvsegError
from tvseg.imaging.grids import check_same_grid
from tvseg.imaging.normalisation import normalise_values
from tvseg.imaging.raster import PageHeader, Raster, Source
from tvseg.imaging.readers.axes import BAND_AXES
from tvseg.imaging.readers.registry import open_page
from tvseg.imaging.resample import fill_from_nearest
from tvseg.imaging.scaling import estimate_scaling
from tvseg.imaging.sizes import check_declared_size, check_same_size, check_total

MAX_PAGES_AT_ONCE = 100


@dataclass(frozen=True)
class Alignment:
    """What an auxiliary input must match in the primary input."""

    shape: tuple[int, ...] | None = None
    georeference: Georeference | None = None

    page: int | None = None
    """The page to read from a file that has several. None reads them all."""

    page_count: int = 1
    """If this is over 1, a file with several pages must have as many."""

    axes: str | None = None
    """The option of that name, for an array that is ambiguous without it."""

    @staticmethod
    def from_image(image: DecodedImage, axes: str | None) -> Alignment:
        """Follow the image's page if it has several."""
        page = image.page if image.page_count > 1 else None
        return Alignment(image.shape, image.metadata.georeference, page, image.page_count, axes)


def read_auxiliary[Result](
    name: str, source: Source, alignment: Alignment, decode: Callable[[Raster], Result]
) -> Result:
    """Read one page of the upload `name` with `decode`."""
    try:
        alignment = replace(alignment, page=alignment.page or 1)
        return decode(next(iter_aligned_rasters(name, source, alignment)))
    except TvsegError as error:
        raise type(error)(f"In the {name} upload: {error}") from error


def iter_aligned_rasters(name: str, source: Source, alignment: Alignment) -> Iterator[Raster]:
    """Check the headers of the requested pages of the upload `name`, then decode one at a time."""
    headers, shape = _open_pages(name, source, alignment), alignment.shape
    if shape:
        for header in headers:
            check_declared_size(name, (header.height, header.width), shape)
    while headers:
        raster = headers.pop(0).decode()  # A header may keep its decoder's buffers alive.
        if shape:
            check_same_size(name, raster.samples.shape, shape)
            check_same_grid(name, raster.metadata.georeference, alignment.georeference, shape)
        yield raster


def _open_pages(name: str, source: Source, alignment: Alignment) -> list[PageHeader]:
    axes = None
    try:
        first = open_page(source)
    except BadFile:
        if not alignment.axes:
            raise
        axes = "".join(axis for axis in alignment.axes.upper() if axis not in BAND_AXES)
        first = open_page(source, 1, axes)
    count = first.page_count
    if count > 1 and alignment.page_count not in (1, count):
        raise BadFile(
            f"The {name} has {count} pages, but the image has {alignment.page_count}. "
            "Send one page for each page of the image, or a single page."
        )
    if count == 1 or alignment.page == 1:
        return [first]
    if alignment.page:
        return [open_page(source, alignment.page, axes)]
    if count > MAX_PAGES_AT_ONCE:
        raise TooLarge(f"The {name} has {count} pages, and the limit is {MAX_PAGES_AT_ONCE}.")
    headers = [open_page(source, number, axes) for number in range(1, count + 1)]
    check_total(sum(header.height * header.width for header in headers), f"{count} pages")
    return headers


def add_depth(image: DecodedImage, depth: DecodedImage, weight: float) -> DecodedImage:
    """Attach `depth`, normalised and multiplied by `weight`. Gaps take the nearest known value."""
    values = depth.pixels[..., 0]
    # Depth cameras write 0 to their 16-bit maps where they have no measurement.
    is_known = values != 0 if values.dtype == np.uint16 else np.ones(values.shape, bool)
    for valid in (depth.valid, image.valid):
        is_known &= True if valid is None else valid
    if any((band != values)[is_known].any() for band in np.moveaxis(depth.pixels, 2, 0)[1:]):
        raise BadFile("The depth is in colour. Send the distances themselves, in one band.")
    if weight == 0 or not is_known.any():
        return image
    scaling = estimate_scaling(values[..., None], is_known)
    plane = normalise_values(np.where(is_known, values, values.flat[is_known.argmax()]), scaling, 0)
    fill_from_nearest(plane[None], is_known)
    return replace(image, depth=plane * np.float32(weight))


def renumber_markers(markers: Array, valid: Mask | None) -> Labels:
    """Return the `markers` on `valid` pixels, renumbered from 1 in the order of their labels.

    If all have one value, each connected component is a marker.
    """
    is_marked = markers != 0
    if is_marked.any() and np.ptp(markers[is_marked]) == 0:
        markers = label_components(is_marked.astype(np.int32))
    if valid is not None:
        is_marked &= valid
    if not is_marked.any():
        raise BadFile("The markers have no label on a valid pixel. Paint labels above 0.")
    seeds = np.zeros(markers.shape, np.int32)
    seeds[is_marked] = np.unique(markers[is_marked], return_inverse=True)[1] + 1
    return seeds
