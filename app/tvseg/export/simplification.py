"""Visvalingam-Whyatt simplification of rings that share their boundaries, preserving topology.

Removing a vertex cannot make two boundaries cross unless its triangle contains another vertex.
Vertices are pixel corners, so an array over the corners serves as the spatial index.
"""

from math import ceil, floor

import numpy as np

from tvseg.core.arrays import Array, Ints, Labels
from tvseg.core.jit import inline, kernel

ABSENT, REMOVABLE, FIXED = range(3)
"""The state of a pixel corner."""

MIN_VERTEX_COUNT = 3


def simplify_rings(
    points: Ints, ring_offsets: Array, components: Labels, tolerance: float
) -> tuple[Ints, Array]:
    """Return `points` and `ring_offsets` without the triangles of area up to `tolerance` squared.

    `components` is the label map whose boundaries the closed rings follow, padded with one pixel
    of 0. Junctions and the boundaries of label 0 are kept. `points` is overwritten.
    """
    states = np.zeros(components.shape, np.uint8)
    vertex_counts = np.zeros(components.max() + 1, np.int32)
    offsets = np.zeros_like(ring_offsets)
    _classify_vertices(points, components, states, vertex_counts)
    max_double_area = int(2 * tolerance**2)
    _simplify(points, ring_offsets, components, states, vertex_counts, max_double_area, offsets)
    return points[: offsets[-1]], offsets


@inline
def _get_corner_labels(components: Labels, x: int, y: int) -> tuple[int, int, int, int]:
    """Return the labels around a corner, clockwise."""
    return components[y, x], components[y, x + 1], components[y + 1, x + 1], components[y + 1, x]


@kernel
def _classify_vertices(
    points: Ints, components: Labels, states: Array, vertex_counts: Ints
) -> None:
    for index in range(len(points)):
        x, y = points[index, 0], points[index, 1]
        if states[y, x] == ABSENT:
            a, b, c, d = _get_corner_labels(components, x, y)
            edge_count = 0
            for label, previous in ((a, d), (b, a), (c, b), (d, c)):
                edge_count += label != previous
                vertex_counts[label] += label != previous
            states[y, x] = REMOVABLE if edge_count == 2 and min(a, b, c, d) > 0 else FIXED


@kernel
def _simplify(
    points: Ints,
    ring_offsets: Array,
    components: Labels,
    states: Array,
    vertex_counts: Ints,
    max_double_area: int,
    offsets: Array,
) -> None:
    """The first ring on a boundary simplifies it, and the second drops the same vertices."""
    for ring in range(len(ring_offsets) - 1):
        start = stop = offsets[ring]
        for index in range(ring_offsets[ring], ring_offsets[ring + 1] - 1):
            x, y = points[index, 0], points[index, 1]
            points[stop, 0], points[stop, 1] = x, y
            stop += states[y, x] != ABSENT
        limit = min(1, max_double_area)
        while True:  # A rising limit removes small triangles first, without a priority queue.
            count = _remove_vertices(points[start:stop], components, states, vertex_counts, limit)
            if start + count == stop and limit == max_double_area:
                break
            stop, limit = start + count, min(2 * limit, max_double_area)
        for index in range(start, stop):
            states[points[index, 1], points[index, 0]] = FIXED
        points[stop, 0], points[stop, 1] = points[start, 0], points[start, 1]
        offsets[ring + 1] = stop + 1


@kernel
def _remove_vertices(
    ring: Ints, components: Labels, states: Array, vertex_counts: Ints, max_double_area: int
) -> int:
    """Compact the open `ring` in one pass, and return its new length."""
    count, previous, follows_removal = 0, (ring[-1, 0], ring[-1, 1]), False
    for index in range(len(ring)):
        x, y = vertex = ring[index, 0], ring[index, 1]
        successor = index + 1 if index + 1 < len(ring) else 0
        triangle = previous, vertex, (ring[successor, 0], ring[successor, 1])
        double_area = _compute_double_area(triangle)
        # Skipping the vertex after a removal stops one segment from growing along a curve.
        limit = 0 if follows_removal else max_double_area
        follows_removal = False
        if double_area <= limit and states[y, x] == REMOVABLE:
            labels = _get_corner_labels(components, x, y)
            first, second = min(labels), max(labels)
            # By Pick's theorem, a triangle of area 1/2 contains no other corner.
            if min(vertex_counts[first], vertex_counts[second]) > MIN_VERTEX_COUNT and (
                double_area <= 1 or _count_vertices(triangle, states) == len(triangle)
            ):
                states[y, x], follows_removal = ABSENT, True
                vertex_counts[first] -= 1
                vertex_counts[second] -= 1
                continue
        ring[count, 0], ring[count, 1] = previous = vertex
        count += 1
    return count


type Triangle = tuple[tuple[int, int], tuple[int, int], tuple[int, int]]


@inline
def _compute_double_area(triangle: Triangle) -> int:
    (ax, ay), (bx, by), (cx, cy) = triangle
    return abs((bx - ax) * (cy - ay) - (cx - ax) * (by - ay))


@inline
def _count_vertices(triangle: Triangle, states: Array) -> int:
    """Count the vertices in `triangle`, its own included, up to the row that exceeds three."""
    a, b, c = triangle
    count = 0
    for y in range(min(a[1], b[1], c[1]), max(a[1], b[1], c[1]) + 1):
        left, right = np.inf, -np.inf
        for (x0, y0), (x1, y1) in ((a, b), (b, c), (c, a)):
            if y0 != y1 and min(y0, y1) <= y <= max(y0, y1):
                crossing = x0 + (y - y0) * (x1 - x0) / (y1 - y0)
                left, right = min(left, crossing), max(right, crossing)
        for x in range(ceil(left), floor(right) + 1):
            count += states[y, x] != ABSENT
        if count > len(triangle):
            break
    return count
