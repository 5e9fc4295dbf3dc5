"""Mean shift: each pixel converges to a mode in position and colour, and similar modes merge.

Comaniciu and Meer, "Mean shift: a robust approach toward feature space analysis", TPAMI 2002.
A point is a vector: its bands in units of the range radius, then y and x.
"""

import numpy as np
from pydantic import Field

from tvseg.core.arrays import Floats, Ints, Labels, Planes
from tvseg.core.jit import inline, kernel, vector_kernel
from tvseg.core.planar_image import PlanarImage
from tvseg.core.simd import WIDTH, broadcast, get_lane_indices, load, reduce_sum, store, where
from tvseg.core.threads import map_row_blocks
from tvseg.core.union_find import union
from tvseg.segmentation.clustering.padded_planes import (
    PADDING_VALUE,
    UNROLLED_BANDS,
    compute_luv_features,
    pad_planes,
)
from tvseg.segmentation.clustering.similar_regions import merge_similar_regions
from tvseg.segmentation.method import Method, MethodParams, MinSize

F32 = np.float32
TOLERANCE = 0.1
"""A point has converged once it moves by less than this fraction of the radii."""
SAME_MODE_DISTANCE = 2.3
"""In Luv, a just noticeable difference. Linking pixels further apart would leak through edges."""
MERGE_DISTANCE = 0.5
"""Adjacent regions merge if their mean modes are within this fraction of the range radius."""
MAX_ITERATIONS = 100
BATCH_SIZE = 256


class MeanshiftParams(MethodParams):
    spatial_radius: float = Field(8, ge=1, le=32, description="Of the window, in pixels.")
    range_radius: float = Field(
        7, ge=0.1, le=200, description="Of the window, in Luv. Larger gives fewer regions."
    )
    min_size: MinSize = 200


def meanshift(image: PlanarImage, params: MeanshiftParams) -> Labels:
    modes = find_modes(image, params.spatial_radius, params.range_radius)
    height, width = image.shape
    parent = np.arange(height * width, dtype=np.int32)
    link_distance = min(MERGE_DISTANCE, SAME_MODE_DISTANCE / params.range_radius)
    _link_pixels(modes, F32(link_distance**2), np.empty(width, F32), parent)
    return merge_similar_regions(parent.reshape(height, width), modes, MERGE_DISTANCE)


def find_modes(image: PlanarImage, spatial_radius: float, range_radius: float) -> Planes:
    """Return the colour of each pixel's mode, in range radii; PADDING_VALUE where masked."""
    bands = pad_planes(image, compute_luv_features, 1 / range_radius).bands
    modes = np.empty((len(bands), *image.shape), F32)

    def shift_rows(top: int, bottom: int) -> None:
        points, sums = (
            np.empty((BATCH_SIZE, len(bands) + 2), F32),
            np.empty((len(bands), WIDTH), F32),
        )
        active_points = np.empty(BATCH_SIZE, np.int32)
        _shift_rows(bands, F32(spatial_radius), top, bottom, points, active_points, sums, modes)

    map_row_blocks(shift_rows, *image.shape)
    return modes


@vector_kernel
def _shift_rows(
    bands: Floats,
    radius: F32,
    top: int,
    bottom: int,
    points: Floats,
    active_points: Ints,
    sums: Floats,
    modes: Planes,
) -> None:
    """Interleave the iterations of a batch of points, so that the CPU can pipeline them."""
    count, height, width = modes.shape
    window = bands, height, width, radius
    for y in range(top, bottom):
        for left in range(0, width, BATCH_SIZE):
            size, active_count = min(BATCH_SIZE, width - left), 0
            for point in range(size):
                for band in range(count):
                    points[point, band] = bands[band, y * width + left + point]
                points[point, count], points[point, count + 1] = y, left + point
                active_points[active_count] = point
                active_count += points[point, 0] < PADDING_VALUE
            for _ in range(MAX_ITERATIONS):
                previous_count, active_count = active_count, 0
                for index in range(previous_count):
                    point = active_points[active_count] = active_points[index]
                    # A constant count drops the loops over further bands, and frees registers.
                    if count == UNROLLED_BANDS:
                        active_count += _shift_point(*window, UNROLLED_BANDS, points, point, sums)
                    else:
                        active_count += _shift_point(*window, count, points, point, sums)
                if active_count == 0:
                    break
            for band in range(count):
                for point in range(size):
                    modes[band, y, left + point] = points[point, band]


@inline
def _shift_point(
    bands: Floats,
    height: int,
    width: int,
    radius: F32,
    count: int,
    points: Floats,
    point: int,
    sums: Floats,
) -> bool:
    """Move a point to the mean of the pixels in its window. Return False on convergence."""
    plane_size = bands.shape[1]
    lightness, u, v = points[point, 0], points[point, 1], points[point, 2]
    y, x = points[point, count], points[point, count + 1]
    top, bottom = max(0, int(y - radius + F32(1))), min(height, int(y + radius + F32(1)))
    left, right = max(0, int(x - radius + F32(1))), min(width, int(x + radius + F32(1)))
    total = sum_l = sum_u = sum_v = sum_y = sum_x = broadcast(0)
    for band in range(UNROLLED_BANDS, count):
        store(sums, band * WIDTH, 0)
    for column in range(left, right, WIDTH):
        dx, dy, column_total = get_lane_indices() + (F32(column) - x), F32(top) - y, broadcast(0)
        max_dy_squared = where(get_lane_indices() < right - column, radius * radius - dx * dx, -1)
        for offset in range(top * width + column, bottom * width, width):
            dl = load(bands, offset) - lightness
            du = load(bands, plane_size + offset) - u
            dv = load(bands, 2 * plane_size + offset) - v
            distance = dl * dl + du * du + dv * dv
            for band in range(UNROLLED_BANDS, count):
                difference = load(bands, band * plane_size + offset) - points[point, band]
                distance += difference * difference
            inside = where((distance < 1) & (dy * dy < max_dy_squared), 1, 0)
            column_total, sum_y = column_total + inside, sum_y + inside * dy
            sum_l, sum_u, sum_v = sum_l + inside * dl, sum_u + inside * du, sum_v + inside * dv
            for band in range(UNROLLED_BANDS, count):
                difference = load(bands, band * plane_size + offset) - points[point, band]
                store(sums, band * WIDTH, load(sums, band * WIDTH) + inside * difference)
            dy += F32(1)
        total, sum_x = total + column_total, sum_x + column_total * dx

    normaliser = F32(1) / max(reduce_sum(total), F32(1))
    squared_shift = _add_shift(points, point, count, reduce_sum(sum_y) * normaliser)
    squared_shift += _add_shift(points, point, count + 1, reduce_sum(sum_x) * normaliser)
    squared_shift /= radius * radius
    squared_shift += _add_shift(points, point, 0, reduce_sum(sum_l) * normaliser)
    squared_shift += _add_shift(points, point, 1, reduce_sum(sum_u) * normaliser)
    squared_shift += _add_shift(points, point, 2, reduce_sum(sum_v) * normaliser)
    for band in range(UNROLLED_BANDS, count):
        squared_shift += _add_shift(
            points, point, band, reduce_sum(load(sums, band * WIDTH)) * normaliser
        )
    return bool(squared_shift >= F32(TOLERANCE**2))


@inline
def _add_shift(points: Floats, point: int, axis: int, shift: F32) -> F32:
    points[point, axis] += shift
    return shift * shift


@kernel
def _link_pixels(modes: Planes, max_squared_distance: F32, squares: Floats, parent: Ints) -> None:
    """Unite 8-neighbours with similar modes, then overwrite `parent` with component labels."""
    count, height, width = modes.shape
    for y in range(height):
        for up, right in ((0, -1), (1, 0), (1, -1), (1, 1)):
            start, length = max(0, -right), (width - abs(right) if y >= up else 0)
            for x in range(length):
                squares[x] = 0
            for band in range(count if length else 0):
                here, there = modes[band, y, start:], modes[band, y - up, start + right :]
                for x in range(length):
                    squares[x] += (here[x] - there[x]) * (here[x] - there[x])
            for x in range(length):
                pixel = y * width + start + x
                other = pixel - up * width + right
                if (squares[x] < max_squared_distance) & (parent[pixel] != parent[other]):
                    union(parent, pixel, other)
                    parent[pixel] = parent[parent[pixel]]
    label_count = 0
    for pixel in range(len(parent)):  # A parent is labelled before its children.
        label_count += parent[pixel] == pixel
        parent[pixel] = label_count if parent[pixel] == pixel else parent[parent[pixel]]


MEANSHIFT = Method(
    "Mean shift: pixels that converge to the same mode of position and colour form a region.",
    MeanshiftParams,
    meanshift,
    smoother="cae",
    bytes_per_pixel=110,
    microseconds_per_pixel=0.22,
    get_relative_time=lambda params: 0.4 + 0.6 * (params.spatial_radius / 8) ** 2,
)
