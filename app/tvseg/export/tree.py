"""The region hierarchy as JSON, which a client can cut without a request. See docs/outputs.md."""

from base64 import b64encode

import numpy as np
import orjson

from tvseg.core.arrays import Array, Floats
from tvseg.core.decoded_image import Segmentation
from tvseg.core.params import Params
from tvseg.export.label_maps import encode_rgb

VERSION = 1


def write_tree(result: Segmentation, _: Params) -> bytes:
    hierarchy = result.hierarchy
    (height, width), leaf_count = hierarchy.leaves.shape, int(hierarchy.leaves.max())
    tree = {
        "format": "tvseg-tree",
        "version": VERSION,
        "width": width,
        "height": height,
        "leaf_count": leaf_count,
        "regions": result.count,
        "leaves_png": b64encode(encode_rgb(hierarchy.leaves, leaf_count)).decode(),
        "merges": np.ascontiguousarray(hierarchy.merges),
        "levels": _compute_thresholds(hierarchy.levels),
    }
    return orjson.dumps(tree, option=orjson.OPT_SERIALIZE_NUMPY)


def _compute_thresholds(levels: Floats) -> Array:
    """Return the smallest float64 that rounds to each float32 level.

    The server rounds a requested level to float32. With these thresholds, a client that compares
    two JSON numbers gets the same cut.
    """
    midpoints = (np.nextafter(levels, np.float32(-1)).astype(np.float64) + levels) / 2
    return np.where(midpoints.astype(np.float32) == levels, midpoints, np.nextafter(midpoints, 2))
