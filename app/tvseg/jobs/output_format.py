"""The format that the name of an output file selects."""

import mimetypes
from pathlib import Path

from tvseg.errors import BadOption
from tvseg.jobs.registry import Operation


def infer_format(output: str, operation: Operation) -> str | None:
    """Return the format with the longest suffix of `output`, or else the first of its media type.

    Return None if `output` has no suffix, or `operation` has no `format` option.
    """
    path, formats = Path(output), operation.choices.get("format")
    if formats is None and guess_media_type(path) not in (None, operation.media_type):
        raise BadOption(f"Output {output}: this command writes only {operation.media_type}.")
    if formats is None or not path.suffix:
        return None
    names = [name for name, entry in formats.items() if output.lower().endswith(entry.suffix)]
    if names:
        return max(names, key=lambda name: len(formats[name].suffix))
    media_type = guess_media_type(path)
    if names := [name for name, entry in formats.items() if entry.media_type == media_type]:
        return names[0]
    suffixes = ", ".join(entry.suffix for entry in formats.values())
    raise BadOption(
        f"Output {output}: no format has this suffix. Use one of {suffixes}, "
        "or end it with / to name a directory."
    )


def guess_media_type(path: Path) -> str | None:
    """Use only Python's own table, so that the result is the same on every machine."""
    return mimetypes.MimeTypes().types_map[True].get(path.suffix.lower())
