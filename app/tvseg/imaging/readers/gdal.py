"""GDAL's view of a GeoTIFF, JPEG 2000 or VRT: georeference, nodata, mask band and band metadata."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np

from tvseg.core.arrays import Array, Mask
from tvseg.core.gdal import open_dataset
from tvseg.core.georeferencing import compute_spacing
from tvseg.core.metadata import BandMetadata, Georeference
from tvseg.core.tiles import Window
from tvseg.core.windows import get_window_shape
from tvseg.errors import UnsupportedFormat
from tvseg.imaging.raster import Content, Raster

ISOLATION_OPTIONS = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR", "GDAL_PAM_ENABLED": "NO"}
"""GDAL then opens no file beside the image."""


@contextmanager
def open_content(
    content: Content, driver: str, prefix: str = "", overview: int = 0
) -> Iterator[Any]:
    """Open `content` with `driver` alone. Only a VRT lets GDAL reach another file.

    `prefix` selects a subdataset, and `overview` one of its overviews, from 1.
    """
    import rasterio

    with ExitStack() as stack:
        options = {} if driver == "VRT" else ISOLATION_OPTIONS
        stack.enter_context(rasterio.Env(GDAL_NUM_THREADS="1", **options))
        if isinstance(content, Path):
            name = prefix + str(content.absolute())
        else:
            name = prefix + stack.enter_context(rasterio.MemoryFile(content)).name
        dataset = stack.enter_context(open_dataset(name, "r", driver))
        # GDAL would open this path, with any driver, as soon as it looks for a mask.
        if dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS") is not None:
            raise UnsupportedFormat(
                "The file refers to another file in its OVERVIEW_FILE metadata, which is "
                "never opened. Save it without that item."
            )
        if overview:
            dataset = stack.enter_context(
                open_dataset(name, "r", driver, overview_level=overview - 1)
            )
        yield dataset


def read_samples(dataset: Any, window: Window | None = None) -> Array:
    """Return all bands as (height, width, bands), of `window` or of the whole `dataset`."""
    shape = get_window_shape(window) if window else dataset.shape
    samples = np.empty((*shape, dataset.count), np.result_type(*dataset.dtypes))
    planes, bounds = np.moveaxis(samples, 2, 0), _convert_window(window)
    if len(set(dataset.dtypes)) == 1:
        dataset.read(out=planes, window=bounds)
    else:
        for number, plane in enumerate(planes, 1):
            plane[:] = dataset.read(number, window=bounds)
    return samples


def has_mask_band(dataset: Any) -> bool:
    from rasterio.enums import MaskFlags

    return list(dataset.mask_flag_enums[0]) == [MaskFlags.per_dataset]


def read_mask(dataset: Any, window: Window | None = None, band_number: int = 1) -> Mask:
    return dataset.read_masks(band_number, window=_convert_window(window)) > 0


def apply_dataset_metadata(raster: Raster, dataset: Any) -> Raster:
    """Add the metadata and the mask band of `dataset` to `raster`, which holds all its samples."""
    fits = dataset.shape == raster.samples.shape[:2]  # The `axes` option may change the size.
    valid = read_mask(dataset) if has_mask_band(dataset) and fits else None
    return replace(describe_dataset(raster, dataset), valid=valid)


def describe_dataset(raster: Raster, dataset: Any) -> Raster:
    """Add the metadata and the nodata value of `dataset` to `raster`."""
    metadata = replace(raster.metadata, tags=_filter_tags(dataset.tags()))
    if georeference := _read_georeference(dataset):
        spacing = compute_spacing(georeference, dataset.shape)
        metadata = replace(metadata, georeference=georeference, spacing=spacing)
    bands = tuple(
        BandMetadata(name, unit, scale, offset, _filter_tags(dataset.tags(number)))
        for number, name, unit, scale, offset in zip(
            dataset.indexes,
            dataset.descriptions,
            dataset.units,
            dataset.scales,
            dataset.offsets,
            strict=True,
        )
    )
    if len(bands) == raster.samples.shape[2] and any(band != BandMetadata() for band in bands):
        metadata = replace(metadata, bands=bands)
    nodata = dataset.nodata
    if nodata is not None and isnan(nodata) and raster.samples.dtype.kind != "f":
        nodata = None
    return replace(raster, metadata=metadata, nodata=nodata)


def _convert_window(window: Window | None) -> tuple[tuple[int, int], ...] | None:
    return tuple((span.start, span.stop) for span in window) if window else None


def _read_georeference(dataset: Any) -> Georeference | None:
    points, points_crs = dataset.gcps
    crs = points_crs if points else dataset.crs
    georeference = Georeference(
        crs.to_wkt() if crs else None,
        None if dataset.transform.is_identity else tuple(dataset.transform)[:6],
        tuple((point.row, point.col, point.x, point.y, point.z) for point in points),
        dataset.tags(ns="RPC") or None,
    )
    return None if georeference == Georeference() else georeference


def _filter_tags(tags: dict[str, str]) -> dict[str, str]:
    """Drop the items that describe the file or its statistics, which smoothing invalidates."""
    prefixes = ("STATISTICS_", "TIFFTAG_")
    return {key: value for key, value in tags.items() if not key.startswith(prefixes)}
