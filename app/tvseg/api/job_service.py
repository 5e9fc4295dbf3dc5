"""The steps of a request for an operation: receive > validate > estimate > queue > run > respond.

The server process never parses an image, not even its header: only workers do.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from time import perf_counter

from starlette.requests import Request
from starlette.responses import Response

from tvseg.api.admission import Admission, JobQueue
from tvseg.api.deadline import RequestDeadline, monitor_request
from tvseg.api.form import Form, receive_form
from tvseg.api.image_cache import ID_OPTION, ImageCache
from tvseg.api.responses import create_result_response
from tvseg.errors import BadOption
from tvseg.jobs.cost import Cost
from tvseg.jobs.inputs import InputFiles
from tvseg.jobs.job_cost import run_job_within
from tvseg.jobs.memory_limit import MB
from tvseg.jobs.registry import OPERATIONS
from tvseg.jobs.runner import JobFuture, JobRunner
from tvseg.jobs.spec import JobResult, JobSpec

SMALL_SLOT_TIMEOUT_SECONDS = 1
"""A job that runs longer was underestimated. It continues in the queue for large jobs or, if that
has no free slot, is terminated and waits there to start again."""

TERMINATION_GRACE_SECONDS = 0.2
"""An abandoned job that finishes within this time keeps its worker alive."""

MAX_LIKELY_SMALL_UPLOAD_BYTES = MB / 2
MAX_UNRESERVED_UPLOAD_BYTES = 8 * MB

type FormReceiver = Callable[[AsyncExitStack], Awaitable[Form]]
"""Returns options and uploads that are valid until the stack closes."""

type ResultConverter[Output] = Callable[[Request, JobResult, str], Awaitable[Output]]
"""Takes a result and its input's name, while the job's memory is still reserved."""


class JobService:
    def __init__(self, admission: Admission, runner: JobRunner, image_cache: ImageCache) -> None:
        self.admission, self.runner, self.image_cache = admission, runner, image_cache

    async def handle_request(self, operation_name: str, request: Request) -> Response:
        receive = partial(receive_form, request)
        return await self.run_operation(operation_name, request, receive, create_result_response)

    async def run_operation[Output](
        self,
        operation_name: str,
        request: Request,
        receive: FormReceiver,
        convert: ResultConverter[Output],
    ) -> Output:
        async with AsyncExitStack() as stack:
            with self.admission.track_upload():
                form = await receive(stack)
                spec = _create_spec(operation_name, form)
                spec = await stack.enter_async_context(self.image_cache.attach(spec))
                deadline = stack.enter_context(monitor_request(request))
                queue, allowance = self._plan_estimation(form.upload_bytes, deadline.timeout)
                attempt_job = partial(self._attempt_job, request, spec, convert)
                outcome = await attempt_job(queue, allowance, deadline)
            while isinstance(outcome, Cost):  # Once: an estimate is deterministic.
                queue = self.admission.select_queue(outcome, deadline.timeout)
                outcome = await attempt_job(queue, outcome, deadline)
            return outcome

    def _plan_estimation(self, upload_bytes: int, timeout: float) -> tuple[JobQueue, Cost]:
        """Return the queue and the allowance for a job whose cost is not yet known."""
        admission, upload_cost = self.admission, Cost(upload_bytes, 0)
        if upload_bytes > MAX_UNRESERVED_UPLOAD_BYTES:  # The worker holds a copy of the uploads.
            return admission.select_queue(upload_cost, timeout), upload_cost
        # In the small queue, a small job needs one call to a worker, not two: a millisecond less.
        queue, slot_cost = admission.small, admission.small_slot_cost
        may_wait = (
            upload_bytes <= MAX_LIKELY_SMALL_UPLOAD_BYTES and len(queue.waiting) < queue.capacity
        )
        if may_wait or queue.is_available(slot_cost.bytes):
            return queue, slot_cost
        return admission.estimation, upload_cost

    async def _attempt_job[Output](
        self,
        request: Request,
        spec: JobSpec,
        convert: ResultConverter[Output],
        queue: JobQueue,
        allowance: Cost,
        deadline: RequestDeadline,
    ) -> Output | Cost:
        """Wait in `queue` and run `spec`, unless its estimate exceeds `allowance`: return that."""
        large_queue, queued_at = self.admission.large, perf_counter()
        async with queue.acquire_slot(allowance.bytes, deadline) as entry:
            stages = request.state.stages = getattr(request.state, "stages", {"queue": 0})
            stages["queue"] = round(stages["queue"] + 1000 * (perf_counter() - queued_at), 3)
            thread_count = self.admission.get_thread_count()
            max_bytes = self.admission.max_job_bytes
            call = partial(run_job_within, spec, allowance, thread_count, max_bytes)
            job = self.runner.schedule(call, entry.reserved_bytes)
            async with _terminate_on_exit(job) as future:
                if (
                    queue is large_queue
                    or await deadline.wait_for(future, SMALL_SLOT_TIMEOUT_SECONDS)
                    or large_queue.try_adopt(entry)
                ):
                    await deadline.wait_for(future)
                    if isinstance(result := future.result(), Cost):
                        return result
                    stages |= result.milliseconds
                    request.state.models = result.models
                    return await convert(request, result, spec.files.name)
        return await self._attempt_job(request, spec, convert, large_queue, allowance, deadline)


@asynccontextmanager
async def _terminate_on_exit[Result](
    job: JobFuture[Result],
) -> AsyncIterator[asyncio.Future[Result]]:
    """Yield `job` as an asyncio future. On exit, its worker is idle or dead."""
    future = asyncio.wrap_future(job)
    try:
        yield future
    finally:
        try:
            if not future.done():
                await asyncio.wait([future], timeout=TERMINATION_GRACE_SECONDS)
        finally:
            job.terminate()
        await asyncio.gather(future, return_exceptions=True)


def _create_spec(operation_name: str, form: Form) -> JobSpec:
    """Validate the options and the set of uploads, so that an invalid request is never queued."""
    operation = OPERATIONS[operation_name]
    if operation.caches_image and ID_OPTION in form.options:  # `ImageCache` validates it.
        if form.uploads:
            raise BadOption(f"Send {ID_OPTION} or the uploads, not both.")
        return JobSpec(operation_name, form.options, InputFiles({}))
    primary_input = operation.get_primary_input(form.uploads)
    operation.parse_job(form.options)
    return JobSpec(operation_name, form.options, form.to_input_files(primary_input))
