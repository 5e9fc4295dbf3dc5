"""A smoothed image as PNG, JPEG or TIFF. A format that would lose part of it is rejected."""

import struct
from dataclasses import replace
from typing import IO

import numpy as np
import simplejpeg
from pydantic import Field

from tvseg.core.arrays import Array
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.metadata import ImageMetadata
from tvseg.core.nodata import any_band, find_nodata, get_dtype_max
from tvseg.core.params import Params
from tvseg.core.tiled_image import TiledImage
from tvseg.core.tiles import Window
from tvseg.errors import BadOption
from tvseg.export.png import encode_png, get_colour_chunks
from tvseg.export.tiff import encode_tiff
from tvseg.export.tiled_tiff import write_tiff_pyramid

MAX_JPEG_SIDE = 65_500
MAX_ICC_SEGMENT_LENGTH = 65_000
SRGB_CHROMATICITIES = (31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)
"""The white point and the primaries, as in a cHRM chunk."""


class JpegParams(Params):
    quality: int = Field(92, ge=1, le=100, description="JPEG quality.")


def fits_png(image: DecodedImage) -> bool:
    """Return whether PNG keeps the values of `image` and their meaning, and so is the default."""
    is_calibrated = any((band.scale, band.offset) != (1, 0) for band in image.metadata.bands)
    return _has_png_samples(image) and not (image.metadata.georeference or is_calibrated)


def write_png(image: DecodedImage, _: Params) -> bytes:
    if not _has_png_samples(image):
        raise _build_format_error("PNG", _describe_samples(image), "tiff")
    samples = append_alpha(_get_displayed_pixels(image), _compute_alpha(image))
    return encode_png(samples, 8 * samples.itemsize, get_colour_chunks(image.metadata))


def write_jpeg(image: DecodedImage, params: JpegParams) -> bytes:
    lossless_format = "png" if fits_png(image) else "tiff"
    if not _has_png_samples(image) or image.pixels.dtype != np.uint8:
        raise _build_format_error("JPEG", _describe_samples(image), lossless_format)
    if (alpha := _compute_alpha(image)) is not None and alpha.min() < 255:
        raise _build_format_error("JPEG", "transparency or nodata", lossless_format)
    if max(image.shape) > MAX_JPEG_SIDE:
        raise _build_format_error("JPEG", f"a side over {MAX_JPEG_SIDE:,} pixels", lossless_format)
    pixels = np.ascontiguousarray(_get_displayed_pixels(image))
    space, subsampling = ("GRAY", "Gray") if pixels.shape[2] == 1 else ("RGB", "444")
    content = simplejpeg.encode_jpeg(pixels, params.quality, space, subsampling, fastdct=False)
    profile = _get_icc_profile(image.metadata, image.colour)
    return _insert_icc_profile(content, profile) if profile else content


def write_tiff(image: DecodedImage, _: Params) -> bytes:
    metadata = replace(image.metadata, icc_profile=_get_icc_profile(image.metadata, image.colour))
    samples = append_alpha(image.pixels, image.alpha, image.nodata)
    return encode_tiff(samples, metadata, image.nodata, image.colour, image.alpha is not None)


def stream_tiff(image: TiledImage, _: Params, file: IO[bytes]) -> None:
    """The windows of `image` must have an alpha exactly if its sample has one."""

    def read_samples(window: Window) -> Array:
        part = image.read(window)
        return append_alpha(part.pixels, part.alpha, part.nodata)

    sample = image.sample
    description = sample.metadata, sample.nodata, sample.colour, sample.alpha is not None
    write_tiff_pyramid(file, image.shape, read_samples, image.runner, *description)


def _has_png_samples(image: DecodedImage) -> bool:
    return image.pixels.dtype in (np.uint8, np.uint16) and image.pixels.shape[2] in (1, 3)


def _get_displayed_pixels(image: DecodedImage) -> Array:
    return ~image.pixels if image.metadata.white_is_zero else image.pixels


def _compute_alpha(image: DecodedImage) -> Array | None:
    """Return the alpha of an integer image for a format without nodata, which becomes 0."""
    if image.nodata is None or not (is_nodata := find_nodata(image.pixels, image.nodata)).any():
        return image.alpha
    opaque = get_dtype_max(image.pixels.dtype) if image.alpha is None else image.alpha
    return np.where(is_nodata, 0, opaque).astype(image.pixels.dtype)


def append_alpha(pixels: Array, alpha: Array | None, nodata: float | None = None) -> Array:
    if alpha is None:
        return pixels
    is_transparent = alpha == 0  # Dropping the alpha must not reveal what was transparent.
    if nodata is not None:
        is_transparent &= any_band(pixels != nodata)
    planes = [
        np.where(is_transparent, pixels.dtype.type(0), plane) for plane in np.moveaxis(pixels, 2, 0)
    ]
    return np.stack([*planes, alpha], 2)


def _get_icc_profile(metadata: ImageMetadata, colour: bool) -> bytes | None:
    """Return the profile of the pixels, or one equivalent to the gamma chunk of their PNG."""
    chunks = dict(metadata.png_chunks)
    exponent = int.from_bytes(chunks.get(b"gAMA", b"")) / 1e5
    if not exponent or chunks.keys() & {b"sRGB", b"cICP"}:
        return metadata.icc_profile
    from imagecodecs import cms_profile

    if not colour:
        return cms_profile("gray", gamma=1 / exponent)
    values = struct.unpack(">8I", chunks[b"cHRM"]) if b"cHRM" in chunks else ()
    points = np.reshape(values if values and all(values) else SRGB_CHROMATICITIES, (4, 2)) / 1e5
    white, *primaries = ([x, y, 1] for x, y in points.tolist())
    primaries = np.ravel(primaries).tolist()
    return cms_profile("rgb", whitepoint=white, primaries=primaries, gamma=1 / exponent)


def _insert_icc_profile(content: bytes, profile: bytes) -> bytes:
    """Insert APP2 segments after the JFIF segment of a JPEG."""
    starts, segments = range(0, len(profile), MAX_ICC_SEGMENT_LENGTH), []
    if len(starts) > 255:
        raise _build_format_error("JPEG", f"an ICC profile of {len(profile):,} bytes", "tiff")
    for number, start in enumerate(starts, 1):
        data = b"ICC_PROFILE\0" + bytes([number, len(starts)])
        data += profile[start : start + MAX_ICC_SEGMENT_LENGTH]
        segments.append(b"\xff\xe2" + struct.pack(">H", 2 + len(data)) + data)
    offset = 4 + int.from_bytes(content[4:6])
    return b"".join([content[:offset], *segments, content[offset:]])


def _describe_samples(image: DecodedImage) -> str:
    band_count = image.pixels.shape[2]
    return f"{band_count} band{'s' * (band_count > 1)} of {image.pixels.dtype.name}"


def _build_format_error(name: str, description: str, better_format: str) -> BadOption:
    return BadOption(
        f"{name} cannot hold {description}. Use format={better_format} to keep everything, "
        "or format=preview for an 8-bit image to display."
    )
