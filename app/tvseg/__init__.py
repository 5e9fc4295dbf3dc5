"""Smooth, segment, score and measure images on a CPU. See docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING

from tvseg.errors import BadFile, BadOption, NotInstalled, TooLarge, TvsegError

if TYPE_CHECKING:
    from tvseg.jobs.array_api import Tree, measure, score, segment, smooth, tree
    from tvseg.jobs.file_api import segment_file, smooth_file
    from tvseg.jobs.selection_api import Selection, select

__all__ = [
    "BadFile",
    "BadOption",
    "NotInstalled",
    "Selection",
    "TooLarge",
    "Tree",
    "TvsegError",
    "measure",
    "score",
    "segment",
    "segment_file",
    "select",
    "smooth",
    "smooth_file",
    "tree",
]

if not TYPE_CHECKING:  # A visible __getattr__ would make type checkers accept any name.

    def __getattr__(name: str) -> object:
        """Import the array API on first use, so that `tvseg --help` does not load Numba."""
        if name not in __all__:
            raise AttributeError(f"module 'tvseg' has no attribute {name!r}")
        module = "selection_api" if name in ("Selection", "select") else "array_api"
        module = "file_api" if name.endswith("_file") else module
        return getattr(import_module(f"tvseg.jobs.{module}"), name)

    def __dir__() -> list[str]:
        return __all__
