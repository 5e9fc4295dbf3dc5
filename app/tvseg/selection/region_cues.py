"""Cues that a candidate region is what the user wants to change.

The fitted weights depend on every constant here.
"""

import numpy as np

from tvseg.core.arrays import Array, Floats
from tvseg.core.jit import vector_kernel
from tvseg.selection.candidates import BOUNDARY_CUES, NestedRegions
from tvseg.selection.index import Cues
from tvseg.selection.query import Query

PRIOR_SUMS = 5 * np.array([1, 0.6, 0.1, -2, 2.9])
"""Added to the sums of each boundary, so that a very short one counts as average."""

PROBE_COUNT = 96
"""The leaves of a flood at which the depth of each region is measured, after the point itself."""

PROBE_EXPONENTS = np.linspace(0, 1, PROBE_COUNT - 1)

DEPTH_FLOOR, IOU_FLOOR, OFFSET_FLOOR, AREA_FLOOR = 3, 0.02, 0.01, 100


def compute_region_cues(query: Query, families: list[NestedRegions], log_odds: Floats) -> Cues:
    """Return one value per region of all `families`, given the `log_odds` of the leaves."""
    expected_areas = (1 + np.tanh(log_odds / 2)) / 2 * query.is_allowed * query.index.areas
    parts = [_describe_regions(query, regions, expected_areas) for regions in families]
    return {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}


def _describe_regions(query: Query, regions: NestedRegions, expected_areas: Floats) -> Cues:
    index, (added, removed) = query.index, regions.boundary_sums
    added = added + PRIOR_SUMS[:, None]
    areas, overlaps = regions.compute_sums(index.areas) + 1, regions.compute_sums(expected_areas)
    border = regions.compute_sums(index.border_lengths)
    perimeters = added[0] + removed[0] + border
    cues = dict(zip(BOUNDARY_CUES[1:], added[1:] / added[0], strict=True))
    cues["expected_iou"] = np.log(overlaps / (areas + expected_areas.sum() - overlaps) + IOU_FLOOR)
    cues["border"] = border / perimeters
    if query.kind == "box":
        (low, high), centroids = query.position, index.centroids[regions.order]
        extents = np.maximum.accumulate(centroids) - np.minimum.accumulate(centroids)
        extents = (extents[regions.sizes - 1] + 2 * DEPTH_FLOOR) / (high - low)
        return cues | {
            "extent": np.minimum(extents, 1).sum(axis=1),
            "size": np.log(areas / (high - low).prod()),
        }

    # A user points at the middle of a region, and so near its largest inscribed circle.
    depths = measure_depths(query, regions) + DEPTH_FLOOR
    cues["offset"] = np.sqrt(np.log(depths.max(axis=1) / depths[:, 0]) + OFFSET_FLOOR)
    cues["thickness"] = np.log(depths[:, 0] * perimeters / areas)
    if query.kind == "point":
        return cues | {"separation": _measure_separations(query, regions, areas)}
    return cues | {
        "size": np.log(areas / index.leaves.size),
        "squared_relative_size": np.log(areas / query.radius**2) ** 2,
        "removed_boundary": removed[0] / perimeters,
    }


def _measure_separations(query: Query, regions: NestedRegions, areas: Array) -> Array:
    """Return the distance between the mean descriptors inside and outside each region."""
    weighted = query.index.descriptors * query.index.areas[:, None]
    sums, outside_areas = regions.compute_sums(weighted), query.index.areas.sum() - areas
    outside = (weighted.sum(axis=0) - sums) / (outside_areas[:, None] + AREA_FLOOR)
    return np.linalg.norm(sums / areas[:, None] - outside, axis=1)


def measure_depths(query: Query, regions: NestedRegions) -> Floats:
    """Return (regions, probes): the distance to the nearest leaf or border outside the region."""
    index, order = query.index, regions.order
    ranks = (len(order) ** PROBE_EXPONENTS).round().astype(int) - 1
    probes = np.ascontiguousarray(np.vstack([query.position, index.centroids[order[ranks]]]).T)
    size = np.array(index.leaves.shape[::-1], np.float32)[:, None]
    squares = np.minimum(probes, size - probes).min(axis=0) ** 2
    is_unreached = index.areas > 0
    is_unreached[order] = False
    centroids = index.centroids[np.append(order, np.flatnonzero(is_unreached))]
    result = np.empty((len(regions.sizes), PROBE_COUNT), np.float32)
    _find_nearest_outside(np.ascontiguousarray(centroids), regions.sizes, probes, squares, result)
    return np.sqrt(result)


@vector_kernel
def _find_nearest_outside(
    centroids: Floats, sizes: Array, probes: Floats, squares: Floats, result: Floats
) -> None:
    """Lower the squared distances `squares` leaf by leaf, from the largest region inwards."""
    stop, probe_x, probe_y = len(centroids), probes[0], probes[1]
    for region in range(len(sizes) - 1, -1, -1):
        for rank in range(sizes[region], stop):
            x, y = centroids[rank, 0], centroids[rank, 1]
            for probe in range(len(squares)):
                square = (probe_x[probe] - x) ** 2 + (probe_y[probe] - y) ** 2
                squares[probe] = min(squares[probe], square)
        stop = sizes[region]
        for probe in range(len(squares)):
            result[region, probe] = squares[probe]
