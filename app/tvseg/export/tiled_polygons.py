"""The polygons of a tiled segmentation, traced in each tile and joined across tiles."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from tvseg.core.arrays import Array, Ints
from tvseg.core.runs import Runs
from tvseg.core.tiled_image import TiledSegmentation
from tvseg.core.tiles import Window
from tvseg.export.polygons import RegionPolygons, trace_polygons


def iter_tiled_polygons(
    result: TiledSegmentation, simplify: float
) -> Iterator[tuple[Ints, RegionPolygons]]:
    """Yield labels with their polygons: for each tile, the regions that end in it."""
    import shapely

    pending: defaultdict[int, list[Any]] = defaultdict(list)
    tiles = result.image.runner.map("write", partial(_trace_tile, result, simplify), result.windows)
    for index, (labels, regions) in enumerate(tiles):
        is_complete = result.tile_ranges[labels, 1] == index
        is_split = result.crosses_tiles(labels)
        for label, region in zip(labels[is_split], regions[is_split], strict=True):
            pending[label].append(region)
        if (is_joined := is_split & is_complete).any():
            regions[is_joined] = _join_parts([pending.pop(label) for label in labels[is_joined]])
        if is_complete.any():
            _, points, offsets = shapely.to_ragged_array(regions[is_complete])
            yield labels[is_complete], RegionPolygons(points.astype(np.int32), *offsets)


def _trace_tile(result: TiledSegmentation, simplify: float, window: Window) -> tuple[Ints, Array]:
    """Return the labels in `window`, and one MultiPolygon for each, in the image's pixels.

    The adjacent pixels of other tiles are traced too, as regions of their own. Both sides of a seam
    then have a vertex wherever either changes its label, and `simplify` leaves the seam alone.
    """
    padded = result.read_with_margin(window, 1)
    padded[[0, 0, -1, -1], [0, -1, 0, -1]] = 0
    for side in padded[0], padded[-1], padded[:, 0], padded[:, -1]:
        side[side > 0] += result.count
    runs, labels = Runs.from_labels(padded).compact_labels()
    count = np.searchsorted(labels, result.count, "right")
    if not count:
        return labels[:0], np.empty(0, object)
    polygons = trace_polygons(runs, len(labels), simplify)
    polygons.points[:] += window[1].start - 1, window[0].start - 1
    return labels[:count], polygons.to_shapely()[:count]


def _join_parts(regions: list[list[Any]]) -> Array:
    """Dissolve the seams between each region's MultiPolygons. Every other vertex remains."""
    import shapely

    unions = [shapely.coverage_union_all(parts) for parts in regions]
    polygons, indices = shapely.get_parts(unions, return_index=True)
    return shapely.multipolygons(shapely.orient_polygons(polygons), indices=indices)
