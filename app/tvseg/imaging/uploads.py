"""Decoding the inputs of one job into one image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from tvseg.core.decoded_image import DecodedImage, Scaling
from tvseg.core.metadata import ImageMetadata
from tvseg.errors import BadOption, TvsegError
from tvseg.imaging.auxiliary import Alignment, add_depth, read_auxiliary, renumber_markers
from tvseg.imaging.band_files import combine_band_files
from tvseg.imaging.conversion import convert_raster
from tvseg.imaging.label_maps import MATLAB, decode_label_map, read_matlab_shape
from tvseg.imaging.masks import decode_mask
from tvseg.imaging.options import ReadParams
from tvseg.imaging.raster import PageHeader, Source
from tvseg.imaging.readers.registry import check_page_limits, open_page

REPORT_KEYS = (
    *("format", "page", "pages", "orientation", "depth"),
    *("type", "scaling", "bands", "colour", "alpha", "masked"),
)


@dataclass(frozen=True)
class Uploads:
    image: Source
    mask: Source | None = None
    depth: Source | None = None
    markers: Source | None = None
    name: str = "image"

    sidecars: Mapping[str, bytes] = field(default_factory=dict)
    """The files that georeference `image`, from `read_sidecars`."""

    extra_bands: Sequence[tuple[str, Source]] = ()
    """The name and the content of each further band file of the scene."""


def decode_uploads(
    uploads: Uploads, read: ReadParams, scaling: Scaling | None = None
) -> DecodedImage:
    """Decode the page that `read` selects. Without a `scaling`, one is estimated."""
    header = open_image(uploads, read)
    raster, mask = header.decode(), None
    alignment = Alignment(
        raster.samples.shape[:2], raster.metadata.georeference, read.page, axes=read.axes
    )
    if uploads.mask is not None:
        mask = read_auxiliary("mask", uploads.mask, alignment, decode_mask)
    image = convert_raster(raster, read.bands, mask, header.stack, scaling)
    if uploads.depth is not None:
        depth = read_auxiliary("depth", uploads.depth, alignment, convert_raster)
        image = add_depth(image, depth, read.depth_weight)
    elif "depth_weight" in read.model_fields_set:
        raise BadOption("depth_weight applies to a depth upload, and there is none. Send depth.")
    if uploads.markers is not None:
        markers = read_auxiliary("markers", uploads.markers, alignment, decode_label_map)
        image = replace(image, markers=renumber_markers(markers.labels, image.valid))
    return describe_source(image, header, uploads.name, read, raster.orientation)


def open_image(uploads: Uploads, read: ReadParams, is_tiled: bool = False) -> PageHeader:
    """Return the header of the page that `read` selects, with any extra bands after its own."""
    open_file = partial(
        open_page, page=read.page, axes=read.axes, overview=read.overview, is_tiled=is_tiled
    )
    headers = [open_file(uploads.image, sidecars=uploads.sidecars)]
    if not uploads.extra_bands:
        return headers[0]
    for name, source in uploads.extra_bands:
        try:
            headers.append(open_file(source))
        except TvsegError as error:
            raise type(error)(f"In the band file {name!r}: {error}") from error
    header = combine_band_files([uploads.name, *(name for name, _ in uploads.extra_bands)], headers)
    check_page_limits(header, is_tiled and all(each.open_windows for each in headers))
    return header


def describe_source(
    image: DecodedImage, header: PageHeader, name: str, read: ReadParams, orientation: int
) -> DecodedImage:
    """Add to `image` which page of which file it is."""
    report = {
        "format": header.format,
        "page": str(read.page),
        "pages": str(header.page_count),
        "orientation": str(orientation),
        "depth": str(header.bit_depth),
    }
    return replace(
        image,
        name=name.encode(errors="replace").decode(),  # A path need not be valid Unicode.
        report=report | image.report,
        page=read.page,
        page_count=header.page_count,
        full_shape=header.level_shapes[0] if read.overview else None,
    )


def read_metadata(uploads: Uploads, read: ReadParams) -> ImageMetadata:
    """Return the metadata of the image if it can be read in windows, without decoding a pixel."""
    header = open_page(uploads.image, read.page, read.axes, read.overview, uploads.sidecars, True)
    if not header.open_windows:
        return ImageMetadata()
    return header.open_windows().interpret(np.zeros((1, 1, header.sample_count), np.uint8)).metadata


def read_header(content: Source, read: ReadParams | None = None) -> tuple[int, int, int, int]:
    """Return the stored (height, width, samples, bytes per sample), without decoding."""
    if isinstance(content, bytes) and content.startswith(MATLAB):
        height, width, *_ = read_matlab_shape(content)
        return height, width, 1, 8
    read = read or ReadParams()
    header = open_page(content, read.page, read.axes, read.overview)
    return header.height, header.width, header.sample_count, header.sample_bytes


def count_pages(content: Source, read: ReadParams) -> int:
    """Return the number of pages, without decoding."""
    return open_page(content, 1, read.axes, read.overview, is_tiled=True).page_count
