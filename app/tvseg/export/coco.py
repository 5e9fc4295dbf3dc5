"""COCO instances, with each region as a compressed run-length mask."""

from itertools import pairwise

import cv2
import numpy as np
import orjson
from pydantic import Field

from tvseg.core.arrays import Array
from tvseg.core.decoded_image import Segmentation
from tvseg.core.jit import kernel
from tvseg.core.params import Params
from tvseg.core.runs import Runs
from tvseg.export.run_lengths import group_runs_by_label
from tvseg.measurement.geometry import compute_geometry

MAX_CHARACTERS_PER_COUNT = 7
"""32 bits and a sign, at five bits per character."""


class ClassParams(Params):
    label: str = Field(
        "region", min_length=1, max_length=200, description="The class name of every region."
    )


def write_coco(result: Segmentation, params: ClassParams) -> bytes:
    height, width = result.labels.shape
    transposed: Array = cv2.transpose(result.labels)  # COCO's runs are in column-major order.
    runs = Runs.from_labels(transposed)
    geometry = compute_geometry(runs, result.count)
    regions = zip(
        _encode_masks(runs, result.count),
        geometry.areas.tolist(),
        geometry.boxes.tolist(),
        strict=True,
    )
    annotations = [
        {
            "id": label,
            "image_id": 1,
            "category_id": 1,
            "segmentation": {"size": [height, width], "counts": counts},
            "area": area,
            "bbox": [left, top, right - left, bottom - top],
            "iscrowd": 0,
        }
        for label, (counts, area, (left, top, right, bottom)) in enumerate(regions, 1)
    ]
    image = {"id": 1, "file_name": result.image.name, "width": width, "height": height}
    categories = [{"id": 1, "name": params.label, "supercategory": ""}]
    info = {"description": "Regions found by tvseg"}
    metadata = {"images": [image], "categories": categories, "info": info, "licenses": []}
    return orjson.dumps({"annotations": annotations} | metadata)


def _encode_masks(runs: Runs, region_count: int) -> list[str]:
    """Return the `counts` string of each region."""
    starts, stops, run_offsets = group_runs_by_label(runs, region_count)
    buffer = np.empty(MAX_CHARACTERS_PER_COUNT * (2 * len(starts) + region_count), np.uint8)
    offsets = np.zeros(region_count + 1, np.int64)
    _encode_counts(starts, stops, run_offsets, int(runs.starts[-1]), buffer, offsets)
    text = buffer[: offsets[-1]].tobytes().decode()
    return [text[start:stop] for start, stop in pairwise(offsets.tolist())]


@kernel
def _encode_counts(
    starts: Array, stops: Array, run_offsets: Array, size: int, buffer: Array, offsets: Array
) -> None:
    """Write alternating background and foreground lengths.

    From the fourth length on, the difference from the length two positions earlier is stored.
    """
    written = 0
    for label in range(1, len(offsets)):
        first_run, run_count = run_offsets[label], run_offsets[label + 1] - run_offsets[label]
        position = previous = second_previous = 0
        for index in range(2 * run_count + 1):
            run = first_run + index // 2
            stop = size if index == 2 * run_count else stops[run] if index % 2 else starts[run]
            length = stop - position
            has_more = length > 0 or index == 0
            value = length - second_previous if index > 2 else length
            position, previous, second_previous = stop, length, previous
            while has_more:  # Five bits per character, low bits first, and a continuation bit.
                digit = value & 31
                value >>= 5
                has_more = value != (-1 if digit & 16 else 0)
                buffer[written] = ord("0") + digit + 32 * has_more
                written += 1
        offsets[label] = written
