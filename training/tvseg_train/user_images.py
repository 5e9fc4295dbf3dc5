"""A training set from the user's files, without label maps and with a validation split."""

from collections.abc import Sequence
from math import ceil, isqrt
from pathlib import Path

import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from tvseg.core.arrays import Array
from tvseg.core.suffixes import IMAGE_SUFFIXES
from tvseg.errors import BadFile, BadOption, TvsegError
from tvseg.evaluation.dataset import TRUTH_DIRECTORIES, find_files
from tvseg.imaging.normalisation import convert_to_uint8
from tvseg.imaging.options import ReadParams
from tvseg.imaging.uploads import Uploads, decode_uploads
from tvseg_train.images import ImageSet, sample_window

MAX_FILE_COUNT = 1000
MAX_TOTAL_PIXELS = 250_000_000
"""More than a default run samples."""

VALIDATION_FRACTION = 0.1
MAX_VALIDATION_COUNT = 20
MIN_COUNT_TO_HOLD_OUT = 5
"""With fewer images, a part of each is held out instead of whole images."""

PLOT_SUFFIXES = "-loss.png", "-before-after.png"

MIN_FLAT_FRACTION = 0.7
MAX_CLASS_COUNT = 32
MAX_SHADING_STEP = 2
LABEL_SAMPLE_ROW_COUNT = 256


def load_directory_images(directories: Sequence[Path], seed: int) -> ImageSet:
    """Read the images below `directories`, and hold some out for validation."""
    paths = [path for directory in directories for path in find_files(directory, IMAGE_SUFFIXES)]
    rng = np.random.default_rng(seed)
    images, skipped = read_images(list({path.resolve(): path for path in paths}.values()), rng)
    if len(images) < MIN_COUNT_TO_HOLD_OUT:
        parts = [_split_image(image) for image in images.values()]
        training, validation = [part[0] for part in parts], [part[1] for part in parts]
        training_names = [str(path) for path in images]
        validation_names = [f"{path}: the last {VALIDATION_FRACTION:.0%}" for path in images]
    else:
        count = min(ceil(VALIDATION_FRACTION * len(images)), MAX_VALIDATION_COUNT)
        shuffled = [list(images)[index] for index in rng.permutation(len(images))]
        held_out, used = sorted(shuffled[:count]), sorted(shuffled[count:])
        training, validation = [images[path] for path in used], [images[path] for path in held_out]
        training_names, validation_names = list(map(str, used)), list(map(str, held_out))
    listing = {"Training": training_names, "Validation": validation_names, "Skipped": skipped}
    return ImageSet(training, validation, [f"{len(training)} images of the user's"], listing)


def read_images(paths: Sequence[Path], rng: Generator) -> tuple[dict[Path, Array], list[str]]:
    """Return the uint8 RGB images among `paths`, and the reason for each file that was skipped.

    Beyond `MAX_FILE_COUNT` or `MAX_TOTAL_PIXELS`, the files and their windows are random samples.
    """
    max_size = isqrt(MAX_TOTAL_PIXELS // min(max(len(paths), 1), MAX_FILE_COUNT))
    images: dict[Path, Array] = {}
    skipped = []
    for index in tqdm(rng.permutation(len(paths)), "read", unit="image", delay=1):
        path = paths[index]
        if len(images) == MAX_FILE_COUNT:
            skipped.append(f"{path}: not in the random sample of {MAX_FILE_COUNT} files.")
            continue
        try:
            images[path] = _read_image(path, max_size, rng)
        except (TvsegError, OSError) as error:
            skipped.append(f"{path}: {error}")
    if not images:
        suffixes = " ".join(sorted(IMAGE_SUFFIXES))
        cause = f"{len(skipped)} skipped, such as {min(skipped)}" if skipped else ""
        raise BadOption(
            f"--images has no usable image. {cause or f'The valid suffixes are: {suffixes}'}"
        )
    return dict(sorted(images.items())), sorted(skipped)


def is_label_map(pixels: Array) -> bool:
    """Return whether (height, width, bands) `pixels` are piecewise constant, without shading.

    The most frequent value is ignored, since a photo's background can be constant too.
    """
    rows = pixels[:: ceil(len(pixels) / LABEL_SAMPLE_ROW_COUNT)].astype(np.float64)
    _, labels, counts = np.unique(
        rows @ np.sqrt(np.arange(2, 2 + rows.shape[2]) + 0.1),  # One number per colour.
        return_inverse=True,
        return_counts=True,
    )
    is_foreground = labels != counts.argmax()
    steps = np.abs(np.diff(rows, axis=1)).max(axis=2)[is_foreground[:, 1:] & is_foreground[:, :-1]]
    if steps.size == 0:
        return len(counts) <= MAX_CLASS_COUNT
    if np.mean(steps == 0) < MIN_FLAT_FRACTION:
        return False
    # A blurred 8-bit photo has flat runs too, but between consecutive values.
    is_shaded = steps.any() and np.median(steps[steps != 0]) <= MAX_SHADING_STEP
    return len(counts) <= MAX_CLASS_COUNT or not is_shaded


def _read_image(path: Path, max_size: int, rng: Generator) -> Array:
    """Return the colour bands, or one band as grey: cropped, since resizing would remove noise."""
    for parent in path.parents:
        if parent.name in TRUTH_DIRECTORIES and (parent.parent / "images").is_dir():
            raise BadFile(f"ground truth, as it is in {parent.name}/ beside images/.")
    if path.name.startswith("cae") and path.name.endswith(PLOT_SUFFIXES):
        raise BadFile("a plot of an earlier training run.")
    image = decode_uploads(Uploads(path.read_bytes()), ReadParams())
    if is_label_map(image.pixels):
        raise BadFile("a label map, as its values are piecewise constant.")
    window = sample_window(convert_to_uint8(image), max_size, rng)
    return window[..., [0, 1, 2] if image.colour else [rng.integers(window.shape[2])] * 3]


def _split_image(image: Array) -> list[Array]:
    """Split `image` along its longer axis into a training part and a validation part."""
    axis = int(np.argmax(image.shape[:2]))
    return np.split(image, [int(image.shape[axis] * (1 - VALIDATION_FRACTION))], axis)
