"""Decoding a window of a TIFF directory from only the strips or tiles that it touches."""

from itertools import product
from math import prod
from typing import Any

import numpy as np

from tvseg.core.arrays import Array, Shape
from tvseg.core.tiles import Window
from tvseg.core.windows import get_window_shape, iter_overlaps


def get_chunk_shape(keyframe: Any) -> Shape:
    """Return the shape of the smallest part of a `TiffPage` that can be decoded by itself."""
    if keyframe.is_tiled:
        return keyframe.tilelength, keyframe.tilewidth
    row_count = 1 if keyframe.is_final else min(keyframe.rowsperstrip, keyframe.imagelength)
    return row_count, keyframe.imagewidth


def read_plane_window(series: Any, index: int, window: Window) -> Array:
    """Return `window` of directory `index` of a `TiffPageSeries`, as (height, width, samples)."""
    keyframe = series.keyframe
    plane_count, _, height, width, sample_count = keyframe.shaped
    samples = np.zeros((*get_window_shape(window), plane_count, sample_count), series.dtype)
    if series.dataoffset is not None:  # A large ImageJ stack has one directory for all planes.
        _read_rows(keyframe, series.dataoffset + index * keyframe.nbytes, window, samples)
    elif keyframe.is_final and not keyframe.is_tiled:
        _read_rows(keyframe, _get_directory(series, index).dataoffsets[0], window, samples)
    else:
        directory = _get_directory(series, index)
        chunk_height, chunk_width = get_chunk_shape(keyframe)
        grid = plane_count, -(-height // chunk_height), -(-width // chunk_width)
        overlaps = iter_overlaps(window, (chunk_height, chunk_width))
        for (position, source, target), plane in product(overlaps, range(plane_count)):
            chunk = _decode_chunk(directory, int(np.ravel_multi_index((plane, *position), grid)))
            samples[*target, plane] = keyframe.nodata if chunk is None else chunk[0][source]
    return samples.reshape(*samples.shape[:2], -1)


def _get_directory(series: Any, index: int) -> Any:
    with series.parent.filehandle.lock:  # tifffile may read it from the file.
        return series[index]


def _read_rows(keyframe: Any, offset: int, window: Window, samples: Array) -> None:
    """Fill (height, width, planes, samples) `samples` from uncompressed rows at `offset`."""
    _, _, height, width, sample_count = keyframe.shaped
    dtype = samples.dtype.newbyteorder(keyframe.parent.byteorder)
    rows, columns = window
    for plane, row in product(range(samples.shape[2]), range(rows.start, rows.stop)):
        target = samples[row - rows.start, :, plane]
        start = ((plane * height + row) * width + columns.start) * sample_count * dtype.itemsize
        content = _read_bytes(keyframe, offset + start, prod(target.shape) * dtype.itemsize)
        target[:] = np.frombuffer(content, dtype).reshape(target.shape)


def _decode_chunk(directory: Any, index: int) -> Array | None:
    """Return (1, height, width, samples), or None for a chunk that a sparse file omits."""
    keyframe, offset = directory.keyframe, directory.dataoffsets[index]
    if not (offset and (length := directory.databytecounts[index])):
        return None
    content = _read_bytes(keyframe, offset, length)
    options = {"jpegtables": directory.jpegtables, "jpegheader": keyframe.jpegheader}
    return keyframe.decode(content, index, **options)[0]


def _read_bytes(keyframe: Any, offset: int, length: int) -> bytes:
    file = keyframe.parent.filehandle
    if offset + length > file.size:
        raise ValueError("some of its pixels lie past its end")
    with file.lock:
        file.seek(offset)
        return file.read(length)
