"""Jobs on awkward inputs, and the measurement of their peak memory."""

import re
from dataclasses import dataclass, field
from functools import cache
from io import BytesIO
from math import isqrt
from pathlib import Path
from time import process_time

import numpy as np
import tifffile
from PIL import Image

from tests.serving import make_jpeg
from tvseg.core.context import JobContext
from tvseg.core.threads import limit_threads
from tvseg.export.registry import FORMATS, IMAGE_FORMATS, MEASUREMENT_FORMATS
from tvseg.jobs.cost import Cost
from tvseg.jobs.inputs import InputFiles
from tvseg.jobs.registry import OPERATIONS
from tvseg.jobs.spec import JobSpec
from tvseg.segmentation.registry import METHODS, VOLUME_METHODS
from tvseg.smoothing.registry import SMOOTHERS

SMALL_PIXEL_COUNT = 32 * 32
AWKWARD_INPUTS = ["row", "column", "noise", "bands", "components"]


def encode_tiff(pixels, **options):
    file = BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()


@cache
def make_uploads(kind, pixel_count):
    """Return the uploads of the input `kind`, which has about `pixel_count` pixels."""
    rng, side = np.random.default_rng(0), isqrt(pixel_count)
    shape = {"row": (1, pixel_count), "column": (pixel_count, 1)}.get(kind, (side, side))
    noise = rng.integers(0, 256, (*shape, 3), np.uint8)
    rows, columns = np.indices(shape)
    isolated_pixels = encode_tiff(((rows | columns) % 2 == 0).astype(np.uint8) * 255)
    blocks = (rows // 9 * 97 + columns // 9).astype(np.uint16) + 1
    match kind:
        case "photo":
            return {"image": [make_jpeg(side, side)]}
        case "row" | "column" | "noise":
            return {"image": [encode_tiff(noise, photometric="rgb")]}
        case "bands":
            bands = rng.random((side // 2, side // 2, 24), np.float32)
            return {"image": [encode_tiff(bands, photometric="minisblack", planarconfig="contig")]}
        case "components":
            return {"image": [make_jpeg(side, side)], "mask": [isolated_pixels]}
        case "few components":  # Few enough for a 16-bit label map.
            spacing = max(4, side // 250 + 1)
            mask = encode_tiff(((rows % spacing | columns % spacing) == 0).astype(np.uint8) * 255)
            return {"image": [make_jpeg(side, side)], "mask": [mask]}
        case "stack":
            pages = rng.integers(0, 4096, (8, *shape), np.uint16)
            return {
                "image": [
                    encode_tiff(pages, imagej=True, metadata={"axes": "ZYX"}, compression="zlib")
                ]
            }
        case "depth":
            return {"image": [make_jpeg(side, side)], "depth": [encode_tiff(blocks)]}
        case "markers":
            return {"image": [make_jpeg(side, side)], "markers": [isolated_pixels]}
        case "image and truth":
            return {"image": [make_jpeg(side, side)], "truth": [encode_tiff(blocks)]}
        case "image and labels":
            return {"image": [make_jpeg(side, side)], "labels": [encode_tiff(blocks)]}
        case "truth pages":
            pages = encode_tiff(
                np.stack([blocks] * 12), photometric="minisblack", compression="zlib"
            )
            return {"labels": [encode_tiff(blocks.T)], "truth": [pages]}
        case "noise labels":
            return {"labels": [encode_tiff(noise[..., 0])], "truth": [encode_tiff(noise[..., 1])]}
    file = BytesIO()
    Image.open(BytesIO(make_jpeg(side, side))).save(file, kind, speed=10, method=0)
    return {"image": [file.getvalue()]}


@dataclass(frozen=True)
class Case:
    operation: str
    input_kind: str
    options: dict = field(default_factory=dict)

    def __str__(self):
        options = (f"{name}={value}" for name, value in self.options.items())
        return " ".join([self.operation, self.input_kind, *options])

    def make_spec(self, pixel_count):
        uploads = make_uploads(self.input_kind, pixel_count)
        return JobSpec(self.operation, self.options, InputFiles(uploads))


def list_cases():
    methods = [name for name, method in METHODS.items() if not method.get_install_hint()]
    cases = [
        Case(operation, kind, options)
        for kind in ["photo", *AWKWARD_INPUTS]
        for operation, options in [
            *(
                ("segment", {"method": name, "smoother": "none", "format": "tiff"})
                for name in methods
            ),
            *(("smooth", {"smoother": name, "format": "tiff"}) for name in SMOOTHERS),
            ("edges", {"smoother": "none"}),
        ]
    ]
    gbs = {"method": "gbs", "smoother": "none"}
    cases += [Case("segment", "few components", gbs | {"format": name}) for name in FORMATS]
    cases += [Case("smooth", "noise", {"smoother": "none", "format": n}) for n in IMAGE_FORMATS]
    cases += [Case("measure", "image and labels", {"format": n}) for n in MEASUREMENT_FORMATS]
    for kind in "PNG", "WEBP", "AVIF", "JPEG2000", "depth", "stack":
        cases += [Case("segment", kind, gbs | {"max_side": 100})]
    return [
        *cases,
        Case("segment", "markers", {"method": "watershed", "format": "tiff"}),
        *(Case("segment", "stack", {"stack": "volume", "method": name}) for name in VOLUME_METHODS),
        Case("segment", "stack", gbs | {"stack": "pages"}),
        Case("smooth", "stack", {"stack": "volume"}),
        Case("segment", "photo", {"regions": 20_000}),
        Case("segment", "noise", {"region_area": 50}),
        Case("select", "photo", {"point": ["9,9", "9,20,background"]}),
        Case("select", "noise", {"box": "0,0,90,90"}),
        Case("segment", "photo", gbs | {"regions": 5}),
        Case("segment", "photo", gbs | {"regions": 20_000}),
        Case("segment", "noise", gbs | {"k": 0, "min_size": 1, "regions": 5}),
        Case("segment", "photo", {"method": "slic", "superpixels": 50_000}),
        Case("segment", "photo", {"method": "ncut", "superpixels": 5000}),
        Case("segment", "photo", {"method": "kmeans", "clusters": 256}),
        *(Case("evaluate", kind) for kind in ("image and truth", "truth pages", "noise labels")),
    ]


def measure_cost(small_spec, spec):
    """Return the peak memory and CPU time of `spec`, and the bytes that its export reserved.

    Run this in a new worker on Linux. `small_spec` loads the code, which is not the job's memory.
    """
    operation, reservations = OPERATIONS[spec.operation], [0]
    context = JobContext()
    with limit_threads(1):
        operation.run(small_spec.files, operation.parse_job(small_spec.options), context)
        context.reserve = reservations.append
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        initial_bytes, start = read_peak_bytes(), process_time()
        operation.run(spec.files, operation.parse_job(spec.options), context)
    upload_bytes = sum(len(file) for files in spec.files.contents.values() for file in files)
    peak_bytes = read_peak_bytes() - initial_bytes + upload_bytes
    return Cost(peak_bytes, process_time() - start), max(reservations)


def read_peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
