"""The images that the speed benchmark runs on, at each size."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np

from tvseg.benchmarks.cases.case import Sample, Setup
from tvseg.core.arrays import Array, Shape
from tvseg.evaluation.dataset import find_examples
from tvseg.evaluation.ground_truth import PreparedGroundTruth
from tvseg.imaging.label_maps import read_ground_truths
from tvseg.imaging.normalisation import convert_to_uint8
from tvseg.imaging.options import ReadParams
from tvseg.imaging.uploads import Uploads, decode_uploads

SIZES = {"small": (321, 481), "2mp": (1224, 1632), "12mp": (3000, 4000)}
FREE_PHOTOS = "astronaut", "chelsea", "coffee", "rocket"
"""CC0 or in the public domain, and installed with scikit-image."""


def load_free_photos(setup: Setup) -> list[Sample]:
    from skimage import data

    return [
        Sample(_fit_to_shape(getattr(data, name)(), SIZES["small"]), (), setup)
        for name in FREE_PHOTOS
    ]


def load_images(paths: Sequence[Path], setup: Setup) -> list[Sample]:
    return [Sample(_read_rgb(path), (), setup) for path in paths]


def load_labelled_images(data: Path, split: str | None, count: int, setup: Setup) -> list[Sample]:
    """Return `count` images at even intervals of a data set, with their ground truth."""
    examples = find_examples(data, split)
    samples = []
    for example in examples[:: max(1, len(examples) // count)][:count]:
        truths = [
            truth for path in example.truths for truth in read_ground_truths(path.read_bytes())
        ]
        prepared = tuple(PreparedGroundTruth(truth.labels, truth.boundaries) for truth in truths)
        samples.append(Sample(_read_rgb(example.image), prepared, setup))
    return samples


def resize_samples(samples: Sequence[Sample], size: str) -> list[Sample]:
    """Return all samples at the small size, or one large image.

    A large image is a mosaic: upsampling would blur it and make it faster to segment.
    """
    shape, first = SIZES[size], samples[0]
    if size == "small":
        return [
            sample
            if sorted(sample.rgb.shape[:2]) == sorted(shape)
            else Sample(_fit_to_shape(sample.rgb, shape), (), sample.setup)
            for sample in samples
        ]
    large_enough = first.rgb[..., 0].size >= shape[0] * shape[1]
    rgb = _fit_to_shape(first.rgb, shape) if large_enough else _make_mosaic(samples, shape)
    return [Sample(rgb, (), first.setup)]


def _read_rgb(path: Path) -> Array:
    pixels = np.atleast_3d(
        convert_to_uint8(decode_uploads(Uploads(path.read_bytes()), ReadParams()))
    )
    return np.ascontiguousarray(pixels[..., np.arange(3) % pixels.shape[2]])


def _fit_to_shape(rgb: Array, shape: Shape) -> Array:
    """Rotate `rgb` to landscape, then scale and centre-crop it to `shape`."""
    from PIL import Image, ImageOps

    landscape = rgb if rgb.shape[0] <= rgb.shape[1] else np.rot90(rgb)
    return np.array(ImageOps.fit(Image.fromarray(landscape), shape[::-1]))


def _make_mosaic(samples: Sequence[Sample], shape: Shape) -> Array:
    """Tile the samples at their own scale, with faint noise so that no two tiles are equal."""
    images = cycle(sample.rgb for sample in samples)
    rows: list[Array] = []
    while sum(map(len, rows)) < shape[0]:
        row = [next(images)]
        while sum(image.shape[1] for image in row) < shape[1]:
            row.append(next(images))
        height = min(map(len, row))
        rows.append(np.hstack([image[:height] for image in row])[:, : shape[1]])
    mosaic = np.vstack(rows)[: shape[0]]
    return cv2.add(mosaic, np.random.default_rng(0).integers(0, 2, mosaic.shape, np.uint8))
