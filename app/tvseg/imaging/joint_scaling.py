"""One scaling for the pages of a stack, or for the windows of a raster."""

from collections.abc import Iterable
from math import ceil

import numpy as np

from tvseg.core.decoded_image import DecodedImage, Scaling
from tvseg.imaging.scaling import estimate_scaling
from tvseg.imaging.validity import intersect_masks

MIN_STACK_PAGES, MAX_STACK_PAGES = 3, 32
STACK_VALUE_COUNT = 1 << 23
MAX_STACK_EXCESS = 0.25


def sample_page_indices(page_count: int, page_value_count: int) -> list[int]:
    """Return the evenly spaced pages that the range of a stack is estimated from."""
    count = np.clip(STACK_VALUE_COUNT // page_value_count, MIN_STACK_PAGES, MAX_STACK_PAGES)
    return np.rint(np.linspace(0, page_count - 1, min(count, page_count))).astype(int).tolist()


def estimate_joint_scaling(
    images: Iterable[DecodedImage], image_count: int, is_rgb: bool
) -> Scaling | None:
    """Estimate one scaling for `image_count` `images` of equal width. None if no pixel is valid."""
    blocks, masks = [], []
    for image in images:
        step = ceil(image.pixels.size * image_count / STACK_VALUE_COUNT)
        blocks.append(image.pixels[::step].copy())
        masks.append(np.ones(blocks[-1].shape[:2], bool))
        if image.valid is not None:
            masks[-1] &= image.valid[::step]
    valid = intersect_masks(np.concatenate(masks))
    if valid is not None and not valid.any():
        return None
    return estimate_scaling(np.concatenate(blocks), valid, is_rgb)


def estimate_stack_scaling(
    pages: Iterable[DecodedImage], page_count: int, page_scaling: Scaling, is_rgb: bool
) -> Scaling:
    """Estimate one scaling from `page_count` sampled `pages` of a stack.

    A band keeps `page_scaling`, the current page's own, if that far exceeds the sampled range.
    """
    stack = estimate_joint_scaling(pages, page_count, is_rgb) or page_scaling
    excess = np.maximum(page_scaling.high - stack.high, stack.low - page_scaling.low)
    fits = excess <= MAX_STACK_EXCESS * (stack.high - stack.low)
    return Scaling(
        np.where(fits, stack.low, page_scaling.low),
        np.where(fits, stack.high, page_scaling.high),
        stack.from_8_bit & page_scaling.from_8_bit,
    )


def widen_scaling(scaling: Scaling, page: DecodedImage) -> Scaling:
    """Return `scaling`, extended if `page` far exceeds it. It was estimated from a few pages."""
    margin = MAX_STACK_EXCESS * (scaling.high - scaling.low)
    low, high = scaling.low - margin, scaling.high + margin
    bands = np.moveaxis(page.pixels, 2, 0)
    if all(low[i] <= band.min() and band.max() <= high[i] for i, band in enumerate(bands)):
        return scaling
    if page.valid is not None and not page.valid.any():
        return scaling
    own = estimate_scaling(page.pixels, page.valid, page.colour)  # It disregards hot pixels.
    values = bands.reshape(len(bands), -1) if page.valid is None else bands[:, page.valid]
    is_blank = values.min(1) == values.max(1)  # Such as a dropped frame.
    exceeds = ((own.low < low) | (own.high > high)) & ~is_blank
    if not exceeds.any():
        return scaling
    return Scaling(
        np.where(exceeds, np.minimum(own.low, scaling.low), scaling.low),
        np.where(exceeds, np.maximum(own.high, scaling.high), scaling.high),
        scaling.from_8_bit & ~exceeds,
    )
