"""How an image was read, in values short enough for the X-Image-* headers."""

import numpy as np

from tvseg.core.decoded_image import DecodedImage

MAX_LISTED_ITEMS = 16


def describe_pixels(image: DecodedImage) -> dict[str, str]:
    """Report on `image`, whose own report names the colour space that it was converted from."""
    band_count, scaling = image.pixels.shape[2], image.scaling
    limits = zip(scaling.low, scaling.high, strict=True) if scaling else [(0, 255)]
    ranges = [f"{low:.7g}..{high:.7g}" for low, high in limits]
    bands = str(band_count)
    if image.band_numbers:
        available = band_count if image.source_pixels is None else image.source_pixels.shape[2]
        bands = f"{_join_items(list(map(str, image.band_numbers)))} of {available}"
    colour = "sRGB" if image.colour else "grey" if band_count == 1 else "bands"
    if source := image.report.get("colour"):
        colour = f"{colour} from {source}"
    elif image.colour and image.metadata.icc_profile:
        colour = "RGB with ICC profile"
    return {
        "type": image.pixels.dtype.name,
        "scaling": _join_items(ranges[:1] if len(set(ranges)) == 1 else ranges),
        "bands": bands,
        "colour": colour,
        "alpha": "no" if image.alpha is None else "yes",
        "masked": str(0 if image.valid is None else np.count_nonzero(~image.valid)),
    }


def _join_items(items: list[str]) -> str:
    return ",".join(items[:MAX_LISTED_ITEMS] + ["..."] * (len(items) > MAX_LISTED_ITEMS))
