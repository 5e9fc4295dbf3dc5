"""SLIC superpixels: k-means over position and colour, with each centre searching only near itself.

Achanta et al., "SLIC superpixels compared to state-of-the-art superpixel methods", TPAMI 2012.
The merging step is Kovesi's, from "Image segmentation using SLIC superpixels and DBSCAN
clustering", 2013.
"""

from functools import partial
from math import ceil, sqrt

import numpy as np
from pydantic import Field

from tvseg.core.arrays import Floats, Labels, Mask
from tvseg.core.jit import inline, vector_kernel
from tvseg.core.planar_image import PlanarImage
from tvseg.core.runs import Runs
from tvseg.core.simd import (
    WIDTH,
    allocate_aligned,
    broadcast,
    get_lane_indices,
    load,
    reduce_sum,
    store,
    where,
)
from tvseg.core.threads import map_row_blocks
from tvseg.segmentation.clustering.padded_planes import (
    UNROLLED_BANDS,
    PaddedPlanes,
    compute_lab_features,
    pad_planes,
)
from tvseg.segmentation.clustering.similar_regions import merge_similar_regions
from tvseg.segmentation.merging.small_regions import merge_small_runs
from tvseg.segmentation.method import Method, MethodParams

F32 = np.float32
I32 = np.int32
ROW_PHASES = 1 / 8, 7 / 8, 3 / 8, 5 / 8
"""The phase of the sampled rows in each iteration. They alternate, so the centres do not drift."""
SAMPLED_ROWS = 4
"""Per superpixel and iteration. Only the final assignment visits every row."""
WINDOWS_PER_PIXEL = 4
"""Each pixel is compared with about this many centres."""
MIN_AREA_FRACTION = 0.3
"""A component under this fraction of the mean area merges into a neighbour."""
MAX_DISTANCE = 1e15
"""Above any distance to a pixel, and below any distance to padding."""
DEFAULT_COMPACTNESS = 10
MAX_SUPERPIXELS = 1_000_000
SUPERPIXELS_PER_REGION = 1.25
"""The actual count can be up to a fifth below the requested one."""


class SlicParams(MethodParams):
    superpixels: int = Field(
        400,
        ge=1,
        le=MAX_SUPERPIXELS,
        description="The approximate number. The default rises with `regions`.",
    )
    compactness: float = Field(
        DEFAULT_COMPACTNESS,
        ge=0.1,
        le=1000,
        description="Larger gives squarer ones; smaller follows colour.",
    )
    merge_distance: float = Field(
        0, ge=0, le=1000, description="Merge neighbours closer than this in mean Lab colour."
    )

    def get_superpixel_count(self) -> int:
        """Return `superpixels`, or enough for `regions` if that exceeds the default."""
        if "superpixels" in self.model_fields_set or (self.regions or 0) <= self.superpixels:
            return self.superpixels
        return min(ceil(SUPERPIXELS_PER_REGION * (self.regions or 0)), MAX_SUPERPIXELS)


def slic(image: PlanarImage, params: SlicParams) -> Labels:
    count = params.get_superpixel_count()
    labels = compute_superpixels(image, count, params.compactness, params.connected)
    if not params.merge_distance:
        return labels
    return merge_similar_regions(labels, compute_lab_features(image), params.merge_distance)


def compute_superpixels(
    image: PlanarImage, count: int, compactness: float, connected: bool = True
) -> Labels:
    """Return about `count` superpixels of the valid pixels; a canonical map if `connected`."""
    pixels = image.planes[0].size if image.valid is None else int(np.count_nonzero(image.valid))
    area = max(1, pixels / count)
    labels = _cluster_pixels(image, area, compactness)
    if image.valid is not None:
        labels *= image.valid
    if not connected:
        return labels
    return merge_small_runs(
        Runs.from_labels(labels).label_components(), image.planes, int(MIN_AREA_FRACTION * area)
    ).to_labels()


def _cluster_pixels(image: PlanarImage, area: float, compactness: float) -> Labels:
    (height, width), valid = image.shape, image.valid
    if width < min(height, WIDTH):  # Rows are padded to whole vectors, so transpose a narrow image.
        transposed = PlanarImage(
            image.planes.swapaxes(1, 2), image.colour, None if valid is None else valid.T
        )
        return _cluster_pixels(transposed, area, compactness).T.copy()
    count = height * width / area
    rows = max(1, round(min(height / sqrt(area), count)))
    columns = max(1, round(min(count / rows, width)))
    padded = pad_planes(image, compute_lab_features, 1 / compactness, alignment=WIDTH)
    centres = _place_seeds(padded, valid, rows, columns)
    row_step = max(1, round(height / rows / SAMPLED_ROWS))
    assignment = _run_local_kmeans(padded, centres, max(height / rows, width / columns), row_step)
    labels, unassigned_label = np.empty((height, width), np.int32), len(centres) + 1
    map_row_blocks(
        lambda top, bottom: _despeckle(assignment, unassigned_label, top, bottom, labels),
        height,
        width,
    )
    return labels


def _run_local_kmeans(
    padded: PaddedPlanes, centres: Floats, radius: float, row_step: int
) -> Floats:
    """Return each pixel's centre, from 1, or 0 if none is in range. Updates sample the rows."""
    bands, shape = padded.bands, (padded.shape[0], padded.stride)
    nearest, assignment = allocate_aligned(*shape, is_zeroed=False), allocate_aligned(*shape)

    def assign(first: int, row_step: int, top: int, bottom: int) -> None:
        top += (first - top) % row_step
        nearest[top:bottom:row_step] = MAX_DISTANCE
        _assign_pixels(bands, centres, radius, top, bottom, row_step, nearest, assignment)

    for phase in ROW_PHASES:
        first = int(phase * row_step)
        map_row_blocks(
            partial(assign, first, row_step), shape[0], WINDOWS_PER_PIXEL * shape[1] // row_step
        )
        update_centres = partial(
            _update_centres, bands, centres, radius, first, row_step, assignment
        )
        map_row_blocks(update_centres, len(centres), int(WINDOWS_PER_PIXEL * radius**2 / row_step))
    map_row_blocks(partial(assign, 0, 1), *shape)
    return assignment


def _place_seeds(padded: PaddedPlanes, valid: Mask | None, rows: int, columns: int) -> Floats:
    """Return (centres, bands + 2): the colour, y and x of each valid point of a regular grid."""
    height, width = padded.shape
    ys = (2 * np.arange(rows) + 1) * height // (2 * rows)
    xs = (2 * np.arange(columns) + 1) * width // (2 * columns)
    is_valid = np.ones((rows, columns), bool) if valid is None else valid[ys[:, None], xs]
    row, column = is_valid.nonzero()
    y, x = ys[row], xs[column]
    return np.column_stack([*padded.get_image_view(padded.bands)[:, y, x], y, x]).astype(F32)


@inline
def _get_row_range(centre: F32, radius: float, first: int, stop: int, step: int) -> tuple[int, int]:
    """Return the bounds of the part of `range(first, stop, step)` within `radius` of `centre`."""
    skipped = max(0, int(centre - radius + 1) - first)
    return first + (skipped + step - 1) // step * step, min(stop, int(centre + radius + 1))


@inline
def _get_column_range(centre: F32, radius: float, stride: int) -> range:
    left = max(0, int(centre - radius + 1))
    return range(left - left % WIDTH, min(stride, int(centre + radius + 1)), WIDTH)


@vector_kernel
def _assign_pixels(
    bands: Floats,
    centres: Floats,
    radius: float,
    first: int,
    stop: int,
    row_step: int,
    nearest: Floats,
    assignment: Floats,
) -> None:
    """Assign each pixel to the nearest of the centres within `radius`."""
    (count, plane_size), stride, unit = bands.shape, assignment.shape[1], F32(1 / radius)
    for index in range(len(centres)):
        lightness, a, b = centres[index, 0], centres[index, 1], centres[index, 2]
        y, x = centres[index, count], centres[index, count + 1]
        top, bottom = _get_row_range(y, radius, first, stop, row_step)
        for column in _get_column_range(x, radius, stride):
            dx, dy = (get_lane_indices() + (column - x)) * unit, broadcast((top - y) * unit)
            dx_squared = where(dx * dx <= 1, dx * dx, MAX_DISTANCE)
            for offset in range(top * stride + column, bottom * stride, row_step * stride):
                dl = load(bands, offset) - lightness
                da = load(bands, plane_size + offset) - a
                db = load(bands, 2 * plane_size + offset) - b
                distance = dx_squared + dy * dy + dl * dl + da * da + db * db
                for band in range(UNROLLED_BANDS, count):
                    difference = load(bands, band * plane_size + offset) - centres[index, band]
                    distance += difference * difference
                best = load(nearest, offset)
                store(nearest, offset, where(distance < best, distance, best))
                store(
                    assignment, offset, where(distance < best, index + 1, load(assignment, offset))
                )
                dy += unit * F32(row_step)


@vector_kernel
def _update_centres(
    bands: Floats,
    centres: Floats,
    radius: float,
    first: int,
    row_step: int,
    assignment: Floats,
    start: int,
    stop: int,
) -> None:
    """Move each centre to the mean of its pixels."""
    (count, plane_size), (height, stride) = bands.shape, assignment.shape
    for index in range(start, stop):
        top, bottom = _get_row_range(centres[index, count], radius, first, height, row_step)
        columns = _get_column_range(centres[index, count + 1], radius, stride)
        for group in range(0, count, UNROLLED_BANDS):  # One pass for each three bands.
            band = min(group, count - UNROLLED_BANDS)
            total = sum_y = sum_x = sum_0 = sum_1 = sum_2 = broadcast(0)
            for column in columns:
                y, x = broadcast(top), get_lane_indices() + column
                for offset in range(top * stride + column, bottom * stride, row_step * stride):
                    is_member = where(load(assignment, offset) == index + 1, 1, 0)
                    total, sum_y, sum_x = (
                        total + is_member,
                        sum_y + is_member * y,
                        sum_x + is_member * x,
                    )
                    sum_0 += is_member * load(bands, band * plane_size + offset)
                    sum_1 += is_member * load(bands, (band + 1) * plane_size + offset)
                    sum_2 += is_member * load(bands, (band + 2) * plane_size + offset)
                    y += row_step
            pixels = reduce_sum(total)
            if pixels:
                centres[index, band] = reduce_sum(sum_0) / pixels
                centres[index, band + 1] = reduce_sum(sum_1) / pixels
                centres[index, band + 2] = reduce_sum(sum_2) / pixels
                centres[index, count] = reduce_sum(sum_y) / pixels
                centres[index, count + 1] = reduce_sum(sum_x) / pixels


@inline
def _select_label(neighbour: F32, opposite: F32, label: F32) -> F32:
    """Arithmetic, since LLVM would select between the addresses and not vectorise that."""
    return label + (neighbour - label if (neighbour == opposite) & (neighbour > 0) else F32(0))


@vector_kernel
def _despeckle(
    assignment: Floats, unassigned_label: int, top: int, bottom: int, labels: Labels
) -> None:
    """Give a pixel the label of two equal opposite neighbours, which halves the small regions."""
    height, width = labels.shape
    for y in range(top, bottom):
        above, below = assignment[max(y - 1, 0)], assignment[min(y + 1, height - 1)]
        row, row_labels = assignment[y], labels[y]
        for x in range(width - 2):
            vertical = _select_label(above[x + 1], below[x + 1], row[x + 1])
            label = I32(_select_label(row[x], row[x + 2], vertical))
            row_labels[x + 1] = label if label else I32(unassigned_label)
        for x in range(0, width, max(1, width - 1)):
            label = I32(_select_label(above[x], below[x], row[x]))
            row_labels[x] = label if label else I32(unassigned_label)


SLIC = Method(
    "SLIC superpixels, which merge_distance merges by colour.",
    SlicParams,
    slic,
    smoother="cae",
    needs_component_labelling=False,
    bytes_per_pixel=60,
    microseconds_per_pixel=0.02,
    get_relative_time=lambda params: 1 + params.get_superpixel_count() / 200_000,
)
