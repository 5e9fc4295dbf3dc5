"""The pixel count of each region's convex hull, as `skimage.morphology.convex_hull_image` has it.

The hull encloses the midpoints of all pixel sides, and a pixel belongs to it if its centre is
inside or on it. With doubled coordinates this is exact in integers, and no hull is rasterised.
"""

import numpy as np

from tvseg.core.arrays import Array
from tvseg.core.jit import inline, kernel
from tvseg.core.runs import Runs
from tvseg.measurement.grouping import sort_by_label


def compute_convex_areas(runs: Runs, region_count: int) -> Array:
    """Return (regions,) pixel counts."""
    order, offsets = sort_by_label(runs.labels, region_count)
    rows, first_columns = np.divmod(runs.starts[order].astype(np.int64), runs.shape[1])
    last_columns = first_columns + np.diff(runs.starts)[order] - 1
    labelled = np.s_[offsets[1] :]
    extents = rows[labelled], first_columns[labelled], last_columns[labelled]
    return compute_hull_areas(*extents, offsets[1:] - offsets[1])


def compute_hull_areas(
    rows: Array, first_columns: Array, last_columns: Array, offsets: Array
) -> Array:
    """Like `compute_convex_areas`, for runs that are sorted by region and then by row.

    `offsets` has the index of each region's first run, and then the number of runs.
    """
    rows, areas = rows.astype(np.int64), np.zeros(len(offsets) - 1, np.int64)
    hull = np.empty((2 * rows.max(initial=0) + 3, 2), np.int64)
    # A row has floor(right) - ceil(left) + 1 pixels, and -ceil(left) is floor(-left).
    for columns in last_columns, -first_columns:
        _sum_right_limits(rows, columns.astype(np.int64), offsets, hull, areas)
    return areas + rows[offsets[1:] - 1] - rows[offsets[:-1]] + 1


@kernel
def _sum_right_limits(
    rows: Array, columns: Array, offsets: Array, hull: Array, sums: Array
) -> None:
    """Add, for each row of a region, the last column that is not right of its hull."""
    for region in range(len(sums)):
        size, run, stop = 0, offsets[region], offsets[region + 1]
        while run < stop:
            row, column = rows[run], columns[run]
            while run < stop and rows[run] == row:
                column = max(column, columns[run])
                run += 1
            size = _extend_hull(hull, size, 2 * row - 1, 2 * column)
            size = _extend_hull(hull, size, 2 * row, 2 * column + 1)
            size = _extend_hull(hull, size, 2 * row + 1, 2 * column)
        for edge in range(size - 1):
            y, x = hull[edge, 0], hull[edge, 1]
            dy, dx = hull[edge + 1, 0] - y, hull[edge + 1, 1] - x
            first_row, stop_row = (y + 1) // 2, (y + dy + 1) // 2
            intercept = x * dy + (2 * first_row - y) * dx
            sums[region] += _sum_floors(stop_row - first_row, 2 * dx, intercept, 2 * dy)


@inline
def _extend_hull(hull: Array, size: int, y: int, x: int) -> int:
    """One step of Andrew's monotone chain on the right side. Return the new vertex count."""
    if size and hull[size - 1, 0] == y:
        if hull[size - 1, 1] >= x:
            return size
        size -= 1
    while size >= 2:
        base_y, base_x = hull[size - 2, 0], hull[size - 2, 1]
        if (hull[size - 1, 1] - base_x) * (y - base_y) > (x - base_x) * (
            hull[size - 1, 0] - base_y
        ):
            break
        size -= 1
    hull[size, 0], hull[size, 1] = y, x
    return size + 1


@inline
def _sum_floors(count: int, slope: int, intercept: int, divisor: int) -> int:
    """Return the sum of (slope * i + intercept) // divisor for i < count, in logarithmic time."""
    total = 0
    while count:
        total += count * (count - 1) // 2 * (slope // divisor) + count * (intercept // divisor)
        slope, intercept = slope % divisor, intercept % divisor
        count, intercept = divmod(slope * count + intercept, divisor)
        slope, divisor = divisor, slope
    return total
