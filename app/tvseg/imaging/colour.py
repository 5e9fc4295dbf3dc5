"""Converting palettes, unusual bit depths, CMYK, Lab and ICC profiles to sRGB."""

from dataclasses import dataclass, replace

import numpy as np

from tvseg.core.arrays import Array, Mask
from tvseg.core.nodata import get_dtype_max
from tvseg.imaging import icc
from tvseg.imaging.raster import Raster
from tvseg.imaging.validity import compute_valid_mask

COLOUR_BAND_COUNTS = {"bands": 1, "rgb": 3, "lab": 3, "cmyk": 4}


@dataclass(frozen=True)
class ConvertedColours:
    pixels: Array

    source: str = ""
    """What `pixels` were converted from; empty if they are unchanged."""

    icc_profile: bytes | None = None
    """The profile that was not applied, and so still describes `pixels`."""


def apply_palette(indices: Array, palette: Array) -> Array:
    """Return grey or RGB pixels, with alpha if `palette` has it. An index past its end is black."""
    is_grey = (palette[:, :3] == palette[:, :1]).all()
    table = palette[:, 2:] if is_grey else palette
    table = np.pad(table, ((0, max(0, int(indices.max()) + 1 - len(table))), (0, 0)))
    return table.take(indices, axis=0)


def expand_samples(raster: Raster) -> Raster:
    """Replace palette indices by colours, and rescale 0..`max_value` to the range of the dtype."""
    samples, max_value = raster.samples, raster.max_value
    if raster.palette is not None and not raster.palette_is_lut:
        return Raster.from_interleaved(
            apply_palette(samples[..., 0], raster.palette),
            icc_profile=raster.icc_profile,
            valid=compute_valid_mask(raster),
            metadata=replace(raster.metadata, bands=()),
        )
    if samples.dtype == np.float16:
        return replace(raster, samples=samples.astype(np.float32))
    if max_value is None or raster.metadata.georeference:  # A map keeps its units.
        return raster
    dtype_max = int(get_dtype_max(samples.dtype))
    table = np.rint(np.linspace(0, dtype_max, max_value + 1)).astype(samples.dtype)
    nodata = raster.nodata and float(np.rint(raster.nodata * dtype_max / max_value))
    return replace(
        raster, samples=table.take(samples, mode="clip"), max_value=dtype_max, nodata=nodata
    )


def convert_to_srgb(pixels: Array, raster: Raster, valid: Mask | None) -> ConvertedColours:
    """Convert the colour bands of `pixels`, the samples of `raster` without alpha."""
    count = COLOUR_BAND_COUNTS[raster.colour_model]
    if raster.colour_model == "bands" and pixels.shape[2] > 1:
        return ConvertedColours(pixels)
    converted = _convert_colour_bands(pixels[..., :count], raster, valid)
    if not converted.source:
        return replace(converted, pixels=pixels)
    if pixels.shape[2] > count:
        return replace(converted, pixels=np.dstack([converted.pixels, pixels[..., count:]]))
    return converted


def _convert_colour_bands(colours: Array, raster: Raster, valid: Mask | None) -> ConvertedColours:
    model, profile = raster.colour_model, raster.icc_profile
    if model == "lab":
        return ConvertedColours(icc.convert_lab(colours), "Lab")
    if profile:
        from imagecodecs import CmsError

        try:
            if model == "rgb" and icc.is_srgb(profile):
                return ConvertedColours(colours)
            if raster.applies_profile or (
                raster.applies_profile is None and _can_apply_profile(colours, profile, valid)
            ):
                return ConvertedColours(icc.apply_profile(colours, profile), "ICC profile")
            if model != "cmyk":
                return ConvertedColours(colours, icc_profile=profile)
        except CmsError, ValueError:
            pass  # Viewers also ignore a profile that is corrupt or for other bands.
    if model == "cmyk":
        return ConvertedColours(_convert_cmyk(colours), "CMYK")
    return ConvertedColours(colours)


def _can_apply_profile(colours: Array, profile: bytes, valid: Mask | None) -> bool:
    """Return False for measurements, and for colours that sRGB would clip and so merge."""
    band_count = colours.shape[2]
    if colours.dtype != np.uint8 and (colours.dtype != np.uint16 or band_count == 1):
        return False
    return band_count != 3 or icc.is_within_srgb_gamut(colours, profile, valid)


def _convert_cmyk(cmyk: Array) -> Array:
    white = get_dtype_max(cmyk.dtype)
    rgb = (white - cmyk[..., :3]) * ((white - cmyk[..., 3:]) / np.float32(white))
    return (rgb if cmyk.dtype.kind == "f" else np.rint(rgb)).astype(cmyk.dtype)
