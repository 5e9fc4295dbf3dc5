"""GeoJSON as QuPath 0.4 and later imports it: objects in full-resolution pixel coordinates."""

from dataclasses import replace
from math import isfinite
from typing import Literal

import numpy as np
import orjson
from pydantic import Field

from tvseg.core.decoded_image import Segmentation
from tvseg.core.runs import Runs
from tvseg.export.coco import ClassParams
from tvseg.export.geojson import build_geometries
from tvseg.export.polygons import PolygonParams, trace_polygons
from tvseg.measurement.image_metadata import measure_all_bands


class QuPathParams(ClassParams, PolygonParams):
    object_type: Literal["detection", "annotation"] = Field(
        "detection", description="Annotations are editable, but QuPath is slow with thousands."
    )


def write_qupath(result: Segmentation, params: QuPathParams) -> bytes:
    image = result.image
    polygons = trace_polygons(Runs.from_labels(result.labels), result.count, params.simplify)
    if image.full_shape:
        scale = np.divide(image.full_shape, image.shape)[::-1]
        polygons = replace(polygons, points=polygons.points * scale)
    position = image.get_page_position()
    plane = {"c": -1, "z": position.get("Z", 0), "t": position.get("T", 0)}
    table = measure_all_bands(result)
    rows = np.column_stack(list(table.values()))
    features = [
        {
            "type": "Feature",
            "geometry": geometry | {"plane": plane},
            "properties": {
                "objectType": params.object_type,
                "name": str(label),
                "classification": {"name": params.label},
                "measurements": {
                    name: value
                    for name, value in zip(table, row.tolist(), strict=True)
                    if isfinite(value)
                },
            },
        }
        for label, (geometry, row) in enumerate(
            zip(build_geometries(polygons), rows, strict=True), 1
        )
    ]
    collection = {"type": "FeatureCollection", "features": features}
    return orjson.dumps(collection, option=orjson.OPT_SERIALIZE_NUMPY)
