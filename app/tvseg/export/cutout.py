"""The image's own pixels inside the regions, and transparent zeros outside them."""

from dataclasses import replace

import numpy as np

from tvseg.core.decoded_image import DecodedImage, Segmentation
from tvseg.core.nodata import get_dtype_max
from tvseg.core.params import Params
from tvseg.errors import BadOption
from tvseg.export import images
from tvseg.export.format import Format


def write_png(result: Segmentation, params: Params) -> bytes:
    try:
        return images.write_png(_cut_out(result), params)
    except BadOption:
        raise BadOption(
            "format=cutout is a PNG, which holds only grey or RGB of 8 or 16 bits. "
            "Use format=cutout_tiff."
        ) from None


def write_tiff(result: Segmentation, params: Params) -> bytes:
    return images.write_tiff(_cut_out(result), params)


def _cut_out(result: Segmentation) -> DecodedImage:
    """Return the image with an alpha of 0 at label 0. Both writers zero transparent pixels."""
    image, dtype = result.image, result.image.pixels.dtype
    alpha = dtype.type(get_dtype_max(dtype)) if image.alpha is None else image.alpha
    return replace(image, alpha=np.where(result.labels > 0, alpha, 0))


def _estimate_bytes(result: Segmentation, _: Params) -> float:
    return 4 * result.image.pixels.nbytes


CUTOUT_FORMATS = {
    "cutout": Format(
        "The object's own pixels, as a PNG that is transparent elsewhere.",
        "image/png",
        ".cutout.png",
        write_png,
        memory=_estimate_bytes,
    ),
    "cutout_tiff": Format(
        "The same for any bit depth and bands, with georeferencing.",
        "image/tiff",
        ".cutout.tif",
        write_tiff,
        memory=_estimate_bytes,
    ),
}
