"""Test images, and conversions between files and arrays."""

from io import BytesIO

import numpy as np
import tifffile
from PIL import Image

from tests.serving import make_jpeg

IMAGE_SHAPE = (100, 150)
IMAGE = make_jpeg(*IMAGE_SHAPE[::-1])


def decode_image(content, mode=None):
    image = Image.open(BytesIO(content))
    return np.asarray(image.convert(mode) if mode else image)


def encode_png(array):
    file = BytesIO()
    Image.fromarray(array).save(file, "PNG")
    return file.getvalue()


def make_stack():
    """Return a TIFF of two different RGB pages."""
    file, pixels = BytesIO(), decode_image(IMAGE)
    with tifffile.TiffWriter(file) as writer:
        for page in pixels, pixels[::-1]:
            writer.write(page, photometric="rgb", metadata=None)
    return file.getvalue()


def make_mask():
    """Return a PNG mask of `IMAGE_SHAPE` with two connected components."""
    mask = np.zeros(IMAGE_SHAPE, np.uint8)
    mask[10:90, :60] = mask[10:90, 80:] = 255
    return encode_png(mask)
