"""One image from the separate band files of a scene, which may differ in resolution."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from math import prod
from pathlib import PureWindowsPath

import numpy as np

from tvseg.core.arrays import Array, Mask, Shape
from tvseg.core.metadata import BandMetadata
from tvseg.core.tiles import Window
from tvseg.errors import BadFile
from tvseg.imaging.bands import split_alpha
from tvseg.imaging.grids import check_same_extent, rescale_metadata
from tvseg.imaging.raster import PageHeader, Raster, WindowReader
from tvseg.imaging.validity import compute_valid_mask
from tvseg.imaging.windows import PATCH_COUNT, PageWindows


def combine_band_files(names: Sequence[str], headers: Sequence[PageHeader]) -> PageHeader:
    """Return the bands of all `headers`, in order, on the finest of their grids."""
    shape = max(((header.height, header.width) for header in headers), key=prod)
    open_windows = cache(partial(_open_windows, names, headers, shape))
    return PageHeader(
        "+".join(dict.fromkeys(header.format for header in headers)),
        1,
        *shape,
        sum(header.sample_count for header in headers),
        max(header.bit_depth for header in headers),
        lambda: open_windows().decode(shape),
        [shape],
        open_windows=open_windows,
    )


def _open_windows(
    names: Sequence[str], headers: Sequence[PageHeader], shape: Shape
) -> WindowReader:
    # The sample of a file decides only whether one of several bands is alpha.
    pages = [PageWindows(each, PATCH_COUNT if each.sample_count > 1 else 1) for each in headers]
    for name, page in zip(names, pages, strict=True):
        raster = page.sample
        if raster.palette is not None or raster.colour_model in ("cmyk", "lab"):
            raise BadFile(f"The band file {name!r} has a palette, CMYK or Lab. Send plain bands.")
    mapped = [page for page in pages if page.sample.metadata.georeference] or pages
    reference = max(mapped, key=lambda page: prod(page.shape))
    for name, page in zip(names, pages, strict=True):
        check_same_extent(
            name, page.sample.metadata, page.shape, reference.sample.metadata, reference.shape
        )
    geometry = rescale_metadata(reference.sample.metadata.get_geometry(), reference.shape, shape)
    metadata = replace(geometry, bands=_describe_bands(names, pages))
    # One nodata value, in files of one dtype, marks the same pixels after they are combined.
    first = pages[0].sample
    shares_nodata = len({(str(p.sample.nodata), p.sample.samples.dtype) for p in pages}) == 1
    has_mask = any(
        raster.valid is not None
        or raster.alpha_index is not None
        or (raster.nodata is not None and not shares_nodata)
        for raster in (page.sample for page in pages)
    )

    def read(window: Window) -> tuple[Array, Mask | None]:
        samples, masks = zip(*(_read_upsampled(page, shape, window) for page in pages), strict=True)
        return np.concatenate(samples, 2), np.logical_and.reduce(masks) if has_mask else None

    nodata = first.nodata if shares_nodata else None
    return WindowReader(read, partial(Raster, nodata=nodata, metadata=metadata), None)


def _read_upsampled(page: PageWindows, shape: Shape, window: Window) -> tuple[Array, Mask]:
    """Return `window` of `page` at `shape`: bilinear, or the nearest pixel beside a masked one."""
    if page.shape == shape:
        return _read_bands(page, window)
    (rows, row_span), (columns, column_span) = map(
        _locate_centres, window, shape, page.shape, strict=True
    )
    samples, valid = _read_bands(page, (row_span, column_span))
    nearest = np.ix_(np.rint(rows).astype(int), np.rint(columns).astype(int))
    dtype = np.result_type(samples.dtype, np.float32)
    values = samples.astype(dtype)
    values[~valid] = np.nan
    for axis, centres in (1, columns), (0, rows):
        low = values.take(np.floor(centres).astype(int), axis)
        weights = (centres % 1).astype(dtype).reshape(-1, *[1] * (2 - axis))
        values = low + weights * (values.take(np.ceil(centres).astype(int), axis) - low)
    values = values if samples.dtype.kind == "f" else np.rint(values)
    if valid.all():
        return values.astype(samples.dtype), np.ones(values.shape[:2], bool)
    result = samples[nearest]
    np.copyto(result, values, "unsafe", where=~np.isnan(values))
    return result, valid[nearest]


def _read_bands(page: PageWindows, window: Window) -> tuple[Array, Mask]:
    raster = page.read(window)
    samples, valid = split_alpha(raster, None)[0], compute_valid_mask(raster)
    return samples, np.ones(samples.shape[:2], bool) if valid is None else valid


def _locate_centres(span: slice, size: int, source_size: int) -> tuple[Array, slice]:
    """Return the pixel centres of `span` within the source's span that covers them, and that."""
    centres = (np.arange(span.start, span.stop) + 0.5) * source_size / size - 0.5
    centres = centres.clip(0, source_size - 1)
    start = int(centres[0]) // 2 * 2  # `rint` rounds a tie to even, whatever the window.
    return centres - start, slice(start, int(np.ceil(centres[-1])) + 1)


def _describe_bands(names: Sequence[str], pages: Sequence[PageWindows]) -> tuple[BandMetadata, ...]:
    """Name the band of a single-band file by the words that set its file name apart: B05."""
    words = [PureWindowsPath(name).stem.split("_") for name in names]
    differs = [len(set(each)) > 1 for each in zip(*words, strict=False)]
    common_count = [*differs[:-1], True].index(True)
    bands: list[BandMetadata] = []
    for file_words, page in zip(words, pages, strict=True):
        raster, stem = page.sample, "_".join(file_words[common_count:])
        indices = [i for i in range(raster.samples.shape[2]) if i != raster.alpha_index]
        for index in indices:
            band = raster.metadata.bands[index] if raster.metadata.bands else BandMetadata()
            name = stem if len(indices) == 1 else band.name or f"{stem}_{index + 1}"
            bands.append(replace(band, name=name.encode(errors="replace").decode()))
    return tuple(bands)
