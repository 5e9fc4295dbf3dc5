"""The label map itself, as PNG, TIFF or NPY."""

from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from typing import IO

import cv2
import numpy as np

from tvseg.core.arrays import Array, Labels
from tvseg.core.decoded_image import Segmentation
from tvseg.core.metadata import Chunk
from tvseg.core.nodata import NODATA_CHUNK
from tvseg.core.params import Params
from tvseg.core.tile_runner import TileRunner
from tvseg.core.tiled_image import TiledSegmentation
from tvseg.core.tiles import Window
from tvseg.errors import BadOption
from tvseg.export.png import encode_png
from tvseg.export.tiff import encode_tiff
from tvseg.export.tiled_tiff import TILE_SIDE, write_tiff_pyramid

MAX_GREY_LABEL = 2**16 - 1
MAX_RGB_LABEL = 2**24 - 1


def write_png(result: Segmentation, _: Params) -> bytes:
    _check_label_range(result.count, MAX_GREY_LABEL, "png", "rgb, tiff or npy")
    return encode_png(result.labels, 16, _get_nodata_chunks(result))


def write_rgb(result: Segmentation, _: Params) -> bytes:
    return encode_rgb(result.labels, result.count, _get_nodata_chunks(result))


def write_tiff(result: Segmentation, _: Params) -> bytes:
    image = result.image
    has_nodata = image.valid is not None or image.metadata.georeference
    nodata = 0 if has_nodata and is_zero_masked(result) else None
    samples = result.labels.view(np.uint32)[..., None]
    geometry = image.metadata.get_geometry()
    if not image.metadata.is_map_or_slide or max(image.shape) <= TILE_SIDE:
        return encode_tiff(samples, geometry, nodata)
    file = BytesIO()
    write_tiff_pyramid(file, image.shape, samples.__getitem__, TileRunner(), geometry, nodata)
    return file.getvalue()


def stream_tiff(result: TiledSegmentation, _: Params, file: IO[bytes]) -> None:
    def read_samples(window: Window) -> Array:
        return result.read_labels(window).view(np.uint32)[..., None]

    image, nodata = result.image, 0 if result.is_zero_masked else None
    geometry = image.sample.metadata.get_geometry()
    write_tiff_pyramid(file, image.shape, read_samples, image.runner, geometry, nodata)


def write_npy(result: Segmentation, _: Params) -> bytes:
    return encode_npy(result.labels)


def encode_npy(labels: Labels) -> bytes:
    header, labels = BytesIO(), np.ascontiguousarray(labels)
    np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(labels))
    return b"".join([header.getvalue(), labels.data])  # One copy, where np.save makes three.


def encode_rgb(labels: Labels, max_label: int, chunks: Sequence[Chunk] = ()) -> bytes:
    """Return an opaque PNG with label = R + 256 G + 65536 B, which a canvas reads exactly."""
    _check_label_range(max_label, MAX_RGB_LABEL, "rgb", "tiff or npy")
    rgba = np.ascontiguousarray(labels, "<i4").view(np.uint8).reshape(*labels.shape, 4)
    return encode_png(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), chunks=chunks)


def embed_labels(result: Segmentation) -> dict[str, str]:
    """Return the JSON members for the labels: a base64 PNG, grey if they fit 16 bits."""
    name, write = ("png", write_png) if result.count <= MAX_GREY_LABEL else ("rgb", write_rgb)
    return {"labels_format": name, "labels_png": b64encode(write(result, Params())).decode()}


def is_zero_masked(result: Segmentation) -> bool:
    """Return whether label 0 marks only masked pixels, and no background between instances."""
    valid = result.image.valid
    valid_count = result.labels.size if valid is None else np.count_nonzero(valid)
    return bool(np.count_nonzero(result.labels) == valid_count)


def _get_nodata_chunks(result: Segmentation) -> list[Chunk]:
    return [NODATA_CHUNK] if result.image.valid is not None and is_zero_masked(result) else []


def _check_label_range(region_count: int, max_label: int, name: str, alternatives: str) -> None:
    if region_count > max_label:
        raise BadOption(
            f"There are {region_count:,} regions, and format={name} holds labels up to "
            f"{max_label:,}. Use format={alternatives}, or request fewer regions."
        )
