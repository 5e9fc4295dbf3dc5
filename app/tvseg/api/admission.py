"""Admission control: which job runs, which is queued and which is rejected.

Small and large jobs have separate queues, each with a slot per core and a part of the memory. A
large image therefore never delays a small one: the operating system shares the cores between them.
All of this runs on the event loop, and needs no lock.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from math import inf

from tvseg.api.deadline import RequestDeadline
from tvseg.errors import Busy, TooLarge
from tvseg.jobs.cost import Cost
from tvseg.jobs.memory_limit import MB
from tvseg.jobs.worker import COPY_ON_WRITE_BYTES

MAX_SMALL_JOB_SECONDS = 0.25
SMALL_QUEUE_MEMORY_FRACTION = 0.1
MAX_SMALL_QUEUE_BYTES_PER_SLOT = 200 * MB
MAX_WORKER_OVERHEAD_FRACTION = 1 / 3
"""With many cores and little memory, there are fewer slots than cores."""

MAX_OVERCOMMIT = 1.5
"""Estimates are upper bounds, and a photo needs under half of its own. A job whose estimate exceeds
the large queue's memory by up to this factor runs there alone; `JobRunner` enforces the limit."""

MIN_CONCURRENT_UPLOADS = 64


def count_workers(slot_count: int) -> int:
    """Return the most workers in use: `slot_count` for each of two queues, one for estimation."""
    return 2 * slot_count + 1


@dataclass(eq=False)
class QueueEntry:
    queue: JobQueue
    reserved_bytes: float
    admitted: asyncio.Future[None]


class JobQueue:
    """A FIFO queue that runs up to `slot_count` jobs, within `max_bytes` of estimated memory."""

    def __init__(self, slot_count: int, max_bytes: float, capacity: float) -> None:
        self.slot_count, self.max_bytes, self.capacity = slot_count, max_bytes, capacity
        self.running: list[QueueEntry] = []
        self.waiting: deque[QueueEntry] = deque()

    @property
    def reserved_bytes(self) -> float:
        return sum(entry.reserved_bytes for entry in self.running)

    @asynccontextmanager
    async def acquire_slot(
        self, reserved_bytes: float, deadline: RequestDeadline
    ) -> AsyncIterator[QueueEntry]:
        reserved_bytes = min(reserved_bytes, self.max_bytes)
        entry = QueueEntry(self, reserved_bytes, asyncio.get_running_loop().create_future())
        self.waiting.append(entry)
        try:
            self._admit_waiting()
            if len(self.waiting) > self.capacity:
                raise Busy(f"The queue is full (TVSEG_QUEUE_SIZE={self.capacity}). Retry later.")
            await deadline.wait_for(entry.admitted)
            yield entry
        finally:
            entry.queue._remove(entry)

    def is_available(self, reserved_bytes: float) -> bool:
        """Return whether a job that reserves `reserved_bytes` would be admitted at once."""
        return not self.waiting and self._has_capacity(reserved_bytes)

    def try_adopt(self, entry: QueueEntry) -> bool:
        """Move a running `entry` here from another queue, if a slot is available."""
        if not self.is_available(entry.reserved_bytes):
            return False
        entry.queue._remove(entry)
        entry.queue = self
        self.running.append(entry)
        return True

    def _remove(self, entry: QueueEntry) -> None:
        (self.running if entry.admitted.done() else self.waiting).remove(entry)
        self._admit_waiting()

    def _admit_waiting(self) -> None:
        while self.waiting and self._has_capacity(self.waiting[0].reserved_bytes):
            entry = self.waiting.popleft()
            self.running.append(entry)
            entry.admitted.set_result(None)

    def _has_capacity(self, reserved_bytes: float) -> bool:
        has_memory = self.reserved_bytes + reserved_bytes <= self.max_bytes
        return has_memory and len(self.running) < self.slot_count


class Admission:
    """The queues of a server with `core_count` cores, whose workers may use `max_bytes`."""

    def __init__(self, core_count: int, max_bytes: float, queue_size: int) -> None:
        self.core_count = core_count
        max_worker_count = int(MAX_WORKER_OVERHEAD_FRACTION * max_bytes / COPY_ON_WRITE_BYTES)
        slot_count = max(1, min(core_count, (max_worker_count - 1) // 2))
        job_bytes = max(max_bytes - count_workers(slot_count) * COPY_ON_WRITE_BYTES, max_bytes / 2)
        small_bytes = min(
            SMALL_QUEUE_MEMORY_FRACTION * job_bytes, MAX_SMALL_QUEUE_BYTES_PER_SLOT * slot_count
        )
        self.small = JobQueue(slot_count, small_bytes, queue_size)
        self.large = JobQueue(slot_count, job_bytes - small_bytes, queue_size)
        self.max_job_bytes = MAX_OVERCOMMIT * self.large.max_bytes
        self.estimation = JobQueue(1, inf, inf)
        """For reading the headers of small uploads. `track_upload` bounds its length."""
        self.small_slot_cost = Cost(small_bytes // slot_count, MAX_SMALL_JOB_SECONDS)
        """What each slot of the small queue can give, whatever runs in the others."""
        self.upload_count = 0
        self.max_upload_count = max(MIN_CONCURRENT_UPLOADS, 2 * (slot_count + queue_size))

    @contextmanager
    def track_upload(self) -> Iterator[None]:
        """Bound the number of requests whose cost is not yet known."""
        if self.upload_count >= self.max_upload_count:
            raise Busy(f"{self.upload_count} uploads are in progress. Retry later.")
        self.upload_count += 1
        try:
            yield
        finally:
            self.upload_count -= 1

    def select_queue(self, cost: Cost, timeout: float) -> JobQueue:
        """Return the queue for `cost`. Raise TooLarge if an idle server could not run the job."""
        hint = "Pass max_side, such as max_side=2000, to work at a reduced size, or raise"
        if cost.bytes > self.max_job_bytes:
            raise TooLarge(
                f"This job needs about {cost.bytes / MB:.0f} MB of memory, and the limit for one "
                f"job is {self.max_job_bytes / MB:.0f} MB. {hint} TVSEG_MEMORY_MB."
            )
        if cost.seconds > timeout:
            raise TooLarge(
                f"This job would take about {cost.seconds:.3g} s, and the deadline is "
                f"{timeout:g} s. {hint} TVSEG_DEADLINE_SECONDS."
            )
        is_small = cost.is_within(Cost(self.small.max_bytes, MAX_SMALL_JOB_SECONDS))
        return self.small if is_small else self.large

    def get_thread_count(self) -> int:
        """Return the threads for a job that has just been admitted: every core if it runs alone."""
        return self.core_count if len(self.small.running) + len(self.large.running) == 1 else 1
