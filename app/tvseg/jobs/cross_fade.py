"""Cross-fading the tiles of a smoother whose result depends a little on distant pixels.

Each tile also keeps the strips that overlap its neighbours below and to the right. Those
neighbours fade from a strip into their own result.
"""

from collections.abc import Callable

import numpy as np

from tvseg.core.arrays import Array, Shape

type Strips = dict[str, Array]
"""The pixels `below` a tile's core, to its `right`, and in the `corner` between those."""


def split_strips(pixels: Array, core_shape: Shape) -> Strips:
    """Return the strips of `pixels`, which is a core extended downwards and to the right."""
    height, width = core_shape
    return {
        "below": pixels[height:, :width],
        "right": pixels[:height, width:],
        "corner": pixels[height:, width:],
    }


def fade_in_core(core: Array, row: int, column: int, read: Callable[[int, int], Strips]) -> None:
    """Blend the `core` at `row` and `column` in place. `read(row, column)` gives any strips."""
    if row:
        _fade_in_rows(core, read(row - 1, column)["below"])
    if column:
        left = read(row, column - 1)["right"]
        if row:
            _fade_in_rows(left, read(row - 1, column - 1)["corner"])
        _fade_in_rows(core.swapaxes(0, 1), left.swapaxes(0, 1))


def _fade_in_rows(target: Array, strip: Array) -> None:
    """Make the first rows of `target` a linear transition from `strip`."""
    rows = target[: len(strip), :, : strip.shape[2]]
    weights = np.linspace(1, 0, len(strip) + 2, dtype=np.float32)[1:-1, None, None]
    # Masked pixels are equal in both, and their nodata value may be infinite or very large.
    differs = strip != rows
    weights = np.broadcast_to(weights, rows.shape)[differs]
    blended = weights * strip[differs] + (1 - weights) * rows[differs]
    rows[differs] = blended if rows.dtype.kind == "f" else np.rint(blended)
