"""The operation registry. Each entry is an HTTP route and a command of the same name."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from tvseg.core.context import JobContext
from tvseg.core.lazy_mapping import LazyMapping
from tvseg.core.params import Params
from tvseg.errors import BadOption
from tvseg.export.registry import FORMATS, IMAGE_FORMATS, MEASUREMENT_FORMATS
from tvseg.imaging.options import ReadParams, StackParams
from tvseg.jobs import pipeline, stack_pipeline
from tvseg.jobs.inputs import REPEATABLE_UPLOADS, InputFiles
from tvseg.jobs.options import (
    Job,
    Options,
    SegmentJob,
    SmoothJob,
    parse_edges_job,
    parse_segment_job,
    parse_smooth_job,
)
from tvseg.jobs.pipeline import EncodedResult
from tvseg.jobs.streaming_choice import plan_streaming
from tvseg.segmentation.edges import EdgeParams
from tvseg.segmentation.registry import METHODS
from tvseg.smoothing.registry import SMOOTHERS


@dataclass(frozen=True)
class Operation[JobType: Job = Any]:
    summary: str

    parse_job: Callable[[Options], JobType]
    """Validates the options, and returns the job."""

    run: Callable[[InputFiles, JobType, JobContext], EncodedResult]

    choices: Mapping[str, Mapping[str, Any]]
    """The registry of each selector, such as `method`. An entry declares further options."""

    params: tuple[type[Params], ...] = (ReadParams,)
    primary_inputs: tuple[str, ...] = ("image",)
    """The uploads of which exactly one is required."""

    auxiliary_inputs: tuple[str, ...] = ("mask", "depth")

    media_type: str | None = None
    """The media type of the result, unless `format` selects it."""

    schema: type[BaseModel] | None = None
    """The structure of the result, if `media_type` is JSON."""

    caches_image: bool = False
    """Whether a server keeps the image, so that a later request may send `image_id` instead."""

    rejected_options: tuple[str, ...] = ()
    """The fields of `params` that do not apply, which no interface lists."""

    @property
    def uploads(self) -> tuple[str, ...]:
        return self.primary_inputs + self.auxiliary_inputs

    def get_primary_input(self, uploads: Mapping[str, Collection[object]]) -> str:
        """Validate the set of uploads, and return the name of the primary one."""
        for name, files in uploads.items():
            if name not in self.uploads:
                raise BadOption(
                    f"Unknown upload {name!r}. The valid uploads are: {', '.join(self.uploads)}."
                )
            if len(files) > 1 and name not in REPEATABLE_UPLOADS:
                raise BadOption(f"{len(files)} files were sent as {name!r}. Send one at a time.")
        primary_names = [name for name in self.primary_inputs if name in uploads]
        if len(primary_names) != 1:
            names = " or as ".join(map(repr, self.primary_inputs))
            raise BadOption(
                f"Send one file as {names}. Over HTTP, use a multipart form, as in: "
                "curl -F image=@photo.jpg"
            )
        return primary_names[0]


def _segment(files: InputFiles, job: SegmentJob, context: JobContext) -> EncodedResult:
    if streamed := plan_streaming(uploads := files.to_uploads(), job):
        from tvseg.jobs import streaming

        return streaming.segment(streamed.source, streamed.job, context)
    return (stack_pipeline.segment if job.stack else pipeline.segment)(uploads, job, context)


def _smooth(files: InputFiles, job: SmoothJob, context: JobContext) -> EncodedResult:
    if streamed := plan_streaming(uploads := files.to_uploads(), job):
        from tvseg.jobs import streaming

        return streaming.smooth(streamed.source, streamed.job, context)
    return (stack_pipeline.smooth if job.stack else pipeline.smooth)(uploads, job, context)


def _define_segment() -> Operation:
    return Operation(
        "Segment an image into regions.",
        parse_segment_job,
        _segment,
        {"method": METHODS, "format": FORMATS, "smoother": SMOOTHERS},
        (ReadParams, StackParams),
        auxiliary_inputs=("mask", "depth", "markers", "extra_bands"),
    )


def _define_select() -> Operation:
    from tvseg.jobs.select_job import (
        REJECTED_OPTIONS,
        SELECT_FORMATS,
        SELECT_METHODS,
        parse_select_job,
        select,
    )
    from tvseg.selection.prompts import Prompts

    return Operation(
        "Select one object by points, a box or both.",
        parse_select_job,
        select,
        {"method": SELECT_METHODS, "format": SELECT_FORMATS},
        (Prompts, ReadParams),
        caches_image=True,
        rejected_options=REJECTED_OPTIONS,
    )


def _define_smooth() -> Operation:
    return Operation(
        "Remove noise and texture from an image.",
        parse_smooth_job,
        _smooth,
        {"smoother": SMOOTHERS, "format": IMAGE_FORMATS},
        (ReadParams, StackParams),
        auxiliary_inputs=("mask", "depth", "extra_bands"),
    )


def _define_edges() -> Operation:
    return Operation(
        "Find Canny's edges in the smoothed image.",
        parse_edges_job,
        lambda files, job, context: pipeline.edges(files.to_uploads(), job, context),
        {"smoother": SMOOTHERS},
        (EdgeParams, ReadParams),
        media_type="image/png",
    )


def _define_evaluate() -> Operation:
    from tvseg.jobs.evaluate_job import (
        PNG_FORMATS,
        EvaluateJob,
        Evaluation,
        evaluate,
        parse_evaluate_job,
    )
    from tvseg.jobs.ground_truths import EvaluateParams

    return Operation[EvaluateJob](
        "Score a segmentation against ground truth, with and without smoothing.",
        parse_evaluate_job,
        evaluate,
        {"method": METHODS, "smoother": SMOOTHERS, "format": PNG_FORMATS},
        (EvaluateParams, ReadParams),
        primary_inputs=("image", "labels"),
        auxiliary_inputs=("truth", "mask", "depth", "markers"),
        media_type="application/json",
        schema=Evaluation,
    )


def _define_measure() -> Operation:
    from tvseg.jobs.measure_job import REJECTED_OPTIONS, MeasureParams, measure, parse_measure_job

    return Operation(
        "Measure the shape and intensity of each region of a label map.",
        parse_measure_job,
        measure,
        {"format": MEASUREMENT_FORMATS},
        (MeasureParams, ReadParams, StackParams),
        auxiliary_inputs=("labels", "mask", "extra_bands"),
        rejected_options=REJECTED_OPTIONS,
    )


OPERATIONS = LazyMapping(
    {
        "segment": _define_segment,
        "select": _define_select,
        "smooth": _define_smooth,
        "edges": _define_edges,
        "evaluate": _define_evaluate,
        "measure": _define_measure,
    }
)
"""An entry is defined at its first use, so that a command imports only its own operation."""
