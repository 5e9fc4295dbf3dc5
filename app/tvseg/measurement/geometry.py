"""Area, bounding box, centroid and second moments of each region, in two or three dimensions."""

from dataclasses import dataclass

import numpy as np

from tvseg.core.arrays import Array, Ints
from tvseg.core.jit import kernel
from tvseg.core.runs import Runs

AXIS_COUNT = 3
"""The kernel works in (plane, row, column). A label map is a volume with one plane."""


@dataclass(frozen=True)
class RegionGeometry:
    """In pixels, with pixel centres at integer coordinates. Axes are in array order."""

    areas: Array
    """(regions,) pixel counts."""

    boxes: Array
    """(regions, 2 * ndim): the minimum on each axis, then the exclusive maximum."""

    centroids: Array
    """(regions, ndim)."""

    covariances: Array
    """(regions, ndim, ndim): the covariance matrix of the pixel coordinates."""


def compute_geometry(runs: Runs, region_count: int, plane_count: int = 0) -> RegionGeometry:
    """Measure labels 1 to `region_count`.

    For a volume, `runs` encodes its planes stacked vertically and `plane_count` is their number.
    """
    boxes = np.zeros((region_count, 2, AXIS_COUNT), np.int64)
    origins, sums = np.zeros((2, region_count, AXIS_COUNT))
    products = np.zeros((region_count, AXIS_COUNT, AXIS_COUNT))
    areas = np.zeros(region_count, np.int64)
    height, width = runs.shape[0] // (plane_count or 1), runs.shape[1]
    _accumulate_moments(
        runs.starts, runs.labels, height, width, areas, boxes, origins, sums, products
    )
    axes = np.s_[0:] if plane_count else np.s_[1:]
    origins, sums, divisors = origins[:, axes], sums[:, axes], areas.clip(1)[:, None]
    offsets = sums / divisors
    return RegionGeometry(
        areas,
        np.hstack([boxes[:, 0, axes], boxes[:, 1, axes]]),
        (origins * divisors + sums) / divisors,
        products[:, axes, axes] / divisors[..., None] - offsets[:, None] * offsets[..., None],
    )


@kernel
def _accumulate_moments(
    starts: Ints,
    labels: Ints,
    height: int,
    width: int,
    areas: Array,
    boxes: Array,
    origins: Array,
    sums: Array,
    products: Array,
) -> None:
    """Moments are taken about each region's first pixel, to avoid cancellation."""
    position = np.zeros(AXIS_COUNT, np.int64)
    offset = np.empty(AXIS_COUNT)
    for run in range(len(labels)):
        region, length = labels[run] - 1, starts[run + 1] - starts[run]
        if region >= 0:
            is_first = areas[region] == 0
            areas[region] += length
            for axis in range(AXIS_COUNT):
                low, extent = position[axis], length if axis == 2 else 1
                if is_first:
                    origins[region, axis] = boxes[region, 0, axis] = low
                boxes[region, 0, axis] = min(boxes[region, 0, axis], low)
                boxes[region, 1, axis] = max(boxes[region, 1, axis], low + extent)
                offset[axis] = low + (extent - 1) / 2 - origins[region, axis]
                sums[region, axis] += length * offset[axis]
            for axis in range(AXIS_COUNT):
                for other in range(AXIS_COUNT):
                    products[region, axis, other] += length * offset[axis] * offset[other]
            products[region, 2, 2] += (float(length) ** 3 - length) / 12  # Within the run.
        position[2] += length
        if position[2] == width:
            position[1], position[2] = position[1] + 1, 0
            if position[1] == height:
                position[0], position[1] = position[0] + 1, 0
