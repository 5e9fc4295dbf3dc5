"""Runs jobs in worker processes: any job can be terminated, and none can crash the caller."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from functools import partial
from math import inf
from threading import Lock
from typing import Any

import psutil

from tvseg.core.threads import CPU_COUNT
from tvseg.errors import Busy, TooLarge, WorkerCrashed
from tvseg.jobs.memory_limit import MB
from tvseg.jobs.worker import DISCONNECTION_ERRORS, Outcome, Worker
from tvseg.jobs.worker_factory import WarmUp, WorkerFactory

MIN_POLL_SECONDS, MAX_POLL_SECONDS = 0.01, 0.1
MAX_GROWTH_BYTES_PER_SECOND = 5000 * MB
"""The rate at which one core can touch new memory."""

MAX_IDLE_WORKER_BYTES = 500 * MB


class JobFuture[Result](Future[Result]):
    def __init__(self, reserved_bytes: float) -> None:
        super().__init__()
        self.reserved_bytes = reserved_bytes
        self.is_terminated = False

    def terminate(self) -> None:
        """Cancel the job, even if it is running. The future is done once its memory is freed."""
        self.is_terminated = True
        self.cancel()


class JobRunner(Executor):
    """An executor with up to `worker_count` processes, which start on demand.

    `warm_up` is a module-level function that runs before any job. If the workers together exceed
    `max_bytes` of memory, idle ones are terminated, and then the job that is furthest above its
    reservation. Create the runner before starting any thread, and use it as a context manager.
    """

    def __init__(self, worker_count: int, max_bytes: float = inf, warm_up: WarmUp = None) -> None:
        self.max_bytes = max_bytes
        self._factory = WorkerFactory(warm_up)
        self._threads = ThreadPoolExecutor(worker_count, "tvseg-job")
        self._lock = Lock()
        self._idle_workers: list[Worker] = []
        self._running_jobs: dict[Worker, JobFuture[Any]] = {}
        self._is_aborted = False

    def submit[**Args, Result](
        self, function: Callable[Args, Result], /, *args: Args.args, **kwargs: Args.kwargs
    ) -> JobFuture[Result]:
        return self.schedule(partial(function, *args, **kwargs))

    def schedule[Result](
        self, call: Callable[[], Result], reserved_bytes: float = 0
    ) -> JobFuture[Result]:
        """Run the picklable `call` in a worker. `reserved_bytes` is its estimated memory."""
        future = JobFuture[Result](reserved_bytes)
        self._threads.submit(self._resolve_future, call, future)
        return future

    @property
    def used_bytes(self) -> int:
        """The memory of all workers, beyond what they share with the template."""
        with self._lock:
            return sum(worker.used_bytes for worker in [*self._running_jobs, *self._idle_workers])

    def start_worker(self) -> None:
        """Add an idle worker. This waits for the warm-up, and raises its error."""
        self._release_worker(self._factory.start_worker())

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Wait for all jobs, or terminate them if `cancel_futures`, and then stop the workers."""
        self._is_aborted = cancel_futures
        if cancel_futures:
            self._factory.close()  # A job may be waiting for the warm-up.
        self._threads.shutdown()
        while worker := self._pop_idle_worker():
            worker.terminate()
        self._factory.close()

    def __exit__(self, *_: object) -> None:
        self.shutdown(cancel_futures=True)

    def _resolve_future(self, call: Callable[[], Any], future: JobFuture[Any]) -> None:
        if self._is_aborted:
            future.cancel()
        if not future.set_running_or_notify_cancel():
            return
        try:
            result, error = self._run_in_worker(call, future)
        except (*DISCONNECTION_ERRORS, psutil.NoSuchProcess):
            message = "The worker process crashed, or the operating system killed it for memory."
            result, error = None, WorkerCrashed(message)
        except Exception as runner_error:
            result, error = None, runner_error
        if error:
            future.set_exception(error)
        else:
            future.set_result(result)

    def _run_in_worker(self, call: Callable[[], Any], future: JobFuture[Any]) -> Outcome:
        worker = self._acquire_worker()
        with self._lock:
            self._running_jobs[worker] = future
        try:
            worker.channel.send(call)
            while not worker.channel.poll(self._compute_poll_interval()):
                if future.is_terminated or self._is_aborted:
                    raise CancelledError
                self._enforce_memory_limit(worker)
            outcome = worker.channel.receive()
        except BaseException:
            worker.terminate()
            raise
        finally:
            with self._lock:
                del self._running_jobs[worker]
        self._release_worker(worker)
        return outcome

    def _acquire_worker(self) -> Worker:
        while worker := self._pop_idle_worker():
            if not worker.channel.poll(0):  # An idle worker's socket is readable only if it died.
                return worker
            worker.terminate()
        return self._factory.start_worker()

    def _release_worker(self, worker: Worker) -> None:
        worker.measure_memory()
        if worker.used_bytes > MAX_IDLE_WORKER_BYTES:
            worker.terminate()  # A new worker costs less than a fragmented heap.
            return
        with self._lock:
            self._idle_workers.append(worker)

    def _pop_idle_worker(self) -> Worker | None:
        """Return the most recently used worker, whose caches are the warmest."""
        with self._lock:
            return self._idle_workers.pop() if self._idle_workers else None

    def _compute_poll_interval(self) -> float:
        """Return the seconds until a running job is checked: fewer as the memory limit nears."""
        seconds = (self.max_bytes - self.used_bytes) / (CPU_COUNT * MAX_GROWTH_BYTES_PER_SECOND)
        return min(max(seconds, MIN_POLL_SECONDS), MAX_POLL_SECONDS)

    def _enforce_memory_limit(self, worker: Worker) -> None:
        """Raise if the workers exceed `max_bytes` and the job in `worker` is the one to stop."""
        worker.measure_memory()
        while self.used_bytes > self.max_bytes and (idle_worker := self._pop_idle_worker()):
            idle_worker.terminate()
        with self._lock:
            excess = {w: w.used_bytes - job.reserved_bytes for w, job in self._running_jobs.items()}
        if self.used_bytes > self.max_bytes and excess[worker] == max(excess.values()):
            raise _create_memory_error(worker.used_bytes, self.max_bytes)


def _create_memory_error(used_bytes: float, max_bytes: float) -> Exception:
    """Return TooLarge if the job used most of the memory by itself, or else Busy."""
    cause = (
        f"The job was stopped at {used_bytes / MB:.0f} MB of memory, because all jobs together may "
        f"use {max_bytes / MB:.0f} MB of TVSEG_MEMORY_MB."
    )
    hint = "max_side to work at a reduced size, or min_size for fewer regions."
    if used_bytes > 0.75 * max_bytes:
        return TooLarge(f"{cause} Pass {hint}")
    return Busy(f"{cause} Retry later, or pass {hint}")
