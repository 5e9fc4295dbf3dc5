"""The part of a directory run that executes in a worker, which may be on another machine."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tvseg.errors import ExecutorFailed, TvsegError
from tvseg.jobs.model_inventory import require_models
from tvseg.jobs.spec import JobResult, JobSpec, run_job


def run_pages(
    spec: JobSpec, pages: Sequence[int | None], expected_models: Mapping[str, str]
) -> list[JobResult | TvsegError]:
    """Return the result or the error of `spec` on each of `pages`; None leaves `page` unset.

    `expected_models` has the SHA-256 of each model in the key of the outputs.
    """
    results: list[JobResult | TvsegError] = []
    for page in pages:
        options = {**spec.options, "page": page} if page else spec.options
        try:
            with require_models(expected_models):
                results.append(run_job(replace(spec, options=options)))
        except ExecutorFailed:
            raise
        except TvsegError as error:
            results.append(type(error)(*error.args))  # Without the arrays in its traceback.
    return results
