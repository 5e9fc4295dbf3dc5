"""Starts the workers and the HTTP server."""

import gc
import logging
import signal
import sys
from concurrent.futures import CancelledError, Future
from math import ceil

from tvseg.api.admission import Admission, count_workers
from tvseg.core.threads import CPU_COUNT
from tvseg.jobs.memory_limit import get_worker_memory_limit
from tvseg.jobs.model_inventory import get_installed_models
from tvseg.jobs.runner import JobRunner
from tvseg.jobs.warmup import needs_compilation, warm_up
from tvseg.settings import get_settings

KEEP_ALIVE_SECONDS = 75
"""Longer than the idle timeouts of clients and proxies, so that they close a connection first."""

DRAIN_TIMEOUT_COUNT = 3
"""A request may take TVSEG_DEADLINE_SECONDS each to upload, to run and to download."""

COLD_START_MESSAGE = "Compiling the kernels. Until then, the first use of a method takes longer."


def run_server(host: str, port: int) -> None:
    """Serve on `host` and `port` until SIGINT or SIGTERM, and then finish accepted requests."""
    if hasattr(signal, "SIGHUP"):  # The application handles it once it has started.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    request_logger = logging.getLogger("tvseg.requests")
    request_logger.addHandler(logging.StreamHandler(sys.stdout))
    request_logger.setLevel(logging.INFO)

    settings = get_settings()
    is_cold = needs_compilation()
    print(COLD_START_MESSAGE if is_cold else "Warming up.", file=sys.stderr)
    get_installed_models()  # Read before the fork, so that all processes share one copy.
    worker_count = count_workers(CPU_COUNT) + is_cold
    with JobRunner(worker_count, warm_up=None if is_cold else warm_up) as runner:
        if is_cold:  # Meanwhile each request compiles the kernels that it lacks.
            runner.submit(warm_up).add_done_callback(_report_compilation)
        # These imports run in parallel with the warm-up, and the workers do not inherit them.
        import uvicorn

        from tvseg.api.application import create_app
        from tvseg.api.image_cache import compute_cache_limit

        runner.start_worker()
        available_bytes = get_worker_memory_limit()
        cache_bytes = compute_cache_limit(available_bytes)
        runner.max_bytes = available_bytes - cache_bytes
        admission = Admission(CPU_COUNT, runner.max_bytes, settings.queue_size)
        app = create_app(admission, runner, cache_bytes)
        gc.freeze()  # Exclude objects allocated during start-up from later garbage collections.
        uvicorn.run(
            app,
            host=host,
            port=port,
            workers=1,  # Overrides WEB_CONCURRENCY: one server already uses every core.
            access_log=False,
            ws="none",
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=ceil(DRAIN_TIMEOUT_COUNT * settings.deadline_seconds),
        )


def _report_compilation(job: Future[None]) -> None:
    if job.cancelled() or isinstance(error := job.exception(), CancelledError):
        return  # The server is shutting down.
    print(f"Compiling stopped: {error}" if error else "Compiled all kernels.", file=sys.stderr)
