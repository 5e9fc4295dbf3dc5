"""The response of a CVAT interactor, with each region as a mask shape.

A mask is cropped to its bounding box and read by rows. Its `points` are run lengths that alternate
between background and region, followed by the box, whose maxima are inclusive.
"""

from itertools import pairwise

import numpy as np
import orjson

from tvseg.core.decoded_image import Segmentation
from tvseg.core.params import Params
from tvseg.core.runs import Runs
from tvseg.export.run_lengths import group_runs_by_label
from tvseg.measurement.geometry import compute_geometry


def write_cvat(result: Segmentation, _: Params) -> bytes:
    shapes = [{"type": "mask", "points": points} for points in _encode_masks(result)]
    return orjson.dumps({"shapes": shapes})


def _encode_masks(result: Segmentation) -> list[list[int]]:
    runs = Runs.from_labels(result.labels)
    starts, stops, run_offsets = group_runs_by_label(runs, result.count)
    starts, stops = starts[run_offsets[1] :], stops[run_offsets[1] :]  # Label 0 has no mask.
    run_offsets = run_offsets[1:] - run_offsets[1]
    top, left, bottom, right = compute_geometry(runs, result.count).boxes.T
    regions = np.repeat(np.arange(result.count), np.diff(run_offsets))

    # A run that continues on the next row spans the image's width, and so does its box.
    rows, columns = np.divmod(starts, result.labels.shape[1])
    box_starts = (rows - top[regions]) * (right - left)[regions] + columns - left[regions]
    box_stops = box_starts + stops - starts

    # Runs that are adjacent only within the box are concatenated.
    previous_stops = np.roll(box_stops, 1)
    previous_stops[run_offsets[:-1]] = 0
    is_first = box_starts > previous_stops
    is_first[run_offsets[:-1]] = True
    first_runs = np.flatnonzero(is_first)
    gaps = (box_starts - previous_stops)[first_runs]
    lengths = np.column_stack([gaps, np.add.reduceat(stops - starts, first_runs)]).ravel().tolist()
    offsets = (2 * np.searchsorted(first_runs, run_offsets)).tolist()
    last_gaps = (right - left) * (bottom - top) - box_stops[run_offsets[1:] - 1]
    endings = np.column_stack([last_gaps, left, top, right - 1, bottom - 1]).tolist()
    return [
        lengths[start:stop] + (ending if ending[0] else ending[1:])
        for (start, stop), ending in zip(pairwise(offsets), endings, strict=True)
    ]
