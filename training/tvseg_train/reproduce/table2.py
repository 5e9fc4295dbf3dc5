"""Table 2 of Wang, Yang and Liao: the segmentation time with and without smoothing."""

from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from tvseg.core.context import JobContext
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.threads import limit_threads
from tvseg.imaging.options import ReadParams
from tvseg.imaging.uploads import Uploads, decode_uploads
from tvseg.jobs.options import parse_segment_job
from tvseg.jobs.pipeline import segment_image
from tvseg_train.reproduce.report import Cell, Plot, Report, Table
from tvseg_train.reproduce.study import Study, use_model_directory
from tvseg_train.reproduce.sweeps import NARROW_SWEEPS, Sweep

PUBLISHED_SECONDS = {
    "meanshift": (39.22, 36.64),
    "gbs": (1.96, 1.74),
    "quickshift": (23.83, 21.23),
    "slic": (44.21, 34.77),
}
COLUMNS = "Segment, plain", "Segment, smoothed", "Smooth"


def measure_times(study: Study) -> Report:
    """times with and without smoothing, on one core; never cached"""
    files = [example.image.read_bytes() for example in study.list_examples()]
    images = [decode_uploads(Uploads(file), ReadParams()) for file in files]
    with use_model_directory(study.train_cae(study.list_images("train", "val"))), limit_threads(1):
        measured = {
            method: _measure_milliseconds(images, sweep) for method, sweep in NARROW_SWEEPS.items()
        }
    rows = [_build_row(method, *timings) for method, timings in measured.items()]
    bars = {
        column: (list(measured), [timings[index] for timings in measured.values()])
        for index, column in enumerate(COLUMNS)
    }
    note = (
        f"Mean milliseconds over {len(images)} `{study.split}` images, on one core. "
        "Successive images take successive settings of the narrow grids."
    )
    return Report("Table 2: time", [Table("Times", rows)], Plot("", "ms", {"": bars}), [note])


def _measure_milliseconds(images: Sequence[DecodedImage], sweep: Sweep) -> list[float]:
    """Return the mean of each of `COLUMNS`. The order of the runs alternates, to cancel drift."""
    timings = []
    for index, image in enumerate(tqdm([images[0], *images], sweep.method, unit="image")):
        contexts = {"none": JobContext(), "cae": JobContext()}
        for smoother in sorted(contexts, reverse=index % 2 == 0):
            options = sweep.build_grid(smoother)[index % len(sweep.values)]
            segment_image(image, parse_segment_job(options), contexts[smoother])
        plain, smoothed = (context.milliseconds for context in contexts.values())
        timings.append(
            (plain["segment"], smoothed["segment"], smoothed["smooth"] - plain["smooth"])
        )
    return np.mean(timings[1:], axis=0).tolist()  # The first iteration loads the kernels.


def _build_row(method: str, plain: float, smoothed: float, smoothing: float) -> dict[str, Cell]:
    before, after = PUBLISHED_SECONDS[method]
    return {
        "Method": method,
        **dict(zip(COLUMNS, (plain, smoothed, smoothing), strict=True)),
        "Change": f"{smoothed / plain - 1:+.0%}",
        "Change, with smoothing": f"{(smoothed + smoothing) / plain - 1:+.0%}",
        "Paper": f"{before} s to {after} s, {after / before - 1:+.0%}",
    }
