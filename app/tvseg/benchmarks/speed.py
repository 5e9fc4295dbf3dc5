"""`tvseg benchmark speed`: each job against its baselines, on one core, with its fidelity."""

import json
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path

from tvseg.benchmarks.cases.case import Metrics, Sample, Setup
from tvseg.benchmarks.cases.registry import CASES
from tvseg.benchmarks.samples import (
    SIZES,
    load_free_photos,
    load_images,
    load_labelled_images,
    resize_samples,
)
from tvseg.benchmarks.timing import BenchmarkResult, Measurement, run_case
from tvseg.core.threads import CPU_COUNT, limit_threads
from tvseg.errors import BadOption

JSON_KEYS = {"pixel_count": "pixels", "image_count": "pictures", "baselines": "peers"}
HEADER = (
    "| Job | Size | ms | ns/pixel | Bytes/pixel | Baseline | Baseline ms | Ratio "
    "| Ours / baseline |\n"
    "|---|---|--:|--:|--:|---|--:|--:|---|"
)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    jobs = list(CASES)
    add("--jobs", nargs="+", choices=jobs, default=jobs, metavar="JOB", help=", ".join(jobs))
    add("--sizes", nargs="+", choices=SIZES, default=list(SIZES), help="small is 481x321")
    source = parser.add_mutually_exclusive_group().add_argument
    source(
        "--pictures",
        dest="images",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="instead of four free photos",
    )
    source(
        "--data", type=Path, metavar="DIR", help="a data set, whose ground truth scores the results"
    )
    add("--split", help="of --data; by default test")
    add("--count", type=int, help="how many images of --data; by default 4")
    add("--edison-python", metavar="PYTHON", help="an interpreter that can import pymeanshift")
    add("--cores", type=int, default=1, help="that tvseg may use (%(default)s)")
    add("--json", type=Path, metavar="FILE", help="also write the results to this file")


def run(args: Namespace) -> int:
    if not 1 <= args.cores <= CPU_COUNT:
        raise BadOption(f"--cores must be from 1 to {CPU_COUNT}, not {args.cores}.")
    setup = Setup(args.edison_python)
    results: list[BenchmarkResult] = []
    samples = _load_samples(args, setup)
    _save_results(results, args.json)  # A bad path fails now, not after the first job.
    sized = {size: resize_samples(samples, size) for size in args.sizes}
    print(HEADER)
    with _limit_cores(args.cores), setup.cleanup:
        for job in args.jobs:
            for size in args.sizes:
                results.append(run_case(job, CASES[job], size, sized[size]))
                print(*format_table_rows(results[-1]), sep="\n", flush=True)
                _save_results(results, args.json)
    return 0


def _load_samples(args: Namespace, setup: Setup) -> list[Sample]:
    if args.count is not None and args.count < 1:
        raise BadOption("--count must be at least 1.")
    if args.data:
        return load_labelled_images(args.data, args.split, args.count or 4, setup)
    if args.count or args.split:
        raise BadOption("--count and --split choose images of a data set. Pass --data too.")
    return load_images(args.images, setup) if args.images else load_free_photos(setup)


@contextmanager
def _limit_cores(count: int) -> Iterator[None]:
    """Limit tvseg to `count` threads and, on Linux, pin this process and its children."""
    from threadpoolctl import threadpool_limits

    with ExitStack() as stack, limit_threads(count), threadpool_limits(1):
        if hasattr(os, "sched_setaffinity"):
            cores = os.sched_getaffinity(0)
            stack.callback(os.sched_setaffinity, 0, cores)
            os.sched_setaffinity(0, sorted(cores)[-count:])
        yield


def _save_results(results: list[BenchmarkResult], path: Path | None) -> None:
    if path:
        records = [
            {JSON_KEYS.get(name, name): value for name, value in asdict(result).items()}
            for result in results
        ]
        path.write_text(json.dumps({"races": records}, indent=1))


def format_table_rows(result: BenchmarkResult) -> list[str]:
    """Return one Markdown row per baseline. The first also holds our measurements."""
    ours, time = result.ours, result.ours.milliseconds
    size = "481x321" if result.size == "small" else result.size.replace("mp", " MP")
    if time is None:
        return [_format_row([f"`{result.job}`", size, *[""] * 6, ours.note or ""])]
    metrics = time, 1e6 * time / result.pixel_count, result.peak_bytes_per_pixel
    own = [f"`{result.job}`", size, *map(_format_number, metrics)]
    return [
        _format_row(
            (own if index == 0 else [""] * len(own))
            + _format_baseline_cells(time, ours.fidelity, baseline)
        )
        for index, baseline in enumerate(result.baselines)
    ]


def _format_baseline_cells(our_time: float, ours: Metrics, baseline: Measurement) -> list[str]:
    if baseline.milliseconds is None:
        return [baseline.name, "", "", baseline.note or ""]
    scores = [
        f"{name} {_format_number(ours[name], 4)} / {_format_number(value, 4)}"
        if name in ours
        else f"{name} {_format_number(value, 4)}"
        for name, value in baseline.fidelity.items()
    ]
    ratio = f"{_format_number(baseline.milliseconds / our_time)}x"
    return [baseline.name, _format_number(baseline.milliseconds), ratio, ", ".join(scores)]


def _format_number(value: float | None, digits: int = 3) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def _format_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"
