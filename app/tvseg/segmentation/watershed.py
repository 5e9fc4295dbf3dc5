"""Watershed of the gradient, over 4 neighbours.

Flooding from every minimum gives a pixel the basin of its lowest neighbour, so no priority
queue is needed: each pixel points downhill, and the pointers are followed.
"""

from functools import partial
from math import prod

import cv2
import numpy as np
from pydantic import Field

from tvseg.core.arrays import Floats, Ints, Labels, Mask, Planes
from tvseg.core.jit import inline, kernel
from tvseg.core.labels import label_components
from tvseg.core.planar_image import PlanarImage
from tvseg.core.threads import map_row_blocks, run_tasks
from tvseg.segmentation.method import Method, MethodParams, MinSize

F32, I32, U32 = np.float32, np.int32, np.uint32

QUANTILE_SAMPLE_SIZE = 10_000
DROPPED_BITS = 15
"""Non-negative floats sort as integers. Dropping these bits leaves 256 buckets per octave."""

BucketQueue = tuple[Ints, Ints, Ints]
"""One FIFO list per level: the heads, the tails, and each pixel's successor."""


class WatershedParams(MethodParams):
    flat_share: float = Field(
        0.7,
        ge=0,
        le=1,
        description="This fraction of the pixels, with the lowest gradient, counts as flat. "
        "At 0 every minimum has a basin. With markers the default is 0, and min_size's is 1.",
    )
    min_size: MinSize = 100


def watershed(image: PlanarImage, params: WatershedParams) -> Labels:
    elevation = compute_gradient_magnitude(image.planes)
    raise_flat_floor(elevation, image.valid, params.flat_share)
    if image.valid is None and image.markers is None:
        return label_basins(elevation)
    valid = True if image.valid is None else image.valid
    elevation = np.where(valid, elevation, np.float32(np.inf))
    labels = (
        label_basins(elevation)
        if image.markers is None
        else flood_from_markers(elevation, image.markers)
    )
    return label_components(labels * valid) if params.connected else labels


def raise_flat_floor(elevation: Floats, valid: Mask | None, flat_fraction: float) -> None:
    """Raise the lowest `flat_fraction` of the `valid` values to one level, in place."""
    if flat_fraction:
        values = elevation.ravel() if valid is None else elevation[valid]
        sample = values[:: len(values) // QUANTILE_SAMPLE_SIZE | 1]
        rank = int(flat_fraction * (len(sample) - 1))
        np.maximum(elevation, np.partition(sample, rank)[rank], out=elevation)


def compute_gradient_magnitude(planes: Planes) -> Floats:
    """Return (height, width): the L2 norm of the Sobel derivatives of all `planes`."""
    planes, magnitude = np.ascontiguousarray(planes), np.empty(planes.shape[1:], np.float32)
    map_row_blocks(partial(_apply_sobel, planes, magnitude), planes.shape[1], planes.shape[2])
    return magnitude


def label_basins(elevation: Floats) -> Labels:
    """Label the catchment basin of each regional minimum of `elevation`, from 1."""
    downhill, is_minimum = np.empty(elevation.shape, np.int32), np.empty(elevation.shape, np.bool_)
    map_row_blocks(partial(_point_downhill, elevation, downhill, is_minimum), *elevation.shape)
    pointers = downhill.ravel()
    tasks = (
        partial(cv2.connectedComponents, is_minimum.view(np.uint8), connectivity=4),
        partial(_shorten_paths, pointers),
        partial(_find_outlets, elevation, is_minimum),
    )
    (count, minima), _, (plateau_pixels, outlets) = run_tasks(tasks, elevation.size)
    minimum_labels = np.asarray(minima, np.int32).ravel()

    # A plateau with an outlet is no minimum: it joins the basin of that outlet.
    parent, identity = np.arange(count, dtype=np.int32), np.arange(count, dtype=np.int32)
    _label_by_root(pointers, minimum_labels, identity, outlets, outlets)
    parent[minimum_labels[plateau_pixels]] = outlets
    basin_labels = np.cumsum(parent == identity, dtype=np.int32) - 1
    _label_by_root(parent, identity, basin_labels, identity, lookup_table := np.empty_like(parent))

    labels = np.empty_like(downhill)

    def label_rows(top: int, bottom: int) -> None:
        starts, output = downhill[top:bottom].ravel(), labels[top:bottom].ravel()
        _label_by_root(pointers, minimum_labels, lookup_table, starts, output)

    map_row_blocks(label_rows, *elevation.shape)
    return labels


def _find_outlets(elevation: Floats, is_minimum: Mask) -> tuple[Ints, Ints]:
    """Return the flat indices of equally high neighbours: local minima, and pixels that are not."""
    levels, flat_is_minimum, width = elevation.ravel(), is_minimum.ravel(), elevation.shape[1]
    plateau_pixels, outlets = [], []
    for step in (1, width):
        first = np.flatnonzero(
            (levels[:-step] == levels[step:]) & (flat_is_minimum[:-step] != flat_is_minimum[step:])
        )
        first = first if step == width else first[(first + 1) % width != 0]
        plateau_pixels.append(first + step * ~flat_is_minimum[first])
        outlets.append(first + step * flat_is_minimum[first])
    return np.concatenate(plateau_pixels, dtype=np.int32), np.concatenate(outlets, dtype=np.int32)


def flood_from_markers(elevation: Floats, markers: Labels) -> Labels:
    """Grow one region from each label of `markers`, by priority flooding of `elevation` >= 0.

    Both are 2-D or 3-D. A negative marker is a barrier.
    """
    levels = np.pad(elevation, 1).view(np.int32) >> DROPPED_BITS
    labels = np.pad(markers, 1, constant_values=-1)
    heads, tails = np.full((2, levels.max() + 1), -1, np.int32)
    steps = sorted(
        sign * prod(labels.shape[axis + 1 :]) for axis in range(labels.ndim) for sign in (-1, 1)
    )
    queue = heads, tails, np.empty(labels.size, np.int32)
    _flood(levels.ravel(), tuple(steps), labels.ravel(), queue)
    del levels, queue  # Lowers the peak memory of a volume.
    return np.ascontiguousarray(labels[(slice(1, -1),) * labels.ndim])


@inline
def _add_sobel_squares(
    rows: tuple[Floats, Floats, Floats], left: int, x: int, right: int, squares: Floats
) -> None:
    """Add the squared derivatives at the column `x` of the middle one of three `rows`."""
    above, row, below = rows
    dx = (
        (above[right] - above[left])
        + (below[right] - below[left])
        + F32(2) * (row[right] - row[left])
    )
    dy = (below[left] + below[right] + F32(2) * below[x]) - (
        above[left] + above[right] + F32(2) * above[x]
    )
    squares[x] = squares[x] + dx * dx + dy * dy


@kernel
def _apply_sobel(planes: Planes, magnitude: Floats, top: int, bottom: int) -> None:
    """The border is replicated."""
    height, width = magnitude.shape
    for y in range(top, bottom):
        squares = magnitude[y]
        for x in range(width):
            squares[x] = 0
        for band in range(len(planes)):
            rows = (
                planes[band, max(y - 1, 0)],
                planes[band, y],
                planes[band, min(y + 1, height - 1)],
            )
            for x in range(width - 2):
                _add_sobel_squares(rows, x, x + 1, x + 2, squares)
            for x in range(0, width, max(1, width - 1)):
                _add_sobel_squares(rows, max(x - 1, 0), x, min(x + 1, width - 1), squares)
        for x in range(width):
            squares[x] = np.sqrt(squares[x])


@inline
def _find_steepest_step(
    rows: tuple[Floats, Floats, Floats], left: int, x: int, right: int
) -> np.int32:
    """Return the flat offset to the lowest neighbour of `rows[1][x]`, or 0 if none is lower."""
    above, row, below = rows
    lowest, step, width = row[x], I32(0), I32(len(row))
    lowest, step = (above[x], I32(-width)) if above[x] < lowest else (lowest, step)
    lowest, step = (row[left], I32(-1)) if row[left] < lowest else (lowest, step)
    lowest, step = (row[right], I32(1)) if row[right] < lowest else (lowest, step)
    return width if below[x] < lowest else step


@kernel
def _point_downhill(
    elevation: Floats, downhill: Labels, is_minimum: Mask, top: int, bottom: int
) -> None:
    """Store the flat index of each pixel's lowest neighbour, or its own if none is lower."""
    height, width = elevation.shape
    for y in range(top, bottom):
        rows = elevation[max(y - 1, 0)], elevation[y], elevation[min(y + 1, height - 1)]
        steps, row_is_minimum = downhill[y], is_minimum[y]
        for x in range(width - 2):
            steps[x + 1] = _find_steepest_step(rows, x, x + 1, x + 2)
        for x in range(0, width, max(1, width - 1)):
            steps[x] = _find_steepest_step(rows, max(x - 1, 0), x, min(x + 1, width - 1))
        for x in range(width):
            row_is_minimum[x] = steps[x] == 0
            steps[x] += y * width + x


@kernel
def _shorten_paths(pointers: Ints) -> None:
    """Jump each pointer once from each end, without branches. Most then reach their chain's end."""
    last = len(pointers) - 1
    for step in range(len(pointers)):
        for index in (U32(step), U32(last - step)):
            pointers[index] = pointers[U32(pointers[index])]


@kernel
def _label_by_root(
    pointers: Ints, root_labels: Ints, lookup_table: Ints, starts: Ints, labels: Ints
) -> None:
    """Store `lookup_table[root_labels[root]]` for the end of the chain from each of `starts`.

    Concurrent calls are safe: path halving only replaces a pointer by a later one of its chain.
    """
    for index in range(len(starts)):
        node = U32(pointers[U32(pointers[U32(starts[index])])])
        while U32(pointers[node]) != node:
            pointers[node] = pointers[U32(pointers[node])]
            node = U32(pointers[node])
        labels[index] = lookup_table[U32(root_labels[node])]


@inline
def _enqueue(queue: BucketQueue, level: int, pixel: int | np.uint32) -> None:
    heads, tails, successor = queue
    if heads[level] < 0:
        heads[level] = pixel
    else:
        successor[tails[level]] = pixel
    tails[level], successor[pixel] = pixel, -1


@inline
def _has_unlabelled_neighbour(labels: Ints, steps: tuple[int, ...], pixel: int) -> bool:
    found = False
    for index in range(len(steps)):
        found |= labels[np.uint32(pixel + steps[index])] == 0
    return found


@kernel
def _flood(levels: Ints, steps: tuple[int, ...], labels: Ints, queue: BucketQueue) -> None:
    """`steps` are the offsets of the neighbours in the flat, padded arrays."""
    heads, _, successor = queue
    for pixel in range(len(labels)):
        if labels[pixel] > 0 and _has_unlabelled_neighbour(labels, steps, pixel):
            _enqueue(queue, levels[pixel], pixel)
    for level in range(len(heads)):
        pixel = heads[level]
        while pixel >= 0:
            for step in steps:
                other = np.uint32(pixel + step)
                if labels[other] == 0:
                    labels[other] = labels[pixel]
                    _enqueue(queue, max(level, levels[other]), other)
            pixel = successor[pixel]


WATERSHED = Method(
    "Watershed of the gradient, from every minimum or from uploaded markers.",
    WatershedParams,
    watershed,
    smoother="tv",
    takes_markers=True,
    defaults_with_markers={"flat_share": 0, "min_size": 1},
    needs_component_labelling=False,
    microseconds_per_pixel=0.03,
)
