"""The kernels of the `tv` smoother.

They work on a state of shape (1 + rows, bands, 3, padded width): u and the dual field (px, py),
below one row of zeros. Each row is padded with zeros, which the next field reads as its left
neighbour. The sample after u's last one replicates it, so the gradient at the border is zero.
"""

import numpy as np

from tvseg.core.arrays import Array, Floats, Planes
from tvseg.core.jit import inline, vector_kernel
from tvseg.core.simd import WIDTH, load, store

U, PX, PY = range(3)

SWEEP_ITERATIONS = 8
"""Iterations per pass over the image. Each lags the previous one by a row, so it runs in cache."""


@vector_kernel
def run_sweep(
    state: Floats,
    f: Planes,
    first_row: int,
    strength: np.float32,
    step_sizes: Floats,
    f_ring: Floats,
    scale: Floats,
) -> None:
    """Run SWEEP_ITERATIONS iterations on `state`, which starts at the image row `first_row`.

    `step_sizes` is (2, SWEEP_ITERATIONS): dual, then primal. `f_ring` is a ring buffer of padded
    rows of `f`, and `scale` a scratch row.
    """
    rows, (bands, _, width) = len(state) - 1, f.shape
    for leading_row in range(1, rows + SWEEP_ITERATIONS):
        for band in range(bands if leading_row <= rows else 0):
            source, target = (
                f[band, first_row + leading_row - 1],
                f_ring[leading_row % SWEEP_ITERATIONS, band],
            )
            for x in range(width):
                target[x] = source[x]
        for lag in range(max(0, leading_row - rows), min(SWEEP_ITERATIONS, leading_row)):
            row = leading_row - lag
            _update_dual(state, row, step_sizes[0, lag], scale)
            _compute_projection_factors(scale[WIDTH:], strength)
            _update_primal(state, row, step_sizes[1, lag], scale, f_ring)
            for band in range(bands):
                state[row, band, U, width] = state[row, band, U, width - 1]


@inline
def _update_dual(state: Floats, row: int, step: np.float32, squares: Floats) -> None:
    """Move p along the gradient of u, and sum its squared norm over the bands."""
    rows, bands, _, stride = state.shape
    row_offset = 3 * bands * stride if row + 1 < rows else 0
    for band in range(bands):
        start = 3 * (row * bands + band) * stride
        for x in range(0, stride - WIDTH, WIDTH):
            index = start + x
            u = load(state, index)
            px = load(state, index + PX * stride) + step * (load(state, index + 1) - u)
            py = load(state, index + PY * stride) + step * (load(state, index + row_offset) - u)
            store(state, index + PX * stride, px)
            store(state, index + PY * stride, py)
            square = px * px + py * py
            store(squares, WIDTH + x, square + load(squares, WIDTH + x) if band else square)


@inline
def _compute_projection_factors(squares: Floats, strength: np.float32) -> None:
    """Replace each squared norm by the factor that limits the norm to `strength`."""
    for x in range(len(squares)):
        squares[x] = strength / np.sqrt(max(squares[x], strength * strength))


@inline
def _update_primal(
    state: Floats, row: int, step: np.float32, scale: Floats, f_ring: Floats
) -> None:
    """Project p, and move u towards f + div p. Right to left, so the left px is still unscaled."""
    _, bands, _, stride = state.shape
    for band in range(bands):
        start = 3 * (row * bands + band) * stride
        f_start = (row % SWEEP_ITERATIONS * bands + band) * stride
        for x in range(stride - 2 * WIDTH, -1, -WIDTH):
            index, factor = start + x, load(scale, WIDTH + x)
            px, py = (
                factor * load(state, index + PX * stride),
                factor * load(state, index + PY * stride),
            )
            left = load(scale, WIDTH + x - 1) * load(state, index + PX * stride - 1)
            above = load(state, index + (PY - 3 * bands) * stride)
            u = load(state, index)
            residual = load(f_ring, f_start + x) - u + (px - left) + (py - above)
            store(state, index, u + step * residual)
            store(state, index + PX * stride, px)
            store(state, index + PY * stride, py)


@vector_kernel
def measure_rows(
    state: Floats,
    f: Planes,
    first_row: int,
    top: int,
    strength: np.float32,
    sums: Array,
    squares: Floats,
) -> None:
    """Write the energy and the duality gap of each row from `top` to the two columns of `sums`."""
    for y in range(top, top + len(sums)):
        row = y - first_row + 1
        data_term = squared_residual = inner_product = variation = np.float32(0)
        for band in range(len(f)):
            u, px, py = state[row, band, U], state[row, band, PX], state[row, band, PY]
            below, above = state[min(row + 1, len(state) - 1), band, U], state[row - 1, band, PY]
            left, f_row = state[row, band].ravel()[len(u) - 1 :], f[band, y]
            for x in range(len(squares)):
                dx, dy, change = u[x + 1] - u[x], below[x] - u[x], u[x] - f_row[x]
                residual = change - (px[x] - left[x]) - (py[x] - above[x])
                squares[x] += dx * dx + dy * dy
                inner_product += dx * px[x] + dy * py[x]
                data_term += change * change
                squared_residual += residual * residual
        for x in range(len(squares)):
            variation += strength * np.sqrt(squares[x])
            squares[x] = 0
        sums[y - top, 0] = data_term / 2 + variation
        sums[y - top, 1] = squared_residual / 2 + variation - inner_product
