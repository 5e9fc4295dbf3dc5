"""Measuring a decoded image in its file's own values, channel names and units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tvseg.core.arrays import Array, Shape
from tvseg.core.decoded_image import DecodedImage, Segmentation
from tvseg.core.georeferencing import GroundScale
from tvseg.core.metadata import BandMetadata
from tvseg.measurement.intensity import Channels
from tvseg.measurement.properties import Calibration, Table, measure_regions, name_intensity_columns

MICROMETRES_PER_UNIT = {
    "nanometer": 1e-3,
    "micrometer": 1,
    "millimeter": 1e3,
    "centimeter": 1e4,
    "inch": 25_400,
    "meter": 1e6,
}


@dataclass(frozen=True)
class Measurements:
    image: DecodedImage
    table: Table
    is_volume: bool = False
    warnings: tuple[str, ...] = ()


def measure_all_bands(result: Segmentation) -> Table:
    """Measure every band of the file, whichever were selected for segmentation."""
    channels, calibration = get_all_channels(result.image), get_calibration(result.image)
    return measure_regions(result.labels, result.count, channels, calibration)


def select_band_means(image: DecodedImage, table: Table) -> list[Array]:
    """Return the means of the selected bands, from the table of `measure_all_bands`."""
    names = name_intensity_columns("mean", get_all_channels(image))
    return [table[names[band - 1]] for band in image.numbered_bands]


def get_all_channels(image: DecodedImage) -> Channels:
    pixels = image.pixels if image.source_pixels is None else image.source_pixels
    return _build_channels(pixels, image.source_bands, image.nodata)


def get_selected_channels(image: DecodedImage) -> Channels:
    """Channels without distinct names are identified by their index in the file."""
    channels = _build_channels(image.measured_pixels, image.metadata.bands, image.nodata)
    if image.band_numbers and not channels.has_names:
        return replace(channels, names=[str(number - 1) for number in image.band_numbers])
    return channels


def get_calibration(
    image: DecodedImage, is_volume: bool = False, shape: Shape | None = None
) -> Calibration | None:
    """Return the (y, x) or (z, y, x) spacing: in metres on a map, or in micrometres if possible.

    `shape` is that of the whole raster, if `image` is only a sample of it.
    """
    if (spacing := image.metadata.spacing) is None or (is_volume and not spacing.z):
        return None
    sizes = (spacing.z, spacing.y, spacing.x) if is_volume and spacing.z else (spacing.y, spacing.x)
    if (georeference := image.metadata.georeference) and spacing.unit == "meter":
        if not spacing.varies:
            return Calibration(sizes, "m")
        return Calibration(
            sizes, "m", GroundScale.from_georeference(georeference, shape or image.shape)
        )
    if factor := MICROMETRES_PER_UNIT.get(spacing.unit):
        return Calibration(tuple(size * factor for size in sizes), "um")
    return Calibration(sizes, re.sub(r"\W", "", spacing.unit) or "unit")


def _build_channels(pixels: Array, bands: Sequence[BandMetadata], nodata: float | None) -> Channels:
    # In 8-bit images, a pixel is nodata only if all its bands are, and then it is masked.
    channels = Channels(pixels, nodata=nodata if pixels.itemsize > 1 else None)
    if not bands:
        return channels
    scale, offset = np.array([(band.scale, band.offset) for band in bands]).T
    # Spreadsheets in many locales split a line at semicolons and tabs, whatever the quoting.
    names = [re.sub(r"[\s;,]+", " ", band.name or "").strip() for band in bands]
    return replace(channels, names=names, scale=scale, offset=offset)
