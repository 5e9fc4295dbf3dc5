"""The option `region_area`: an area in pixels, or in a physical unit."""

import re
from math import inf, prod
from typing import Annotated

from pydantic import AfterValidator, Field

from tvseg.core.decoded_image import DecodedImage
from tvseg.core.tiles import RasterSource
from tvseg.errors import BadOption
from tvseg.measurement.image_metadata import MICROMETRES_PER_UNIT

SQUARE_MICROMETRES_PER_UNIT = {
    "nm2": 1e-6,
    "um2": 1,
    "mm2": 1e6,
    "cm2": 1e8,
    "m2": 1e12,
    "ha": 1e16,
    "km2": 1e18,
}
UNIT_SPELLINGS = str.maketrans({"µ": "u", "μ": "u", "²": "2", "^": None, " ": None})
AREA_PATTERN = re.compile(r"([0-9]+(?:\.[0-9]*)?(?:e[+-]?[0-9]+)?|\.[0-9]+)([a-z]+2?)?")

DEFAULT_MAP_AREA, DEFAULT_SLIDE_AREA = 400, 4000
"""In pixels: a field at 10 m or a roof at 0.5 m; a group of cells at 0.5 micrometres."""

MIN_DEFAULT_REGIONS = 16


def parse_area(text: str) -> tuple[float, str | None]:
    """Return the number and the unit of `text`. The unit is None for pixels."""
    if match := AREA_PATTERN.fullmatch(text.translate(UNIT_SPELLINGS)):
        number, unit = float(match[1]), None if match[2] == "px" else match[2]
        if 0 < number < inf and (unit is None or unit in SQUARE_MICROMETRES_PER_UNIT):
            return number, unit
    units = ", ".join(SQUARE_MICROMETRES_PER_UNIT)
    raise ValueError(f"Expected a positive number of pixels, or a number with a unit: {units}")


def _validate_area(text: str) -> str:
    parse_area(text)
    return text


RegionArea = Annotated[
    str, Field(coerce_numbers_to_str=True, max_length=40), AfterValidator(_validate_area)
]


def get_default_area(source: RasterSource) -> float:
    """Return the default `region_area` of `merge` at a fixed scale, in pixels."""
    area = DEFAULT_SLIDE_AREA if source.metadata.is_slide else DEFAULT_MAP_AREA
    return max(1, min(area, prod(source.shape) / MIN_DEFAULT_REGIONS))


def convert_area_to_pixels(text: str, image: DecodedImage | RasterSource) -> float:
    """Return the area `text` in pixels of `image`."""
    number, unit = parse_area(text)
    if unit is None:
        return min(max(number, 1), prod(image.shape))
    spacing = image.metadata.spacing
    if spacing is None or spacing.unit not in MICROMETRES_PER_UNIT:
        raise BadOption(
            f"region_area={text} has a unit, but the file has no pixel size in a unit of length. "
            "Give region_area in pixels."
        )
    pixel_area = spacing.x * spacing.y * MICROMETRES_PER_UNIT[spacing.unit] ** 2
    pixel_count = number * SQUARE_MICROMETRES_PER_UNIT[unit] / pixel_area
    if not 1 <= pixel_count <= prod(image.shape):
        raise BadOption(
            f"region_area={text} is {pixel_count:.3g} pixels, but must be from 1 pixel to the "
            f"whole image. The file's pixel size is {spacing.x:g} x {spacing.y:g} {spacing.unit}."
        )
    return pixel_count
