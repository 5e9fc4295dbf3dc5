"""The accuracy and the time of every method at its defaults."""

from time import thread_time

import numpy as np
from tqdm import tqdm

from tvseg.core.context import JobContext
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.threads import limit_threads
from tvseg.evaluation.summary import pool_scores
from tvseg.imaging.options import ReadParams
from tvseg.imaging.uploads import Uploads, decode_uploads
from tvseg.jobs.options import parse_segment_job
from tvseg.jobs.pipeline import segment_image
from tvseg.segmentation.registry import METHODS
from tvseg_train.recipes import METHOD_NETWORKS
from tvseg_train.reproduce.report import Cell, Plot, Report, Table
from tvseg_train.reproduce.study import Study

TIMED_IMAGE_COUNT = 20
SCORE_COLUMNS = {
    "Regions": "regions",
    "Covering": "covering",
    "Rand index": "rand_index",
    "VOI": "voi",
}


def compare_methods(study: Study) -> Report:
    """every installed method at its defaults: accuracy against time"""
    examples = study.list_examples()
    timed_images = [
        decode_uploads(Uploads(example.image.read_bytes()), ReadParams())
        for example in examples[:TIMED_IMAGE_COUNT]
    ]
    rows: list[dict[str, Cell]] = []
    points = {}
    for name, method in METHODS.items():
        if method.get_install_hint() or name in METHOD_NETWORKS:  # Those are not for photos.
            continue
        scores = pool_scores(study.score_examples(name, examples, [{"method": name}]))
        row = {column: float(scores[score][0]) for column, score in SCORE_COLUMNS.items()}
        milliseconds = _measure_milliseconds(name, timed_images)
        rows.append({"Method": name, "Smoother": METHODS[name].smoother, **row, "ms": milliseconds})
        points[name] = [milliseconds], [row["Covering"]]
    note = (
        f"Scores of {len(examples)} `{study.split}` images. Times are the mean over "
        f"{len(timed_images)} of them on one core, with the smoother."
    )
    plot = Plot("milliseconds", "covering", {"": points})
    return Report("Every method at its defaults", [Table("Defaults", rows)], plot, [note])


def _measure_milliseconds(method: str, images: list[DecodedImage]) -> float:
    job, timings = parse_segment_job({"method": method}), []
    with limit_threads(1):
        for image in tqdm([images[0], *images], f"Timing {method}", unit="image"):
            start = thread_time()
            segment_image(image, job, JobContext())
            timings.append(1000 * (thread_time() - start))
    return float(np.mean(timings[1:]))  # The first call loads the kernels.
