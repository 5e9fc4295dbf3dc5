"""A deflated TIFF, with the georeference, pixel spacing and band metadata of the image."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
from isal import isal_zlib

from tvseg.core.arrays import Array
from tvseg.core.gdal import open_dataset
from tvseg.core.metadata import BandMetadata, Georeference, ImageMetadata, PixelSpacing
from tvseg.export.png import DEFLATE_LEVEL

ASCII, GDAL_NODATA = 2, 42113
GDAL_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42112, 50844)
"""Those of GeoTIFF, GDAL's metadata, and RPCs."""

STRIP_BYTES = 1 << 18

TiffTag = tuple[int, int, int, Any]
"""(code, type, count, value)."""


def encode_tiff(
    samples: Array,
    metadata: ImageMetadata | None = None,
    nodata: float | None = None,
    colour: bool = False,
    alpha: bool = False,
) -> bytes:
    """Encode (height, width, samples). If `colour`, three are RGB. If `alpha`, the last is."""
    return encode_tiff_pages([samples], metadata or ImageMetadata(), nodata, colour, alpha)


def encode_tiff_pages(
    pages: Sequence[Array] | Array,
    metadata: ImageMetadata,
    nodata: float | None,
    colour: bool,
    alpha: bool,
    descriptions: tuple[str, str] | None = None,
) -> bytes:
    """Encode each of `pages` as a directory. The first gets the ASCII `descriptions`, in order."""
    from tifffile import TiffWriter

    samples = pages[0]
    sample_count = samples.shape[2]
    step, file = max(1, STRIP_BYTES // samples[0].nbytes), BytesIO()
    strips = (
        np.ascontiguousarray(page[start : start + step])
        for page in pages
        for start in range(0, len(samples), step)
    )
    options = build_directory_options(metadata, sample_count, nodata, colour, alpha)
    if descriptions:
        options["description"] = descriptions[0]
    # tifffile writes a second description only for its own `metadata`, which drops a width of 1.
    second_description = descriptions[1] if descriptions and samples.shape[1] > 1 else None
    with TiffWriter(file) as writer:
        writer.write(
            (isal_zlib.compress(strip.data, DEFLATE_LEVEL) for strip in strips),
            shape=(len(pages), *(samples.shape if sample_count > 1 else samples.shape[:2])),
            dtype=samples.dtype,
            rowsperstrip=step,
            metadata={} if second_description else None,
            **options,
        )
        if second_description:
            writer.overwrite_description(second_description)
    return file.getvalue()


def build_directory_options(
    metadata: ImageMetadata,
    sample_count: int,
    nodata: float | None,
    colour: bool = False,
    alpha: bool = False,
) -> dict[str, Any]:
    """Return the arguments of `TiffWriter.write` that describe deflated samples."""
    tags = _build_gdal_tags(metadata, sample_count)
    if nodata is not None:
        tags.append((GDAL_NODATA, ASCII, 0, f"{nodata:.17g}"))
    extra_samples = ["unspecified"] * (sample_count - (3 if colour else 1) - alpha)
    return _build_resolution_options(None if metadata.georeference else metadata.spacing) | {
        "photometric": "rgb"
        if colour
        else "miniswhite"
        if metadata.white_is_zero
        else "minisblack",
        "planarconfig": "contig" if sample_count > 1 else None,
        "extrasamples": [*extra_samples, *["unassalpha"] * alpha],
        "compression": "adobe_deflate",
        "extratags": [(*tag, False) for tag in tags],
        "iccprofile": metadata.icc_profile,
        "software": "tvseg",
    }


def _build_resolution_options(spacing: PixelSpacing | None) -> dict[str, Any]:
    if spacing is None:
        return {}
    options: dict[str, Any] = {"resolution": (1 / spacing.x, 1 / spacing.y)}
    if spacing.unit in ("inch", "centimeter"):
        return options | {"resolutionunit": spacing.unit}
    # TIFF defines no other unit. ImageJ, QuPath and tifffile read it from this description.
    unit = "um" if spacing.unit == "micrometer" else spacing.unit.encode("unicode_escape").decode()
    return options | {"resolutionunit": "none", "description": f"ImageJ=1.11a\nunit={unit}\n"}


def _build_gdal_tags(metadata: ImageMetadata, sample_count: int) -> list[TiffTag]:
    """Have GDAL write `metadata` to a TIFF of one pixel, and return its tags.

    GDAL could write the pixels too, but its deflate is several times slower than ISA-L's.
    """
    if not (metadata.georeference or metadata.bands or metadata.tags):
        return []
    import rasterio
    from tifffile import TiffFile

    bands = [*metadata.bands, *[BandMetadata()] * (sample_count - len(metadata.bands))]
    options = _build_creation_options(metadata.georeference or Georeference())
    options |= {"width": 1, "height": 1, "count": sample_count, "dtype": "uint16"}
    with rasterio.Env(), rasterio.MemoryFile() as file:
        with open_dataset(file.name, "w", "GTiff", **options) as dataset:
            _update_tags(dataset, 0, metadata.tags)
            if metadata.bands:
                dataset.descriptions = [band.name or "" for band in bands]
                dataset.units = [band.unit or "" for band in bands]
                dataset.scales = [band.scale for band in bands]
                dataset.offsets = [band.offset for band in bands]
            for number, band in enumerate(bands, 1):
                _update_tags(dataset, number, band.tags)
        content = file.read()
    tags = TiffFile(BytesIO(content)).pages.first.tags
    return [_copy_tag(tags[code], content) for code in GDAL_TAGS if code in tags]


def _build_creation_options(georeference: Georeference) -> dict[str, Any]:
    from rasterio import CRS, Affine
    from rasterio.control import GroundControlPoint

    options: dict[str, Any] = {"rpcs": georeference.rpcs}
    if georeference.crs or georeference.gcps:
        options["crs"] = CRS.from_wkt(georeference.crs) if georeference.crs else CRS()
    if georeference.transform:
        options["transform"] = Affine(*georeference.transform)
    elif georeference.gcps:
        options["gcps"] = [GroundControlPoint(*point) for point in georeference.gcps]
    return options


def _update_tags(dataset: Any, band_number: int, tags: dict[str, str]) -> None:
    """rasterio takes tags as keywords, so a file's tags must not replace its own parameters."""
    dataset.update_tags(
        band_number, **{key: tags[key] for key in tags if key not in ("bidx", "ns")}
    )


def _copy_tag(tag: Any, content: bytes) -> TiffTag:
    if tag.dtype == ASCII:  # GeoKeys hold offsets into this text, so it must keep every byte.
        return tag.code, ASCII, tag.count, content[tag.valueoffset : tag.valueoffset + tag.count]
    return tag.code, int(tag.dtype), tag.count, np.ravel(tag.value).tolist()
