"""A job as plain data, which any process or machine can run."""

from dataclasses import dataclass
from math import inf

from tvseg.core.context import JobContext
from tvseg.core.models import track_models
from tvseg.core.threads import limit_threads
from tvseg.core.tile_runner import TileRunner
from tvseg.jobs.inputs import InputFiles
from tvseg.jobs.options import Options
from tvseg.jobs.pipeline import EncodedResult
from tvseg.jobs.registry import OPERATIONS
from tvseg.jobs.streaming_choice import plan_streaming


@dataclass(frozen=True)
class JobSpec:
    operation: str
    """A key of `OPERATIONS`."""

    options: Options
    files: InputFiles

    def count_streamed_pixels(self) -> int:
        """Return the size of the raster if the job streams it, and otherwise 0."""
        job = OPERATIONS[self.operation].parse_job(self.options)
        streamed = plan_streaming(self.files.to_uploads(), job)
        return streamed.source.header.height * streamed.source.header.width if streamed else 0


@dataclass(frozen=True)
class JobResult:
    output: EncodedResult
    milliseconds: dict[str, float]
    """The duration of each stage, by name."""

    models: dict[str, str]
    """The SHA-256 of each model that the job used, by name."""


def run_job(
    spec: JobSpec,
    thread_count: int = 1,
    max_bytes: float = inf,
    tile_runner: TileRunner | None = None,
) -> JobResult:
    """Run `spec` in this process, on up to `thread_count` threads.

    An export that needs more than `max_bytes` of memory raises TooLarge before it starts.
    `tile_runner` is used if the raster is streamed.
    """
    operation = OPERATIONS[spec.operation]
    context = JobContext(max_bytes=max_bytes, tile_runner=tile_runner or TileRunner(thread_count))
    with limit_threads(thread_count), track_models() as models:
        output = operation.run(spec.files, operation.parse_job(spec.options), context)
    hashes = {name: model.manifest.sha256 for name, model in sorted(models.items())}
    return JobResult(output, context.milliseconds, hashes)
