"""The structure of a TIFF, from tifffile: which directories form a page, a stack or a pyramid."""

import re
import weakref
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any

from tvseg.core.metadata import BandMetadata, ImageMetadata, PixelSpacing
from tvseg.errors import UnsupportedFormat
from tvseg.imaging.raster import Content, read_prefix
from tvseg.imaging.readers.axes import MAX_OBVIOUS_BANDS, Layout, build_ambiguity_error
from tvseg.imaging.sizes import MAX_PAGES, check_page

UNDESCRIBED_KINDS = ("generic", "uniform")
SLIDE_KINDS = ("svs", "ndpi", "scn", "bif", "philips", "qpi")
ASSOCIATED_IMAGE_NAMES = ("Thumbnail", "Label", "Macro", "Overview", "label image", "macro image")
"""The images that a slide scanner stores beside the slide."""

SECONDS_PER_UNIT = {
    "microsecond": 1e-6,
    "millisecond": 1e-3,
    "second": 1,
    "minute": 60,
    "hour": 3600,
}
IMAGEJ_LINEAR_CALIBRATION = 0
PLACEHOLDER_SPACINGS = ((1e6, "micrometer"), (0.0138889, "inch"))
"""A resolution of 1 without a unit, as tifffile reports it for some scanners, and 72 dpi."""


def list_series(content: Content, axes: str | None) -> list[Any]:
    """Return the `TiffPageSeries` that hold pages, without thumbnails, masks and overviews."""
    file = _open_file(content)
    first = file.pages.first
    check_page(1, len(file.pages))
    if (
        first.is_dng
        or read_prefix(content, 10)[8:] == b"CR"
        or (first.is_reduced and first.subifds)
    ):
        raise UnsupportedFormat("The file is a camera's raw file. Develop it to TIFF or JPEG.")
    if not _has_usable_series(file) or (file.series[0].kind in UNDESCRIBED_KINDS and not axes):
        return _list_directories(file)
    return [
        series
        for series in file.series
        if not (series.keyframe.is_reduced or series.keyframe.is_mask)
        and (series.kind == "shaped" or series.name not in ASSOCIATED_IMAGE_NAMES)
    ] or [file.series[0]]


def get_layout(series: Any, axes: str | None) -> Layout:
    """Return the axes of `series`, or the `axes` option if it is given."""
    if axes:
        return Layout.from_option(series.shape, axes)
    sizes = [size for size in series.shape if size > 1]
    # Given (height, width, bands) alone, tifffile saves each row as a directory, with axes QYX.
    if "Q" in series.axes and "S" not in series.axes and len(sizes) == 3:
        if sizes[2] <= MAX_OBVIOUS_BANDS < min(sizes[:2]):
            return Layout.from_option(series.shape, "YXC")
        if sizes[2] < min(sizes[:2]):
            raise build_ambiguity_error(series.shape)
    return Layout(series.shape, series.axes)


def read_series_metadata(series: Any, layout: Layout) -> ImageMetadata:
    """Return the metadata of a full-resolution `series`, for its level with `layout`."""
    band_count = layout.page_shape[2]
    names = [str(name) for name in series.coords.get("C", ()) if isinstance(name, str)]
    if len(names) != band_count or names[0].startswith("Channel:"):  # OME's default identifier.
        names = []
    calibration: dict[str, Any] = {}
    if series.parent.is_imagej:
        notes = series.parent.imagej_metadata
        if notes.get("cf") == IMAGEJ_LINEAR_CALIBRATION:
            unit = str(notes.get("vunit", "Gray Value"))
            calibration = {
                "unit": None if unit == "Gray Value" else unit,
                "scale": float(notes.get("c1", 1)),
                "offset": float(notes.get("c0", 0)),
            }
    interval = float(f"{series.coord_scales.get('T', 0):.6g}")
    bands = [BandMetadata(name or None, **calibration) for name in names or [""] * band_count]
    return ImageMetadata(
        spacing=_read_spacing(series, layout),
        bands=tuple(bands) if names or calibration else (),
        is_slide=series.kind in SLIDE_KINDS or (series.kind == "ome" and series.is_pyramidal),
        page_axes=layout.page_axes,
        axes=layout.axes,
        frame_interval=interval * SECONDS_PER_UNIT.get(series.coord_units.get("T"), 0) or None,
    )


def _open_file(content: Content) -> Any:
    """Open a TIFF without the parsers that look for other files of a data set."""
    from tifffile import TiffFile

    options: dict[str, Any] = {"_multifile": False, "is_mmstack": False, "is_ndtiff": False}
    options["is_geotiff"] = False  # GDAL reads those tags, and the tables take 50 ms to import.
    stream = content.open("rb") if isinstance(content, Path) else BytesIO(content)
    try:
        file = TiffFile(stream, **options)
    except BaseException:
        stream.close()
        raise
    xml = file.ome_metadata
    if xml and len(set(re.findall(r'<UUID [^>]*FileName="([^"]*)', xml))) == 1:
        # The OME-XML refers to this file by its original name, which an upload does not have.
        xml = re.sub(r"<UUID [^>]*(/>|>[^<]*</UUID>)", "", xml)
        stream.seek(0)
        file = TiffFile(stream, omexml=xml, **options)
    weakref.finalize(file, stream.close)  # The page's decoders read from it later.
    file.filehandle.set_lock(True)
    return file


def _has_usable_series(file: Any) -> bool:
    """Return False if the description is corrupt, or declares more than the file can hold."""
    try:
        return _count_declared_planes(file) <= MAX_PAGES and all(
            series.size <= _get_capacity(series) for series in file.series
        )
    except ValueError, TypeError, LookupError, ArithmeticError, RuntimeError:
        return False


def _count_declared_planes(file: Any) -> int:
    """Return a bound on the planes in the description, for each of which tifffile allocates."""
    description = file.pages.first.description
    if file.is_ome:
        sizes = r"Size[ZCT]\s*=\s*[\"']\D*(\d+)"
        images = re.split(r"<(?:\w+:)?Pixels\b", description)[1:]
        counts = re.findall(r"(?:PlaneCount|NumPlanes)\s*=\s*[\"']\D*(\d+)", description)
        declared = sum(prod(map(int, re.findall(sizes, image))) for image in images)
        return max(declared, sum(map(int, counts)))
    if file.is_imagej:
        return prod(
            int(file.imagej_metadata.get(key, 1)) for key in ("frames", "slices", "channels")
        )
    return 1


def _get_capacity(series: Any) -> int:
    """Return how many values the directories of `series` can hold."""
    if series.dataoffset is not None:  # Stacks may have one directory, and contiguous planes.
        return (series.parent.filehandle.size - series.dataoffset) // series.dtype.itemsize
    return MAX_PAGES * series.keyframe.size


def _list_directories(file: Any) -> list[Any]:
    """Return a series for each directory, in file order, with its overviews as levels."""
    from tifffile import TiffPageSeries

    pages: list[Any] = []
    for frame in file.pages:
        directory = frame.aspage()
        for each in directory, *(directory.pages or ()):
            if each.is_mask:
                continue
            series = TiffPageSeries([each.aspage()])
            if pages and (each.is_reduced or each is not directory):
                pages[-1].levels.append(series)
            elif not each.is_reduced:
                pages.append(series)
    return pages or [TiffPageSeries([file.pages.first])]


def _read_spacing(series: Any, layout: Layout) -> PixelSpacing | None:
    scales, units = series.coord_scales, series.coord_units
    unit = units.get("X", "pixel")
    if unit == "pixel" or units.get("Y") != unit or not {"X", "Y"} <= scales.keys():
        return None
    # tifffile derives the spacing from float32 coordinates, so only six digits are significant.
    x, y, z = (float(f"{scales.get(axis, 0):.6g}") for axis in "XYZ")
    if (x, unit) in PLACEHOLDER_SPACINGS or not (0 < x < 1e9 and 0 < y < 1e9):
        return None
    if series.kind == "imagej" and "Z" in series.axes and not z:  # It omits a spacing of 1 unit.
        z, units = float(f"{x * series.keyframe.get_resolution()[0]:.5g}"), units | {"Z": unit}
    if layout.shape != series.shape:
        height, width, _ = layout.page_shape
        x, y = x * series.sizes["X"] / width, y * series.sizes["Y"] / height
    return PixelSpacing(x, y, unit, z if z and units.get("Z") == unit else None)
