"""Transforming polygons from pixel coordinates to map coordinates."""

from dataclasses import replace
from typing import Any

import numpy as np

from tvseg.core.arrays import Array
from tvseg.core.georeferencing import WGS_84, apply_georeference, get_crs
from tvseg.core.metadata import Georeference
from tvseg.errors import BadFile, BadOption, TvsegError
from tvseg.export.antimeridian import fit_to_world, unwrap_longitudes
from tvseg.export.polygons import RegionPolygons

MAX_SEGMENT_LENGTH = 16
"""In pixels. Reprojection bends a straight segment, so longer ones are subdivided."""

POINTS_PER_BATCH = 1 << 16


def is_georeferenced(georeference: Georeference | None) -> bool:
    return bool(georeference and (georeference.transform or georeference.gcps or georeference.rpcs))


def select_coordinates(georeference: Georeference | None, coordinates: str | None) -> str:
    """Validate the option `coordinates`, and return it or its default."""
    if is_georeferenced(georeference):
        return coordinates or "lonlat"
    if coordinates not in (None, "pixel"):
        raise BadOption(
            f"coordinates={coordinates} needs a georeferenced image. Use coordinates=pixel."
        )
    return "pixel"


def format_crs_name(georeference: Georeference) -> str | None:
    """Return the name of the image's own coordinate system, for GeoJSON."""
    if not (crs := get_crs(georeference)):
        return None
    code = crs.to_epsg(confidence_threshold=100)
    return f"urn:ogc:def:crs:EPSG::{code}" if code else crs.to_wkt()


def transform_polygons(
    polygons: RegionPolygons, georeference: Georeference, coordinates: str
) -> RegionPolygons:
    """Convert `polygons` from pixels to the `coordinates` that `select_coordinates` returned."""
    if coordinates == "pixel":
        return polygons
    try:
        return _transform_to_map(polygons, georeference, coordinates == "native")
    except TvsegError, MemoryError:
        raise
    except Exception as error:  # GDAL's errors share no public base class.
        raise BadFile(
            f"The regions cannot be given as longitudes and latitudes: {error}. "
            "Use coordinates=native or coordinates=pixel."
        ) from error


def _transform_to_map(
    polygons: RegionPolygons, georeference: Georeference, is_native: bool
) -> RegionPolygons:
    crs = get_crs(georeference)
    if not is_native and not (crs and (crs.is_geographic or crs.is_projected)):
        raise ValueError("the image has no geographic or projected coordinate system")
    needs_reprojection = not is_native and crs != WGS_84
    if needs_reprojection or not georeference.transform:
        polygons = _subdivide_segments(polygons)
    points = apply_georeference(polygons.points, georeference)
    polygons = replace(polygons, points=_reproject(points, crs) if needs_reprojection else points)
    if not np.isfinite(polygons.points).all():
        raise ValueError("part of the image is outside the domain of its coordinate system")
    if is_native:
        return polygons
    return fit_to_world(unwrap_longitudes(polygons) if needs_reprojection else polygons)


def _reproject(points: Array, crs: Any) -> Array:
    """Return (n, 2) longitudes and latitudes."""
    from rasterio.warp import transform

    # Every interior point is on two rings, and reprojecting costs more than sorting.
    unique, inverse = np.unique(points.view(np.complex128).ravel(), return_inverse=True)
    batches = np.split(unique, range(POINTS_PER_BATCH, len(unique), POINTS_PER_BATCH))
    results = [transform(crs, WGS_84, xy.real.tolist(), xy.imag.tolist()) for xy in batches]
    return np.ascontiguousarray(np.hstack(results).T).take(inverse, axis=0)


def _subdivide_segments(polygons: RegionPolygons) -> RegionPolygons:
    """Integer weights give a segment exactly the same points in both of its directions."""
    points = polygons.points.astype(np.int64)
    deltas = np.diff(points, axis=0, append=points[-1:])
    part_counts = np.maximum(*np.abs(deltas).T) // MAX_SEGMENT_LENGTH + 1
    part_counts[polygons.ring_offsets[1:] - 1] = 1
    offsets = np.append(0, np.cumsum(part_counts))
    segments = np.repeat(np.arange(len(part_counts)), part_counts)
    numerators = (np.arange(len(segments)) - offsets[segments])[:, None]
    denominators = part_counts[segments, None]
    starts, steps = points.take(segments, axis=0), deltas.take(segments, axis=0)
    subdivided = (starts * denominators + steps * numerators) / denominators
    return replace(polygons, points=subdivided, ring_offsets=offsets[polygons.ring_offsets])
