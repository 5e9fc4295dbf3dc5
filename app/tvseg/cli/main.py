"""The `tvseg` command. Each subcommand is a module, which is imported only when it is invoked.

Such a module defines `add_arguments(parser)` and `run(args)`, which returns the exit status.
"""

import atexit
import gc
import os
import sys
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import Any

from tvseg.errors import NotInstalled, TvsegError

COMMANDS = {
    "serve": ("tvseg.cli.serve", "run the web service"),
    "segment": ("tvseg.cli.operation", "segment images into regions"),
    "select": ("tvseg.cli.operation", "select one object by points, a box or both"),
    "smooth": ("tvseg.cli.operation", "remove noise and texture from images"),
    "edges": ("tvseg.cli.operation", "detect the edges in images"),
    "evaluate": ("tvseg.cli.evaluate", "score a segmentation against ground truth"),
    "measure": ("tvseg.cli.operation", "measure the regions of label maps"),
    "install": ("tvseg.cli.install", "download and prepare the model of method=deep"),
}
BENCHMARKS = {
    "accuracy": ("tvseg.benchmarks.accuracy", "score a method on a labelled data set"),
    "clicks": ("tvseg.benchmarks.clicks", "count the clicks that selecting objects takes"),
    "speed": ("tvseg.benchmarks.speed", "time the methods against their baselines"),
    "formats": ("tvseg.benchmarks.formats", "time decoding and every output format"),
    "maps": ("tvseg.benchmarks.maps", "time a large raster against Orfeo Toolbox and GRASS"),
    "load": ("tvseg.benchmarks.load", "load-test a server on this machine"),
}
INTERRUPTED = 130


class _PrintVersion(Action):
    """argparse's own action needs the version in advance, and the lookup would slow every run."""

    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"tvseg {version('tvseg')}")
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. With `argv`, the process is not configured."""
    if argv is not None:
        return _run_command(argv, owns_process=False)
    statuses: list[int] = []
    atexit.register(_exit_without_teardown, statuses)  # The first handler runs last.
    statuses.append(_run_command(sys.argv[1:], owns_process=True))
    return statuses[0]


def _exit_without_teardown(statuses: list[int]) -> None:
    """Skip the destruction of all modules and objects, unless the command raised."""
    for status in statuses:
        for stream in filter(None, [sys.stdout, sys.stderr]):
            stream.flush()
        os._exit(status)


def _run_command(argv: Sequence[str], owns_process: bool) -> int:
    try:
        with _pause_garbage_collection() if owns_process else nullcontext():
            args = _parse_arguments(argv)
        if owns_process:
            from tvseg.core.process import configure_process  # Imports OpenCV, which --help skips.

            configure_process()
        return args.run(args)
    except (TvsegError, OSError) as error:
        print(f"tvseg: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Exclude imported modules from collections, which otherwise take a third of a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _parse_arguments(argv: Sequence[str]) -> Namespace:
    """Try an abridged parser first. The complete one imports every method and smoother."""
    for is_abridged in {"-h", "--help"}.isdisjoint(argv), False:
        parser = _build_parser(argv, is_abridged)
        args, unknown = parser.parse_known_args(argv)
        if not unknown:
            return args
    parser.error(f"unknown arguments: {' '.join(unknown)}. --help lists the valid ones.")


def _build_parser(argv: Sequence[str], is_abridged: bool) -> ArgumentParser:
    parser = ArgumentParser(
        "tvseg", description="Smooth and segment any image on a CPU, with no training labels."
    )
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_subcommands(commands, COMMANDS, argv[:1], abridged_for=argv if is_abridged else None)
    benchmark = commands.add_parser("benchmark", help="measure accuracy, speed or load")
    benchmarks = benchmark.add_subparsers(required=True, metavar="BENCHMARK")
    try:
        _add_subcommands(benchmarks, BENCHMARKS, argv[1:2] if "benchmark" in argv[:1] else [])
    except ModuleNotFoundError as error:
        raise NotInstalled(f"{error}. Run: pip install '.[benchmark]'") from None
    return parser


def _add_subcommands(
    subparsers: Any, registry: dict[str, tuple[str, str]], invoked: Sequence[str], **defaults: Any
) -> None:
    for name, (module_name, summary) in registry.items():
        parser = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in invoked:
            module = import_module(module_name)
            parser.set_defaults(run=module.run, command=name, **defaults)
            module.add_arguments(parser)
