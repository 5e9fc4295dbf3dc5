"""The iteration of the `tv` smoother in three dimensions.

The kernels take the slices stacked vertically: u and f are (bands, slices * height, width), and the
dual field p has a leading axis for x, y and z. Each component of p is zero at the last index of its
axis, so that a negative row index wraps around to the zeros that the border needs.
"""

from functools import partial

import numpy as np

from tvseg.core.arrays import Array, Floats
from tvseg.core.image_stack import PlanarVolume
from tvseg.core.jit import vector_inline, vector_kernel
from tvseg.core.subnormals import flush_subnormals
from tvseg.core.threads import map_row_blocks
from tvseg.smoothing.tv import MIN_STRENGTH, TVParams
from tvseg.smoothing.tv_schedule import iterate_until_converged

PX, PY, PZ = range(3)
F32 = np.float32


def smooth_tv_volume(volume: PlanarVolume, params: TVParams) -> Floats:
    planes = volume.planes
    if params.strength < MIN_STRENGTH:
        return planes
    smoothed, step = planes.copy(), len(planes) if params.coupling == "vector" else 1
    for band in range(0, len(planes), step):
        bands = slice(band, band + step)
        _solve_tv(planes[bands], volume.anisotropy, params, smoothed[bands])
    return smoothed


def _solve_tv(planes: Floats, anisotropy: float, params: TVParams, output: Floats) -> None:
    """Denoise the coupled (bands, slices, height, width) `planes` in their copy, `output`."""
    (bands, _, height, width), strength = planes.shape, params.strength
    f, u = planes.reshape(bands, -1, width), output.reshape(bands, -1, width)
    p, z_weight = np.zeros((3, *f.shape), F32), F32(1 / anisotropy)
    dual_factor = 2 / (2 + z_weight**2)  # The squared norm of the 2-D gradient over this one's.

    def update_dual(step: np.float32, top: int, bottom: int) -> None:
        with flush_subnormals():
            _update_dual(u, p, height, z_weight, F32(strength), step, top, bottom)

    def update_primal(step: np.float32, top: int, bottom: int) -> None:
        with flush_subnormals():
            _update_primal(u, p, f, height, z_weight, step, top, bottom)

    def run_sweep(step_sizes: Floats) -> None:
        for dual_step, primal_step in step_sizes.T:
            map_row_blocks(partial(update_dual, dual_factor * dual_step), *f.shape[1:])
            map_row_blocks(partial(update_primal, primal_step), *f.shape[1:])

    def measure_block(top: int, bottom: int) -> Array:
        sums = np.empty((bottom - top, 2))
        with flush_subnormals():
            _measure_rows(u, p, f, height, z_weight, F32(strength), top, sums)
        return sums

    measure_rows = partial(map_row_blocks, measure_block, *f.shape[1:])
    iterate_until_converged(run_sweep, measure_rows, f, strength, params.gap)


@vector_inline
def _compute_gradient(u: Floats, row: int, height: int, z_weight: F32, gradient: Floats) -> None:
    """Write the forward differences at a `row` of one band to the (3, width) `gradient`."""
    values, right = u[row], u[row, 1:]
    below = u[row + 1 if (row + 1) % height else row]
    behind = u[row + height if row + height < len(u) else row]
    dx, dy, dz = gradient[PX], gradient[PY], gradient[PZ]
    for x in range(len(right)):
        dx[x] = right[x] - values[x]
    for x in range(len(values)):
        dy[x] = below[x] - values[x]
        dz[x] = z_weight * (behind[x] - values[x])


@vector_inline
def _compute_divergence(
    p: Floats, band: int, row: int, height: int, z_weight: F32, divergence: Floats
) -> None:
    px, py, pz = p[PX, band, row], p[PY, band, row], p[PZ, band, row]
    above, in_front, shifted = p[PY, band, row - 1], p[PZ, band, row - height], divergence[1:]
    for x in range(len(px)):
        divergence[x] = px[x] + py[x] - above[x] + z_weight * (pz[x] - in_front[x])
    for x in range(len(shifted)):
        shifted[x] -= px[x]


@vector_kernel
def _update_dual(
    u: Floats,
    p: Floats,
    height: int,
    z_weight: F32,
    strength: F32,
    step: F32,
    top: int,
    bottom: int,
) -> None:
    """Move p along the gradient of u, and limit its norm to `strength`."""
    bands, _, width = u.shape
    gradient, scale = np.zeros((3, width), F32), np.empty(width, F32)
    for row in range(top, bottom):
        scale[:] = 0
        for band in range(bands):
            _compute_gradient(u[band], row, height, z_weight, gradient)
            for axis in range(3):
                component, derivative = p[axis, band, row], gradient[axis]
                for x in range(width):
                    component[x] += step * derivative[x]
                    scale[x] += component[x] * component[x]
        for x in range(width):
            scale[x] = strength / np.sqrt(max(scale[x], strength * strength))
        for band in range(bands):
            for axis in range(3):
                component = p[axis, band, row]
                for x in range(width):
                    component[x] *= scale[x]


@vector_kernel
def _update_primal(
    u: Floats, p: Floats, f: Floats, height: int, z_weight: F32, step: F32, top: int, bottom: int
) -> None:
    """Move u towards f + div p."""
    divergence = np.empty(u.shape[2], F32)
    for band in range(len(u)):
        for row in range(top, bottom):
            _compute_divergence(p, band, row, height, z_weight, divergence)
            values, data = u[band, row], f[band, row]
            for x in range(len(values)):
                values[x] += step * (data[x] - values[x] + divergence[x])


@vector_kernel
def _measure_rows(
    u: Floats,
    p: Floats,
    f: Floats,
    height: int,
    z_weight: F32,
    strength: F32,
    top: int,
    sums: Array,
) -> None:
    """Write the energy and the duality gap of each row from `top` to the two columns of `sums`."""
    bands, _, width = u.shape
    gradient, divergence = np.zeros((3, width), F32), np.empty(width, F32)
    squares = np.zeros(width, F32)
    for row in range(top, top + len(sums)):
        data_term = squared_residual = inner_product = variation = F32(0)
        for band in range(bands):
            _compute_gradient(u[band], row, height, z_weight, gradient)
            _compute_divergence(p, band, row, height, z_weight, divergence)
            for x in range(width):
                change = u[band, row, x] - f[band, row, x]
                data_term += change * change
                squared_residual += (change - divergence[x]) ** 2
            for axis in range(3):
                for x in range(width):
                    squares[x] += gradient[axis, x] ** 2
                    inner_product += gradient[axis, x] * p[axis, band, row, x]
        for x in range(width):
            variation += strength * np.sqrt(squares[x])
            squares[x] = 0
        sums[row - top, 0] = data_term / 2 + variation
        sums[row - top, 1] = squared_residual / 2 + variation - inner_product
