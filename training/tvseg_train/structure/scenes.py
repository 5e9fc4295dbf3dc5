"""Training scenes: collages of textures, and of photos that `deep` has segmented.

A labelled image is a (height, width, 6) uint8 array: RGB, then a label map for each of
`TEACHER_LEVELS`. Labels wrap around at 256, since they need only differ between neighbours.

A scene has half of that resolution, and a boundary map on 0..255 between RGB and the label maps.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil, sqrt

import cv2
import numpy as np
from numpy.random import Generator
from tqdm import tqdm

import tvseg
from tvseg.core.arrays import Array
from tvseg_train.degradation import compress_jpeg
from tvseg_train.images import TEXTURE_PHOTOS, ImageSet, format_credit
from tvseg_train.recipes import Recipe
from tvseg_train.structure.fields import SIZE, sample_log_uniform, sample_warp, warp_image
from tvseg_train.structure.silhouettes import sample_silhouette
from tvseg_train.structure.textures import sample_base_colour, sample_texture

TEACHER_LEVELS = 0.62, 0.68, 0.74
"""Around `deep`'s default. A boundary's target is the fraction of these cuts that contain it."""

VIEW_PIXEL_COUNTS = 154_000, 90_000, 260_000
"""`deep` segments a photo at each of these sizes, unless there are more photos than needed."""

BOUNDARY_CHANNEL = 3
STEPS_PER_SCENE, STEPS_PER_VIEW = 1.5, 20
MAX_SCENE_COUNT, VALIDATION_SCENE_COUNT = 6000, 24
MAX_OBJECT_COUNT = 5
PLAIN_PHOTO_PROBABILITY, PHOTO_LAYER_PROBABILITY = 0.15, 0.45
SHADING_PROBABILITY, SHADOW_PROBABILITY, DEFOCUS_PROBABILITY = 0.4, 0.25, 0.12
JPEG_PROBABILITY, JPEG_QUALITY_RANGE = 0.6, (60, 98)
LABEL_OFFSET = 43
"""Between the labels of successive layers."""

Layer = tuple[Array, Array]
"""(SIZE, SIZE, 3) float32 RGB on 0..1, and its (SIZE, SIZE, 3) uint8 label maps."""


def generate_scene_set(photos: ImageSet, recipe: Recipe) -> ImageSet:
    """Return labelled scenes made from `photos`, as many as the steps of `recipe` call for."""
    view_count = ceil(recipe.steps / STEPS_PER_VIEW)
    scene_count = min(ceil(recipe.steps / STEPS_PER_SCENE), MAX_SCENE_COUNT)
    views = label_photos(photos.training, view_count)
    held_out_views = label_photos(photos.validation, len(photos.validation))
    rng, validation_rng = np.random.default_rng(recipe.seed), np.random.default_rng(0)
    credits = [
        *photos.credits,
        *map(format_credit, TEXTURE_PHOTOS),
        f"{scene_count} collages of these and of synthetic textures",
        "Boundaries in the photos: tvseg's method deep",
    ]
    return replace(
        photos,
        training=[generate_scene(views, rng) for _ in tqdm(range(scene_count), "generate")],
        validation=[
            generate_scene(held_out_views, validation_rng) for _ in range(VALIDATION_SCENE_COUNT)
        ],
        credits=credits,
    )


def label_photos(photos: Sequence[Array], max_count: int) -> list[Array]:
    """Return at most `max_count` labelled images: the uint8 RGB `photos` at several sizes."""
    views = [(photo, pixel_count) for pixel_count in VIEW_PIXEL_COUNTS for photo in photos]
    labelled = []
    for photo, pixel_count in tqdm(views[:max_count], "segment", unit="image"):
        scale = sqrt(pixel_count / photo[..., 0].size)
        size = [ceil(length * scale) for length in photo.shape[1::-1]]
        interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        view = cv2.resize(photo, size, interpolation=interpolation)
        tree = tvseg.tree(view, "deep", smoother="none")
        cuts = [tree.cut(level=level).astype(np.uint8) for level in TEACHER_LEVELS]
        labelled.append(np.dstack([view, *cuts]))
    return labelled


def generate_scene(views: Sequence[Array], rng: Generator) -> Array:
    """Return a scene: a window of one of the labelled `views`, or a collage."""
    if rng.random() < PLAIN_PHOTO_PROBABILITY:
        image, labels = _sample_photo_layer(views, sample_log_uniform(0.75, 1.5, rng), rng)
    else:
        image, labels = _compose_collage(views, rng)
    image = image.clip(0, 1)
    if rng.random() < JPEG_PROBABILITY:
        image = compress_jpeg(image, int(rng.integers(*JPEG_QUALITY_RANGE)))
    values = cv2.resize(np.dstack([image, _find_boundaries(labels)]), (SIZE // 2, SIZE // 2))
    return np.dstack([np.rint(values * 255).astype(np.uint8), labels[::2, ::2]])


def _find_boundaries(labels: Array) -> Array:
    """Return the fraction of the label maps in which a pixel differs from one of 4 neighbours."""
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    differs = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, cross).clip(0, 1)
    return cv2.transform(differs.astype(np.float32), np.full((1, 3), 1 / 3))


def _compose_collage(views: Sequence[Array], rng: Generator) -> Layer:
    base_colour = sample_base_colour(rng)

    def sample_layer() -> Layer:
        if rng.random() < PHOTO_LAYER_PROBABILITY:
            return _sample_photo_layer(views, sample_log_uniform(0.8, 2, rng), rng)
        return sample_texture(base_colour, rng), np.zeros((SIZE, SIZE, 3), np.uint8)

    image, labels = sample_layer()
    for index in range(1, int(rng.integers(MAX_OBJECT_COUNT)) + 2):
        view = views[int(rng.integers(len(views)))]
        warp = sample_warp(view, sample_log_uniform(0.6, 1.3, rng), rng.uniform(0, 2 * np.pi), rng)
        mask = sample_silhouette(warp_image(view[..., 4], warp, cv2.INTER_NEAREST), rng)
        foreground, foreground_labels = sample_layer()
        image = _paste_object(image, foreground, mask.astype(np.float32), rng)
        labels[mask] = foreground_labels[mask] + np.uint8(LABEL_OFFSET * index)
    return image, labels


def _sample_photo_layer(views: Sequence[Array], scale: float, rng: Generator) -> Layer:
    view = views[int(rng.integers(len(views)))]
    angle = rng.normal(0, 0.15) if rng.random() < 0.6 else rng.uniform(0, 2 * np.pi)
    warp = sample_warp(view, scale, angle, rng)
    image = warp_image(view[..., :3], warp) / np.float32(255)
    return image, warp_image(view[..., 3:], warp, cv2.INTER_NEAREST)


def _paste_object(background: Array, foreground: Array, mask: Array, rng: Generator) -> Array:
    """Composite two RGB images through a float32 `mask`, with random lighting and focus."""

    def blur_mask(low: int, high: int) -> Array:
        size = int(sample_log_uniform(low, high, rng))
        return cv2.blur(mask, (size, size))[..., None]

    if rng.random() < SHADING_PROBABILITY:
        foreground = foreground * (1 + rng.uniform(-0.6, 0.3) * (1 - blur_mask(5, 40)))
    if rng.random() < SHADOW_PROBABILITY:
        shadow = np.roll(blur_mask(3, 20), rng.integers(-5, 6, 2), (0, 1))
        background = background * (1 - rng.uniform(0.2, 0.7) * shadow)
    if rng.random() < DEFOCUS_PROBABILITY:
        background = cv2.GaussianBlur(background, (0, 0), rng.uniform(0.7, 3))
    alpha = cv2.GaussianBlur(mask, (0, 0), sample_log_uniform(0.5, 1.5, rng))
    return cv2.blendLinear(foreground, background, alpha, 1 - alpha)
