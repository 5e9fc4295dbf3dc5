"""Regions as valid polygons along pixel sides.

The simple-features standard forbids a polygon whose interior is connected only at a corner, and a
ring that touches itself. Each 4-connected component of a region is therefore its own polygon.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from pydantic import Field

from tvseg.core.arrays import Array, Ints
from tvseg.core.jit import kernel
from tvseg.core.params import Params
from tvseg.core.runs import Runs
from tvseg.export.simplification import simplify_rings

MAX_POINTS_PER_RUN = 7
"""Two at each end of a run, two on the runs above and below its end, and one to close a ring."""


class PolygonParams(Params):
    simplify: float = Field(
        0,
        ge=0,
        le=1000,
        description="Remove vertices whose triangle is smaller than this many pixels, squared. "
        "Shared boundaries stay shared. 0 follows the pixel sides.",
    )


@dataclass(frozen=True)
class RegionPolygons:
    """Ragged arrays, as in GeoArrow. A shell has positive area in (x, y); its holes follow."""

    points: Array
    """(n, 2): x and y from the image's top left corner. Each ring repeats its first point."""

    ring_offsets: Array
    """The index of each ring's first point, then the point count."""

    polygon_offsets: Array
    """The index of each polygon's first ring, then the ring count."""

    region_offsets: Array
    """The index of each region's first polygon, from label 1, then the polygon count."""

    def split_rings(self) -> list[Array]:
        return [self.points[start:stop] for start, stop in pairwise(self.ring_offsets.tolist())]

    def to_shapely(self) -> Array:
        """Return one MultiPolygon per region."""
        import shapely

        offsets = self.ring_offsets, self.polygon_offsets, self.region_offsets
        points = self.points.astype(np.float64, copy=False)
        return shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, points, offsets)

    def group_rings[Ring](self, rings: list[Ring]) -> Iterator[list[list[Ring]]]:
        """Given one item per ring, yield each region's polygons as lists of those items."""
        polygons = [rings[start:stop] for start, stop in pairwise(self.polygon_offsets.tolist())]
        return (polygons[start:stop] for start, stop in pairwise(self.region_offsets.tolist()))


def trace_polygons(runs: Runs, region_count: int, simplify: float = 0) -> RegionPolygons:
    """Trace labels 1 to `region_count`. `simplify` is a tolerance in pixels."""
    width, components = runs.shape[1], runs.label_components(include_corners=False)
    padded = np.pad(components.to_labels(), 1)
    # Sorted by region, then component, then raster order, a component's shell is traced first.
    order = np.argsort(runs.labels.astype(np.int64) << 32 | components.labels, kind="stable")
    order = order[runs.labels[order] > 0]
    starts = runs.starts[order].astype(np.int64)
    seeds = starts + 2 * (starts // width) + width + 3  # Flat indices into `padded`.
    points = np.empty((MAX_POINTS_PER_RUN * (len(runs.labels) + len(padded)), 2), np.int32)
    ring_ends, visited = np.zeros(len(seeds), np.int64), np.zeros(padded.size, bool)
    _trace_rings(padded.ravel(), padded.shape[1], seeds, visited, points, ring_ends)
    ring_runs, ring_offsets = order[ring_ends > 0], np.append(0, ring_ends[ring_ends > 0])
    shells = np.flatnonzero(np.diff(components.labels[ring_runs], prepend=0))
    points = points[: ring_offsets[-1]]
    if simplify:
        points, ring_offsets = simplify_rings(points, ring_offsets, padded, simplify)
    return RegionPolygons(
        points,
        ring_offsets,
        np.append(shells, len(ring_runs)),
        np.searchsorted(runs.labels[ring_runs[shells]], np.arange(1, region_count + 2)),
    )


@kernel
def _trace_rings(
    components: Ints, stride: int, seeds: Array, visited: Array, points: Ints, ring_ends: Array
) -> None:
    """Trace a ring from the left side of each unvisited seed, with its component on the right.

    A vertex is stored where the direction changes and where the component on the left changes, so
    that the two sides of a shared boundary have the same vertices.
    """
    point_count = 0
    for index in range(len(seeds)):
        pixel = seed = seeds[index]
        if visited[seed]:
            continue
        component, first_point = components[seed], point_count
        dx, dy = 0, -1
        x, y = seed % stride - 1, seed // stride
        while True:
            ahead, left = dy * stride + dx, dy - dx * stride
            if dy == -1:
                visited[pixel] = True
            x, y = x + dx, y + dy
            is_vertex = True
            # Turning left across a corner too keeps two rings that touch there separate.
            if components[pixel + ahead + left] == component:
                pixel, dx, dy = pixel + ahead + left, dy, -dx
            elif components[pixel + ahead] == component:
                is_vertex = components[pixel + left] != components[pixel + ahead + left]
                pixel += ahead
            else:
                dx, dy = -dy, dx
            if is_vertex:
                points[point_count, 0], points[point_count, 1] = x, y
                point_count += 1
            if pixel == seed and dy == -1:
                break
        for axis in range(2):
            points[point_count, axis] = points[first_point, axis]
        point_count += 1
        ring_ends[index] = point_count
