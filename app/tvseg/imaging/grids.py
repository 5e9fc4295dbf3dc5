"""Checking that two rasters cover the same ground."""

from dataclasses import replace

import numpy as np

from tvseg.core.arrays import Shape
from tvseg.core.metadata import Georeference, ImageMetadata
from tvseg.errors import BadFile

MAX_OFFSET = 0.51
"""In pixels. Programs disagree by half a pixel on whether a coordinate is a centre or a corner."""


def check_same_grid(
    name: str, actual: Georeference | None, expected: Georeference | None, shape: tuple[int, ...]
) -> None:
    """Reject the upload `name` if a corner is not at that of the (height, width) image."""
    if not (actual and actual.transform and expected and expected.transform) or actual == expected:
        return
    from rasterio import CRS, warp

    corners = np.array([[0, shape[1], 0, shape[1]], [0, 0, shape[0], shape[0]], [1, 1, 1, 1]])
    x, y = np.reshape(actual.transform, (2, 3)) @ corners
    systems = [CRS.from_wkt(crs) for crs in (actual.crs, expected.crs) if crs]
    if sum(crs.is_geographic or crs.is_projected for crs in systems) == 2:
        try:
            x, y = warp.transform(*systems, x, y)
        except Exception:  # GDAL's errors share no public base class.
            x = y = np.full(4, np.nan)
    inverse = np.linalg.pinv(np.reshape(expected.transform, (2, 3))[:, :2])
    with np.errstate(invalid="ignore"):
        pixels = inverse @ (np.array([x, y]) - np.reshape(expected.transform, (2, 3))[:, 2:])
    if not (offset := np.abs(pixels - corners[:2]).max()) <= MAX_OFFSET:
        distance = f"up to {offset:,.1f} pixels" if np.isfinite(offset) else "far"
        raise BadFile(
            f"The {name} is georeferenced on another grid: its corners are {distance} from the "
            "image's. Resample it to the image's grid, for example with gdalwarp."
        )


def check_same_extent(
    name: str, actual: ImageMetadata, shape: Shape, expected: ImageMetadata, expected_shape: Shape
) -> None:
    """Reject the band file `name` unless it covers the ground of another, at any resolution."""
    if actual.georeference and expected.georeference:
        rescaled = rescale_metadata(expected, expected_shape, shape).georeference
        check_same_grid(f"band file {name!r}", actual.georeference, rescaled, shape)
    elif abs(shape[0] * expected_shape[1] / expected_shape[0] - shape[1]) >= 1:
        raise BadFile(
            f"The band file {name!r} is {shape[1]}x{shape[0]} pixels, and another is "
            f"{expected_shape[1]}x{expected_shape[0]}. All must show the same area."
        )


def rescale_metadata(metadata: ImageMetadata, shape: Shape, new_shape: Shape) -> ImageMetadata:
    """Return the georeference and spacing of an image of `shape`, resampled to `new_shape`."""
    if shape == new_shape:
        return metadata
    y_ratio, x_ratio = shape[0] / new_shape[0], shape[1] / new_shape[1]
    if spacing := metadata.spacing:
        spacing = replace(spacing, x=spacing.x * x_ratio, y=spacing.y * y_ratio)
    if georeference := metadata.georeference:
        transform = georeference.transform
        georeference = Georeference(
            georeference.crs,
            transform and tuple(np.multiply(transform, 2 * [x_ratio, y_ratio, 1]).tolist()),
            tuple((row / y_ratio, col / x_ratio, *xyz) for row, col, *xyz in georeference.gcps),
        )
    return replace(metadata, georeference=georeference, spacing=spacing)
