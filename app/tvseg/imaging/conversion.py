"""From stored samples to a decoded image: convert colour > select bands > mask > find the range."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tvseg.core.arrays import Mask
from tvseg.core.decoded_image import DecodedImage, Scaling
from tvseg.core.nodata import get_dtype_max
from tvseg.imaging.bands import parse_band_numbers, split_alpha
from tvseg.imaging.colour import convert_to_srgb, expand_samples
from tvseg.imaging.joint_scaling import estimate_stack_scaling, sample_page_indices
from tvseg.imaging.raster import Raster
from tvseg.imaging.report import describe_pixels
from tvseg.imaging.scaling import estimate_scaling
from tvseg.imaging.validity import find_valid_values, intersect_masks


def convert_raster(
    raster: Raster,
    bands: str | None = None,
    mask: Mask | None = None,
    stack: Sequence[Callable[[], Raster]] = (),
    scaling: Scaling | None = None,
) -> DecodedImage:
    """Convert an oriented `raster`.

    `bands` is the option of that name, and `mask` has the size of the raster. `stack` decodes the
    pages that share its normalisation, unless that is already known as `scaling`.
    """
    image, is_rgb = _convert_pixels(raster, bands, mask)
    if scaling:
        image = replace(image, scaling=scaling)
    elif image.scaling is None and image.pixels.dtype != np.uint8:
        scaling = estimate_scaling(image.pixels, image.valid, is_rgb)
        if len(stack) > 1:
            indices = sample_page_indices(len(stack), raster.samples.size)
            pages = (_convert_pixels(stack[index](), bands, mask)[0] for index in indices)
            scaling = estimate_stack_scaling(pages, len(indices), scaling, is_rgb)
        image = replace(image, scaling=scaling)
    return replace(image, report=describe_pixels(image))


def _convert_pixels(
    raster: Raster, bands: str | None, mask: Mask | None
) -> tuple[DecodedImage, bool]:
    """Return the image, and whether its first three bands are colours in any order.

    The image has a scaling only if the format fixes one.
    """
    raster = expand_samples(raster)
    numbers = parse_band_numbers(bands, raster)
    stored, alpha = split_alpha(raster, numbers)
    band_metadata = list(raster.metadata.bands)
    if band_metadata and stored.shape[2] < raster.samples.shape[2]:
        del band_metadata[raster.alpha_index or 0]
    visible = intersect_masks(raster.valid, None if alpha is None else alpha > 0)
    if alpha is None and visible is not None:  # Writers store a mask band as alpha.
        alpha = visible * stored.dtype.type(get_dtype_max(stored.dtype))
    valid = intersect_masks(visible, mask)

    converted = convert_to_srgb(stored, raster, valid)
    pixels = converted.pixels
    if raster.colour_model in ("cmyk", "lab"):
        stored, band_metadata = pixels, []

    metadata = replace(raster.metadata, bands=tuple(band_metadata))
    if numbers and numbers != tuple(range(1, pixels.shape[2] + 1)):
        pixels = pixels.take([number - 1 for number in numbers], axis=2)
        selected = [band_metadata[number - 1] for number in numbers if band_metadata]
        metadata = replace(metadata, bands=tuple(selected))
    elif converted.icc_profile:
        metadata = replace(metadata, icc_profile=converted.icc_profile)
    first_three = list(numbers[:3]) if numbers else [1, 2, 3]
    has_colours = raster.colour_model != "bands"

    image = DecodedImage(
        pixels,
        colour=pixels.shape[2] == 3 or (has_colours and first_three == [1, 2, 3]),
        valid=intersect_masks(valid, find_valid_values(pixels, raster.nodata)),
        alpha=alpha,
        nodata=raster.nodata,
        metadata=metadata,
        band_numbers=numbers,
        source_pixels=None if pixels is stored else stored,
        source_bands=tuple(band_metadata),
        report={"colour": converted.source},
    )
    white = raster.max_value or (get_dtype_max(pixels.dtype) if converted.source else None)
    if white and white != 255:
        low = np.zeros(pixels.shape[2])
        image = replace(image, scaling=Scaling(low, low + white, from_8_bit=low.astype(bool)))
    return image, image.colour or (has_colours and sorted(first_three) == [1, 2, 3])
