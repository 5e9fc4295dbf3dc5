"""Downsampling pixels and markers, and filling masked pixels."""

import cv2
import numpy as np

from tvseg.core.arrays import Array, Floats, Labels, Mask, Planes, Shape
from tvseg.core.jit import vector_kernel
from tvseg.core.threads import map_row_blocks
from tvseg.errors import BadOption

MARKER_SEARCH_RADIUS = 4
"""How far a marker may move to a free pixel, in downsampled pixels."""


def downsample_by_area(pixels: Array, shape: Shape) -> Planes:
    """Average (height, width, bands) uint8 or float32 `pixels` into (bands, *shape) planes.

    OpenCV's INTER_AREA is ten times slower at fractional ratios, and rounds uint8.
    """
    height, width, band_count = pixels.shape
    rows, planes = pixels.reshape(height, -1), np.empty((band_count, *shape), np.float32)
    row_taps, column_taps = _compute_taps(height, shape[0]), _compute_taps(width, shape[1])

    def average_block(start: int, stop: int) -> None:
        row_sum = np.empty(width * band_count, np.float32)
        _average_rows(rows, *row_taps, *column_taps, row_sum, planes, start, stop)

    map_row_blocks(average_block, shape[0], height * width // shape[0])
    return planes


def _compute_taps(input_length: int, output_length: int) -> tuple[Array, Floats]:
    """Return the (output_length, taps) indices and weights of the inputs under each output."""
    starts = np.arange(output_length)[:, None] * input_length
    indices = starts // output_length + np.arange(-(-input_length // output_length) + 1)
    stops = np.minimum((indices + 1) * output_length, starts + input_length)
    weights = (stops - np.maximum(indices * output_length, starts)).clip(0) / input_length
    return indices.clip(max=input_length - 1).astype(np.uint32), weights.astype(np.float32)


@vector_kernel
def _average_rows(
    rows: Array,
    row_indices: Array,
    row_weights: Floats,
    column_indices: Array,
    column_weights: Floats,
    row_sum: Floats,
    planes: Planes,
    start: int,
    stop: int,
) -> None:
    # The vertical pass comes first, since it vectorises; the horizontal one then has fewer rows.
    band_count = np.uint32(len(planes))
    for y in range(start, stop):
        for x in range(len(row_sum)):
            row_sum[x] = 0
        for tap in range(row_indices.shape[1]):
            row, weight = rows[row_indices[y, tap]], row_weights[y, tap]
            for x in range(len(row_sum)):
                row_sum[x] += weight * np.float32(row[x])
        for band in range(band_count):
            output = planes[band, y]
            for x in range(len(output)):
                output[x] = 0
            for tap in range(column_indices.shape[1]):
                for x in range(len(output)):
                    offset = column_indices[x, tap] * band_count + band
                    output[x] += column_weights[x, tap] * row_sum[offset]


def fill_from_nearest(planes: Planes, valid: Mask) -> None:
    """Give each masked pixel the values of the nearest valid one, in place."""
    if valid.all() or not valid.any():
        return
    masked = ~valid
    nearest: Array = cv2.distanceTransformWithLabels(
        masked.view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )[1]
    sources = np.flatnonzero(valid)[nearest[masked] - 1]  # OpenCV labels them in raster order.
    for plane in planes:
        plane[masked] = plane.ravel()[sources]


def downsample_markers(markers: Labels, shape: Shape, valid: Mask | None) -> Labels:
    """Downsample `markers` to `shape`. Colliding markers move apart, so that no label is lost."""
    rows, columns = np.nonzero(markers)
    labels = markers[rows, columns]
    rows = (2 * rows + 1) * shape[0] // (2 * markers.shape[0])
    columns = (2 * columns + 1) * shape[1] // (2 * markers.shape[1])
    result = np.zeros(shape, np.int32)
    result[rows, columns] = labels
    pending = np.unique(labels, return_index=True)[1]
    if len(np.unique(result[result > 0])) == len(pending):
        return result
    is_free = np.ones(shape, bool) if valid is None else valid.copy()
    shifts = np.argwhere(np.ones((2 * MARKER_SEARCH_RADIUS + 1,) * 2)) - MARKER_SEARCH_RADIUS
    for dy, dx in sorted(shifts.tolist(), key=lambda shift: shift[0] ** 2 + shift[1] ** 2):
        offsets = np.ravel_multi_index((rows[pending] + dy, columns[pending] + dx), shape, "clip")
        first = np.unique(offsets, return_index=True)[1]
        assigned = first[is_free.flat[offsets[first]]]
        result.flat[offsets[assigned]] = labels[pending[assigned]]
        is_free.flat[offsets[assigned]] = False
        pending = np.delete(pending, assigned)
        if not len(pending):
            return result
    raise BadOption(
        f"The markers are too close together to stay distinct at {shape[1]}x{shape[0]} pixels. "
        "Raise max_side."
    )
