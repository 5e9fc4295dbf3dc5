"""Checks on the size of an image. Those on limits need only its header."""

from tvseg.errors import BadFile, BadOption, TooLarge
from tvseg.settings import get_settings

MAX_SIDE = 1_000_000
MAX_TILED_MEGAPIXELS = 100_000
MAX_BANDS = 1024
MAX_PAGES = 50_000
BANDS_AT_FULL_SIZE = 4
"""An image with more bands than this is allowed proportionally fewer pixels."""

MAX_DECODED_FRAMES = 20
"""Seeking in an animation decodes all earlier frames: at most this many of the largest size."""


def check_limits(height: int, width: int, band_count: int = 1, is_tiled: bool = False) -> None:
    """`is_tiled` applies the limits of a raster that is never in memory as a whole."""
    if min(height, width, band_count) < 1:
        raise BadFile(f"The file is corrupt or truncated: it declares {width}x{height} pixels.")
    limit, megapixels = get_settings().max_megapixels, height * width / 1e6
    if is_tiled and "max_megapixels" not in get_settings().model_fields_set:
        limit = MAX_TILED_MEGAPIXELS
    if megapixels > limit:
        raise TooLarge(
            f"The image is {width}x{height} pixels ({megapixels:,.1f} megapixels), and the limit "
            f"is {limit:g} megapixels. Downsample it, or raise TVSEG_MAX_MEGAPIXELS."
        )
    if max(height, width) > MAX_SIDE:
        raise TooLarge(f"The image is {width}x{height} pixels, and a side's limit is {MAX_SIDE}.")
    if band_count > MAX_BANDS:
        raise TooLarge(f"The image has {band_count} bands, and the limit is {MAX_BANDS}.")
    if not is_tiled:
        check_total(height * width * band_count, f"{band_count} bands of {width}x{height} pixels")


def check_total(value_count: int, description: str, band_count: int = BANDS_AT_FULL_SIZE) -> None:
    """Reject more values than the largest image has in `band_count` bands."""
    limit = get_settings().max_megapixels
    if value_count > band_count * limit * 1e6:
        raise TooLarge(
            f"The file holds {description} ({value_count / 1e6:,.0f} million values), and the "
            f"limit is {band_count} times {limit:g} megapixels. "
            "Send a smaller file, or raise TVSEG_MAX_MEGAPIXELS."
        )


def check_page(page: int, page_count: int) -> None:
    if page_count > MAX_PAGES:
        raise TooLarge(f"The file has {page_count} pages, and the limit is {MAX_PAGES}.")
    if page > page_count:
        raise BadOption(f"There is no page {page}: the file has {page_count}, numbered from 1.")


def check_frame(page: int, height: int, width: int) -> None:
    check_total(page * height * width, f"{page} frames up to this one", MAX_DECODED_FRAMES)


def check_overview(overview: int, overview_count: int) -> None:
    if overview > overview_count:
        raise BadOption(
            f"There is no overview {overview}: the page has {overview_count}, numbered from 1."
        )


def check_declared_size(name: str, stored: tuple[int, ...], expected: tuple[int, ...]) -> None:
    """Like `check_same_size`, for a size from a header, which the orientation may transpose."""
    if sorted(stored[:2]) != sorted(expected[:2]):
        check_same_size(name, stored, expected)


def check_same_size(name: str, shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
    """Reject the auxiliary input `name` if its (height, width) is not that of the image."""
    if shape[:2] == expected[:2]:
        return
    hint = (
        "It looks transposed: it may have been made before the EXIF orientation was applied."
        if shape[:2] == expected[1::-1]
        else "Give both the same size."
    )
    raise BadFile(
        f"The size of the {name} is {shape[1]}x{shape[0]} pixels, "
        f"but the image is {expected[1]}x{expected[0]}. {hint}"
    )
