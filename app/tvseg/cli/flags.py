"""An operation's uploads and options as command-line flags."""

from argparse import SUPPRESS, ArgumentParser, Namespace, RawTextHelpFormatter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from textwrap import fill
from typing import Any

from tvseg.jobs.inputs import REPEATABLE_OPTION, REPEATABLE_UPLOADS, UPLOADS
from tvseg.jobs.option_schema import get_default_entry, list_options
from tvseg.jobs.registry import Operation

OPTION_PREFIX, UPLOAD_PREFIX = "option:", "upload:"
HELP_WIDTH = 75


def add_operation_flags(parser: ArgumentParser, operation: Operation) -> None:
    parser.formatter_class = RawTextHelpFormatter
    uploads = parser.add_argument_group("auxiliary inputs")
    for name in operation.uploads[1:]:
        uploads.add_argument(
            *_list_spellings(name),
            dest=UPLOAD_PREFIX + name,
            action="extend",
            nargs="+" if name in REPEATABLE_UPLOADS else 1,
            type=Path,
            metavar="FILE",
            default=SUPPRESS,
            help=_format_help([UPLOADS[name]]),
        )
    # Values remain strings, so that `OptionsParser` validates them as it does a query string.
    options = parser.add_argument_group("options, as in the HTTP API")
    if words := parser.get_default("abridged_for"):
        operation = _omit_unnamed_entries(operation, words)
    for name, option in list_options(operation).items():
        value_syntax: dict[str, Any] = {"metavar": "NAME" if option.choices else "X"}
        if option.is_boolean:
            value_syntax = {"metavar": "true|false", "nargs": "?", "const": "true"}
        options.add_argument(
            *_list_spellings(name),
            dest=OPTION_PREFIX + name,
            action="append" if name == REPEATABLE_OPTION else "store",
            default=SUPPRESS,
            help=_format_help(option.paragraphs),
            **value_syntax,
        )


def get_options(args: Namespace) -> dict[str, str | list[str]]:
    return _get_prefixed_values(args, OPTION_PREFIX)


def get_upload_paths(args: Namespace) -> dict[str, list[Path]]:
    return _get_prefixed_values(args, UPLOAD_PREFIX)


def _omit_unnamed_entries(operation: Operation, words: Sequence[str]) -> Operation:
    """Keep the default entries and those named in `words`, so that no other is imported."""
    names = {word.rpartition("=")[2] for word in words}
    names |= {get_default_entry(operation, selector) for selector in operation.choices}
    choices = {
        selector: {name: registry[name] for name in registry if name in names}
        for selector, registry in operation.choices.items()
    }
    return replace(operation, choices=choices)


def _list_spellings(name: str) -> list[str]:
    return list(dict.fromkeys([f"--{name.replace('_', '-')}", f"--{name}"]))


def _get_prefixed_values(args: Namespace, prefix: str) -> dict[str, Any]:
    items = vars(args).items()
    return {name.removeprefix(prefix): value for name, value in items if name.startswith(prefix)}


def _format_help(paragraphs: list[str]) -> str:
    lines = (fill(text.replace("`", ""), HELP_WIDTH, subsequent_indent="  ") for text in paragraphs)
    return "\n".join(lines).replace("%", "%%")
