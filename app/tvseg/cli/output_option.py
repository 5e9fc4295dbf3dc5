"""Interpreting `-o`: a directory, a file whose suffix selects the format, or standard output."""

import os
import sys
from io import BytesIO
from pathlib import Path
from shutil import copyfileobj

from tvseg.batch.outputs import write_output_file
from tvseg.core.suffixes import IMAGE_SUFFIXES
from tvseg.export.registry import FORMATS
from tvseg.jobs.output_format import guess_media_type

STANDARD_OUTPUT = "-"


def names_directory(output: str, has_many_inputs: bool) -> bool:
    """Return whether `output` is a directory. `has_many_inputs` decides for an unknown suffix."""
    path = Path(output)
    if output == STANDARD_OUTPUT:
        return False
    if output.endswith(("/", os.sep)) or path.is_dir():
        return True
    if path.exists():
        return False
    if not path.suffix:
        return True
    known_suffixes = IMAGE_SUFFIXES | {entry.suffix for entry in FORMATS.values()}
    is_known = path.suffix.lower() in known_suffixes
    return has_many_inputs and not is_known and not guess_media_type(path)


def write_output(output: str, content: bytes | Path, overwrite: bool) -> None:
    """A `Path` is the finished output in a work directory."""
    if output == STANDARD_OUTPUT:
        with content.open("rb") if isinstance(content, Path) else BytesIO(content) as file:
            copyfileobj(file, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    else:
        write_output_file(Path(output), content, overwrite)
