"""`tvseg benchmark formats`: the time of reading and of every export, on one core."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from io import BytesIO
from math import sqrt
from timeit import repeat
from typing import Any

import cv2
import numpy as np
from PIL import Image

from tvseg.core.arrays import Array, Labels
from tvseg.core.decoded_image import Segmentation
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.labels import label_components
from tvseg.core.threads import limit_threads
from tvseg.export.registry import FORMATS
from tvseg.imaging.options import ReadParams
from tvseg.imaging.uploads import Uploads, decode_uploads

DISPLACEMENT_SIGMA, DISPLACEMENT_SPACING = 1.3, 8


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--megapixels", type=float, default=12, help="size (%(default)s)")
    parser.add_argument(
        "--regions", type=int, default=20_000, help="approximate count (%(default)s)"
    )
    parser.add_argument(
        "--repeats", type=int, default=3, help="the minimum is reported (%(default)s)"
    )


def run(args: Namespace) -> int:
    width = round(sqrt(args.megapixels * 1e6 * 4 / 3))
    size = width, width * 3 // 4
    jpeg, labels = _make_jpeg(size), make_label_map(size, args.regions)
    read = partial(decode_uploads, Uploads(jpeg), ReadParams())
    result = Segmentation(read(), labels, int(labels.max()), Hierarchy(labels))
    jobs: dict[str, Callable[[], Any]] = {
        "read JPEG": read,
        "read JPEG, Pillow": lambda: np.asarray(Image.open(BytesIO(jpeg))),
        "png, OpenCV": lambda: cv2.imencode(".png", labels.astype(np.uint16))[1].tobytes(),
        **{name: partial(entry.write, result, entry.params()) for name, entry in FORMATS.items()},
        "svg, simplify=2": partial(
            FORMATS["svg"].write, result, FORMATS["svg"].params.model_validate({"simplify": 2})
        ),
    }
    print(
        f"{size[0]}x{size[1]} pixels, {result.count:,} regions\n\n| Job | ms | MB |\n|---|---|---|"
    )
    with limit_threads(1):
        for name, job in jobs.items():
            output = job()
            megabytes = f"{len(output) / 1e6:.2f}" if isinstance(output, bytes) else ""
            best = min(repeat(job, number=1, repeat=args.repeats))
            print(f"| {name} | {1000 * best:.1f} | {megabytes} |", flush=True)
    return 0


def _make_jpeg(size: tuple[int, int]) -> bytes:
    from skimage.data import coffee

    pixels = cv2.resize(coffee()[..., ::-1], size, interpolation=cv2.INTER_CUBIC)
    noise = np.random.default_rng(0).integers(0, 8, pixels.shape, np.uint8)
    return cv2.imencode(".jpg", cv2.add(pixels, noise), [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


def make_label_map(size: tuple[int, int], count: int) -> Labels:
    """Return about `count` Voronoi cells with randomly displaced boundaries."""
    rng, shape = np.random.default_rng(0), size[::-1]
    background = np.ones(shape, np.uint8)
    background.flat[rng.integers(0, background.size, count)] = 0
    cells = cv2.distanceTransformWithLabels(
        background, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    coarse = rng.normal(
        0, DISPLACEMENT_SIGMA, (2, *(side // DISPLACEMENT_SPACING + 1 for side in shape))
    )
    rows, columns = (
        coordinates + cv2.resize(shifts.astype(np.float32), size, interpolation=cv2.INTER_CUBIC)
        for coordinates, shifts in zip(np.indices(shape, np.float32), coarse, strict=True)
    )
    displaced: Array = cv2.remap(
        cells[1].astype(np.float32), columns, rows, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE
    )
    return label_components(displaced.astype(np.int32))
