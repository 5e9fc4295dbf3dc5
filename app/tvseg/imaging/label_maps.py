"""Label maps from files and arrays: ground truths, markers, and labels to score or measure."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tvseg.core.arrays import Array, Mask
from tvseg.core.metadata import Georeference
from tvseg.core.nodata import NODATA_CHUNK
from tvseg.errors import BadFile, UnsupportedFormat
from tvseg.imaging.auxiliary import Alignment, iter_aligned_rasters
from tvseg.imaging.raster import Raster, Source
from tvseg.imaging.readers.matlab import open_matrices
from tvseg.imaging.readers.registry import translate_decode_errors
from tvseg.imaging.sizes import check_same_size
from tvseg.imaging.validity import compute_valid_mask

MATLAB = b"MATLAB"
PREFIX_LENGTH = 64
"""The bytes within which our own PNGs have NODATA_CHUNK."""

OPAQUE_BLACK = 1 << 24
"""The label of black paint on a transparent background, since that background is 0."""

NamedMatrix = tuple[str, Array]


@dataclass(frozen=True)
class LabelMap:
    labels: Array
    """(height, width): the stored integers, as int32 if they fit; 0 where not `valid`."""

    valid: Mask | None = None
    """False where the file is transparent, NaN or nodata."""

    boundaries: Mask | None = None
    """The boundary map, if the file stores one."""

    georeference: Georeference | None = None


def read_label_map(source: Source, alignment: Alignment | None = None) -> LabelMap:
    """Return the only label map of `source`, or that of `alignment.page`."""
    label_maps = iter_label_maps("label map", source, alignment or Alignment())
    first = next(label_maps)
    if next(label_maps, None):
        raise BadFile("The file holds several label maps. Select one with page, or send only one.")
    return first


def read_ground_truths(source: Source) -> list[LabelMap]:
    return list(iter_label_maps("truth", source, Alignment()))


def iter_label_maps(name: str, source: Source, alignment: Alignment) -> Iterator[LabelMap]:
    """Decode the pages of the upload `name`, or the matrices of a MATLAB file, one at a time."""
    prefix = source[:PREFIX_LENGTH] if isinstance(source, bytes) else b""
    if isinstance(source, bytes) and prefix.startswith(MATLAB):
        return _iter_matlab_maps(partial(_iter_matrices, name, source, alignment.shape))
    rasters = iter_aligned_rasters(name, source, alignment)
    if b"".join(NODATA_CHUNK) in prefix:
        rasters = (replace(raster, nodata=0) for raster in rasters)
    return map(decode_label_map, rasters)


def decode_label_map(raster: Raster) -> LabelMap:
    """Read a palette as its indices, and colours as R + 256 G + 65536 B."""
    if raster.lossy:
        raise UnsupportedFormat(
            "The label map has lossy compression, which blurs its labels into new ones. "
            "Send the original as PNG, TIFF or NPY."
        )
    bands, valid = raster.samples, compute_valid_mask(raster)
    if raster.alpha_index is not None:
        bands = np.delete(bands, raster.alpha_index, 2)
    if valid is not None:
        bands = np.where(valid[..., None], bands, 0)
    labels = _pack_colours(bands) if bands.shape[2] > 1 else _convert_to_integers(bands[..., 0])
    if valid is not None and raster.alpha_index is not None:
        labels[valid & (labels == 0)] = OPAQUE_BLACK
    return LabelMap(labels, valid, georeference=raster.metadata.georeference)


def _pack_colours(bands: Array) -> Array:
    """Return R + 256 G + 65536 B, as `format=rgb` writes it; or the grey level, if all are grey."""
    if bands.shape[2] != 3:
        raise BadFile(f"The label map has {bands.shape[2]} bands. Send one band of labels, or RGB.")
    red, green, blue = (_convert_to_integers(bands[..., band]) for band in range(3))
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return red
    if bands.min() < 0 or bands.max() > 65535:
        raise BadFile("The label map's colours exceed 16 bits. Send one band of labels.")
    if bands.max() > 255:
        return red | green.astype(np.int64) << 16 | blue.astype(np.int64) << 32
    return red | green << 8 | blue << 16


def _convert_to_integers(values: Array) -> Array:
    """Return a C-contiguous copy: int32 if the values fit, and otherwise 64 bits."""
    low, high = values.min().item(), values.max().item()
    if values.dtype.kind == "f" and not (
        max(-low, high) < 2**63 and np.array_equal(values, np.rint(values))
    ):
        raise BadFile("The label map holds fractions. Send whole numbers, one for each region.")
    dtype = (
        np.int32 if low >= -(2**31) and high < 2**31 else np.int64 if high < 2**63 else np.uint64
    )
    return np.array(values, dtype, order="C")


def read_matlab_shape(content: bytes) -> tuple[int, ...]:
    """Return the shape of the first matrix that is not a vector."""
    with translate_decode_errors("MATLAB"):
        for _, shape, read in open_matrices(content):
            if min(shape) > 1:
                return shape
            read()
    return 1, 1


def _iter_matlab_maps(iter_matrices: Callable[[], Iterator[NamedMatrix]]) -> Iterator[LabelMap]:
    """Yield each `Segmentation` with its `Boundaries`, as in BSDS500; or else every matrix."""
    is_bsds = any(name == "Segmentation" for name, _ in iter_matrices())
    fields: dict[str, Array] = {}
    for name, matrix in iter_matrices():
        if not is_bsds and name != "Boundaries" and min(matrix.shape) > 1:
            name = "Segmentation"
        elif not is_bsds or name not in ("Segmentation", "Boundaries"):
            continue
        if name in fields:  # The next structure has begun.
            yield _convert_matlab_fields(fields)
            fields = {}
        fields[name] = matrix
    yield _convert_matlab_fields(fields)


def _iter_matrices(
    upload: str, content: bytes, expected_shape: tuple[int, ...] | None
) -> Iterator[NamedMatrix]:
    with translate_decode_errors("MATLAB"):
        for name, shape, read in open_matrices(content):
            if expected_shape and min(shape) > 1:
                check_same_size(upload, shape, expected_shape)
            if (matrix := read()).ndim == 2:
                yield name, matrix


def _convert_matlab_fields(fields: dict[str, Array]) -> LabelMap:
    if "Segmentation" not in fields:
        raise BadFile("The MATLAB file holds no label matrix, such as groundTruth{i}.Segmentation.")
    label_map = decode_label_map(Raster(fields["Segmentation"][..., None]))
    if (boundaries := fields.get("Boundaries")) is None:
        return label_map
    check_same_size("Boundaries matrix", boundaries.shape, label_map.labels.shape)
    return replace(label_map, boundaries=np.ascontiguousarray(boundaries != 0))
