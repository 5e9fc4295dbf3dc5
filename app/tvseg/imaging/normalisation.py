"""Between a decoded image and the float32 planes in 0..1 that smoothers and methods take."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from tvseg.core.arrays import Array, Floats, Mask, Planes, Shape
from tvseg.core.decoded_image import DecodedImage, Scaling
from tvseg.core.nodata import find_nodata
from tvseg.core.planar_image import PlanarImage
from tvseg.core.threads import map_row_blocks
from tvseg.imaging.resample import downsample_by_area, downsample_markers, fill_from_nearest
from tvseg.imaging.scaling import convert_to_float64

UINT8_MAX = np.float32(255)

OUTLIER_KNEE = 0.05
"""Values are compressed logarithmically from about this far outside 0..1, and never clipped."""

MAX_OUTLIER = 1e30
MIN_MAGNITUDE = 1e-9
"""Smaller normalised values become 0, since their products would be slow subnormal floats."""

BLACK_LEVEL = 50
"""8-bit images are stretched for display, which removes the haze. Adding it back keeps the noise of
dark water from counting as contrast."""

MAX_LINEAR_PLANES = 16
LINEAR_BITS, MAX_LINEAR = 16, 2.0**30
"""Wide values are scaled to about this many bits, and outliers are clipped far beyond."""

BLOCK_PIXELS = 1 << 16
"""Chains of array operations run on row blocks of this size, which stay in the cache."""


def normalise_image(image: DecodedImage, shape: Shape) -> PlanarImage:
    """Return `image` as planes of about 0..1 at `shape`. Masked pixels do not influence them."""
    valid, markers = image.valid, image.markers
    if shape == image.shape:
        planes = _compute_full_planes(image)
    else:
        planes, valid = _compute_downsampled_planes(image, shape)
        markers = None if markers is None else downsample_markers(markers, shape, valid)
    if valid is not None:
        fill_from_nearest(planes, valid)
    return PlanarImage(planes, image.colour, valid, markers)


def denormalise_planes(image: DecodedImage, planes: Planes) -> DecodedImage:
    """Return `image` with `planes` as its valid pixels, in its own size, dtype and units."""
    pixels = np.empty_like(image.pixels)
    for band, plane in enumerate(planes[: pixels.shape[2]]):
        if plane.shape != image.shape:
            plane = cv2.resize(plane, image.shape[::-1], interpolation=cv2.INTER_LINEAR)
        if image.scaling is None:
            map_row_blocks(partial(_store_as_uint8, plane, pixels[..., band]), *image.shape)
        else:
            _denormalise_band(image, band, plane, pixels[..., band])
    unchanged = None if image.valid is None else ~image.valid
    if image.nodata is not None:  # A smoothed pixel must not become nodata.
        unchanged = find_nodata(pixels, image.nodata) | (False if unchanged is None else unchanged)
    if unchanged is not None:
        np.copyto(pixels, image.pixels, where=unchanged[..., None])
    return replace(image, pixels=pixels, source_pixels=None)


def downsample_image(image: DecodedImage, shape: Shape) -> DecodedImage:
    """Return `image` at `shape`, as float32 values that are proportional to its own."""
    planar_image, band_count = normalise_image(image, shape), image.pixels.shape[2]
    zeros = np.full(band_count, BLACK_LEVEL / 255)
    if image.scaling and not _has_8_bits(image):
        zeros = image.scaling.low / (image.scaling.high - image.scaling.low)
    pixels = np.moveaxis(planar_image.planes[:band_count], 0, 2) + zeros.astype(np.float32)
    return DecodedImage(
        np.ascontiguousarray(pixels),
        image.colour,
        planar_image.valid,
        Scaling(zeros, zeros + 1, np.zeros(band_count, bool)),
        metadata=image.metadata,
        depth=None if image.depth is None else planar_image.planes[-1],
    )


def convert_to_uint8(image: DecodedImage) -> Array:
    """Return (height, width, bands) values on the scale of 0..255, and 0 where masked."""
    if image.scaling is None:
        return _zero_masked(image.pixels, image.valid)
    pixels: Array = np.empty(image.pixels.shape, np.uint8)
    for band in range(pixels.shape[2]):
        for rows in _split_rows(image.shape):
            pixels[rows, :, band] = _round_to_uint8(_normalise_rows(image, band, rows))
    return pixels


def convert_to_linear(image: DecodedImage) -> Planes:
    """Return planes that are proportional to the values, so that no estimate affects their ratios.

    Adjacent bands are averaged down to MAX_LINEAR_PLANES, and a depth upload is the last plane.
    """
    pixels = convert_to_uint8(image) if _has_8_bits(image) else image.pixels
    groups = np.array_split(np.arange(pixels.shape[2]), min(pixels.shape[2], MAX_LINEAR_PLANES))
    planes = np.empty((len(groups) + (image.depth is not None), *image.shape), np.float32)
    for plane, bands in zip(planes, groups, strict=False):
        values = pixels[..., bands[0] : bands[-1] + 1]
        with np.errstate(over="ignore", invalid="ignore"):
            values = values.mean(axis=2, dtype=float) if len(bands) > 1 else values[..., 0]
            if pixels.dtype.kind == "f" or pixels.itemsize > 2:
                values = _rescale_wide_values(values, image.scaling, bands)
        plane[:] = values
        if _has_8_bits(image):
            plane += BLACK_LEVEL
    if image.depth is not None:
        planes[-1] = image.depth
    if image.valid is not None:
        planes[:, ~image.valid] = 0
        fill_from_nearest(planes, image.valid)
    return planes


def normalise_values(values: Array, scaling: Scaling, band: int) -> Floats:
    """Map the finite `values` of `band` to 0..1, and outliers to slightly beyond."""
    low, high = scaling.get_range(band)
    if values.itemsize > 2:  # float32 may lack the precision or the range until they are scaled.
        with np.errstate(over="ignore"):
            scaled = (convert_to_float64(values) - low) / (high - low)
        scaled[np.abs(scaled) < MIN_MAGNITUDE] = 0
        normalised = scaled.clip(-MAX_OUTLIER, MAX_OUTLIER).astype(np.float32)
    else:
        normalised = np.subtract(values, np.float32(low), dtype=np.float32)
        normalised /= np.float32(high - low)
    if normalised.min() < 0 or normalised.max() > 1:
        _map_outliers(normalised, np.log1p)
    if scaling.from_8_bit[band]:  # Undo the rounding error, to get exactly the 8-bit image.
        normalised = np.rint(normalised * UINT8_MAX)
        normalised /= UINT8_MAX
    return normalised


def _has_8_bits(image: DecodedImage) -> bool:
    return image.scaling is None or bool(image.scaling.from_8_bit.all())


def _rescale_wide_values(values: Array, scaling: Scaling | None, bands: Array) -> Array:
    """Bring any unit into the range of float32. A power of two does so without rounding."""
    assert scaling
    magnitude = np.abs([scaling.low[bands], scaling.high[bands]]).max()
    scaled: Array = np.ldexp(convert_to_float64(values), LINEAR_BITS - np.frexp(magnitude)[1])
    return scaled.clip(-MAX_LINEAR, MAX_LINEAR)


def _map_outliers(values: Array, function: np.ufunc) -> None:
    """Apply `function` in place to the distance of `values` from 0..1."""
    is_outlier = (values < 0) | (values > 1)
    limit = values[is_outlier].clip(0, 1)
    excess = (values[is_outlier] - limit) / OUTLIER_KNEE
    values[is_outlier] = limit + np.copysign(OUTLIER_KNEE * function(np.abs(excess)), excess)


def _compute_full_planes(image: DecodedImage) -> Planes:
    band_count = image.pixels.shape[2]
    planes = np.empty((band_count + (image.depth is not None), *image.shape), np.float32)
    if image.scaling is None:
        pixels = convert_to_uint8(image)

        def convert_rows(top: int, bottom: int) -> None:
            rows = pixels[top:bottom]  # NumPy is slow to convert interleaved bands.
            bands = cv2.split(rows) if band_count == 3 else rows.transpose(2, 0, 1)
            for band, plane in zip(bands, planes, strict=False):
                np.divide(band, UINT8_MAX, out=plane[top:bottom])

        map_row_blocks(convert_rows, *image.shape)
    else:
        for band in range(band_count):
            _normalise_band(image, band, planes[band])
    if image.depth is not None:
        planes[-1] = image.depth
    return planes


def _compute_downsampled_planes(image: DecodedImage, shape: Shape) -> tuple[Planes, Mask | None]:
    """Average the valid pixels only. A downsampled pixel is valid if any of its pixels is."""
    if image.scaling is None:
        parts = [downsample_by_area(convert_to_uint8(image), shape) / UINT8_MAX]
    else:  # Outliers are compressed first, or one hot pixel would outweigh all its neighbours.
        plane, parts = np.empty(image.shape, np.float32), []
        for band in range(image.pixels.shape[2]):
            _normalise_band(image, band, plane)
            parts.append(downsample_by_area(plane[..., None], shape))
    if image.depth is not None:
        parts.append(downsample_by_area(_zero_masked(image.depth[..., None], image.valid), shape))
    planes = np.concatenate(parts)
    if image.valid is None:
        return planes, None
    valid_fraction = downsample_by_area(image.valid.view(np.uint8)[..., None], shape)[0]
    valid = valid_fraction > 0
    planes /= np.where(valid, valid_fraction, np.float32(1))
    return planes, None if valid.all() else valid


def _normalise_band(image: DecodedImage, band: int, output: Floats) -> None:
    for rows in _split_rows(image.shape):
        output[rows] = _normalise_rows(image, band, rows)


def _normalise_rows(image: DecodedImage, band: int, rows: slice) -> Floats:
    """Return `rows` of a band that has a scaling, with 0 where masked."""
    assert image.scaling
    values = image.pixels[rows, :, band]
    if image.valid is None:
        return normalise_values(values, image.scaling, band)
    valid = image.valid[rows]
    normalised = normalise_values(np.where(valid, values, 0), image.scaling, band)
    return np.where(valid, normalised, np.float32(0))


def _denormalise_band(image: DecodedImage, band: int, plane: Floats, output: Array) -> None:
    assert image.scaling
    low, high = image.scaling.get_range(band)
    original = np.empty_like(plane)
    _normalise_band(image, band, original)
    plane_min, plane_max = original.min(initial=0), original.max(initial=1)
    is_float = output.dtype.kind == "f"
    limits = np.finfo(output.dtype) if is_float else np.iinfo(output.dtype)
    for rows in _split_rows(image.shape):
        values = plane[rows].clip(plane_min, plane_max).astype(np.float64)
        _map_outliers(values, np.expm1)
        with np.errstate(over="ignore"):
            values = values * (high - low) + low
        values = values.clip(limits.min, np.nextafter(float(limits.max), 0))
        output[rows] = values if is_float else np.rint(values)
        # A pixel that the smoother did not change keeps the precision that float32 lacks.
        np.copyto(output[rows], image.pixels[rows, :, band], where=plane[rows] == original[rows])


def _store_as_uint8(plane: Floats, output: Array, top: int, bottom: int) -> None:
    output[top:bottom] = _round_to_uint8(plane[top:bottom])


def _round_to_uint8(plane: Floats) -> Array:
    return cv2.addWeighted(plane, 255, plane, 0, 0, dtype=cv2.CV_8U)  # Rounds and saturates.


def _zero_masked(pixels: Array, valid: Mask | None) -> Array:
    if valid is None:
        return pixels
    if pixels.shape[2] > 4:
        return pixels * valid[..., None]
    return np.atleast_3d(cv2.copyTo(pixels, valid.view(np.uint8)))


def _split_rows(shape: Shape) -> list[slice]:
    step = max(1, BLOCK_PIXELS // shape[1])
    return [slice(start, start + step) for start in range(0, shape[0], step)]
