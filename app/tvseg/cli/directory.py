"""`tvseg segment`, `smooth` and `edges` on many images."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from tqdm import tqdm

from tvseg.batch.aggregates import write_dataset, write_summary
from tvseg.batch.combine import COMBINERS
from tvseg.batch.discovery import HIDDEN, OWN_OUTPUT, BatchInputs
from tvseg.batch.journal import Journal
from tvseg.batch.migration import migrate_journal
from tvseg.batch.naming import DATASET_NAMES, SUMMARY_NAME
from tvseg.batch.outputs import (
    OutputDirectory,
    check_output_file,
    check_replaceable,
    lock_directory,
)
from tvseg.batch.runner import Batch
from tvseg.batch.summary import Outcome
from tvseg.cli.flags import get_upload_paths
from tvseg.cli.output_option import STANDARD_OUTPUT, write_output
from tvseg.cli.progress import show_tile_progress
from tvseg.errors import BadOption, TvsegError
from tvseg.jobs.executors import open_executor
from tvseg.jobs.memory_limit import get_worker_memory_limit
from tvseg.jobs.options import Options

MAX_PRINTED_SKIPS = 20
"""The summary lists the rest."""


def run_directory(args: Namespace, options: Options) -> int:
    """Write one output for each page into the directory `args.output`."""
    directory, start_time = Path(args.output), perf_counter()
    inputs = _find_inputs(args, directory)
    with _open_batch(args, options, inputs, directory) as (output, progress):
        outcomes = _list_other_files(inputs)
        _print_skipped(outcomes, MAX_PRINTED_SKIPS)
        try:
            outcomes.extend(progress)
        finally:  # An interrupted run also reports what it finished.
            is_complete = _try_writing(lambda: write_summary(output, inputs, outcomes))
        if (format_name := str(options.get("format"))) in DATASET_NAMES:
            is_complete &= _try_writing(lambda: write_dataset(output, format_name))
    summary_path = str(directory / SUMMARY_NAME).encode(errors="backslashreplace").decode()
    print(f"{_format_counts(outcomes, start_time)} See {summary_path}")
    return 1 if _has_failures(outcomes) or not is_complete else 0


def run_combined(args: Namespace, options: Options) -> int:
    """Write the outputs of all pages into the one file `args.output`."""
    format_name, start_time = options.get("format"), perf_counter()
    if format_name not in COMBINERS:
        raise BadOption(
            f"-o {args.output} is one file, and only segment's formats {', '.join(COMBINERS)} can "
            "hold several images. Name a directory, such as -o results. For the band files of one "
            "scene, pass --extra-bands before all but the first."
        )
    if format_name == "geojson":  # Pixel coordinates must not be mixed with longitudes.
        options = {"coordinates": "lonlat", **options}
    with TemporaryDirectory(prefix="tvseg-") as temporary_name:
        directory = Path(temporary_name)
        inputs = _find_inputs(args, directory)
        if args.output != STANDARD_OUTPUT:
            check_output_file(Path(args.output), inputs.list_paths())
            if not args.overwrite:
                check_replaceable(Path(args.output))
        with _open_batch(args, options, inputs, directory) as (_, progress):
            outcomes = _list_other_files(inputs)
            _print_skipped(outcomes, None)
            outcomes.extend(progress)
        if finished := sorted((row for row in outcomes if row.output), key=lambda row: row.source):
            write_output(args.output, COMBINERS[format_name](directory, finished), args.overwrite)
    print(_format_counts(outcomes, start_time), file=sys.stderr)
    return 1 if _has_failures(outcomes) else 0


def _find_inputs(args: Namespace, directory: Path) -> BatchInputs:
    if "extra_bands" in (paths := get_upload_paths(args)):
        raise BadOption("--extra-bands applies to one image. Give one input, and a file as -o.")
    auxiliary_sources = {upload: path for upload, (path,) in paths.items()}
    return BatchInputs(args.inputs, auxiliary_sources, directory)


@contextmanager
def _open_batch(
    args: Namespace, options: Options, inputs: BatchInputs, directory: Path
) -> Iterator[tuple[OutputDirectory, Iterator[Outcome]]]:
    """Yield the locked `directory`, and an iterator that runs the batch."""
    with (
        open_executor(args) as (executor, worker_count),
        lock_directory(directory),
        show_tile_progress() as report_progress,
    ):
        journal = Journal(directory)
        if journal.format_version == 1:
            migrate_journal(journal)
        journal.compact()
        output = OutputDirectory(directory, journal, args.overwrite)
        batch = Batch(args.command, options, inputs, output)
        memory_bytes = inf if args.scheduler else get_worker_memory_limit()
        outcomes = batch.run(executor, worker_count, memory_bytes, report_progress)
        yield output, _show_progress(batch, outcomes)


def _show_progress(batch: Batch, outcomes: Iterator[Outcome]) -> Iterator[Outcome]:
    with tqdm(total=batch.outcome_count, unit="image", disable=None) as progress_bar:
        for outcome in outcomes:
            if outcome.error:
                page = f", page {outcome.page}" if outcome.page else ""
                tqdm.write(f"{outcome.input!r}{page}: {outcome.error}", sys.stderr)
            progress_bar.total = batch.outcome_count
            progress_bar.update()
            yield outcome


def _list_other_files(inputs: BatchInputs) -> list[Outcome]:
    skipped = inputs.skipped.items()
    return [
        *(Outcome(inputs.get_name(path), "", "skipped", error=reason) for path, reason in skipped),
        *(Outcome(inputs.get_name(path), "", "used") for path in inputs.used),
    ]


def _print_skipped(outcomes: Sequence[Outcome], max_count: int | None) -> None:
    """Name the skipped files that the user may have expected to be processed."""
    unexpected = [row for row in outcomes if row.error not in ("", HIDDEN, OWN_OUTPUT)]
    for outcome in unexpected[:max_count]:
        print(f"{outcome.input!r}: skipped. {outcome.error}", file=sys.stderr)


def _try_writing(write: Callable[[], None]) -> bool:
    try:
        write()
    except (TvsegError, OSError) as error:
        print(f"tvseg: {error}", file=sys.stderr)
        return False
    return True


def _format_counts(outcomes: Sequence[Outcome], start_time: float) -> str:
    counts = Counter[str](outcome.status for outcome in outcomes)
    statuses = ("done", "unchanged", "failed", "skipped")
    totals = ", ".join(f"{counts[status]} {status}" for status in statuses)
    return f"{totals}, in {perf_counter() - start_time:.1f} s."


def _has_failures(outcomes: Sequence[Outcome]) -> bool:
    return any(outcome.status == "failed" for outcome in outcomes)
