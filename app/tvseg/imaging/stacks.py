"""The `stack` option: opening all pages of a file once, and decoding them under one scaling."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path

import numpy as np

from tvseg.core.arrays import Array
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.image_stack import ImageStack
from tvseg.core.metadata import ImageMetadata
from tvseg.errors import BadFile, BadOption, TvsegError
from tvseg.imaging.auxiliary import Alignment
from tvseg.imaging.joint_scaling import widen_scaling
from tvseg.imaging.label_maps import read_label_map
from tvseg.imaging.options import ReadParams, StackParams
from tvseg.imaging.raster import PageHeader, Raster, Source
from tvseg.imaging.readers.axes import MAX_OBVIOUS_BANDS, build_ambiguity_error
from tvseg.imaging.readers.npy import read_npy_header
from tvseg.imaging.readers.registry import detect_format, open_page, translate_decode_errors
from tvseg.imaging.sizes import check_total
from tvseg.imaging.uploads import Uploads, decode_uploads

AUXILIARY_INPUTS = "mask", "depth", "markers"
UNNAMED_AXES = "IQ"
"""tifffile's codes for a sequence of directories, and for an unknown axis."""


def open_stack_header(uploads: Uploads, read: ReadParams) -> PageHeader:
    """Return the header of the stack that holds `read.page`, with a decoder for each page."""
    if uploads.extra_bands:
        raise BadOption("extra_bands applies to a single page. Use page in place of stack.")
    axes = read.axes or infer_stack_axes(uploads.image)
    header = open_page(uploads.image, read.page, axes, read.overview, uploads.sidecars)
    decoders = _list_decoders(uploads.image, header)
    if len(decoders) < header.page_count and "page" not in read.model_fields_set:
        raise BadFile(
            f"Only {len(decoders)} of the file's {header.page_count} pages form a stack with the "
            "first: the others are separate images, or differ in size or type. "
            "Add page=N to select the stack that holds page N."
        )
    if len(decoders) == header.page_count and read.page > 1:
        raise BadOption(f"page={read.page} selects one page, and stack all of them. Give only one.")
    if isinstance(uploads.image, bytes | Path):
        value_count = len(decoders) * header.height * header.width * header.sample_count
        check_total(value_count, f"{len(decoders)} pages of {header.width}x{header.height} pixels")
    return replace(header, page_count=len(decoders), decode=decoders[0], stack=decoders)


def open_stack(uploads: Uploads, read: ReadParams, params: StackParams) -> ImageStack:
    """Open the image, and the auxiliary inputs. Those with one page apply to every page."""
    header = open_stack_header(uploads, read)
    first_raster = header.decode()
    metadata = _describe_stack(first_raster.metadata, header.page_count, params)
    auxiliary = {
        name: _open_auxiliary(name, source, first_raster.samples.shape[:2], metadata.page_axes)
        for name in AUXILIARY_INPUTS
        if (source := getattr(uploads, name)) is not None
    }

    def select_page(index: int) -> Uploads:
        mask, depth, markers = (
            auxiliary[name][index] if name in auxiliary else None for name in AUXILIARY_INPUTS
        )
        image = replace(header, decode=header.stack[index])
        return Uploads(image, mask, depth, markers, uploads.name)

    read = read.model_copy(update={"page": 1})
    first = decode_uploads(select_page(0), read)

    def decode_page(index: int) -> DecodedImage:
        try:
            page = _match_page(decode_uploads(select_page(index), read, first.scaling), first)
        except TvsegError as error:
            raise type(error)(f"On page {index + 1}: {error}") from error
        return replace(page, page=index + 1)

    if scaling := first.scaling:
        for index in range(1, header.page_count):
            scaling = widen_scaling(scaling, decode_page(index))
        if scaling is not first.scaling:
            first = decode_uploads(select_page(0), read, scaling)
    anisotropy, warnings = _find_anisotropy(metadata, params)
    metadata = replace(first.metadata, page_axes=metadata.page_axes, spacing=metadata.spacing)
    return ImageStack(replace(first, metadata=metadata), decode_page, anisotropy, warnings)


def read_label_stack(name: str, source: Source, stack: ImageStack) -> Array:
    """Return the stored (pages, height, width) labels of the upload `name`."""
    first = stack.first
    alignment = Alignment(first.shape, first.metadata.georeference)
    headers = _open_auxiliary(name, source, first.shape, stack.page_axes)
    pages = [read_label_map(header, alignment).labels for header in headers]
    has_uint64 = any(page.dtype == np.uint64 for page in pages)  # With int32, it would be float.
    return np.stack(pages, dtype=np.uint64 if has_uint64 else None, casting="unsafe")


def infer_stack_axes(source: Source) -> str | None:
    """Return the axes of an array whose first axis can be taken for pages, or else None."""
    shape = source.shape if isinstance(source, np.ndarray) else ()
    if isinstance(source, bytes) and detect_format(source) == "NPY":
        with translate_decode_errors("NPY"):
            shape = read_npy_header(source)[0]
    if len(shape) == 3 and shape[2] > MAX_OBVIOUS_BANDS:
        if shape[2] < min(shape[:2]):
            raise build_ambiguity_error(shape)
        return "QYX"
    return "QYXC" if len(shape) == 4 and shape[3] <= 4 else None


def _list_decoders(source: Source, header: PageHeader) -> Sequence[Callable[[], Raster]]:
    def decode_page(page: int) -> Raster:
        return open_page(source, page).decode()

    if header.page_count == 1:
        return [header.decode]
    return header.stack or [partial(decode_page, page + 1) for page in range(header.page_count)]


def _describe_stack(metadata: ImageMetadata, page_count: int, params: StackParams) -> ImageMetadata:
    """Name the axis of a plain sequence of pages, and apply `params.anisotropy`."""
    axes, spacing, is_volume = metadata.page_axes, metadata.spacing, params.stack == "volume"
    is_unnamed = len(axes) == 1 and next(iter(axes)) in UNNAMED_AXES
    if is_unnamed or prod(axes.values()) != page_count:
        axes = {"Z" if is_volume else "T": page_count}
    if is_volume and "Z" not in axes:
        found = f"pages along {', '.join(axes)}" if axes else "one page"
        raise BadOption(
            f"stack=volume needs a Z axis, and the image has {found}. Use stack=pages, or name "
            "the axes, as in axes=ZYX or axes=ZCYX."
        )
    if spacing and params.anisotropy:
        spacing = replace(spacing, z=params.anisotropy * spacing.x)
    return replace(metadata, page_axes=axes, spacing=spacing)


def _find_anisotropy(
    metadata: ImageMetadata, params: StackParams
) -> tuple[float | None, tuple[str, ...]]:
    """Return `ImageStack.anisotropy` and `ImageStack.warnings`."""
    spacing = metadata.spacing
    if params.stack != "volume" or params.anisotropy:
        return params.anisotropy, ()
    if spacing and spacing.z:
        return spacing.z / spacing.x, ()
    return 1.0, (
        "stack=volume assumes cubic voxels, since the image has no slice spacing. "
        "Give anisotropy, the distance between slices in pixel widths.",
    )


def _open_auxiliary(
    name: str, source: Source, shape: tuple[int, ...], page_axes: dict[str, int]
) -> list[PageHeader]:
    """Return a single-page header of the upload `name` for each page of the image."""
    page_count = prod(page_axes.values())
    try:
        header = _open_with_stack_axes(source, shape, page_axes)
        decoders = _list_decoders(source, header)
        if header.page_count not in (1, page_count) or len(decoders) != header.page_count:
            raise BadFile(
                f"It has {header.page_count} pages, but the image has {page_count}. "
                "Send one page of the same size for each page of the image, or a single page."
            )
        own_axes = dict(header.page_axes)
        if own_axes.keys() == page_axes.keys() and [*own_axes.items()] != [*page_axes.items()]:
            raise BadFile(f"Its pages span {own_axes}, but those of the image span {page_axes}.")
    except TvsegError as error:
        raise type(error)(f"In the {name} upload: {error}") from error
    headers = [replace(header, page_count=1, decode=decode, stack=()) for decode in decoders]
    return headers * (page_count // len(headers))


def _open_with_stack_axes(
    source: Source, shape: tuple[int, ...], page_axes: dict[str, int]
) -> PageHeader:
    """An array names no axes, so try those that would make it fit the image."""
    for axes in None, "QYX", "Q" * len(page_axes) + "YX":
        with suppress(BadFile, BadOption):
            header = open_page(source, 1, axes)
            if (header.page_count, header.height, header.width) == (
                prod(page_axes.values()),
                *shape,
            ):
                return header
    return open_page(source)


def _match_page(page: DecodedImage, first: DecodedImage) -> DecodedImage:
    """Return `page`, if it has the shape, dtype and georeference of the `first`."""
    pixels = page.pixels
    if first.pixels.shape[2] == 1 and page.colour and (pixels == pixels[..., :1]).all():
        # Pillow decodes the later frames of an animation with a grey palette as RGB.
        page = replace(page, pixels=pixels[..., :1].copy(), colour=False)
    if (page.pixels.shape, pixels.dtype) != (first.pixels.shape, first.pixels.dtype):
        raise BadFile(
            f"It is {pixels.dtype} of shape {pixels.shape}, but the first is {first.pixels.dtype} "
            f"of shape {first.pixels.shape}. Use page in place of stack."
        )
    if page.metadata.georeference not in (None, first.metadata.georeference):
        raise BadFile("Its georeference differs from the first's. Use page in place of stack.")
    return page
