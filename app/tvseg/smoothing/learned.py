"""Running an RGB network on an image of any size and any number of planes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tvseg.core.arrays import Floats, Planes
from tvseg.core.jit import kernel
from tvseg.core.onnx import IMAGE_TENSOR
from tvseg.core.planar_image import PlanarImage
from tvseg.core.subnormals import flush_subnormals
from tvseg.core.threads import parallel_map
from tvseg.core.tiles import Tile, Tiling

MIN_CHANGE = np.float32(0.1 / 255)
"""A smaller change is discarded, so that flat areas keep their exact colour."""


def smooth_tiles(image: PlanarImage, tiling: Tiling, smooth: Callable[[Planes], Planes]) -> Planes:
    """Apply `smooth` tile by tile: to the colour planes together, and to each other plane alone."""
    smoothed = np.empty_like(image.planes)
    groups = [slice(0, 3)] if image.colour else []
    groups += [slice(index, index + 1) for index in range(3 * len(groups), len(smoothed))]
    for group in groups:
        _smooth_group(image.planes[group], smoothed[group], tiling, smooth)
    return smoothed


def run_network(session: Any, planes: Planes, fraction: float = 1, **inputs: Floats) -> Planes:
    """Return three `planes`, or one grey plane, blended with `fraction` of the network's output."""
    if len(planes) == 3:
        output = session.run(None, {IMAGE_TENSOR: planes[None], **inputs})[0][0]
    else:
        rgb = session.run(None, {IMAGE_TENSOR: planes.repeat(3, 0)[None], **inputs})[0][0]
        output = rgb.mean(0, keepdims=True)
    _blend_in_place(planes.ravel(), output.ravel(), np.float32(fraction))
    return output


def _smooth_group(
    planes: Planes, smoothed: Planes, tiling: Tiling, smooth: Callable[[Planes], Planes]
) -> None:
    # The networks are trained on 0..1, a range that a weighted depth plane can exceed.
    offset = min(planes.min(), np.float32(0))
    scale = max(planes.max(), np.float32(1)) - offset

    def smooth_tile(tile: Tile) -> None:
        window = np.ascontiguousarray(planes[:, *tile.input_window])
        with flush_subnormals():
            if scale == 1:
                output = smooth(window)
            else:
                output = smooth((window - offset) / scale) * scale + offset
        smoothed[:, *tile.output_window] = output[:, *tile.crop_window]

    parallel_map(smooth_tile, tiling.list_tiles((planes.shape[1], planes.shape[2])))


@kernel
def _blend_in_place(original: Floats, output: Floats, fraction: np.float32) -> None:
    for index in range(len(output)):
        change = output[index] - original[index]
        output[index] = original[index] + change * (fraction * (abs(change) > MIN_CHANGE))
