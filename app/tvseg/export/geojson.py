"""GeoJSON: one feature per region, in map coordinates if the image is georeferenced."""

from collections.abc import Iterator
from typing import IO, Any, Literal

import numpy as np
import orjson
from pydantic import Field

from tvseg.core.arrays import Array
from tvseg.core.decoded_image import Segmentation
from tvseg.core.metadata import Georeference, ImageMetadata
from tvseg.core.tiled_image import TiledSegmentation
from tvseg.export.features import Features
from tvseg.export.georeferencing import format_crs_name, select_coordinates, transform_polygons
from tvseg.export.polygons import PolygonParams, RegionPolygons


class GeoJsonParams(PolygonParams):
    coordinates: Literal["lonlat", "native", "pixel"] | None = Field(
        None,
        description="WGS 84, the image's own coordinate system, or pixels with y downwards. "
        "The default is lonlat for a georeferenced image, and otherwise pixel.",
    )
    measurements: bool | None = Field(
        None,
        description="Add the columns of /measure to each feature. By default, only for a "
        "georeferenced image or a slide.",
    )

    def has_measurements(self, metadata: ImageMetadata) -> bool:
        return metadata.is_map_or_slide if self.measurements is None else self.measurements


def write_geojson(result: Segmentation, params: GeoJsonParams) -> bytes:
    has_measurements = params.has_measurements(result.image.metadata)
    features = Features.from_segmentation(result, params.simplify, has_measurements)
    return b"".join(_encode_collection(features, params.coordinates))


def stream_geojson(result: TiledSegmentation, params: GeoJsonParams, file: IO[bytes]) -> None:
    has_measurements = params.has_measurements(result.image.sample.metadata)
    features = Features.from_tiles(result, params.simplify, has_measurements)
    file.writelines(_encode_collection(features, params.coordinates))


def _encode_collection(features: Features, coordinates: str | None) -> Iterator[bytes | memoryview]:
    georeference = features.image.metadata.georeference or Georeference()
    coordinates = select_coordinates(georeference, coordinates)
    crs = format_crs_name(georeference) if coordinates == "native" else None
    crs_member = {"crs": {"type": "name", "properties": {"name": crs}}} if crs else {}
    collection = orjson.dumps({"type": "FeatureCollection", **crs_member, "features": []})
    yield collection[:-2]
    for index, (labels, polygons) in enumerate(features.batches):
        geometries = build_geometries(transform_polygons(polygons, georeference, coordinates))
        rows = zip(
            *(column[labels - 1].tolist() for column in features.table.values()), strict=True
        )
        batch = [
            {
                "type": "Feature",
                "properties": dict(zip(features.table, row, strict=True)),
                "geometry": geometry,
            }
            for row, geometry in zip(rows, geometries, strict=True)
        ]
        yield b"," if index else b""
        yield memoryview(orjson.dumps(batch, option=orjson.OPT_SERIALIZE_NUMPY))[1:-1]
    yield collection[-2:]


def build_geometries(polygons: RegionPolygons) -> Iterator[dict[str, Any]]:
    """Yield each region's geometry object, with anticlockwise shells as RFC 7946 requires."""
    rings = polygons.split_rings()
    if rings and _is_clockwise(rings[0]):
        rings = [ring[::-1].copy() for ring in rings]
    for parts in polygons.group_rings(rings):
        if len(parts) == 1:
            yield {"type": "Polygon", "coordinates": parts[0]}
        else:
            yield {"type": "MultiPolygon", "coordinates": parts}


def _is_clockwise(ring: Array) -> bool:
    x, y = (ring - ring[0]).astype(np.float64).T
    return bool(x[:-1] @ y[1:] < x[1:] @ y[:-1])
