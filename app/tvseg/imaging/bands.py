"""The `bands` option, and separating alpha from the bands."""

from contextlib import suppress
from textwrap import shorten

import numpy as np

from tvseg.core.arrays import Array
from tvseg.core.nodata import get_dtype_max
from tvseg.errors import BadOption
from tvseg.imaging.raster import Raster

MAX_LISTED_NAMES_LENGTH = 200


def parse_band_numbers(bands: str | None, raster: Raster) -> tuple[int, ...] | None:
    """Parse `bands`, such as "4,3,2" or "DAPI". CMYK counts as the three bands that it becomes."""
    if bands is None:
        return None
    count = raster.samples.shape[2] - (raster.colour_model == "cmyk")
    names = [band.name or "" for band in raster.metadata.bands[:count]]
    numbers = tuple(_find_band(item.strip(), count, names) for item in bands.split(","))
    if len(set(numbers)) < len(numbers):
        raise BadOption(f"bands={bands} lists a band twice. {_describe_bands(count, names)}")
    return numbers


def _find_band(item: str, count: int, names: list[str]) -> int:
    """Return the number that `item` is, or else that of the only band with this name."""
    with suppress(ValueError):
        if 1 <= int(item) <= count:
            return int(item)
    matches = [number for number, name in enumerate(names, 1) if name.lower() == item.lower()]
    if item and len(matches) == 1:
        return matches[0]
    problem = "There are several bands named" if item and matches else "There is no band"
    example = ",".join(map(str, range(min(count, 3), 0, -1)))
    raise BadOption(
        f"{problem} {item or repr(item)}. {_describe_bands(count, names)} "
        f"Separate them by commas, as in bands={example}."
    )


def _describe_bands(count: int, names: list[str]) -> str:
    listed = shorten(", ".join(repr(name) for name in names if name), MAX_LISTED_NAMES_LENGTH)
    description = f"The image has {count} band{'s' * (count > 1)}, numbered from 1"
    return f"{description} and named {listed}." if listed else f"{description}."


def split_alpha(raster: Raster, numbers: tuple[int, ...] | None) -> tuple[Array, Array | None]:
    """Return the bands and the alpha. An alpha band that `numbers` lists is an ordinary band."""
    samples, index = raster.samples, raster.alpha_index
    if index is None or index + 1 - (raster.colour_model == "cmyk") in (numbers or ()):
        return samples, None
    alpha = samples[..., index].copy()
    if numbers and max(numbers) > index:
        return samples, alpha  # The bands after it keep their numbers.
    planes = [plane for other, plane in enumerate(np.moveaxis(samples, 2, 0)) if other != index]
    pixels = np.stack(planes, 2)
    return _unpremultiply(pixels, alpha) if raster.premultiplied else pixels, alpha


def _unpremultiply(pixels: Array, alpha: Array) -> Array:
    opaque = get_dtype_max(alpha.dtype)
    straight = pixels * (opaque / np.where(alpha > 0, alpha, opaque))[..., None]
    if alpha.dtype.kind != "f":
        straight = np.rint(straight).clip(max=opaque)
    return straight.astype(alpha.dtype)
