"""An executor on a Dask cluster, which fails instead of hanging or running different code."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import contextmanager, suppress
from functools import cache, partial
from socket import gethostname
from threading import Event, Lock, Thread
from time import monotonic
from typing import Any

import dask.config
from distributed import Client, KilledWorker

from tvseg.core.process import configure_process
from tvseg.core.source_hash import hash_sources
from tvseg.errors import BadOption, ExecutorFailed, WorkerCrashed

CONNECT_TIMEOUT_SECONDS = 10
SCHEDULER_TIMEOUT_SECONDS = 30
WORKER_TIMEOUT_SECONDS = 60
"""How long the cluster may have no workers."""

MONITOR_INTERVAL_SECONDS = 1


@contextmanager
def connect_cluster(address: str) -> Iterator[ClusterExecutor]:
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BadOption(f"Cannot connect to --scheduler {address}: {error}") from None
    try:
        _check_workers(client, address)
        # A tile is sent within its task, so that the scheduler can repeat it if its worker dies.
        config = {"distributed.admin.large-graph-warning-threshold": "100GB"}
        with dask.config.set(config), ClusterExecutor(client, address) as executor:
            yield executor
    finally:
        with suppress(OSError):  # Includes the timeout, if the scheduler is unresponsive.
            client.close(timeout=CONNECT_TIMEOUT_SECONDS)


class ClusterExecutor(Executor):
    """Fails every future with `ExecutorFailed` once the scheduler or all workers are lost."""

    def __init__(self, client: Client, address: str) -> None:
        self._client, self._address = client, address
        self._tasks: dict[Future[Any], Any] = {}
        """The Dask future behind each unfinished future."""
        self._lock = Lock()
        self._failure: ExecutorFailed | None = None
        self._is_closed = Event()
        Thread(target=self._monitor_cluster, name="tvseg-cluster-monitor", daemon=True).start()

    def submit[**Args, Result](
        self, function: Callable[Args, Result], /, *args: Args.args, **kwargs: Args.kwargs
    ) -> Future[Result]:
        future = Future[Result]()
        call = partial(_run_in_worker, hash_sources(), partial(function, *args, **kwargs))
        with self._lock:
            if self._failure:
                raise self._failure
            try:
                task = self._tasks[future] = self._client.submit(call, pure=False)
            except Exception as error:  # Dask raises a bare Exception from a closed client.
                raise self._make_connection_error() from error
        task.add_done_callback(partial(self._resolve_future, future))
        return future

    def count_threads(self) -> int:
        """Return the number of threads of all workers together."""
        if (scheduler := self._client.scheduler) is None:
            raise self._make_connection_error()
        counts = self._client.sync(scheduler.ncores, callback_timeout=SCHEDULER_TIMEOUT_SECONDS)
        return sum(counts.values())

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stop monitoring. Closing the client cancels the remaining tasks."""
        self._is_closed.set()

    def _resolve_future(self, future: Future[Any], task: Any) -> None:
        with suppress(InvalidStateError):  # The monitor has already failed it.
            try:
                future.set_result(task.result())
            except KilledWorker:
                future.set_exception(WorkerCrashed("Every Dask worker that ran this job crashed."))
            except BaseException as error:
                is_job_error = task.status == "error"
                future.set_exception(error if is_job_error else self._make_connection_error())
        with self._lock:
            self._tasks.pop(future, None)

    def _monitor_cluster(self) -> None:
        last_worker_time, failure = monotonic(), None
        while failure is None:
            if self._is_closed.wait(MONITOR_INTERVAL_SECONDS):
                return
            try:
                if self.count_threads():
                    last_worker_time = monotonic()
                elif monotonic() - last_worker_time > WORKER_TIMEOUT_SECONDS:
                    failure = _make_no_workers_error(self._address)
            except Exception:
                failure = self._make_connection_error()
        with self._lock:
            self._failure = failure
            for future in self._tasks:
                with suppress(InvalidStateError):
                    future.set_exception(failure)

    def _make_connection_error(self) -> ExecutorFailed:
        return ExecutorFailed(f"Lost the connection to the Dask scheduler at {self._address}.")


def _check_workers(client: Client, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
    except TimeoutError:
        raise _make_no_workers_error(address) from None
    errors = client.run(_check_sources, hash_sources(), on_error="return")
    for worker_address, error in errors.items():
        # An OSError is a worker that has just left, which the scheduler handles.
        if error is not None and not isinstance(error, OSError):
            raise ExecutorFailed(f"Cannot use the Dask worker at {worker_address}: {error}")


def _run_in_worker[Result](source_hash: str, call: Callable[[], Result]) -> Result:
    _check_sources(source_hash)  # The worker may have joined after `_check_workers`.
    _configure_worker()
    return call()


def _check_sources(expected_hash: str) -> None:
    if hash_sources() != expected_hash:
        raise ExecutorFailed(
            f"A worker on {gethostname()} has another version of tvseg than this command. "
            "Install the same version on every machine, and restart the workers."
        )


@cache
def _configure_worker() -> None:
    configure_process()


def _make_no_workers_error(address: str) -> ExecutorFailed:
    return ExecutorFailed(
        f"The Dask scheduler at {address} has had no workers for {WORKER_TIMEOUT_SECONDS} s."
    )
