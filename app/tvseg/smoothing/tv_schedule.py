"""The step sizes and the stopping rule of the `tv` smoother, for images and for volumes."""

from collections.abc import Callable

import numpy as np

from tvseg.core.arrays import Array, Floats
from tvseg.smoothing.tv_kernels import SWEEP_ITERATIONS

MAX_ITERATIONS = 4000

ABSOLUTE_GAP_TOLERANCE = 0.5 * 0.001**2
"""This gap per sample bounds the RMS error by 0.001, a quarter of an 8-bit level."""

ROUNDING_GRADIENT = 1e-5
"""Rounding leaves gradients of this fraction of the largest value, a lower bound on the gap."""


def iterate_until_converged(
    run_sweep: Callable[[Floats], None],
    measure_rows: Callable[[], list[Array]],
    f: Floats,
    strength: float,
    relative_gap: float,
) -> None:
    """Call `run_sweep` until the duality gap for the data `f` is within `relative_gap`.

    `run_sweep` takes (2, SWEEP_ITERATIONS) step sizes for a 2-D gradient: dual, then primal.
    `measure_rows` returns (rows, 2) arrays of the energy and the gap.
    """
    rounding_gap = strength * ROUNDING_GRADIENT * max(f.max(), -f.min())
    min_gap = f.size * (ABSOLUTE_GAP_TOLERANCE + rounding_gap)
    iteration, next_check = 0, 2.0 * SWEEP_ITERATIONS
    while iteration < MAX_ITERATIONS:
        while iteration < next_check:
            # The dual step size grows linearly, and the primal step size shrinks in proportion.
            dual = 0.2 + 0.16 * np.arange(iteration, iteration + SWEEP_ITERATIONS)
            run_sweep(np.array([dual, 0.45 / (dual + 0.45)], np.float32))
            iteration += SWEEP_ITERATIONS
        energy, gap = np.concatenate(measure_rows()).sum(0)
        gap_ratio = gap / max(relative_gap * (energy - gap), min_gap)
        if not gap_ratio > 1:
            break
        # The gap falls about quadratically with the iterations, and a check costs two of them.
        next_check = min(iteration * min(2, gap_ratio**0.4), MAX_ITERATIONS)
