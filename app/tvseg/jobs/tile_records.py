"""Processing one tile, in any process or machine, into the compressed records that are stored."""

from collections.abc import Callable, Mapping
from compression import zstd
from dataclasses import replace
from io import BytesIO
from typing import Any

import numpy as np

from tvseg.core.arrays import Array, Ints, Labels
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.nodata import get_dtype_max
from tvseg.core.runs import Runs
from tvseg.core.threads import limit_threads
from tvseg.core.windows import crop_image, get_window_shape
from tvseg.jobs.cross_fade import Strips, split_strips
from tvseg.jobs.model_inventory import require_models
from tvseg.jobs.tile_plan import TilePlan
from tvseg.jobs.tiled_pipeline import segment_tile, smooth_tile
from tvseg.segmentation.stitching.tile_graph import TileGraph
from tvseg.smoothing.registry import SMOOTHERS

type TileTask = Callable[[TilePlan, int, DecodedImage], list[bytes]]
"""Takes the index and the input window of a tile, and returns its records."""

CORE_RECORD, SEAM_RECORD = range(2)
MAX_RECORD_COUNT = 2


def get_record_key(tile_index: int, record: int) -> int:
    return MAX_RECORD_COUNT * tile_index + record


def run_remote_task(
    task: TileTask, models: Mapping[str, str], plan: TilePlan, image: DecodedImage
) -> list[bytes]:
    """Run `task` on the only tile of `plan`. This worker must have the caller's `models`."""
    with require_models(models), limit_threads(1):
        return task(plan, 0, image)


def encode_segmented_tile(plan: TilePlan, index: int, image: DecodedImage) -> list[bytes]:
    labels, seam = segment_tile(plan, index, image)
    return [_encode_arrays(vars(Runs.from_labels(labels))), _encode_arrays(vars(seam))]


def decode_labels(record: bytes, lookup_table: Ints) -> Labels:
    arrays = _decode_arrays(record)
    return Runs(
        tuple(arrays["shape"]), arrays["starts"], lookup_table[arrays["labels"]]
    ).to_labels()


def decode_seam(record: bytes) -> TileGraph:
    return TileGraph(**_decode_arrays(record))


def encode_smoothed_tile(plan: TilePlan, index: int, image: DecodedImage) -> list[bytes]:
    tile, fade_width = plan.tiles[index], SMOOTHERS[plan.job.smoother.name].fade_width
    rows, columns = (slice(span.start, span.stop + fade_width) for span in tile.crop_window)
    extended_plan = replace(plan, tiles=[replace(tile, crop_window=(rows, columns))])
    extended = smooth_tile(extended_plan, 0, image)
    height, width = core_shape = get_window_shape(tile.crop_window)
    core = crop_image(extended, np.s_[:height, :width])
    alpha = {} if core.alpha is None else {"alpha": core.alpha}
    strips = split_strips(extended.pixels, core_shape)
    return [_encode_arrays({"pixels": core.pixels} | alpha), _encode_arrays(strips)]


def decode_strips(record: bytes) -> Strips:
    return _decode_arrays(record)


def decode_samples(record: bytes, has_alpha: bool) -> Array:
    """Return the smoothed pixels and then, if `has_alpha`, the alpha band."""
    arrays = _decode_arrays(record)
    pixels = arrays["pixels"]
    if not has_alpha:
        return pixels
    opaque = np.full(pixels.shape[:2], get_dtype_max(pixels.dtype), pixels.dtype)
    return np.dstack([pixels, arrays.get("alpha", opaque)])


def _encode_arrays(arrays: Mapping[str, Any]) -> bytes:
    """Not a pickle: a checkpoint lies in a directory that others may write to."""
    np.savez(file := BytesIO(), allow_pickle=False, **arrays)
    return zstd.compress(file.getbuffer(), 1)


def _decode_arrays(record: bytes) -> dict[str, Any]:
    with np.load(BytesIO(zstd.decompress(record))) as arrays:
        return {name: value if value.ndim else value.item() for name, value in arrays.items()}
