"""Running the network of `instances` or `membranes`, tile by tile."""

from dataclasses import replace
from enum import IntEnum

import numpy as np

from tvseg.core.arrays import Array, Planes
from tvseg.core.onnx import IMAGE_SPEC, IMAGE_TENSOR, get_session
from tvseg.core.threads import parallel_map
from tvseg.core.tiles import Tile, Tiling

WORKING_DIAMETERS = {"instances": 12, "membranes": 16}
"""By model. Images are resampled so that a typical object is this many pixels across."""

TILING = Tiling(size=640, halo=48, stride=16)
"""The halo is three diameters: less than the receptive field, but all that has an effect."""

OFFSET_UNIT = 4
"""In pixels. It keeps the offsets in the range of the other outputs."""


class Output(IntEnum):
    """The output channels. The network of `membranes` has only the first two."""

    FOREGROUND = 0
    """The logit that the pixel is inside an object, or inside a cell and not on its membrane."""

    CENTRE = 1
    """The logit of the distance from the boundary, which is 0 there and 1 at the centre."""

    OFFSET_X = 2
    OFFSET_Y = 3
    """From the pixel to the centroid of its object, in `OFFSET_UNIT`."""


def run_network(model: str, planes: Planes) -> Planes:
    """Return the outputs of `model` for one grey or three RGB `planes` on 0..1."""
    session, shape = get_session(model, **{IMAGE_TENSOR: IMAGE_SPEC}), planes.shape[1:]
    outputs = np.empty((session.get_outputs()[0].shape[1], *shape), np.float32)

    def run_tile(tile: Tile) -> None:
        maps = session.run(None, prepare_inputs(planes[:, *tile.input_window]))[0][0]
        outputs[:, *tile.output_window] = maps[:, *tile.crop_window]

    # The network pads a thin image to its stride, which multiplies the memory of a long tile.
    tiling = replace(TILING, size=min(TILING.size, TILING.stride * (4 + min(shape))))
    parallel_map(run_tile, tiling.list_tiles((shape[0], shape[1])))
    return outputs


def prepare_inputs(planes: Planes) -> dict[str, Array]:
    """Return the inputs of a session for one grey or three RGB `planes`."""
    return {IMAGE_TENSOR: np.ascontiguousarray(np.broadcast_to(planes, (1, 3, *planes.shape[1:])))}


def apply_sigmoid(logits: Array) -> Array:
    """Return the probabilities of `logits`, in a form that cannot overflow."""
    return np.asarray(np.tanh(logits / 2) / 2 + 0.5)
