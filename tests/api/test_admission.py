import asyncio
from functools import wraps

import pytest
from starlette.requests import ClientDisconnect

from tvseg.api.admission import Admission, count_workers
from tvseg.api.deadline import RequestDeadline
from tvseg.errors import Busy, TooLarge
from tvseg.jobs.cost import Cost
from tvseg.jobs.memory_limit import MB
from tvseg.jobs.worker import COPY_ON_WRITE_BYTES

SMALL, LARGE, HUGE = Cost(10 * MB, 0.01), Cost(200 * MB, 2), Cost(800 * MB, 2)


class FakeJob:
    """Holds its slot until `finish` is set."""

    def __init__(self, admission, cost, timeout=60):
        self.thread_count, self.finish, self.disconnected = None, asyncio.Event(), asyncio.Future()
        deadline = RequestDeadline(timeout, self.disconnected)
        self.task = asyncio.create_task(self.run(admission, cost, deadline))

    async def run(self, admission, cost, deadline):
        queue = admission.select_queue(cost, deadline.timeout)
        async with queue.acquire_slot(cost.bytes, deadline) as self.entry:
            self.thread_count = admission.get_thread_count()
            await self.finish.wait()


async def run_pending_callbacks():
    for _ in range(10):
        await asyncio.sleep(0)


def with_admission(test):
    """Run `test` with 2 cores, queues of 2, and 100 MB for small and 900 MB for large jobs."""

    @wraps(test, assigned=("__name__",), updated=())
    def run():
        asyncio.run(test(Admission(2, 1000 * MB + 5 * COPY_ON_WRITE_BYTES, queue_size=2)))

    del run.__wrapped__  # Else pytest would look for a fixture named `admission`.
    return run


@with_admission
async def test_only_job_gets_every_core_and_later_jobs_one(admission):
    jobs = [FakeJob(admission, SMALL) for _ in range(3)]
    await run_pending_callbacks()
    assert [job.thread_count for job in jobs] == [2, 1, None]
    jobs[0].finish.set()
    await run_pending_callbacks()
    assert jobs[2].thread_count == 1


@with_admission
async def test_full_large_queue_does_not_delay_small_job(admission):
    large = [FakeJob(admission, LARGE) for _ in range(5)]
    small = FakeJob(admission, SMALL)
    await run_pending_callbacks()
    assert small.thread_count == 1
    assert [job.task.done() for job in large] == [False] * 4 + [True]
    with pytest.raises(Busy, match="queue is full"):
        await large[-1].task


@with_admission
async def test_job_waiting_for_memory_keeps_its_position(admission):
    first, huge, last = (FakeJob(admission, cost) for cost in (LARGE, HUGE, LARGE))
    await run_pending_callbacks()
    assert (huge.thread_count, last.thread_count) == (None, None)
    first.finish.set()
    await run_pending_callbacks()
    assert (huge.thread_count, last.thread_count) == (2, None)


@with_admission
async def test_client_disconnect_admits_next_queued_job(admission):
    _, huge, last = (FakeJob(admission, cost) for cost in (LARGE, HUGE, LARGE))
    await run_pending_callbacks()
    huge.disconnected.set_result(None)
    with pytest.raises(ClientDisconnect):
        await huge.task
    await run_pending_callbacks()
    assert last.thread_count == 1


@with_admission
async def test_deadline_removes_job_from_queue(admission):
    running = [FakeJob(admission, SMALL) for _ in range(2)]
    with pytest.raises(Busy, match="deadline"):
        await FakeJob(admission, SMALL, timeout=0.05).task
    assert not admission.small.waiting
    assert len(admission.small.running) == len(running)


@with_admission
async def test_job_above_memory_limit_or_deadline_is_rejected(admission):
    for cost, setting in (Cost(1351 * MB, 1), "MEMORY_MB"), (Cost(1, 61), "DEADLINE_SECONDS"):
        with pytest.raises(TooLarge, match=f"max_side.*TVSEG_{setting}"):
            await FakeJob(admission, cost).task


@with_admission
async def test_job_somewhat_above_memory_limit_is_the_only_large_job(admission):
    jobs = [FakeJob(admission, cost) for cost in (Cost(1.4 * admission.large.max_bytes, 2), LARGE)]
    await run_pending_callbacks()
    assert (len(admission.large.running), len(admission.large.waiting)) == (1, 1)
    assert admission.small.is_available(SMALL.bytes)
    for job in jobs:
        job.task.cancel()


@with_admission
async def test_large_queue_adopts_running_job_only_if_it_has_free_slot(admission):
    _, first, second, third = (FakeJob(admission, cost) for cost in (LARGE, SMALL, SMALL, SMALL))
    await run_pending_callbacks()
    assert admission.large.try_adopt(first.entry)
    assert not admission.large.try_adopt(second.entry)
    await run_pending_callbacks()
    assert third.thread_count == 1
    first.finish.set()
    await run_pending_callbacks()
    assert admission.large.reserved_bytes == LARGE.bytes


def test_concurrent_uploads_are_bounded():
    admission = Admission(1, 1000 * MB, queue_size=0)
    admission.max_upload_count = 1
    with admission.track_upload(), pytest.raises(Busy), admission.track_upload():
        pass
    with admission.track_upload():
        assert admission.upload_count == 1


@pytest.mark.parametrize("max_bytes", [200 * MB, 1000 * MB, 100_000 * MB])
def test_workers_and_reservations_fit_in_memory_on_many_cores(max_bytes):
    admission = Admission(64, max_bytes, queue_size=0)
    reservable = admission.small.max_bytes + admission.large.max_bytes
    assert (
        max_bytes / 2
        < reservable
        <= max_bytes - count_workers(admission.small.slot_count) * COPY_ON_WRITE_BYTES
    )
