"""Keeping polygons within RFC 7946's range of longitudes and latitudes, by cutting at 180 degrees.

Functions raise ValueError with the cause if no valid polygons exist.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from tvseg.export.polygons import RegionPolygons

MAX_LONGITUDE_STEP = 90
"""In degrees. A short segment spans more only beside a pole."""

MAX_COORDINATES = 541, 95
"""Global grids overhang a pole by half a cell. Beyond this, coordinates are not degrees."""

TOLERANCE = 1e-9


def unwrap_longitudes(polygons: RegionPolygons) -> RegionPolygons:
    """Remove the jumps of 360 degrees from reprojected rings, so that each is continuous."""
    (longitudes, latitudes), offsets = polygons.points.T, polygons.ring_offsets
    if np.ptp(longitudes) < MAX_LONGITUDE_STEP:
        return polygons
    steps = np.diff(longitudes, prepend=0)
    steps[offsets[:-1]] = 0
    jumps = np.rint(steps / 360)
    if np.add.reduceat(jumps, offsets[:-1]).any() or (
        np.abs(steps - 360 * jumps).max() > MAX_LONGITUDE_STEP
    ):
        raise ValueError("the image contains a pole")
    turns = -np.cumsum(jumps)
    # A hole belongs in the same turn as its shell, so centre it on that.
    continuous, starts = longitudes + 360 * turns, offsets[:-1]
    centres = (
        np.minimum.reduceat(continuous, starts) + np.maximum.reduceat(continuous, starts)
    ) / 2
    shells = np.repeat(polygons.polygon_offsets[:-1], np.diff(polygons.polygon_offsets))
    turns += np.repeat(np.rint((centres[shells] - centres) / 360), np.diff(offsets))
    unwrapped = replace(polygons, points=np.stack([longitudes + 360 * turns, latitudes], 1))
    if not all(part.is_valid for region in unwrapped.to_shapely() for part in region.geoms):
        raise ValueError("the projection distorts a polygon until it intersects itself")
    return unwrapped


def fit_to_world(polygons: RegionPolygons) -> RegionPolygons:
    """Cut continuous polygons at the antimeridian and the poles, and wrap the parts beyond."""
    extent = np.array([np.abs(values).max() for values in polygons.points.T])
    if (extent <= (180, 90)).all():
        return polygons
    if (extent <= (180 + TOLERANCE, 90 + TOLERANCE)).all():
        return replace(polygons, points=polygons.points.clip((-180, -90), (180, 90)))
    if (extent > MAX_COORDINATES).any():
        raise ValueError(
            f"the coordinates reach {extent[0]:g}, {extent[1]:g}, which are not degrees"
        )
    import shapely

    regions = polygons.to_shapely()
    for index in np.flatnonzero((np.abs(shapely.bounds(regions)) > (180, 90, 180, 90)).any(1)):
        regions[index] = _wrap_region(regions[index])
    _, points, offsets = shapely.to_ragged_array(shapely.orient_polygons(regions))
    return RegionPolygons(points, *offsets)


def _wrap_region(region: Any) -> Any:
    import shapely

    west, _, east, _ = region.bounds
    parts = []
    for turn in range(round(west / 360), round(east / 360) + 1):
        shifted = shapely.transform(shapely.get_parts(region), lambda xy, t=turn: xy - (360 * t, 0))
        parts += [
            *shapely.get_parts(shapely.intersection(shifted, shapely.box(-180, -90, 180, 90)))
        ]
    # The two ends of a global grid meet again after wrapping.
    union = shapely.union_all([part for part in parts if part.area > 0])
    return shapely.MultiPolygon(list(shapely.get_parts(union)))
