"""The `tvseg-train` command. Without a subcommand it trains a smoother.

Each subcommand is a module with `add_arguments(parser)` and `run(args) -> int`.
"""

import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from importlib import import_module

from tvseg.cli.main import INTERRUPTED
from tvseg.errors import TvsegError

DEFAULT_COMMAND = "tvseg_train.smoother", "train a smoother, and export it for the service"
COMMANDS = {
    "reproduce": ("tvseg_train.reproduce.command", "rerun the papers' experiments"),
    "merge": ("tvseg_train.fit", "fit the weights of merge or deep to ground truth"),
    "select": ("tvseg_train.selection.command", "fit the weights of select to labelled objects"),
    "maps": ("tvseg_train.maps", "fit the weights of merge at a fixed scale to labelled maps"),
    "deep": ("tvseg_train.deep", "the same as: tvseg install deep"),
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    name = arguments.pop(0) if arguments and arguments[0] in COMMANDS else ""
    module_name, summary = COMMANDS.get(name, DEFAULT_COMMAND)
    command_list = "".join(
        f"\n  tvseg-train {command:11}{description}"
        for command, (_, description) in COMMANDS.items()
    )
    parser = ArgumentParser(
        f"tvseg-train {name}".strip(),
        description=summary,
        epilog=None if name else f"other commands:{command_list}",
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    try:
        module = import_module(module_name)
        module.add_arguments(parser)
        return module.run(parser.parse_args(arguments))
    except ModuleNotFoundError as error:
        message = f"{error.name} is not installed. In tvseg's checkout, run: pip install '.[train]'"
    except (TvsegError, OSError) as error:
        message = str(error)
    except KeyboardInterrupt:
        return INTERRUPTED
    print(f"tvseg-train: {message}", file=sys.stderr)
    return 1
