"""`tvseg segment`, `select`, `smooth`, `edges` and `measure`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from tvseg.batch.discovery import index_auxiliary_files
from tvseg.batch.naming import get_default_name
from tvseg.batch.outputs import check_output_file, check_writable
from tvseg.cli.flags import add_operation_flags, get_options, get_upload_paths
from tvseg.cli.output_option import STANDARD_OUTPUT, names_directory, write_output
from tvseg.core.threads import CPU_COUNT
from tvseg.core.tile_runner import TileRunner
from tvseg.errors import BadOption
from tvseg.jobs.checkpoint import open_work_directory
from tvseg.jobs.executors import add_executor_arguments, open_executor
from tvseg.jobs.inputs import read_input_files
from tvseg.jobs.options import Options
from tvseg.jobs.output_format import infer_format
from tvseg.jobs.pipeline import EncodedResult
from tvseg.jobs.registry import OPERATIONS
from tvseg.jobs.spec import JobSpec, run_job
from tvseg.settings import get_settings


def add_arguments(parser: ArgumentParser) -> None:
    command = parser.get_default("command")
    parser.usage = "%(prog)s INPUT... [-o OUT] [options]"
    parser.add_argument(
        "inputs", nargs="+", type=Path, metavar="INPUT", help="image files or directories"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help="a directory; a file, whose suffix selects the format; or - for\n"
        f"standard output (default: {get_default_name(Path('NAME'), command, '.SUFFIX')})",
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="also replace files that tvseg did not write, or that were modified",
    )
    add_executor_arguments(parser)
    add_operation_flags(parser, OPERATIONS[command])


def run(args: Namespace) -> int:
    operation, options, source = OPERATIONS[args.command], get_options(args), args.inputs[0]
    operation.get_primary_input(get_upload_paths(args) | {"image": [source]})
    has_many_inputs = len(args.inputs) > 1 or source.is_dir()
    if has_many_inputs and not args.output:
        raise BadOption("Several inputs need -o: a directory, or a file such as all.csv.")
    is_directory = not args.output or names_directory(args.output, has_many_inputs)
    if not is_directory and "format" not in options:
        format_name = infer_format(args.output, operation)
        options |= {"format": format_name} if format_name else {}
    operation.parse_job(options)  # Reject a bad option before any file is read or created.
    if get_settings().model_dir:  # The check loads every model, which would slow each command.
        from tvseg.jobs.model_inventory import find_model_problems

        for problem in find_model_problems():
            print(f"tvseg: warning: {problem}", file=sys.stderr)

    if not has_many_inputs:
        source.stat()  # A missing input must not create an output directory.
        if not is_directory:
            return _run_single_file(args, options, None)
        if not args.output or Path(args.output).resolve() == source.parent.resolve():
            return _run_single_file(args, options, Path(args.output or "."))

    from tvseg.cli import directory  # A single-file run does not need its imports.

    return (directory.run_directory if is_directory else directory.run_combined)(args, options)


def _run_single_file(args: Namespace, options: Options, default_directory: Path | None) -> int:
    """Write to `args.output`, or under the default name if `default_directory` is given."""
    (source,) = args.inputs
    paths = {"image": [source]} | get_upload_paths(args)
    for upload in paths.keys() - {"image", "extra_bands"}:
        if (path := paths[upload][0]).is_dir():
            index = index_auxiliary_files(upload, path, {source.parent})
            paths[upload] = [index.match_image(source.name)]
    input_paths, output = list(chain(*paths.values())), args.output
    if default_directory:
        check_writable(default_directory)
        output = str(default_directory / get_default_name(source, args.command, ""))
    elif output != STANDARD_OUTPUT:
        check_output_file(Path(output), input_paths)

    spec = JobSpec(args.command, options, read_input_files(paths, source.name))
    with (
        _open_tile_runner(args, output) if spec.count_streamed_pixels() else nullcontext() as runner
    ):
        result = run_job(spec, CPU_COUNT, tile_runner=runner).output
        if default_directory:
            output = str(default_directory / get_default_name(source, args.command, result.suffix))
            check_output_file(Path(output), input_paths)
        write_output(output, result.path or result.content, args.overwrite)
    name = source if output == STANDARD_OUTPUT else output
    print(f"{name}: {_format_report(result)}", file=sys.stderr)
    for warning in result.warnings:
        print(f"{source}: warning: {warning}", file=sys.stderr)
    return 0


@contextmanager
def _open_tile_runner(args: Namespace, output: str) -> Iterator[TileRunner]:
    """Yield a runner whose checkpoint is beside `output`, unless that is not a regular file."""
    from tvseg.cli.progress import show_tile_progress  # tqdm is slow to import.

    with ExitStack() as stack:
        path, executor, worker_count = Path(output), None, 0
        if args.scheduler:
            executor, worker_count = stack.enter_context(open_executor(args))
        if output == STANDARD_OUTPUT or (path.exists() and not path.is_file()):
            path = Path(stack.enter_context(TemporaryDirectory(prefix="tvseg-")), "output")
        directory = stack.enter_context(open_work_directory(path))
        report_progress = stack.enter_context(show_tile_progress())
        yield TileRunner(args.jobs, executor, worker_count, directory, report_progress)


def _format_report(result: EncodedResult) -> str:
    items = [f"{key} {value}" for key, value in result.report.items()]
    if result.regions is not None:
        items.insert(0, f"{result.regions} region{'s' * (result.regions != 1)}")
    return "; ".join(items) or "done"
