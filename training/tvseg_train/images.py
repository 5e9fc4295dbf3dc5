"""A training set, and the built-in one of freely licensed and synthetic images."""

from dataclasses import dataclass, field
from importlib.resources import files

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from tvseg.core.arrays import Array
from tvseg_train.synthetic import generate_dead_leaves

# Only files in scikit-image's wheel that its documentation lists as CC0 or public domain.
FREE_PHOTO_CREDITS = {
    "astronaut.png": "NASA, public domain",
    "chelsea.png": "Stefan van der Walt, CC0",
    "coffee.png": "Rachel Michetti, CC0",
    "rocket.jpg": "SpaceX, public domain",
    "camera.png": "Lav Varshney, CC0",
    "brick.png": "CC0Textures, CC0",
    "grass.png": "linolafett, CC0",
    "gravel.png": "CC0Textures, CC0",
}
TEXTURE_PHOTOS = "brick.png", "grass.png", "gravel.png"
OTHER_PHOTO_CREDITS = {
    ("sklearn.datasets", "images/china.jpg"): "scikit-learn's china.jpg: danielbuechele, CC BY 2.0",
    ("sklearn.datasets", "images/flower.jpg"): "scikit-learn's flower.jpg: vultilion, CC BY 2.0",
}
VALIDATION_PHOTOS = "motorcycle_left.png", "ihc.png", "coins.png"
PHOTO_SCALES = 1, 0.7, 0.5
SYNTHETIC_IMAGE_COUNT = 40


@dataclass(frozen=True)
class ImageSet:
    """Each image is a (height, width, 3) uint8 array."""

    training: list[Array]
    validation: list[Array]

    credits: list[str]
    """The origin of the training images, for the manifest."""

    listing: dict[str, list[str]] = field(default_factory=dict)
    """The input files, by what they were used for."""

    def format_listing(self, max_count: int | None = None) -> str:
        """Return `listing` as text, with at most `max_count` files under each heading."""
        lines = []
        for heading, entries in self.listing.items():
            shown = entries[:max_count]
            lines += [f"{heading} ({len(entries)}):", *(f"  {entry}" for entry in shown)]
            if len(shown) < len(entries):
                lines.append(f"  and {len(entries) - len(shown)} more")
        return "\n".join(lines)


def load_free_images(seed: int) -> ImageSet:
    """Return the built-in set. `seed` determines its synthetic images."""
    photos = [load_sample_photo(file_name) for file_name in FREE_PHOTO_CREDITS]
    scaled = [_rescale_image(photo, scale) for photo in photos for scale in PHOTO_SCALES]
    rng = np.random.default_rng(seed)
    synthetic = [generate_dead_leaves(scaled, rng) for _ in range(SYNTHETIC_IMAGE_COUNT)]
    credits = [format_credit(file_name) for file_name in FREE_PHOTO_CREDITS]
    credits.append(f"{SYNTHETIC_IMAGE_COUNT} synthetic images")
    return _add_validation_photos(scaled + synthetic, credits)


def load_free_photos() -> ImageSet:
    """Return the built-in photos that show objects, each once and at its own size."""
    file_names = [name for name in FREE_PHOTO_CREDITS if name not in TEXTURE_PHOTOS]
    photos = [load_sample_photo(name) for name in file_names]
    photos += [load_sample_photo(name, package) for package, name in OTHER_PHOTO_CREDITS]
    credits = [*map(format_credit, file_names), *OTHER_PHOTO_CREDITS.values()]
    return _add_validation_photos(photos, credits)


def format_credit(file_name: str) -> str:
    return f"scikit-image's {file_name}: {FREE_PHOTO_CREDITS[file_name]}"


def _add_validation_photos(training: list[Array], credits: list[str]) -> ImageSet:
    return ImageSet(
        training,
        [load_sample_photo(file_name) for file_name in VALIDATION_PHOTOS],
        credits,
        {
            "Training": credits,
            "Validation": [f"scikit-image's {name}" for name in VALIDATION_PHOTOS],
        },
    )


def load_sample_photo(file_name: str, package: str = "skimage.data") -> Array:
    """Return an image file of an installed `package` as uint8 RGB."""
    with (files(package) / file_name).open("rb") as file:
        return np.array(Image.open(file).convert("RGB"))


def sample_window(image: Array, size: int, rng: Generator) -> Array:
    """Return a random window of `image` with at most `size` rows and columns."""
    top, left = (rng.integers(max(0, length - size) + 1) for length in image.shape[:2])
    return image[top : top + size, left : left + size]


def _rescale_image(image: Array, scale: float) -> Array:
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
