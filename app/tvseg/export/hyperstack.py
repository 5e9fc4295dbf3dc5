"""A stack as a TIFF with its axes and calibration.

Like Micro-Manager's files, it has two descriptions. Bio-Formats, QuPath and tifffile read the
first, which is OME-XML. ImageJ reads the last, which is its own.
"""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any
from uuid import UUID

import numpy as np

from tvseg.core.arrays import Array
from tvseg.core.metadata import ImageMetadata
from tvseg.export.tiff import encode_tiff_pages

IMAGEJ_AXES = "TZCYXS"
OME_DTYPES = ("uint8", "uint16", "uint32", "int8", "int16", "int32", "float32", "float64")

UNIT_SYMBOLS = {
    "nanometer": "nm",
    "micrometer": "µm",
    "millimeter": "mm",
    "centimeter": "cm",
    "meter": "m",
    "inch": "in",
}
"""OME's symbols for tifffile's names. Any other unit is written only for ImageJ."""


def encode_hyperstack(
    pages: Sequence[Array] | Array,
    metadata: ImageMetadata,
    nodata: float | None = None,
    colour: bool = False,
    alpha: bool = False,
) -> bytes:
    """Encode one (height, width, samples) array for each index of `metadata.page_axes`.

    The other arguments are those of `encode_tiff`.
    """
    (height, width, sample_count), dtype = pages[0].shape, pages[0].dtype
    if metadata.georeference:  # GDAL has no hyperstacks: each page is a subdataset.
        return encode_tiff_pages(pages, metadata, nodata, colour, alpha)
    sizes, names = list(metadata.page_axes.items()), [band.name for band in metadata.bands]
    has_channel_axis = "C" in metadata.axes or not colour
    if sample_count > 1 and has_channel_axis and not alpha and "S" not in metadata.axes:
        # Each channel is a directory, at the position that it has among the file's axes.
        position = len(sizes)
        if "C" in metadata.axes and metadata.page_axes.keys() <= set(metadata.axes):
            position = sum(axis in metadata.page_axes for axis in metadata.axes.split("C")[0])
        order = np.arange(len(pages) * sample_count).reshape(*metadata.page_axes.values(), -1)
        pairs = (divmod(index, sample_count) for index in np.moveaxis(order, -1, position).flat)
        pages = [pages[page][..., band, None] for page, band in pairs]
        sizes.insert(position, ("C", sample_count))
        sample_count, colour = 1, False
    sizes += [("Y", height), ("X", width)] + [("S", sample_count)] * (sample_count > 1)
    axes, shape = "".join(axis for axis, _ in sizes), [size for _, size in sizes]
    stored_shape = len(pages), 1, 1, height, width, sample_count
    descriptions = (
        _describe_for_ome(metadata, axes, shape, stored_shape, dtype, names),
        _describe_for_imagej(metadata, axes, shape, colour),
    )
    metadata = replace(metadata, bands=(), tags={})
    return encode_tiff_pages(pages, metadata, nodata, colour, alpha, descriptions)


def _describe_for_ome(
    metadata: ImageMetadata,
    axes: str,
    shape: list[int],
    stored_shape: Any,
    dtype: np.dtype,
    names: list[str | None],
) -> str:
    """Return OME-XML; or tifffile's JSON, for a dtype or axes that OME's model does not have."""
    from tifffile import OmeXml

    if dtype.name not in OME_DTYPES or not set(axes) <= set(IMAGEJ_AXES):
        axes = "".join(axis if axis.isalpha() else "Q" for axis in axes)
        return f'{{"shape": {shape}, "axes": "{axes}"}}'
    attributes: dict[str, Any] = {}
    if (spacing := metadata.spacing) and (symbol := UNIT_SYMBOLS.get(spacing.unit)):
        for axis, size in zip("XYZ", (spacing.x, spacing.y, spacing.z), strict=True):
            if size:
                attributes |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": symbol}
    if metadata.frame_interval:
        attributes |= {"TimeIncrement": metadata.frame_interval, "TimeIncrementUnit": "s"}
    if names and all(names) and "S" not in axes:
        attributes["Channel"] = {"Name": names}
    # tifffile's default UUID would reveal the host's MAC address, and differ between runs.
    uuid = UUID(bytes=sha256(repr((axes, shape, attributes)).encode()).digest()[:16], version=8)
    xml = OmeXml(Creator="tvseg", UUID=str(uuid))
    xml.addimage(dtype, shape, stored_shape, axes=axes, **attributes)
    return xml.tostring(declaration=True).encode("ascii", "xmlcharrefreplace").decode()


def _describe_for_imagej(metadata: ImageMetadata, axes: str, shape: list[int], colour: bool) -> str:
    from tifffile import imagej_description

    entries: dict[str, Any] = {"finterval": metadata.frame_interval}
    if spacing := metadata.spacing:
        unit = "um" if spacing.unit == "micrometer" else spacing.unit
        entries |= {"unit": unit, "spacing": spacing.z}
    if len(calibrations := {(band.offset, band.scale, band.unit) for band in metadata.bands}) == 1:
        offset, scale, value_unit = calibrations.pop()
        if (offset, scale) != (0, 1):
            entries |= {"cf": 0, "c0": offset, "c1": scale, "vunit": value_unit or "Gray Value"}
    entries = {key: value for key, value in entries.items() if value is not None}
    is_ordered = axes == "".join(axis for axis in IMAGEJ_AXES if axis in axes)
    if is_ordered and (colour and shape[-1] <= 4 if "S" in axes else True):
        return imagej_description(shape, axes, rgb=colour, **entries)
    # ImageJ's hyperstacks have one axis order. It opens any other as a calibrated sequence.
    plane_count = int(np.prod(shape[: axes.index("Y")]))
    return imagej_description((plane_count, 1, 1), "ZYX", rgb=False, hyperstack=False, **entries)
