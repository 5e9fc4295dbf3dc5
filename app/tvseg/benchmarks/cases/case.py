"""The declaration of a benchmark case: our implementation, its baselines and its metrics."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from tvseg.core.arrays import Array, Labels
from tvseg.core.context import JobContext
from tvseg.core.decoded_image import DecodedImage
from tvseg.evaluation.ground_truth import PreparedGroundTruth
from tvseg.jobs import pipeline
from tvseg.jobs.options import parse_segment_job, parse_smooth_job

Metrics = dict[str, float]


@dataclass(frozen=True, eq=False)
class Setup:
    """State shared by all cases of a run."""

    edison_python: str | None = None
    cleanup: ExitStack = field(default_factory=ExitStack)


@dataclass(frozen=True)
class Sample:
    rgb: Array
    """(height, width, 3), 8-bit."""

    truths: tuple[PreparedGroundTruth, ...] = ()
    """Only with `--data`, and only for small images."""

    setup: Setup = field(default_factory=Setup)


@dataclass(frozen=True)
class TimedResult:
    """The result of a call into another process, with the time spent on the job there."""

    result: Any
    seconds: float


Prepare = Callable[[Sample], Callable[[], Any]]
"""Runs untimed set-up, such as imports, and returns the call to time."""


@dataclass(frozen=True)
class Baseline:
    name: str
    prepare: Prepare

    get_install_hint: Callable[[Setup], str | None] = lambda _: None
    """Returns how to install the baseline, or None if it is installed."""

    slow: bool = False
    """Skipped above 2 megapixels."""

    comparable: bool = True
    """False if only its time is a reference, and its result is not scored."""


@dataclass(frozen=True)
class BenchmarkCase:
    ours: Prepare
    baselines: tuple[Baseline, ...]

    quality: Callable[[Sample, Any], Metrics] = lambda *_: {}
    """Scores of one result, ours or a baseline's."""

    agreement: Callable[[Any, Any], Metrics] = lambda *_: {}
    """Scores of our result against a baseline's."""

    get_install_hint: Callable[[], str | None] = lambda: None
    """Returns how to install what our implementation needs, or None if it is installed."""

    in_process: bool = True
    """Whether our implementation runs in this process, where its memory can be traced."""


def require_module(module: str, package: str) -> Callable[[Setup], str | None]:
    return lambda _: None if find_spec(module) else f"pip install {package}"


def prepare_segmentation(**options: Any) -> Prepare:
    """Time the pipeline from a decoded image to labels. `smoother` defaults to none."""

    def prepare(sample: Sample) -> Callable[[], Labels]:
        job = parse_segment_job({"smoother": "none"} | options)
        image = DecodedImage(sample.rgb, colour=True)
        return lambda: pipeline.segment_image(image, job, JobContext()).labels

    return prepare


def prepare_smoothing(**options: Any) -> Prepare:
    """Time the pipeline from a decoded image to the smoothed 8-bit image."""

    def prepare(sample: Sample) -> Callable[[], Array]:
        job, image = parse_smooth_job(options), DecodedImage(sample.rgb, colour=True)
        return lambda: pipeline.smooth_image(image, job, JobContext()).pixels

    return prepare
