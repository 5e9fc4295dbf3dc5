"""8-bit PNGs for display, in which masked pixels are transparent and black."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from tvseg.core.arrays import Array, Labels, Mask
from tvseg.core.decoded_image import DecodedImage, Segmentation
from tvseg.core.labels import map_labels
from tvseg.core.metadata import Chunk
from tvseg.core.nodata import get_dtype_max
from tvseg.core.params import Params
from tvseg.core.runs import Runs
from tvseg.export.png import encode_png, get_colour_chunks
from tvseg.measurement.intensity import Channels, compute_intensities

BOUNDARY_COLOUR = (255, 230, 0)
IMAGE_SIDE_PER_LINE_WIDTH = 1200
GOLDEN_RATIO_CONJUGATE = (5**0.5 - 1) / 2


def write_preview(image: DecodedImage, _: Params) -> bytes:
    return _encode_with_alpha(
        _convert_for_display(image), _compute_alpha(image), _get_chunks(image)
    )


def write_overlay(result: Segmentation, _: Params) -> bytes:
    pixels = _convert_for_display(result.image)
    pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.shape[2] == 1 else pixels.copy()
    pixels.reshape(-1, 3)[np.flatnonzero(_draw_boundaries(result.labels))] = BOUNDARY_COLOUR
    return _encode_with_alpha(pixels, _compute_alpha(result.image), _get_chunks(result.image))


def write_color(result: Segmentation, _: Params) -> bytes:
    return _encode_filled_regions(
        result.labels,
        generate_region_colours(result.count),
        _compute_alpha(replace(result.image, alpha=None)),
    )


def write_mean(result: Segmentation, _: Params) -> bytes:
    colours = compute_mean_colours(result, Runs.from_labels(result.labels))
    return _encode_filled_regions(
        result.labels, colours, _compute_alpha(result.image), _get_chunks(result.image)
    )


def generate_region_colours(region_count: int) -> Array:
    """Return (region_count + 1, 3) uint8 RGB, in which consecutive labels have distant hues."""
    labels = np.arange(region_count + 1)
    hue = 360 * (labels * GOLDEN_RATIO_CONJUGATE % 1)
    hsv = np.dstack([hue, 0.45 + 0.2 * (labels % 3), 1 - 0.12 * (labels % 4)])
    rgb = cv2.cvtColor(hsv.astype(np.float32), cv2.COLOR_HSV2RGB)
    return np.rint(255 * rgb[0]).astype(np.uint8)


def compute_mean_colours(result: Segmentation, runs: Runs) -> Array:
    """Return (regions + 1, 1 or 3) uint8: the display colour of each label's mean."""
    image = result.image
    means = compute_intensities(runs, result.count, Channels(image.pixels[..., :3])).mean
    means = np.nan_to_num(np.pad(means, ((1, 0), (0, 0))))
    if image.scaling is None:
        means = np.rint(means).astype(np.uint8)
    return _convert_for_display(replace(image, pixels=means[None]))[0]


def _convert_for_display(image: DecodedImage) -> Array:
    """Return (height, width, 1 or 3) uint8: the first three bands, or two as magenta and green."""
    pixels = image.pixels[..., :3]
    if image.scaling is not None:
        get_range = image.scaling.get_range
        bands = range(pixels.shape[2])
        pixels = np.dstack([_scale_to_uint8(pixels[..., band], *get_range(band)) for band in bands])
    if image.metadata.white_is_zero:
        pixels = ~pixels
    return np.ascontiguousarray(pixels[..., [0, 1, 0]] if pixels.shape[2] == 2 else pixels)


def _scale_to_uint8(plane: Array, low: float, high: float) -> Array:
    clipped = np.fmin(np.fmax(plane, np.float64(low)), high)  # Unlike clip, this replaces NaN.
    return cv2.convertScaleAbs(clipped - low, alpha=255 / (high - low))


def _draw_boundaries(labels: Labels) -> Mask:
    """Lines are wider on a large image, so that they stay visible when it is scaled to a screen."""
    boundaries = np.zeros(labels.shape, bool)
    np.not_equal(labels[:, 1:], labels[:, :-1], out=boundaries[:, :-1])
    boundaries[:-1] |= labels[1:] != labels[:-1]
    line_width = max(1, round(labels.size**0.5 / IMAGE_SIDE_PER_LINE_WIDTH))
    footprint = np.ones((line_width, line_width), np.uint8)
    return cv2.dilate(boundaries.view(np.uint8), footprint).view(bool)


def _encode_filled_regions(
    labels: Labels, colours: Array, alpha: Array | None, chunks: Sequence[Chunk] = ()
) -> bytes:
    """Encode each label in its row of `colours`, which is (regions + 1, 1 or 3) uint8."""
    lookup_table = np.zeros((len(colours), 4), np.uint8)
    lookup_table[1:, :3] = colours[1:]
    # Padded to an int32, a pixel takes one lookup.
    packed = map_labels(labels, lookup_table.view(np.int32).ravel())
    rgba = packed.view(np.uint8).reshape(*packed.shape, 4)
    is_grey = colours.shape[1] == 1
    pixels = rgba[..., :1] if is_grey else cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)
    return _encode_with_alpha(pixels, alpha, chunks)


def _get_chunks(image: DecodedImage) -> Sequence[Chunk]:
    """A grey ICC profile would be invalid in an overlay, which is RGB."""
    is_rgb = image.pixels.shape[2] == 3
    return get_colour_chunks(image.metadata) if is_rgb else image.metadata.png_chunks


def _compute_alpha(image: DecodedImage) -> Array | None:
    """Return (height, width) uint8 opacity that is 0 exactly at masked pixels; None if opaque."""
    alpha = None if image.valid is None else image.valid * np.uint8(255)
    if image.alpha is None:
        return alpha
    opaque = get_dtype_max(image.alpha.dtype)
    own_alpha = np.maximum(_scale_to_uint8(image.alpha, 0, opaque), 1)
    if alpha is None:
        return None if own_alpha.min() == 255 else own_alpha
    return np.minimum(own_alpha, alpha)


def _encode_with_alpha(pixels: Array, alpha: Array | None, chunks: Sequence[Chunk] = ()) -> bytes:
    """Transparent pixels are zeroed: a reader that drops alpha must not see what was masked."""
    if alpha is None:
        return encode_png(pixels, chunks=chunks)
    merged = cv2.merge([*cv2.split(pixels), alpha])
    return encode_png(cv2.copyTo(merged, alpha, np.zeros_like(merged)), chunks=chunks)
