"""What the samples of a TIFF directory mean: its colour model, palette and alpha."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from tvseg.core.arrays import Array
from tvseg.core.metadata import ImageMetadata
from tvseg.errors import UnsupportedFormat
from tvseg.imaging.colour import COLOUR_BAND_COUNTS
from tvseg.imaging.raster import ColourModel, Raster

MIN_IS_WHITE, MIN_IS_BLACK, RGB, PALETTE, CMYK, YCBCR, CIELAB, ICCLAB = 0, 1, 2, 3, 5, 6, 8, 9
COLOUR_MODELS: dict[int, ColourModel] = {
    MIN_IS_WHITE: "bands",
    MIN_IS_BLACK: "bands",
    PALETTE: "bands",
    RGB: "rgb",
    YCBCR: "rgb",
    CMYK: "cmyk",
    CIELAB: "lab",
    ICCLAB: "lab",
}
PREMULTIPLIED_ALPHA, STRAIGHT_ALPHA = 1, 2
JPEG_COMPRESSIONS = (6, 7, 33007, 34892)
JPEG_2000_YCBCR = 33003
JPEG_2000_COMPRESSIONS = (JPEG_2000_YCBCR, 33004, 33005, 34712)
JPEG_XL_COMPRESSIONS = (50002, 52546)
WEBP_COMPRESSIONS = (34927, 50001)
IMAGEJ_INT16_CALIBRATION = (1, -32768)
"""The scale and offset with which ImageJ stores int16 as uint16."""

MIN_OPAQUE_FRACTION = 0.25


def get_bit_depth(directory: Any) -> int:
    return int(np.max(directory.bitspersample))


def has_plain_samples(directory: Any) -> bool:
    """Return whether GDAL and tifffile return the same samples. GDAL converts CMYK, for one."""
    return directory.photometric <= PALETTE or directory.compression in JPEG_COMPRESSIONS


def convert_samples(samples: Array, directory: Any, metadata: ImageMetadata) -> Array:
    """Undo the encodings that no colour model describes. `samples` may be overwritten."""
    if samples.dtype == bool:
        return samples.astype(np.uint8)
    if _is_imagej_int16(directory, metadata):
        return (samples ^ np.uint16(0x8000)).view(np.int16)
    if samples.shape[2] == directory.samplesperpixel >= 3:
        # a and b are signed here, and offset in ICC's Lab.
        if directory.photometric == CIELAB and samples.dtype.kind == "u":
            samples[..., 1:3] ^= 1 << (get_bit_depth(directory) - 1)
        if _is_ycbcr(directory):
            samples[..., :3] = cv2.cvtColor(samples[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
    return samples


def interpret_samples(samples: Array, directory: Any, metadata: ImageMetadata) -> Raster:
    """Describe the result of `convert_samples` by the tags of the `TiffPage` that it starts in."""
    photometric = directory.tags.valueof("PhotometricInterpretation", MIN_IS_BLACK)
    model = COLOUR_MODELS.get(photometric)
    if photometric == RGB and directory.samplesperpixel < 3:  # As in a two-channel LSM file.
        model = "bands"
    if model is None or directory.samplesperpixel < COLOUR_BAND_COUNTS[model]:
        name = getattr(photometric, "name", photometric)
        raise UnsupportedFormat(f"The TIFF's colour model is {name}. Save it as RGB or grey.")
    bit_depth, is_unsigned = get_bit_depth(directory), directory.dtype.kind in "bu"
    if _is_imagej_int16(directory, metadata):
        bands = tuple(replace(band, offset=0.0) for band in metadata.bands)
        metadata = replace(metadata, bands=bands)
    raster = Raster(
        samples,
        max_value=2**bit_depth - 1 if is_unsigned and bit_depth < 8 else None,
        orientation=int(directory.tags.valueof("Orientation", 1)),
        lossy=_is_lossy(directory),
        metadata=metadata,
    )
    if samples.shape[2] != directory.samplesperpixel:  # The bands are channels of a stack.
        return raster
    alpha_index = _find_alpha(samples, directory)
    if alpha_index is None and STRAIGHT_ALPHA in directory.extrasamples and directory.is_shaped:
        model = "bands"  # RGBA is only tifffile's default for four channels.
    is_inverted = photometric == MIN_IS_WHITE and is_unsigned
    return replace(
        raster,
        colour_model=model,
        alpha_index=alpha_index,
        premultiplied=PREMULTIPLIED_ALPHA in directory.extrasamples,
        palette=_convert_colormap(directory.colormap) if photometric == PALETTE else None,
        palette_is_lut=photometric == PALETTE and (directory.is_imagej or directory.parent.is_ome),
        icc_profile=directory.iccprofile,
        metadata=replace(metadata, white_is_zero=is_inverted),
    )


def _is_imagej_int16(directory: Any, metadata: ImageMetadata) -> bool:
    calibrations = {(band.scale, band.offset) for band in metadata.bands}
    return directory.dtype == np.uint16 and calibrations == {IMAGEJ_INT16_CALIBRATION}


def _read_first_segment(directory: Any, max_length: int = 4096) -> bytes:
    """Return the start of the first strip or tile that is stored."""
    index = int(np.argmax(np.asarray(directory.databytecounts) > 0))
    file = directory.parent.filehandle
    with file.lock:
        file.seek(directory.dataoffsets[index])
        return file.read(min(directory.databytecounts[index], max_length))


def _is_lossy(directory: Any) -> bool:
    if directory.compression in WEBP_COMPRESSIONS:
        return b"VP8L" not in _read_first_segment(directory)
    if directory.compression in JPEG_2000_COMPRESSIONS:
        segment = _read_first_segment(directory)
        return segment[segment.index(b"\xff\x52\x00") + 13] == 0  # The irreversible 9/7 wavelet.
    if directory.compression in JPEG_XL_COMPRESSIONS:
        from imagecodecs import jpegxl_info

        return bool(jpegxl_info(_read_first_segment(directory, 2**31))["xyb"])
    return directory.compression in JPEG_COMPRESSIONS


def _is_ycbcr(directory: Any) -> bool:
    """Return whether the samples are still YCbCr after decoding."""
    if directory.compression in JPEG_2000_COMPRESSIONS:
        if directory.compression != JPEG_2000_YCBCR and directory.photometric != YCBCR:
            return False
        # The decoder converts if the SIZ segment declares subsampled chroma, as in most slides.
        segment = _read_first_segment(directory)
        return segment[segment.index(b"\xff\x4f\xff\x51") :][46:48] == b"\1\1"
    is_converted = directory.compression in JPEG_COMPRESSIONS and directory.planarconfig == 1
    return directory.photometric == YCBCR and not is_converted


def _find_alpha(samples: Array, directory: Any) -> int | None:
    extra_samples = directory.extrasamples
    # GDAL and tifffile declare any fourth band to be alpha, near-infrared and fluorescence too.
    is_unreliable = directory.is_geotiff or directory.is_shaped or "tifffile" in directory.software
    for index, kind in enumerate(extra_samples, samples.shape[2] - len(extra_samples)):
        if kind == STRAIGHT_ALPHA and is_unreliable and not looks_like_alpha(samples[..., index]):
            continue
        if kind in (PREMULTIPLIED_ALPHA, STRAIGHT_ALPHA) and index > 0:
            return index
    return None


def looks_like_alpha(band: Array) -> bool:
    """Return whether much of what is visible is opaque: 1, 255 or another power of two minus 1."""
    opaque = float(band.max())
    if opaque != 1 and opaque not in [2**bits - 1 for bits in range(8, 33)]:
        return False
    return bool(np.count_nonzero(band == opaque) >= MIN_OPAQUE_FRACTION * np.count_nonzero(band))


def _convert_colormap(colormap: Array) -> Array:
    return (colormap.reshape(3, -1).T >> (8 if colormap.max() > 255 else 0)).astype(np.uint8)
