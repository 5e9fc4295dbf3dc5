"""An image with two objects whose masks are known, and the prompts of Label Studio's editor."""

import re
from io import BytesIO
from pathlib import Path

import numpy as np
from label_studio_sdk.converter.brush import decode_rle
from PIL import Image

WIDTH, HEIGHT = 150, 100
ROWS, COLUMNS = np.indices((HEIGHT, WIDTH))
DISC = (COLUMNS - 40) ** 2 + (ROWS - 35) ** 2 < 22**2
SQUARE = (abs(COLUMNS - 110) < 20) & (abs(ROWS - 65) < 20)
ORIENTATION_TAG = 0x0112
INVERSE_TRANSFORMS = {3: Image.Transpose.ROTATE_180, 6: Image.Transpose.ROTATE_90}


def make_image(orientation=1):
    """Return a JPEG that shows DISC and SQUARE once its EXIF `orientation` is applied."""
    pixels = np.full((HEIGHT, WIDTH, 3), (90, 140, 90), np.uint8)
    pixels[DISC], pixels[SQUARE] = (230, 40, 30), (20, 40, 200)
    image, file, exif = Image.fromarray(pixels), BytesIO(), Image.Exif()
    exif[ORIENTATION_TAG] = orientation
    if orientation != 1:
        image = image.transpose(INVERSE_TRANSFORMS[orientation])
    image.save(file, "JPEG", quality=95, subsampling=0, exif=exif)
    return file.getvalue()


def compute_iou(mask, expected):
    return (mask & expected).sum() / (mask | expected).sum()


def decode_brush(brush):
    shape = brush["original_height"], brush["original_width"], 4
    return decode_rle(brush["value"]["rle"]).reshape(shape)[..., 3] > 0


def make_prompt(type_, from_name, value):
    size = {"original_width": WIDTH, "original_height": HEIGHT, "image_rotation": 0}
    return {"type": type_, "from_name": from_name, "to_name": "image", "value": value} | size


def make_point(x, y, is_positive=True, label="cat"):
    value = {"x": 100 * x / WIDTH, "y": 100 * y / HEIGHT, "width": 0.3, "keypointlabels": [label]}
    return make_prompt("keypointlabels", "point", value) | {"is_positive": is_positive}


def make_rectangle(x, y, width, height, rotation=0):
    value = {"x": 100 * x / WIDTH, "y": 100 * y / HEIGHT, "rotation": rotation}
    value |= {"width": 100 * width / WIDTH, "height": 100 * height / HEIGHT}
    return make_prompt("rectanglelabels", "box", value | {"rectanglelabels": ["cat"]})


def read_documented_config():
    """Return the labelling configuration that the manual tells users to paste."""
    page = (Path(__file__).parents[2] / "docs/annotation.md").read_text(encoding="utf-8")
    return re.search(r"```xml\n(.*?)```", page, re.S)[1]
