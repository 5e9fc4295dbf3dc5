"""Masks of the valid pixels. None stands for a mask in which every pixel is valid."""

from functools import reduce

import numpy as np

from tvseg.core.arrays import Array, Mask
from tvseg.core.nodata import any_band, find_nodata
from tvseg.imaging.raster import Raster


def compute_valid_mask(raster: Raster) -> Mask | None:
    """Return the pixels that are finite and neither transparent, nodata nor in the mask band."""
    samples, palette, valid = raster.samples, raster.palette, raster.valid
    if raster.alpha_index is not None:
        valid = intersect_masks(valid, samples[..., raster.alpha_index] > 0)
        samples = np.delete(samples, raster.alpha_index, 2)
    if palette is not None and palette.shape[1] == 4:
        is_visible = np.append(palette[:, 3] > 0, False)
        valid = intersect_masks(valid, is_visible.take(samples[..., 0], mode="clip"))
    return intersect_masks(valid, find_valid_values(samples, raster.nodata))


def find_valid_values(pixels: Array, nodata: float | None) -> Mask | None:
    """Return where (height, width, bands) `pixels` are finite and not `nodata`."""
    valid = None if nodata is None else ~find_nodata(pixels, nodata)
    if pixels.dtype.kind == "f" and not (is_finite := np.isfinite(pixels)).all():
        return intersect_masks(valid, ~any_band(~is_finite))
    return intersect_masks(valid)


def intersect_masks(*masks: Mask | None) -> Mask | None:
    """Return the pixels that are valid in all of `masks`."""
    arrays = [mask for mask in masks if mask is not None]
    if not arrays:
        return None
    valid = reduce(np.logical_and, arrays)
    return None if valid.all() else np.ascontiguousarray(valid)
