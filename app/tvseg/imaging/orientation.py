"""Applying the EXIF orientation, so that results match what a viewer shows."""

from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np

from tvseg.core.arrays import Array
from tvseg.imaging.raster import Raster

# For each orientation: whether to transpose, and then whether to flip the rows and the columns.
_TRANSFORMS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}


def parse_exif_orientation(exif: bytes | None) -> int:
    """Return the orientation in an EXIF block. Like browsers, ignore XMP and corrupt EXIF."""
    if exif:
        from PIL import ExifTags, Image  # Its import would slow every command.

        with suppress(Exception):
            tags = Image.Exif()
            tags.load(exif)
            return int(tags.get(ExifTags.Base.Orientation, 1))
    return 1


def apply_orientation(raster: Raster) -> Raster:
    """Return `raster` oriented, with contiguous, writable samples in native byte order."""
    samples = np.require(raster.samples, raster.samples.dtype.newbyteorder("="), ["C", "W", "A"])
    # A georeference refers to the stored pixels, so GIS programs ignore the orientation.
    if raster.orientation not in _TRANSFORMS or raster.metadata.georeference:
        return replace(raster, samples=samples, orientation=1)
    if raster.is_oriented:
        return replace(raster, samples=samples)
    transform, valid = _TRANSFORMS[raster.orientation], raster.valid
    if valid is not None:
        valid = _transpose_and_flip(valid[..., None], *transform)[..., 0]
    samples = _transpose_and_flip(samples, *transform)
    return replace(raster, samples=samples, valid=valid, is_oriented=True)


def _transpose_and_flip(
    samples: Array, transpose: bool, flip_rows: bool, flip_columns: bool
) -> Array:
    if samples.dtype != np.uint8 or samples.shape[2] > 4:
        samples = samples.swapaxes(0, 1) if transpose else samples
        return samples[:: -1 if flip_rows else 1, :: -1 if flip_columns else 1].copy()
    # OpenCV is several times faster than a strided copy in NumPy.
    samples = cv2.transpose(samples) if transpose else samples
    if flip_rows or flip_columns:
        samples = cv2.flip(samples, -1 if flip_rows and flip_columns else int(flip_columns))
    return np.atleast_3d(samples)
