"""Deciding which pixels a mask file selects: those that are neither background nor transparent."""

from functools import reduce

import numpy as np

from tvseg.core.arrays import Array, Mask
from tvseg.core.nodata import any_band
from tvseg.imaging.colour import apply_palette
from tvseg.imaging.conversion import convert_raster
from tvseg.imaging.raster import Raster
from tvseg.imaging.validity import compute_valid_mask

FAINT_FRACTION = 1 / 8
"""Values up to this fraction of the maximum may be noise on a black background."""

MIN_NOISE_CHANGE_RATE = 0.25
"""Noise differs between adjacent pixels at least this often; small labels do not."""


def decode_mask(raster: Raster) -> Mask:
    """Return (height, width) flags from the stored values, whatever lookup table displays them."""
    valid = compute_valid_mask(raster)
    has_palette = raster.palette is not None and not raster.palette_is_lut
    if raster.palette is not None and has_palette:
        indices = raster.samples[..., 0]
        values = apply_palette(indices, raster.palette[:, [0, 1, 2, 2]])[..., :-1]
        if valid is None and _is_index_zero_background(indices, ~any_band(values != 0)):
            return indices != 0
    elif raster.colour_model in ("cmyk", "lab"):
        values = convert_raster(raster).pixels
    elif raster.alpha_index is not None:
        values = np.delete(raster.samples, raster.alpha_index, 2)
    else:
        values = raster.samples
    if valid is None:
        return _find_foreground(values, raster.lossy)
    if raster.alpha_index is None and not has_palette:
        return _find_foreground(np.where(valid[..., None], values, 0), raster.lossy)
    is_painted = valid & any_band(values != 0)
    return is_painted if is_painted.any() and not raster.lossy else valid  # Black paint counts.


def _is_index_zero_background(indices: Array, is_black: Mask) -> bool:
    """A palette's background is index 0 or the colour black: the one more common on the border."""
    if indices.min() > 0 or indices.max() == 0:
        return False
    if is_black.all() or not is_black.any():
        return True
    return _count_on_border(indices == 0) > _count_on_border(is_black)


def _count_on_border(flags: Mask) -> int:
    return int(flags[[0, -1]].sum() + flags[:, [0, -1]].sum())


def _find_foreground(values: Array, lossy: bool) -> Mask:
    """Return the non-zero pixels or, if the background is noisy, those over half the foreground."""
    is_nonzero = any_band(values != 0)
    brightness = reduce(np.maximum, np.moveaxis(values, 2, 0))
    peak = brightness.max().item()
    if peak <= 0 or not (lossy or _has_noisy_background(brightness, is_nonzero, peak)):
        return is_nonzero
    return brightness > np.median(brightness[brightness > peak / 4]) / 2


def _has_noisy_background(brightness: Array, is_nonzero: Mask, peak: float) -> bool:
    """Tell a nearly black background from small labels, and from an anti-aliased boundary."""
    is_faint = is_nonzero & (brightness <= FAINT_FRACTION * peak)
    faint_count = np.count_nonzero(is_faint)
    if not faint_count:
        return False
    intermediate_count = np.count_nonzero(is_nonzero & (brightness <= peak / 2)) - faint_count
    if faint_count < 2 * intermediate_count:
        return False
    change_count = np.count_nonzero(is_faint[:, 1:] & (brightness[:, 1:] != brightness[:, :-1]))
    return bool(is_nonzero.all() or change_count > MIN_NOISE_CHANGE_RATE * faint_count)
