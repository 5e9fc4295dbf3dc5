"""TIFF. tifffile finds the pages; GDAL decodes those of a GeoTIFF, and tifffile all others."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from tvseg.core.arrays import Array, Mask
from tvseg.core.tiles import Window
from tvseg.errors import UnsupportedFormat
from tvseg.imaging.raster import (
    Content,
    PageHeader,
    PageSelection,
    Raster,
    WindowReader,
    load_content,
)
from tvseg.imaging.readers import gdal
from tvseg.imaging.readers.axes import Layout
from tvseg.imaging.readers.tiff_colour import (
    convert_samples,
    get_bit_depth,
    has_plain_samples,
    interpret_samples,
)
from tvseg.imaging.readers.tiff_series import get_layout, list_series, read_series_metadata
from tvseg.imaging.readers.tiff_windows import get_chunk_shape, read_plane_window
from tvseg.imaging.sizes import check_limits, check_overview, check_page, check_total

GDAL_TAGS = frozenset({33922, 34264, 34735, 50844, 42112, 42113})
"""Tie points, transformation, GeoKeys, RPCs, GDAL's metadata and nodata."""

DEFLATE, LERC = 8, 34887
GDAL_COMPRESSIONS = (1, 2, 3, 4, 5, 7, 8, 32773, 32946, LERC, 34925, 50000, 50001)
"""The codecs in rasterio's wheels. They lack JPEG XL, for example."""


def open_tiff(content: Content, selection: PageSelection) -> PageHeader:
    all_series = list_series(content, selection.axes)
    layouts = [get_layout(_check_series(series), selection.axes) for series in all_series]
    check_page(selection.page, sum(layout.page_count for layout in layouts))
    pages = [
        (series, layout, index)
        for series, layout in zip(all_series, layouts, strict=True)
        for index in range(layout.page_count)
    ]
    series, layout, index = pages[selection.page - 1]
    check_overview(selection.overview, len(series.levels) - 1)
    shapes = [get_layout(level, selection.axes).page_shape for level in series.levels]
    decode = partial(_decode_page, content, selection)
    stack = [
        partial(decode, other, other_index)
        for other, other_layout, other_index in pages
        if other is series
        or (
            (other_layout.page_shape, other.dtype) == (layout.page_shape, series.dtype)
            and other.keyframe.photometric == series.keyframe.photometric
            and not (selection.overview or series.kind == "ome")  # OME's images are unrelated.
        )
    ]
    level = series.levels[selection.overview]
    has_windows = _has_windows(level, get_layout(level, selection.axes))
    return PageHeader(
        "TIFF",
        len(pages),
        *shapes[selection.overview],
        get_bit_depth(series.keyframe),
        partial(decode, series, index),
        [shape[:2] for shape in shapes],
        stack,
        layout.page_axes,
        partial(_open_windows, content, selection, series, index) if has_windows else None,
    )


def _check_series(series: Any) -> Any:
    if series.keyframe.dtype is None or series.dtype.kind == "c":
        raise UnsupportedFormat(
            "The TIFF's samples are complex or of an unknown type. Save them as integers or floats."
        )
    _check_tile_size(series.keyframe)
    return series


def _check_tile_size(directory: Any) -> None:
    if directory.is_tiled or not directory.is_final:  # Uncompressed rows are read one by one.
        check_total(prod(directory.chunks), f"tiles or strips of shape {directory.chunks}")


def _decode_page(content: Content, selection: PageSelection, series: Any, index: int) -> Raster:
    level = series.levels[selection.overview]
    layout, directory = get_layout(level, selection.axes), level.keyframe
    metadata = read_series_metadata(series, layout)
    open_dataset = _prepare_gdal(content, series, selection)
    with open_dataset() if open_dataset else nullcontext() as dataset:
        if dataset and _is_decoded_by_gdal(dataset, level, selection):
            _check_directory(directory)
            samples = gdal.read_samples(dataset)
        else:
            samples = _read_samples(content, level, layout, index)
        samples = convert_samples(samples, directory, metadata)
        raster = interpret_samples(samples, directory, metadata)
        return gdal.apply_dataset_metadata(raster, dataset) if dataset else raster


def _has_windows(level: Any, layout: Layout) -> bool:
    """Return whether a page is whole directories, in the orientation that a viewer shows."""
    directory, (height, width, band_count) = level.keyframe, layout.page_shape
    return (
        (1, height, width) == directory.shaped[1:4]
        and "YX" in layout.axes
        and band_count == directory.samplesperpixel * len(_list_planes(level, layout, 0)[1])
        and (directory.tags.valueof("Orientation", 1) == 1 or directory.is_geotiff)
    )


def _open_windows(
    content: Content, selection: PageSelection, series: Any, index: int
) -> WindowReader:
    level = series.levels[selection.overview]
    layout, directory = get_layout(level, selection.axes), level.keyframe
    metadata, indices = read_series_metadata(series, layout), _list_planes(level, layout, index)[1]
    if level.dataoffset is None:
        for plane in indices:
            _check_completeness(_get_plane(level, plane))
    open_dataset = _prepare_gdal(content, series, selection)
    uses_gdal = has_mask = False
    if open_dataset:
        with open_dataset() as dataset:
            uses_gdal = _is_decoded_by_gdal(dataset, level, selection)
            has_mask = gdal.has_mask_band(dataset)

    def read(window: Window) -> tuple[Array, Mask | None]:
        with (
            open_dataset() if open_dataset and (uses_gdal or has_mask) else nullcontext() as dataset
        ):
            valid = gdal.read_mask(dataset, window) if has_mask else None
            if uses_gdal:
                samples = gdal.read_samples(dataset, window)
            else:
                samples = np.dstack([read_plane_window(level, each, window) for each in indices])
        return convert_samples(samples, directory, metadata), valid

    def interpret(samples: Array) -> Raster:
        raster = interpret_samples(samples, directory, metadata)
        with open_dataset() if open_dataset else nullcontext() as dataset:
            return gdal.describe_dataset(raster, dataset) if dataset else raster

    return WindowReader(read, interpret, get_chunk_shape(directory))


def _prepare_gdal(
    content: Content, series: Any, selection: PageSelection
) -> Callable[[], AbstractContextManager[Any]] | None:
    """Return a function that opens the page in GDAL, or None if tifffile reads all of it."""
    if not _needs_gdal(series.keyframe):
        return None
    if series.levels[selection.overview].keyframe.compression not in GDAL_COMPRESSIONS:
        content = _hide_compression(load_content(content))
    prefix = f"GTIFF_DIR:off:{series.keyframe.offset}:" if series.keyframe.index else ""
    return partial(gdal.open_content, content, "GTiff", prefix, selection.overview)


def _is_decoded_by_gdal(dataset: Any, level: Any, selection: PageSelection) -> bool:
    return (
        level.keyframe.compression in GDAL_COMPRESSIONS
        and has_plain_samples(level.keyframe)
        and not selection.axes
        and len(level) == 1
        and get_layout(level, None).page_shape == (*dataset.shape, dataset.count)
    )


def _needs_gdal(directory: Any) -> bool:
    """Return whether a directory has a georeference, or missing data in one of GDAL's forms."""
    if directory.compression == LERC or any(code in directory.tags for code in GDAL_TAGS):
        return True
    pages = directory.parent.pages
    following = range(directory.treeindex[0] + 1, len(pages))
    for other in (pages[index].aspage() for index in following):
        if not other.is_reduced:
            return bool(other.is_mask)
    return False


def _hide_compression(content: bytes) -> bytes:
    """Return a copy whose metadata GDAL reads, although it lacks the codec for the pixels."""
    from tifffile import TiffFile

    stream = BytesIO(content)
    for frame in TiffFile(stream).pages:
        if (directory := frame.aspage()).compression not in GDAL_COMPRESSIONS:
            directory.tags["Compression"].overwrite(DEFLATE)
    return stream.getvalue()


def _read_samples(content: Content, series: Any, layout: Layout, page_index: int) -> Array:
    """Decode only the directories that hold a page, and return it as (height, width, bands)."""
    slices = layout.get_page_slices(page_index)
    if series.dataoffset is not None:
        dtype = series.dtype.newbyteorder(series.parent.byteorder)
        buffer = np.memmap(content, mode="r") if isinstance(content, Path) else content
        values = np.frombuffer(buffer, dtype, series.size, series.dataoffset)
        selected = values.reshape(layout.shape)[slices]
        return layout.arrange_page(selected).astype(series.dtype, order="C")
    (split, indices), planes = _list_planes(series, layout, page_index), []
    for index in indices:
        _check_directory(directory := _get_plane(series, index))
        values = directory.asarray(maxworkers=1).reshape(layout.shape[split:])
        planes.append(np.ascontiguousarray(values[slices[split:]]))
    selected = planes[0] if len(planes) == 1 else np.stack(planes)
    return layout.arrange_page(selected.reshape([each.stop - each.start for each in slices]))


def _list_planes(series: Any, layout: Layout, page_index: int) -> tuple[int, list[int]]:
    """Return the number of leading axes that span directories, and the directories of a page."""
    split = next(
        axis
        for axis in range(len(layout.shape))
        if prod(layout.shape[axis:]) == series.keyframe.size
    )
    indices = np.arange(prod(layout.shape[:split])).reshape(layout.shape[:split])
    return split, indices[layout.get_page_slices(page_index)[:split]].ravel().tolist()


def _get_plane(series: Any, index: int) -> Any:
    if (directory := series[index]) is None:
        raise ValueError(f"plane {index} is missing")
    return directory


def _check_directory(directory: Any) -> None:
    """Reject a directory that is too large to decode whole, or that is incomplete."""
    keyframe = directory.keyframe
    depth = keyframe.samplesperpixel * keyframe.imagedepth
    check_limits(keyframe.imagelength, keyframe.imagewidth, depth)
    _check_tile_size(keyframe)
    _check_completeness(directory)


def _check_completeness(directory: Any) -> None:
    """Reject missing tiles, which decoders would fill with zeros."""
    ends = np.add(directory.dataoffsets, directory.databytecounts)
    if (
        len(ends) < prod(directory.keyframe.chunked)
        or ends.max() > directory.parent.filehandle.size
    ):
        raise ValueError("some of its pixels lie past its end")
