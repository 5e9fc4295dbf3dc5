"""Texture from the logarithms of 3x3 filter responses, whose mean is robust to edges."""

import cv2
import numpy as np

from tvseg.core.arrays import Floats, Planes
from tvseg.core.jit import vector_kernel
from tvseg.core.threads import map_row_blocks
from tvseg.segmentation.merging.approximations import approximate_log

F32 = np.float32
TEXTURE_COUNT = 4
RESPONSE_FLOOR = F32(0.3)
ORIENTATION_WEIGHT = F32(2.1)
AXIS_GAIN, DIAGONAL_GAIN, BLOB_GAIN = F32(1 / 8), F32(2 / 11.3), F32(1 / 16)
"""With these, each derivative is in units per pixel."""


def fill_textures(lightness: Floats, textures: Planes) -> None:
    """Fill `textures`, (TEXTURE_COUNT, height, width).

    Its planes are the mean response of the derivatives in four directions, the response of a blob
    detector, and the difference between the two axes and between the two diagonals.
    """
    padded = np.asarray(cv2.copyMakeBorder(lightness, 1, 1, 1, 1, cv2.BORDER_REFLECT_101), F32)
    map_row_blocks(lambda top, bottom: _fill_rows(padded, top, bottom, textures), *lightness.shape)


@vector_kernel
def _fill_rows(padded: Floats, top: int, bottom: int, textures: Planes) -> None:
    for y in range(top, bottom):
        above, row, below = padded[y], padded[y + 1], padded[y + 2]
        energy, blob = textures[0, y], textures[1, y]
        axes, diagonals = textures[2, y], textures[3, y]
        for x in range(len(energy)):
            horizontal, vertical = row[x + 2] - row[x], below[x + 1] - above[x + 1]
            falling, rising = below[x + 2] - above[x], above[x + 2] - below[x]
            a = abs(F32(2) * horizontal + falling + rising) * AXIS_GAIN + RESPONSE_FLOOR
            b = abs(F32(2) * vertical + falling - rising) * AXIS_GAIN + RESPONSE_FLOOR
            c = abs(falling + horizontal + vertical) * DIAGONAL_GAIN + RESPONSE_FLOOR
            d = abs(rising + horizontal - vertical) * DIAGONAL_GAIN + RESPONSE_FLOOR
            energy[x] = F32(0.25) * approximate_log(a * b * c * d)
            axes[x] = ORIENTATION_WEIGHT * approximate_log(a / b)
            diagonals[x] = ORIENTATION_WEIGHT * approximate_log(c / d)
        for x in range(len(energy)):
            sides = row[x] + row[x + 2] + above[x + 1] + below[x + 1]
            corners = above[x] + above[x + 2] + below[x] + below[x + 2]
            response = abs(F32(12) * row[x + 1] - F32(2) * sides - corners)
            blob[x] = approximate_log(response * BLOB_GAIN + RESPONSE_FLOOR)
