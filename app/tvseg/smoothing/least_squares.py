"""An edge-preserving filter: weighted least squares along columns and rows in turn.

Each pass minimises Σ (u - f)² + Σ w (Δu)² exactly along every line (Min et al. 2014). The weight w
of a pixel pair falls with its difference in the previous pass, which approximates a concave total
variation penalty: ramps become flat areas and steps. A pass spans the image, so it has no seams.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from tvseg.core.arrays import Array, Floats, Mask, Planes
from tvseg.core.jit import kernel
from tvseg.core.subnormals import flush_subnormals
from tvseg.core.threads import parallel_map

F32 = np.float32

MIN_BLOCK_LINES, MIN_BLOCK_PIXELS = 64, 2**16
"""The lines of a block are solved together, one per SIMD lane."""

MASKED_DATA_WEIGHT = 1e-4
"""Masked pixels take their values from the valid ones, and contribute almost nothing."""


class FilterPass(NamedTuple):
    axis: int
    """0 filters along the columns, and 1 along the rows."""

    weight: float
    """Of a pixel pair without a boundary. Its square root is the smoothing radius in pixels."""

    sigma: float
    """The RGB distance, for values on 0..1, at which that weight is halved."""


PASSES = (
    FilterPass(0, 15, 0.12),
    FilterPass(1, 25, 0.05),
    FilterPass(0, 60, 0.01),
    FilterPass(1, 110, 0.006),
    FilterPass(0, 225, 0.004),
    FilterPass(1, 225, 0.002),
)
"""Chosen for the covering of `gbs` on BSDS500 `train`."""


def filter_planes(planes: Planes, conductance: Floats, valid: Mask | None = None) -> Planes:
    """Return the filtered (bands, height, width) `planes`.

    `conductance` is (2, height, width), and multiplies the weight between each pixel and the next
    one down and to the right. At 0, no colour passes between them.
    """
    filtered = planes.copy()
    for filter_pass in PASSES:
        axis = filter_pass.axis
        length, line_count = planes.shape[1 + axis], planes.shape[2 - axis]
        step = max(MIN_BLOCK_LINES, MIN_BLOCK_PIXELS // length)
        blocks = [slice(start, start + step) for start in range(0, line_count, step)]
        parallel_map(partial(_filter_block, filtered, conductance, valid, filter_pass), blocks)
    return filtered


def _filter_block(
    planes: Planes, conductance: Floats, valid: Mask | None, filter_pass: FilterPass, lines: slice
) -> None:
    """Filter the `lines` of `planes` in place, through a copy in which they are columns."""
    axis, weight, sigma = filter_pass
    window = np.s_[lines, :] if axis else np.s_[:, lines]
    # OpenCV transposes several times faster than NumPy.
    copy_lines: Callable[[Array], Array] = cv2.transpose if axis else np.ascontiguousarray
    block = np.stack([copy_lines(plane[window]) for plane in planes])
    if valid is None:
        data_weights = np.ones_like(block[0])
    else:
        data_weights = copy_lines(np.maximum(valid[window], F32(MASKED_DATA_WEIGHT)))
    with flush_subnormals():  # Values decay exponentially into black areas.
        weights = compute_pair_weights(block, copy_lines(conductance[axis][window]), weight, sigma)
        solve_columns(block, weights, data_weights)
    for plane, result in zip(planes, block, strict=True):
        plane[window] = copy_lines(result)


@kernel
def compute_pair_weights(
    planes: Planes, conductance: Floats, weight: float, sigma: float
) -> Floats:
    """Return the (height, width) weights between each pixel and the one below, or 0 if none."""
    band_count, height, width = planes.shape
    scale = F32(max(1, 3 / band_count) / sigma**2)  # A grey plane counts as three equal ones.
    weights = np.zeros((height, width), F32)
    for y in range(height - 1):
        row, row_conductance = weights[y], conductance[y]
        for band in range(band_count):
            upper, lower = planes[band, y], planes[band, y + 1]
            for x in range(width):
                row[x] += (lower[x] - upper[x]) * (lower[x] - upper[x])
        for x in range(width):
            row[x] = F32(weight) * row_conductance[x] / (F32(1) + scale * row[x])
    return weights


@kernel
def solve_columns(planes: Planes, weights: Floats, data_weights: Floats) -> None:
    """Replace each column f by the u that minimises Σ data_weights (u - f)² + Σ weights (Δu)².

    This is the tridiagonal algorithm, arranged so that every step interpolates between two
    values. It is stable in float32 at any weight, and a constant column stays exactly constant.
    """
    band_count, height, width = planes.shape
    coupling, gain = np.empty((height, width), F32), np.empty((height, width), F32)
    carried = np.zeros(width, F32)
    for y in range(height):
        for x in range(width):
            total = carried[x] + data_weights[y, x]
            gain[y, x] = data_weights[y, x] / total
            coupling[y, x] = weights[y, x] / (weights[y, x] + total)
            carried[x] = total * coupling[y, x]
    for band in range(band_count):
        plane = planes[band]
        for y in range(1, height):
            above, row, factors = plane[y - 1], plane[y], gain[y]
            for x in range(width):
                row[x] = above[x] + factors[x] * (row[x] - above[x])
        for y in range(height - 2, -1, -1):
            below, row, factors = plane[y + 1], plane[y], coupling[y]
            for x in range(width):
                row[x] += factors[x] * (below[x] - row[x])
