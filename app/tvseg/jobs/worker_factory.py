"""Starts worker processes.

On Linux, workers are forked from a single-threaded template process that has run the warm-up, so
they start in milliseconds and share its kernels and models. The template is itself a fork of the
caller: multiprocessing's fork server would import every library again and hold a second copy.
Without a template, as on macOS and Windows, each worker is a new interpreter that warms up itself.
"""

import ctypes
import gc
import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress

from tvseg.core.process import configure_process
from tvseg.core.threads import limit_threads
from tvseg.jobs.worker import Worker, capture_outcome, ignore_termination_signals, serve_calls

type WarmUp = Callable[[], object] | None


class WorkerFactory:
    def __init__(self, warm_up: WarmUp) -> None:
        """Fork the template, which runs `warm_up`. Call this before any thread is started."""
        self._warm_up = warm_up
        self._requests, template_end = socket.socketpair()
        self.template = None
        with template_end:
            if sys.platform == "linux":
                self.template = multiprocessing.get_context("fork").Process(
                    target=_run_template, args=(template_end, self._requests, warm_up)
                )
                self.template.start()

    def start_worker(self) -> Worker:
        parent_end, worker_end = socket.socketpair()
        with worker_end:
            if self.template and self.template.is_alive():
                socket.send_fds(self._requests, [b"\0"], [worker_end.fileno()])
            else:
                multiprocessing.get_context("spawn").Process(
                    target=_run_spawned_worker, args=(worker_end, self._warm_up)
                ).start()
        return Worker(parent_end)

    def close(self) -> None:
        self._requests.close()
        if self.template:
            self.template.kill()
            self.template.join()


def _run_template(requests: socket.socket, parent_end: socket.socket, warm_up: WarmUp) -> None:
    """Fork one worker for each connection received on `requests`, until the parent closes it."""
    parent_end.close()
    warm_up_error = _initialise_process(warm_up)
    with suppress(AttributeError):  # Only glibc has it. Each worker would copy the free pages.
        ctypes.CDLL(None).malloc_trim(0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps the workers.
    while descriptors := socket.recv_fds(requests, 1, 1)[1]:
        # If the fork fails, the parent reads end-of-file from the closed connection.
        with socket.socket(fileno=descriptors[0]) as connection, suppress(OSError):
            if os.fork() == 0:
                try:
                    requests.close()
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    serve_calls(connection, warm_up_error, is_forked=True)
                finally:
                    os._exit(0)


def _run_spawned_worker(connection: socket.socket, warm_up: WarmUp) -> None:
    serve_calls(connection, _initialise_process(warm_up), is_forked=False)


def _initialise_process(warm_up: WarmUp) -> Exception | None:
    """Configure this process and run `warm_up`. Return its exception, if any."""
    ignore_termination_signals()
    configure_process()
    error = None
    if warm_up:
        gc.disable()
        with limit_threads(1):  # A fork would copy the thread pool's locks but not its threads.
            _, error = capture_outcome(warm_up)
        gc.collect()
    gc.freeze()  # A collection would write to every object, and so copy every shared page.
    gc.enable()
    return error
