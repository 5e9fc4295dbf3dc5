"""Runs every registry entry once, so that no request waits for the compiler or for an import."""

from collections.abc import Iterator
from io import BytesIO

import cv2
import numpy as np
from imagecodecs import cms_profile
from PIL import Image

from tvseg.core.arrays import Array
from tvseg.core.kernel_cache import KernelCache
from tvseg.errors import NotInstalled
from tvseg.jobs.inputs import InputFiles
from tvseg.jobs.registry import OPERATIONS
from tvseg.jobs.spec import JobSpec, run_job
from tvseg.jobs.tile_plan import TILE_SIZE
from tvseg.segmentation.registry import VOLUME_METHODS

IMAGE_SIDE = 48


def warm_up() -> None:
    for spec in _generate_jobs():
        try:
            OPERATIONS[spec.operation].parse_job(spec.options)
        except NotInstalled:  # An optional method. A corrupt model raises in `run_job` instead.
            continue
        run_job(spec)
    KernelCache(warm_up).set_marker(True)


def needs_compilation() -> bool:
    """Return whether `warm_up` would compile kernels that other processes could then load."""
    cache = KernelCache(warm_up)
    return not cache.get_marker() and cache.set_marker(False)


def _generate_jobs() -> Iterator[JobSpec]:
    rows, columns = np.indices((IMAGE_SIDE, IMAGE_SIDE)) // (IMAGE_SIDE // 3)
    blocks = 3 * rows + columns
    pixels = np.dstack([100 * rows, 100 * columns, 25 * blocks])
    pixels += np.random.default_rng(0).integers(0, 30, pixels.shape)
    image, labels = _encode_png(pixels.astype(np.uint8)), _encode_png(blocks.astype(np.uint8))

    def make_files(**uploads: bytes) -> InputFiles:
        return InputFiles({"image": [image]} | {name: [file] for name, file in uploads.items()})

    # First the default request, for a small image and for one that is downsampled.
    yield from (
        JobSpec("segment", options, make_files()) for options in ({}, {"max_side": IMAGE_SIDE // 2})
    )
    for operation in "segment", "smooth":
        for selector, registry in OPERATIONS[operation].choices.items():
            yield from (JobSpec(operation, {selector: name}, make_files()) for name in registry)
    downsampled = {"method": "gbs", "regions": 2, "min_size": 9, "max_side": IMAGE_SIDE // 2}
    for variant in image, _encode_png(pixels.astype(np.uint16) * 250), _encode_wide_gamut(pixels):
        yield JobSpec("segment", downsampled, make_files(image=variant, mask=labels))
    yield JobSpec("segment", {"method": "kmeans", "connected": False}, make_files())
    yield JobSpec("segment", {"format": "svg", "simplify": 2}, make_files())
    dots = np.tile(np.pad(np.full((6, 6), 255, np.uint8), 5), (12, 12))  # A field of objects.
    yield JobSpec("segment", {}, make_files(image=_encode_png(dots)))
    yield JobSpec("segment", {"regions": IMAGE_SIDE**2}, make_files())
    strip = _encode_png(
        np.tile(pixels[:4], (1, 2 * TILE_SIZE // IMAGE_SIDE + 1, 1)).astype(np.uint8)
    )
    for options in {"region_area": 100}, {"method": "instances"}:  # Several tiles.
        yield JobSpec("segment", options, make_files(image=strip))
    yield JobSpec("segment", {"method": "watershed"}, make_files(markers=labels))
    for method in OPERATIONS["select"].choices["method"]:
        prompts = {"box": "2,2,30,30", "point": ["9,9", "10,9,background", "40,40"]}
        yield JobSpec("select", prompts | {"method": method, "format": "cutout"}, make_files())
    yield JobSpec("select", {"point": ["40,40"]}, make_files(mask=labels))
    np.save(volume := BytesIO(), np.stack([blocks.astype(np.uint8)] * 3))
    volume_files = make_files(image=volume.getvalue())
    for method in VOLUME_METHODS:
        yield JobSpec("segment", {"method": method, "stack": "volume"}, volume_files)
    volume_files = make_files(image=volume.getvalue(), labels=labels)
    yield JobSpec("measure", {"stack": "volume", "components": True}, volume_files)
    yield JobSpec("edges", {}, make_files())
    yield JobSpec("evaluate", {}, make_files(truth=labels))
    yield JobSpec("measure", {}, make_files(labels=labels))


def _encode_png(pixels: Array) -> bytes:
    return cv2.imencode(".png", pixels)[1].tobytes()


def _encode_wide_gamut(pixels: Array) -> bytes:
    file = BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(file, "JPEG", icc_profile=cms_profile("adobergb"))
    return file.getvalue()


if __name__ == "__main__":
    from tvseg.jobs import warmup  # The marker is named after the function's module.

    warmup.warm_up()
