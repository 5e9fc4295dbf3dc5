"""Running the network `cae_structure`, which predicts object boundaries and an embedding."""

from dataclasses import replace
from typing import Any

import numpy as np

from tvseg.core.arrays import Planes
from tvseg.core.onnx import IMAGE_TENSOR
from tvseg.core.subnormals import flush_subnormals
from tvseg.core.threads import parallel_map
from tvseg.core.tiles import Tile, Tiling

NETWORK = "cae_structure"
EMBEDDING_SIZE = 5
TILING = Tiling(size=768, halo=96, stride=16)


def predict_structure(session: Any, planes: Planes) -> Planes:
    """Return (channels, height, width): the boundary logit, then an embedding per three `planes`.

    The network takes three planes at a time, and a boundary in any of them counts.
    """
    group_count = -(-len(planes) // 3)
    prediction = np.full((1 + EMBEDDING_SIZE * group_count, *planes.shape[1:]), -np.inf, np.float32)
    for index, embedding in enumerate(np.split(prediction[1:], group_count)):
        _predict_group(session, planes[3 * index : 3 * index + 3], prediction[0], embedding)
    return prediction


def _predict_group(session: Any, planes: Planes, logits: Planes, embedding: Planes) -> None:
    # The network is trained on 0..1, a range that a weighted depth plane can exceed.
    offset = min(planes.min(), np.float32(0))
    scale = max(planes.max(), np.float32(1)) - offset
    bands = np.arange(3) % len(planes)

    def predict_tile(tile: Tile) -> None:
        window = (planes[bands, *tile.input_window] - offset) / scale
        with flush_subnormals():
            output = session.run(None, {IMAGE_TENSOR: window[None]})[0][0][:, *tile.crop_window]
        np.maximum(logits[tile.output_window], output[0], out=logits[tile.output_window])
        embedding[:, *tile.output_window] = output[1:]

    # The network pads a side to a multiple of its stride, so thin images need smaller tiles.
    height, width = planes.shape[1:]
    unpadded_fraction = min(1, min(height, width) / TILING.stride)
    tiling = replace(TILING, size=round(TILING.size * unpadded_fraction**0.5))
    parallel_map(predict_tile, tiling.list_tiles((height, width)))
