"""The table of region properties for a tiled segmentation.

Each tile measures its parts of the regions, and the parts are pooled. Memory does not depend on
the size of a region, which may span the image.
"""

from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from tvseg.core.arrays import Array, Ints
from tvseg.core.runs import Runs
from tvseg.core.tiled_image import TiledSegmentation
from tvseg.core.tiles import Window
from tvseg.measurement.convex_hull import compute_convex_areas, compute_hull_areas
from tvseg.measurement.geometry import RegionGeometry, compute_geometry
from tvseg.measurement.image_metadata import get_all_channels, get_calibration
from tvseg.measurement.intensity import RegionIntensities, compute_intensities
from tvseg.measurement.neighbours import find_edges
from tvseg.measurement.perimeter import MARGIN, count_perimeter_steps
from tvseg.measurement.properties import (
    Calibration,
    RegionStatistics,
    Table,
    build_table,
    compute_ground_areas,
)


@dataclass(frozen=True)
class TiledMeasurements:
    table: Table

    edges: Array
    """As from `find_edges`."""


@dataclass(frozen=True)
class _TileMeasurements:
    labels: Ints
    statistics: RegionStatistics
    edges: Array

    row_extents: Array
    """(n, 4): the label, row, first and last column, for the regions that cross tiles."""


def measure_tiles(result: TiledSegmentation, has_edges: bool = False) -> TiledMeasurements:
    """Return what `measure_all_bands` would for the whole image, and the edges if `has_edges`."""
    image, channels = result.image, get_all_channels(result.image.sample)
    calibration = get_calibration(image.sample, shape=image.shape)
    totals = _create_totals(result.count, channels.pixels.shape[2])
    edges, row_extents = [np.empty(0, np.int64)], [np.empty((0, 4), np.int32)]
    measure = partial(_measure_tile, result, calibration, has_edges)
    for tile in filter(None, image.runner.map("measure", measure, result.windows)):
        _pool_statistics(totals, tile.labels - 1, tile.statistics)
        edges.append(tile.edges)
        row_extents.append(tile.row_extents)
    extents = np.concatenate(row_extents)
    labels, rows, first_columns, last_columns = extents[np.lexsort(extents.T[1::-1])].T
    crossing, starts = np.unique(labels, return_index=True)
    offsets = np.append(starts, len(labels))
    assert totals.convex_areas is not None
    totals.convex_areas[crossing - 1] = compute_hull_areas(
        rows, first_columns, last_columns, offsets
    )
    table = build_table(totals, image.shape, channels, calibration)
    return TiledMeasurements(table, np.unique(np.concatenate(edges)))


def _measure_tile(
    result: TiledSegmentation, calibration: Calibration | None, has_edges: bool, window: Window
) -> _TileMeasurements | None:
    padded = result.read_with_margin(window, MARGIN)
    core = np.ascontiguousarray(padded[MARGIN:-MARGIN, MARGIN:-MARGIN])
    runs, labels = Runs.from_labels(core).compact_labels()
    if not (count := len(labels)):
        return None
    origin, padded_runs = (window[0].start, window[1].start), Runs.from_labels(padded)
    compact_runs, padded_labels = padded_runs.compact_labels()
    steps = count_perimeter_steps(compact_runs.to_labels(), len(padded_labels), has_margin=True)
    geometry = compute_geometry(runs, count)
    geometry.boxes[:] += 2 * origin
    geometry.centroids[:] += origin
    statistics = RegionStatistics(
        geometry,
        compute_intensities(runs, count, get_all_channels(result.image.read(window))),
        steps[np.searchsorted(padded_labels, labels)],
        compute_convex_areas(runs, count),
        compute_ground_areas(runs, count, calibration, origin),
    )
    edges = find_edges(padded_runs) if has_edges else np.empty(0, np.int64)
    row_extents = _find_row_extents(runs, np.append(0, labels * result.crosses_tiles(labels)))
    row_extents += 0, origin[0], origin[1], origin[1]
    return _TileMeasurements(labels, statistics, edges, row_extents)


def _find_row_extents(runs: Runs, lookup_table: Array) -> Array:
    """Return the extent of each row of each region that `lookup_table` gives a label."""
    labels = lookup_table[runs.labels]
    order = np.flatnonzero(labels)
    order = order[np.argsort(labels[order], kind="stable")]
    rows, first_columns = np.divmod(runs.starts[order], runs.shape[1])
    last_columns = first_columns + np.diff(runs.starts)[order] - 1
    keys = labels[order].astype(np.int64) << 32 | rows
    is_first, is_last = np.diff(keys, prepend=-1) != 0, np.diff(keys, append=-1) != 0
    columns = (
        labels[order][is_first],
        rows[is_first],
        first_columns[is_first],
        last_columns[is_last],
    )
    return np.stack(columns, 1, dtype=np.int32)


def _create_totals(count: int, band_count: int) -> RegionStatistics:
    geometry = RegionGeometry(
        np.zeros(count, np.int64),
        np.zeros((count, 4), np.int64),
        np.zeros((count, 2)),
        np.zeros((count, 2, 2)),
    )
    shape = len(fields(RegionIntensities)), count, band_count
    intensities = RegionIntensities(*np.full(shape, np.nan))
    intensities.count[:] = 0
    steps, convex_areas = np.zeros((count, 3)), np.zeros(count, np.int64)
    return RegionStatistics(geometry, intensities, steps, convex_areas, np.zeros(count))


def _pool_statistics(totals: RegionStatistics, rows: Array, part: RegionStatistics) -> None:
    """Add the parts in one tile to `rows` of `totals`. Convex areas hold for a single part."""
    _pool_geometry(totals.geometry, rows, part.geometry)
    _pool_intensities(totals.intensities, rows, part.intensities)
    for name in "steps", "convex_areas", "ground_areas":
        if (values := getattr(part, name)) is not None:
            getattr(totals, name)[rows] += values


def _pool_geometry(totals: RegionGeometry, rows: Array, part: RegionGeometry) -> None:
    """The pairwise update of Chan, Golub and LeVeque."""
    is_new = (totals.areas[rows] == 0)[:, None]
    totals.areas[rows] += part.areas
    boxes = np.where(is_new, part.boxes, totals.boxes[rows])
    totals.boxes[rows, :2] = np.minimum(boxes, part.boxes)[:, :2]
    totals.boxes[rows, 2:] = np.maximum(boxes, part.boxes)[:, 2:]
    weights = (part.areas / totals.areas[rows])[:, None]
    shifts = part.centroids - totals.centroids[rows]
    totals.centroids[rows] += weights * shifts
    weights, spread = weights[..., None], shifts[:, None] * shifts[..., None]
    earlier = totals.covariances[rows] + weights * spread
    totals.covariances[rows] = (1 - weights) * earlier + weights * part.covariances


def _pool_intensities(totals: RegionIntensities, rows: Array, part: RegionIntensities) -> None:
    """Like `_pool_geometry`, for each band in which the part has a value."""
    has_values = part.count > 0
    offsets, bands = np.nonzero(has_values)
    cells = rows[offsets], bands
    is_new = totals.count[cells] == 0
    mean, std, total = (
        np.where(is_new, 0, each[cells]) for each in (totals.mean, totals.std, totals.sum)
    )
    totals.count[cells] += part.count[has_values]
    weights, shifts = part.count[has_values] / totals.count[cells], part.mean[has_values] - mean
    with np.errstate(over="ignore", invalid="ignore"):  # Squares of values beyond 1e154.
        earlier = (1 - weights) * (std**2 + weights * shifts**2)
        totals.std[cells] = np.sqrt(earlier + weights * part.std[has_values] ** 2)
    totals.mean[cells] = mean + weights * shifts
    totals.sum[cells] = total + part.sum[has_values]
    totals.min[cells] = np.fmin(totals.min[cells], part.min[has_values])
    totals.max[cells] = np.fmax(totals.max[cells], part.max[has_values])
