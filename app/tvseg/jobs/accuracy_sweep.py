"""Scores of every image of a data set at every setting of a parameter grid."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import groupby, product
from typing import Any

import numpy as np

from tvseg.core.arrays import Labels
from tvseg.core.context import JobContext
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.threads import limit_threads
from tvseg.errors import BadOption, TvsegError
from tvseg.evaluation.comparison import Comparison, compare_segmentation
from tvseg.evaluation.dataset import Example
from tvseg.evaluation.summary import ImageScores
from tvseg.imaging.auxiliary import Alignment
from tvseg.imaging.uploads import Uploads, decode_uploads
from tvseg.jobs.ground_truths import EvaluateParams, GroundTruths
from tvseg.jobs.options import Options, SegmentJob, parse_segment_job
from tvseg.jobs.pipeline import build_hierarchy, derive_build_params
from tvseg.jobs.preprocessing import preprocess_image
from tvseg.jobs.tile_plan import is_tiled
from tvseg.segmentation.cuts import cut_hierarchy

Degradation = Callable[[DecodedImage], DecodedImage]
"""Degrades an image before it is smoothed. Any randomness must be seeded from the image's name."""

CUT_OPTIONS = "level", "regions"
QUEUED_IMAGES_PER_WORKER = 4


@dataclass(frozen=True)
class Experiment:
    settings: Sequence[Options]
    """Options of /segment. Consecutive settings share a smoothed image or a hierarchy."""

    scoring: EvaluateParams = field(default_factory=EvaluateParams)
    corrupt: Degradation | None = None


def expand_grid(axes: Mapping[str, Sequence[Any]]) -> list[Options]:
    """Return every combination, with the smoother varying slowest and the cut fastest."""
    names = sorted(
        axes, key=lambda name: (name in CUT_OPTIONS, name not in ("smoother", "strength"))
    )
    return [dict(zip(names, row, strict=True)) for row in product(*(axes[name] for name in names))]


def score_examples(
    examples: Sequence[Example], experiment: Experiment, executor: Executor, workers: int = 1
) -> Iterator[ImageScores]:
    """Yield each example's scores, in order. The score `regions` is the region count."""
    _parse_jobs(experiment)  # Reject a bad option once, before any image is read.
    futures: deque[Future[ImageScores]] = deque()
    for example in examples:
        uploads = Uploads(example.image.read_bytes(), name=example.name)
        truths = [path.read_bytes() for path in example.truths]
        futures.append(executor.submit(score_image, uploads, truths, experiment))
        if len(futures) > QUEUED_IMAGES_PER_WORKER * workers:
            yield futures.popleft().result()
    yield from (future.result() for future in futures)


def score_image(uploads: Uploads, truths: list[bytes], experiment: Experiment) -> ImageScores:
    """Score one image at every setting, on one thread. Errors name the image."""
    try:
        with limit_threads(1):
            return _score_settings(uploads, truths, experiment)
    except TvsegError as error:
        raise type(error)(f"{uploads.name}: {error}") from None


def _score_settings(uploads: Uploads, files: list[bytes], experiment: Experiment) -> ImageScores:
    jobs, scoring = _parse_jobs(experiment), experiment.scoring
    image = replace(decode_uploads(uploads, jobs[0].read), name=uploads.name)
    alignment = Alignment.from_image(image, jobs[0].read.axes)
    truths = list(GroundTruths(files, alignment, image.valid, scoring))
    if experiment.corrupt:
        image = experiment.corrupt(image)
    comparisons: list[Comparison] = []
    region_counts, previous = [], None
    for labels in _segment_settings(image, jobs):
        if previous is None or not np.array_equal(labels, previous):
            comparison = compare_segmentation(
                scoring.split_labels(labels), truths, scoring.boundaries, keep_covered_areas=True
            )
        comparisons.append(comparison)
        region_counts.append(labels.max())
        previous = labels
    scores = ImageScores.from_comparisons(comparisons)
    return replace(scores, scores=scores.scores | {"regions": np.array(region_counts)})


def _parse_jobs(experiment: Experiment) -> list[SegmentJob]:
    if any("format" in options for options in experiment.settings):
        raise BadOption("The benchmark writes no label maps, so it takes no format.")
    jobs = [parse_segment_job(options) for options in experiment.settings]
    if len({job.read.model_copy(update={"max_side": None}) for job in jobs}) > 1:
        raise BadOption("Of the options for reading an image, only max_side may vary in one run.")
    return jobs


def _segment_settings(image: DecodedImage, jobs: Sequence[SegmentJob]) -> Iterator[Labels]:
    """Yield the labels of each job, building one hierarchy for jobs that differ only in the cut."""
    preprocess = lru_cache(maxsize=1)(partial(preprocess_image, image))
    build = partial(
        build_hierarchy, image, context=JobContext(), preprocess=lambda _, *key: preprocess(*key)
    )
    for _, group in groupby(jobs, partial(_get_build_key, image)):
        group_jobs = list(group)
        coarsest = min(group_jobs, key=lambda job: job.method.params.regions or 0)
        shared = build(coarsest)
        for job in group_jobs:  # For more regions than it has leaves, a method builds finer ones.
            is_enough = job is coarsest or (job.method.params.regions or 0) <= shared.leaf_count
            yield cut_hierarchy(shared if is_enough else build(job), job.method.params)


def _get_build_key(image: DecodedImage, job: SegmentJob) -> object:
    """Return the smoother and build parameters, with only the kind of cut and not its value."""
    if is_tiled(job, image.metadata):  # Tiles are stitched for one cut.
        return job
    build = derive_build_params(image, job)
    options = build.options.model_dump()
    options |= {name: options.get(name) is not None for name in CUT_OPTIONS}
    return job.smoother, job.method.name, options, build.working_shape, build.min_size
