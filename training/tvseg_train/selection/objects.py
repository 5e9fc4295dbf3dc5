"""The objects that the weights are fitted to: in their scene, cropped, and pasted elsewhere."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np
from numpy.random import Generator

from tvseg.core.arrays import Mask
from tvseg.core.decoded_image import DecodedImage
from tvseg.evaluation.dataset import Example
from tvseg.imaging.label_maps import read_label_map
from tvseg.imaging.options import ReadParams
from tvseg.imaging.sizes import check_same_size
from tvseg.imaging.uploads import Uploads, decode_uploads
from tvseg.selection.geometry import Box
from tvseg.selection.simulation import iter_objects

MIN_OBJECT_AREA, SCENE_OBJECT_COUNT = 400, 2
"""SCENE_OBJECT_COUNT random objects of each image are used as they are."""

MIN_SALIENT_AREA, MIN_OUTER_FRACTION, MAX_BORDER_FRACTION = 5000, 0.85, 0.2
"""The fractions are of an object's boundary: in its longest ring, and on the image's border."""

CROP_MARGINS = 0.1, 0.7
"""Relative to the size of the object."""

COLLAGE_SHAPE, COLLAGE_FILLS, ALPHA_SIGMA = (340, 480), (0.4, 0.9), 0.7
"""A pasted object spans a fraction in COLLAGE_FILLS of the height or the width."""


@dataclass(frozen=True)
class TrainingObject:
    kind: Literal["scene", "crop", "collage"]

    image_name: str
    """Unique to `image`."""

    image: DecodedImage
    truth: Mask
    is_scored: Mask


def load_objects(examples: list[Example]) -> Iterator[TrainingObject]:
    """Yield the same objects for the same `examples`."""
    rng, background = np.random.default_rng(0), None
    for number, example in enumerate(examples):
        image = decode_uploads(Uploads(example.image.read_bytes()), ReadParams())
        labels = read_label_map(example.truths[0].read_bytes()).labels
        check_same_size("truth", labels.shape, image.shape)
        objects = [
            TrainingObject("scene", str(number), image, truth, is_scored)
            for truth, is_scored in iter_objects(labels * (image.valid is None or image.valid))
            if truth.sum() >= MIN_OBJECT_AREA
        ]
        yield from (objects[index] for index in rng.permutation(len(objects))[:SCENE_OBJECT_COUNT])
        if image.valid is None and (salient := [each for each in objects if _is_salient(each)]):
            largest = max(salient, key=lambda each: each.truth.sum())
            yield _crop_object(largest, rng)
            if background and _get_format(background) == _get_format(image):
                yield _paste_object(largest, background, rng)
        background = image


def _is_salient(example: TrainingObject) -> bool:
    """Return whether the object could be the subject of a photo: large, whole and unoccluded."""
    truth = example.truth
    rings, _ = cv2.findContours(truth.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    perimeter, border_length = sum(map(len, rings)), truth.sum() - truth[2:-2, 2:-2].sum()
    return bool(
        truth.sum() >= MIN_SALIENT_AREA
        and max(map(len, rings)) >= MIN_OUTER_FRACTION * perimeter
        and border_length / 2 <= MAX_BORDER_FRACTION * perimeter
    )


def _get_format(image: DecodedImage) -> object:
    return image.pixels.dtype, image.pixels.shape[2]


def _crop_object(example: TrainingObject, rng: Generator) -> TrainingObject:
    box, image = Box.from_mask(example.truth), example.image
    margins = rng.uniform(*CROP_MARGINS, 4) * [-1, -1, 1, 1] * np.sqrt(box.area)
    crop = Box(*(box + margins).astype(int).tolist()).intersect(Box.from_shape(image.shape))
    pixels, truth, is_scored = (
        each[crop.slices].copy() for each in (image.pixels, example.truth, example.is_scored)
    )
    name = f"{example.image_name}-crop"
    return TrainingObject("crop", name, replace(image, pixels=pixels), truth, is_scored)


def _paste_object(
    example: TrainingObject, background: DecodedImage, rng: Generator
) -> TrainingObject:
    """Paste the object on a quarter of `background`. Its truth is then exact, unlike a polygon."""
    box, size, image = Box.from_mask(example.truth), COLLAGE_SHAPE[::-1], example.image
    height, width = ((side + 1) // 2 for side in background.shape)
    top, left = rng.integers(height), rng.integers(width)
    back = cv2.resize(background.pixels[top : top + height, left : left + width].astype("f"), size)
    scale = rng.uniform(*COLLAGE_FILLS) * np.divide(COLLAGE_SHAPE, box.shape).min()
    offset = (size - scale * np.array(box.shape[::-1])) * rng.uniform(0.2, 0.8, 2)
    matrix = np.column_stack([scale * np.eye(2), offset - scale * np.array(box[:2])])
    front = cv2.warpAffine(image.pixels.astype(np.float32), matrix, size)
    alpha = cv2.warpAffine(cv2.erode(example.truth.astype("f"), np.ones((3, 3))), matrix, size)
    weights = cv2.GaussianBlur(alpha, (0, 0), ALPHA_SIGMA)[..., None]
    pixels = np.atleast_3d(front) * weights + np.atleast_3d(back) * (1 - weights)
    collage = replace(image, pixels=pixels.astype(image.pixels.dtype))
    name = f"{example.image_name}-collage"
    return TrainingObject("collage", name, collage, alpha > 0.5, np.ones(COLLAGE_SHAPE, bool))
