"""Selecting the executor of a command: worker processes on this machine, or a Dask cluster."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from tvseg.core.threads import CPU_COUNT
from tvseg.errors import NotInstalled


def add_executor_arguments(parser: ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--jobs",
        type=_parse_job_count,
        default=CPU_COUNT,
        metavar="N",
        help="number of worker processes, or of concurrent tiles (default: one per core)",
    )
    group.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")


@contextmanager
def open_executor(args: Namespace) -> Iterator[tuple[Executor, int]]:
    """Yield the executor that `args` selects, and the number of jobs that it runs concurrently.

    Call this before starting a thread or taking a file lock, because local workers are forked.
    A cluster shares no files with the caller: submit module-level functions and bytes, not paths.
    """
    # Imported here, because a single-file command needs neither executor.
    if not args.scheduler:
        from tvseg.jobs.runner import JobRunner

        with JobRunner(args.jobs) as runner:
            yield runner, args.jobs
        return
    try:
        from tvseg.jobs.cluster import connect_cluster
    except ImportError:
        raise NotInstalled("--scheduler needs Dask. Run: pip install '.[cluster]'") from None
    with connect_cluster(args.scheduler) as cluster:
        yield cluster, cluster.count_threads()


def _parse_job_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a positive integer, got {text!r}")
    return int(text)
