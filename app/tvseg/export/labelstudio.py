"""A Label Studio task, with each region as a brush mask.

A mask is a bit stream that encodes the whole image as RGBA: a header, then for each run a repeat
flag, the size of its length field, the length minus one, and the value.
"""

from urllib.parse import quote

import numpy as np
import orjson
from pydantic import Field

from tvseg.core.arrays import Array
from tvseg.core.decoded_image import Segmentation
from tvseg.core.jit import kernel
from tvseg.core.runs import Runs
from tvseg.errors import BadOption
from tvseg.export.coco import ClassParams
from tvseg.export.run_lengths import group_runs_by_label

CHANNEL_COUNT = 4
MAX_RUN_LENGTH = 1 << 16
RUN_BITS = 1 + 2 + 16 + 8
HEADER_BITS = 32 + 5 + 4 * 4
HEADER_FIELD_SIZES = 7 << 16 | 2 << 12 | 3 << 8 | 7 << 4 | 15
"""Values have 8 bits, and length fields 3, 4, 8 or 16. Each size is stored minus one."""

REPEAT_WITH_16_BIT_LENGTH = 0b111
MAX_MASK_BYTES = 100_000_000


class LabelStudioParams(ClassParams):
    image_prefix: str = Field(
        "", max_length=2000, description="Prepended to the file name to form the image's URL."
    )


def write_labelstudio(result: Segmentation, params: LabelStudioParams) -> bytes:
    height, width = result.labels.shape
    brushes = [
        {
            "id": f"region{label}",
            "type": "brushlabels",
            "from_name": "tag",
            "to_name": "image",
            "original_width": width,
            "original_height": height,
            "image_rotation": 0,
            "value": {"format": "rle", "rle": mask, "brushlabels": [params.label]},
        }
        for label, mask in enumerate(_encode_masks(result), 1)
    ]
    task = {
        "data": {"image": params.image_prefix + quote(result.image.name)},
        "predictions": [{"model_version": "tvseg", "result": brushes}],
    }
    return orjson.dumps([task], option=orjson.OPT_SERIALIZE_NUMPY)


def estimate_mask_bytes(result: Segmentation, run_count: int) -> int:
    """Return an upper bound. Each mask's background is split into runs of MAX_RUN_LENGTH."""
    background_runs = CHANNEL_COUNT * result.labels.size // MAX_RUN_LENGTH + 1
    total_runs = 2 * run_count + result.count * background_runs
    return (total_runs * RUN_BITS + result.count * (HEADER_BITS + 8)) // 8 + 1


def _encode_masks(result: Segmentation) -> list[Array]:
    starts, stops, run_offsets = group_runs_by_label(Runs.from_labels(result.labels), result.count)
    byte_count = estimate_mask_bytes(result, len(starts))
    if byte_count > MAX_MASK_BYTES:
        raise BadOption(
            f"format=labelstudio needs {byte_count / 1e6:,.0f} MB of masks for {result.count:,} "
            f"regions of this image, and the limit is {MAX_MASK_BYTES / 1e6:.0f} MB. "
            "Request fewer regions, or use format=coco."
        )
    buffer, offsets = np.empty(byte_count, np.uint8), np.zeros(result.count + 1, np.int64)
    size = CHANNEL_COUNT * result.labels.size
    _encode_runs(CHANNEL_COUNT * starts, CHANNEL_COUNT * stops, run_offsets, size, buffer, offsets)
    return np.split(buffer, offsets)[1:-1]


@kernel
def _encode_runs(
    starts: Array, stops: Array, run_offsets: Array, size: int, buffer: Array, offsets: Array
) -> None:
    written = 0
    for label in range(1, len(offsets)):
        first_run, run_count = run_offsets[label], run_offsets[label + 1] - run_offsets[label]
        pending, bit_count = size << (HEADER_BITS - 32) | HEADER_FIELD_SIZES, HEADER_BITS
        position = 0
        for index in range(2 * run_count + 1):
            run = first_run + index // 2
            stop = size if index == 2 * run_count else stops[run] if index % 2 else starts[run]
            while position < stop:
                while bit_count >= 8:
                    bit_count -= 8
                    buffer[written] = pending >> bit_count & 255
                    written += 1
                length = min(stop - position, MAX_RUN_LENGTH)
                word = REPEAT_WITH_16_BIT_LENGTH << 24 | (length - 1) << 8 | 255 * (index % 2)
                pending, bit_count = (pending & 255) << RUN_BITS | word, bit_count + RUN_BITS
                position += length
        while bit_count > 0:
            bit_count -= 8
            buffer[written] = pending << 8 >> (bit_count + 8) & 255
            written += 1
        offsets[label] = written
