"""Upper bounds on the bytes that an export allocates beyond 10 per pixel, for admission control.

The constants are peaks measured on worst-case label maps: checkerboards, and one region per pixel.
"""

from math import prod

import numpy as np

from tvseg.core.decoded_image import Segmentation
from tvseg.core.params import Params
from tvseg.core.runs import Runs
from tvseg.export.geojson import GeoJsonParams
from tvseg.export.labelstudio import MAX_MASK_BYTES, estimate_mask_bytes
from tvseg.export.polygons import PolygonParams
from tvseg.measurement.image_metadata import get_all_channels
from tvseg.measurement.intensity import Channels

BYTES_PER_MASK_BYTE = 10
"""The byte itself, its decimal digits, and the over-allocation of a growing buffer."""


def estimate_color_bytes(result: Segmentation, _: Params) -> float:
    return 100 * result.count


def estimate_mean_bytes(result: Segmentation, _: Params) -> float:
    return 400 * result.count + 10 * _count_runs(result)


def estimate_measurement_bytes(region_count: int, run_count: int, channels: Channels) -> float:
    """Include the table's text. Perimeters need two padded copies of the labels."""
    *shape, band_count = channels.pixels.shape
    padded_size = prod(size + 2 for size in shape)
    return (2000 + 600 * band_count) * region_count + 60 * run_count + 8 * padded_size


def estimate_table_bytes(result: Segmentation, _: Params) -> float:
    run_count, channels = _count_runs(result), get_all_channels(result.image)
    summary_bytes = 1000 * result.count + 220 * run_count
    return summary_bytes + estimate_measurement_bytes(result.count, run_count, channels)


def estimate_feature_bytes(result: Segmentation, params: PolygonParams) -> float:
    return 2 * estimate_table_bytes(result, params) + estimate_polygon_bytes(result, params)


def estimate_geojson_bytes(result: Segmentation, params: GeoJsonParams) -> float:
    if params.has_measurements(result.image.metadata):
        return estimate_feature_bytes(result, params)
    return estimate_polygon_bytes(result, params)


def estimate_coco_bytes(result: Segmentation, _: Params) -> float:
    labels = result.labels
    column_run_count = int(np.count_nonzero(labels[1:] != labels[:-1])) + labels.shape[1]
    return 1200 * result.count + 120 * column_run_count


def estimate_cvat_bytes(result: Segmentation, _: Params) -> float:
    return 1200 * result.count + 200 * _count_runs(result)


def estimate_labelstudio_bytes(result: Segmentation, _: Params) -> float:
    run_count = _count_runs(result)
    mask_bytes = min(estimate_mask_bytes(result, run_count), MAX_MASK_BYTES)
    return 1200 * result.count + 100 * run_count + BYTES_PER_MASK_BYTE * mask_bytes


def estimate_polygon_bytes(result: Segmentation, params: PolygonParams) -> float:
    band_count, runs = result.image.pixels.shape[2], Runs.from_labels(result.labels)
    bytes_per_run = 500 + 400 * (result.image.metadata.georeference is not None)
    byte_count = (800 + 200 * band_count) * result.count + bytes_per_run * len(runs.labels)
    if params.simplify:
        byte_count += 2900 * int(runs.label_components(include_corners=False).labels.max())
    return byte_count


def _count_runs(result: Segmentation) -> int:
    return len(Runs.from_labels(result.labels).labels)
