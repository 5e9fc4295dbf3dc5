"""From pixel coordinates to map coordinates, and the size of a pixel on the ground."""

from dataclasses import dataclass
from math import hypot
from typing import Any, Self

import numpy as np

from tvseg.core.arrays import Array, Shape
from tvseg.core.metadata import Georeference, PixelSpacing

WGS_84 = "EPSG:4326"
SEMI_MAJOR_AXIS, SQUARED_ECCENTRICITY = 6_378_137, 6.69437999014e-3

MAX_PROJECTION_ERROR = 0.01
"""A projection whose areas are this close to those on the ground is measured in its own metres."""

MAX_NODE_COUNT, MIN_NODE_DISTANCE = 97, 2


@dataclass(frozen=True)
class GroundScale:
    """The size of a pixel on the WGS 84 ellipsoid, on a regular grid of nodes over an image."""

    shape: Shape

    sizes: Array
    """(node rows, node columns, 3): the height and width in metres, and the area."""

    @classmethod
    def from_georeference(
        cls, georeference: Georeference, shape: Shape, max_node_count: int = MAX_NODE_COUNT
    ) -> Self | None:
        """Return None if part of the image has no position on the Earth."""
        counts = [min(size // MIN_NODE_DISTANCE + 2, max_node_count) for size in shape]
        y, x = (np.linspace(0.5, size - 0.5, n) for size, n in zip(shape, counts, strict=True))
        centres = np.stack(np.meshgrid(x, y), 2)
        sides = centres[:, :, None] + [(0, -0.5), (0, 0.5), (-0.5, 0), (0.5, 0)]
        try:
            points = _convert_to_geocentric(sides.reshape(-1, 2), georeference)
        except Exception:  # GDAL's errors share no public base class.
            return None
        top, bottom, left, right = np.moveaxis(points.reshape(*counts, 4, 3), 2, 0)
        vectors = np.stack([bottom - top, right - left, np.cross(bottom - top, right - left)], 2)
        sizes = np.linalg.norm(vectors, axis=3)
        return cls(shape, sizes) if np.isfinite(sizes).all() and sizes.any() else None

    def interpolate(self, rows: Array, columns: Array) -> Array:
        """Return (n, 3) sizes at pixel indices, which may be fractional."""
        from scipy.ndimage import map_coordinates

        axes = zip((rows, columns), self.shape, self.sizes.shape, strict=False)
        nodes = [indices * ((count - 1) / max(size - 1, 1)) for indices, size, count in axes]
        planes = np.moveaxis(self.sizes, 2, 0)
        return np.stack([map_coordinates(p, nodes, order=1, mode="nearest") for p in planes], 1)


def compute_spacing(georeference: Georeference, shape: Shape) -> PixelSpacing | None:
    """Return the pixel size in metres, or None if the image has no known coordinate system."""
    spacing, crs = None, get_crs(georeference)
    if not (crs and (crs.is_projected or crs.is_geographic)):
        return None
    if georeference.transform and crs.is_projected:
        (a, b, _, d, e, _), metres = georeference.transform, crs.linear_units_factor[1]
        spacing = PixelSpacing(hypot(a, d) * metres, hypot(b, e) * metres, "meter")
        if "UTM zone" in str(georeference.crs):  # Its error is 0.2%, and the check takes 10 ms.
            return spacing
    if (scale := GroundScale.from_georeference(georeference, shape, 3)) is None:
        return spacing
    if spacing and np.allclose(scale.sizes[..., 2], spacing.x * spacing.y, MAX_PROJECTION_ERROR, 0):
        return spacing
    height, width, _ = scale.sizes[len(scale.sizes) // 2, scale.sizes.shape[1] // 2].tolist()
    return PixelSpacing(width, height, "meter", varies=True) if height and width else spacing


def get_crs(georeference: Georeference) -> Any:
    """Return the `rasterio.CRS` of the results of `apply_georeference`, or None."""
    from rasterio import CRS

    has_only_rpcs = georeference.rpcs and not (georeference.transform or georeference.gcps)
    definition = WGS_84 if has_only_rpcs else georeference.crs
    return CRS.from_user_input(definition) if definition else None


def apply_georeference(points: Array, georeference: Georeference) -> Array:
    """Convert (n, 2) x and y, in pixels from the top left corner, to map coordinates."""
    from rasterio.control import GroundControlPoint
    from rasterio.rpc import RPC
    from rasterio.transform import GCPTransformer, RPCTransformer

    x, y = points.T.astype(np.float64)
    if georeference.transform:
        a, b, c, d, e, f = georeference.transform
        return np.stack([a * x + b * y + c, d * x + e * y + f], 1)
    if georeference.gcps:
        with GCPTransformer([GroundControlPoint(*gcp) for gcp in georeference.gcps]) as transformer:
            return np.stack(transformer.xy(y, x, offset="ul"), 1)
    rpcs = RPC.from_gdal(georeference.rpcs)
    # Without a terrain model, at the mean height. GDAL's default precision is a tenth of a pixel.
    with RPCTransformer(rpcs, rpc_pixel_error_threshold=1e-4) as transformer:
        return np.stack(transformer.xy(y, x, np.full_like(x, rpcs.height_off), offset="ul"), 1)


def _convert_to_geocentric(points: Array, georeference: Georeference) -> Array:
    """Return (n, 3) metres. Unlike degrees, they are continuous at the poles and at 180 degrees."""
    import rasterio.warp

    with rasterio.Env():
        x, y = apply_georeference(points, georeference).T
        if (crs := get_crs(georeference)) != WGS_84:
            x, y = np.array(rasterio.warp.transform(crs, WGS_84, x.tolist(), y.tolist()))
    if not np.abs(y).max() < 95:  # A global grid overhangs a pole by half a pixel.
        raise ValueError("the coordinates are not degrees")
    longitudes, latitudes = np.radians([x, y.clip(-90, 90)])
    radii = SEMI_MAJOR_AXIS / np.sqrt(1 - SQUARED_ECCENTRICITY * np.sin(latitudes) ** 2)
    distances = radii * np.cos(latitudes)
    heights = radii * (1 - SQUARED_ECCENTRICITY) * np.sin(latitudes)
    return np.stack([distances * np.cos(longitudes), distances * np.sin(longitudes), heights], 1)
