"""Total-variation denoising (Rudin, Osher and Fatemi 1992): min ½‖u - f‖² + strength · TV(u).

Zhu and Chan's primal-dual iteration (2008) runs until the duality gap bounds the excess energy.
The dual field p = (px, py) has a norm of at most `strength`, and u converges to f + div p.
"""

from functools import partial
from itertools import pairwise
from math import ceil
from typing import Literal

import numpy as np
from pydantic import Field

from tvseg.core.arrays import Array, Floats, Planes
from tvseg.core.params import Params
from tvseg.core.planar_image import PlanarImage
from tvseg.core.simd import WIDTH, allocate_aligned
from tvseg.core.subnormals import flush_subnormals
from tvseg.core.threads import MIN_PIXELS_PER_THREAD, map_row_blocks, parallel_map
from tvseg.smoothing.smoother import Smoother
from tvseg.smoothing.tv_kernels import SWEEP_ITERATIONS, U, measure_rows, run_sweep
from tvseg.smoothing.tv_schedule import iterate_until_converged

HALO = SWEEP_ITERATIONS + 1

MIN_STRENGTH = 1e-6
"""A lower strength changes no value by more than rounding does."""

MIN_ROW_LENGTH = 2 * WIDTH
"""Each row is padded by up to this many samples, so a narrower image is solved transposed."""


class TVParams(Params):
    strength: float = Field(0.1, ge=0, le=5, description="Weight of the TV term, on a 0..1 scale.")
    coupling: Literal["vector", "channel"] = Field(
        "vector", description="`vector`: the bands share their edges. `channel`: each on its own."
    )
    gap: float = Field(
        0.01, ge=0.001, le=0.5, description="Stop within this fraction of the minimum energy."
    )


def smooth_tv(image: PlanarImage, params: TVParams) -> Planes:
    planes = image.planes
    if params.strength < MIN_STRENGTH:
        return planes
    smoothed = output = np.empty_like(planes)
    height, width = image.shape
    if width < min(height, MIN_ROW_LENGTH):
        planes, output = np.ascontiguousarray(planes.swapaxes(1, 2)), smoothed.swapaxes(1, 2)
    step = len(planes) if params.coupling == "vector" else 1
    for band in range(0, len(planes), step):
        _solve_tv(planes[band : band + step], params, output[band : band + step])
    return smoothed


TV = Smoother(
    "Total variation: flattens regions and keeps their edges sharp.",
    TVParams,
    smooth_tv,
    lambda params: 0.02 + 0.1 * params.strength**0.8,
)


class RowBlock:
    """The state of one thread's rows. It recomputes a halo, so the split does not affect u."""

    def __init__(self, f: Planes, strength: float, top: int, bottom: int) -> None:
        bands, height, width = f.shape
        self.f, self.strength, self.top, self.bottom = f, np.float32(strength), top, bottom
        self.halo_top, halo_bottom = max(0, top - HALO), min(height, bottom + HALO)
        row_count = 1 + halo_bottom - self.halo_top
        stride = WIDTH * (ceil((width + 1) / WIDTH) + 1)
        self.state = allocate_aligned(row_count * bands * 3, stride).reshape(-1, bands, 3, stride)
        ring_size = min(SWEEP_ITERATIONS, row_count)
        self.f_ring = allocate_aligned(ring_size * bands, stride).reshape(-1, bands, stride)
        self.scale = allocate_aligned(1, stride)[0]
        self.state[1:, :, U, :width] = f[:, self.halo_top : halo_bottom].transpose(1, 0, 2)
        self.state[:, :, U, width] = self.state[:, :, U, width - 1]

    def get_rows(self, top: int, bottom: int) -> Floats:
        """Return a view of the state of the image's rows `top:bottom`."""
        return self.state[1 + top - self.halo_top : 1 + bottom - self.halo_top]

    def iterate(self, step_sizes: Floats) -> None:
        """Run `SWEEP_ITERATIONS` iterations, with the dual and the primal `step_sizes`."""
        with flush_subnormals():  # Values decay exponentially into black areas.
            run_sweep(
                self.state,
                self.f,
                self.halo_top,
                self.strength,
                step_sizes,
                self.f_ring,
                self.scale,
            )

    def measure_energy_and_gap(self) -> Array:
        """Return the energy and the duality gap of each row, as (rows, 2)."""
        sums, squares = np.empty((self.bottom - self.top, 2)), np.zeros(self.f.shape[2], np.float32)
        with flush_subnormals():
            measure_rows(self.state, self.f, self.halo_top, self.top, self.strength, sums, squares)
        return sums

    def write_result(self, output: Planes) -> None:
        u = self.get_rows(self.top, self.bottom)[:, :, U, : output.shape[2]]
        output[:, self.top : self.bottom] = u.transpose(1, 0, 2)


def _solve_tv(f: Planes, params: TVParams, output: Planes) -> None:
    """Denoise the coupled planes `f` into `output`."""
    # Limiting the width keeps each block at least as high as its neighbour's halo.
    shape = f.shape[1], min(f.shape[2], MIN_PIXELS_PER_THREAD // HALO)
    blocks = map_row_blocks(partial(RowBlock, f, params.strength), *shape)

    def sweep_blocks(step_sizes: Floats) -> None:
        parallel_map(partial(RowBlock.iterate, step_sizes=step_sizes), blocks)
        _exchange_halos(blocks)

    measure_blocks = partial(parallel_map, RowBlock.measure_energy_and_gap, blocks)
    iterate_until_converged(sweep_blocks, measure_blocks, f, params.strength, params.gap)
    parallel_map(partial(RowBlock.write_result, output=output), blocks)


def _exchange_halos(blocks: list[RowBlock]) -> None:
    for upper, lower in pairwise(blocks):
        seam = lower.top
        upper.get_rows(seam, seam + HALO)[:] = lower.get_rows(seam, seam + HALO)
        lower.get_rows(seam - HALO, seam)[:] = upper.get_rows(seam - HALO, seam)
