"""ICC profiles, applied by Little CMS or, for 8-bit matrix profiles, by lookup tables."""

from collections import deque
from functools import cache
from hashlib import sha256
from typing import Literal

import numpy as np

from tvseg.core.arrays import Array, Floats, Mask
from tvseg.core.jit import kernel
from tvseg.core.nodata import get_dtype_max
from tvseg.core.threads import map_row_blocks
from tvseg.imaging.scaling import sample_coordinates

ProfileName = Literal["srgb", "lab4", "linear"]

PERCEPTUAL_INTENT, NO_OPTIMISATION = 0, 0x100
LINEAR_STEPS = 1 << 14

GAMUT_SAMPLE_COUNT = 4096
GAMUT_TOLERANCE = 0.05
"""A colour is out of gamut if clipping changes it by this fraction of its brightest band."""

MAX_CLIPPED_FRACTION = 0.001

_PROBE_LEVELS = np.array([0, 10, 50, 128, 200, 255], np.uint8)
_PROBE_COLOURS = np.stack(np.meshgrid(*[_PROBE_LEVELS] * 3), -1).reshape(1, -1, 3)

_srgb_digests: deque[bytes] = deque(maxlen=32)
"""A cache for `is_srgb`, which otherwise takes as long as decoding a small JPEG."""


def is_srgb(profile: bytes) -> bool:
    """Return whether the RGB `profile` converts colours to themselves."""
    if (digest := sha256(profile).digest()) in _srgb_digests:
        return True
    if is_identity := _are_close(_convert_probe(profile), _PROBE_COLOURS):
        _srgb_digests.append(digest)
    return is_identity


def is_within_srgb_gamut(rgb: Array, profile: bytes, valid: Mask | None) -> bool:
    """Return whether sRGB holds nearly all the valid colours of (height, width, 3) `rgb`."""
    sample = rgb[sample_coordinates(rgb.shape[:2], valid, GAMUT_SAMPLE_COUNT)]
    if not len(sample):
        return True
    linear = _convert_to_linear(sample[None] / get_dtype_max(rgb.dtype), profile)[0]
    error = np.abs(linear - linear.clip(0, 1)).max(axis=1)
    is_clipped = error > GAMUT_TOLERANCE * linear.max(axis=1) + 1 / LINEAR_STEPS
    return bool(is_clipped.mean() <= MAX_CLIPPED_FRACTION)


def apply_profile(colours: Array, profile: bytes) -> Array:
    """Convert (height, width, bands) grey, RGB or CMYK from `profile` to sRGB. Grey stays grey."""
    if colours.shape[2] == 4:
        return _transform(colours, profile, "cmyk")
    if colours.shape[2] == 1:
        ramp = np.arange(256, dtype=np.uint8)[None]
        return _transform(ramp, profile, "gray", flags=NO_OPTIMISATION)[0, :, 1][colours]
    if colours.dtype == np.uint8:
        tables = _compute_primary_tables(profile)
        if _are_close(_convert_probe(profile), _apply_tables(_PROBE_COLOURS, tables)):
            return _apply_tables(np.ascontiguousarray(colours), tables)
    return _transform(colours, profile, "rgb")


def convert_lab(lab: Array) -> Array:
    """Convert (height, width, 3) unsigned integers in ICC's Lab encoding to sRGB."""
    return _transform(lab, _get_built_in_profile("lab4"), "lab")


def _convert_probe(profile: bytes) -> Array:
    return _transform(_PROBE_COLOURS, profile, "rgb", flags=NO_OPTIMISATION)


def _convert_to_linear(rgb: Array, profile: bytes) -> Floats:
    """Convert values in 0..1 to linear sRGB, without clipping."""
    linear = _transform(rgb.astype(np.float32), profile, "rgb", "linear", NO_OPTIMISATION)
    return np.nan_to_num(linear).clip(-4, 4)


def _are_close(first: Array, second: Array) -> bool:
    return bool(np.abs(first.astype(int) - second).max() <= 1)


def _transform(
    colours: Array, profile: bytes, space: str, target: ProfileName = "srgb", flags: int = 0
) -> Array:
    from imagecodecs import cms_transform

    return cms_transform(
        np.ascontiguousarray(colours),
        profile,
        _get_built_in_profile(target),
        colorspace=space,
        outcolorspace="rgb",
        intent=PERCEPTUAL_INTENT,
        flags=flags,
    )


@cache
def _get_built_in_profile(name: ProfileName) -> bytes:
    from imagecodecs import cms_profile

    if name != "linear":
        return cms_profile(name)
    primaries = (0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1)
    return cms_profile("rgb", whitepoint=(0.3127, 0.329, 1), primaries=primaries, gamma=1.0)


def _compute_primary_tables(profile: bytes) -> Array:
    """Return (3, 256, 3) int32: the linear sRGB of each level of each primary, in fixed point.

    In a matrix profile, as of a phone or a screen, the primaries add up. So three lookups convert
    a pixel, several times faster than Little CMS, which would take longer than the decoder.
    """
    ramps = np.linspace(0, 1, 256)[None, :, None] * np.eye(3)[:, None, :]
    return np.rint(_convert_to_linear(ramps, profile) * np.float32(LINEAR_STEPS)).astype(np.int32)


@cache
def _get_gamma_table() -> Array:
    linear = np.linspace(0, 1, LINEAR_STEPS + 1)
    encoded = np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
    return np.rint(255 * encoded).astype(np.uint8)


def _apply_tables(rgb: Array, tables: Array) -> Array:
    result, gamma_table = np.empty_like(rgb), _get_gamma_table()

    def convert_rows(start: int, stop: int) -> None:
        source, target = rgb[start:stop].ravel(), result[start:stop].ravel()
        _sum_primaries(source, tables.ravel(), gamma_table, target)

    map_row_blocks(convert_rows, *rgb.shape[:2])
    return result


@kernel
def _sum_primaries(source: Array, tables: Array, gamma_table: Array, target: Array) -> None:
    index = np.uint64  # An unsigned index needs no check for a negative value.
    for pixel in range(len(source) // 3):
        red = 3 * source[index(3 * pixel)]
        green = 3 * (256 + source[index(3 * pixel + 1)])
        blue = 3 * (512 + source[index(3 * pixel + 2)])
        for band in range(3):
            linear = tables[index(red + band)] + tables[index(green + band)]
            linear += tables[index(blue + band)]
            target[index(3 * pixel + band)] = gamma_table[index(min(max(linear, 0), LINEAR_STEPS))]
