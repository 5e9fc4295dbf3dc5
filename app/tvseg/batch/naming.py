"""The names of output files."""

import os
import re
from collections import Counter
from collections.abc import Collection
from hashlib import sha256
from pathlib import Path

JOURNAL_NAME = ".tvseg-journal.jsonl"
LOCK_NAME = ".tvseg-lock"
SUMMARY_NAME = "tvseg-summary.csv"
COCO_NAME = "tvseg-coco.json"
DATASET_NAMES = {"coco": COCO_NAME, "labelstudio": "tvseg-labelstudio.json"}
"""By format, the file that combines the outputs of a directory for import into another tool."""

AGGREGATE_NAMES = (SUMMARY_NAME, *DATASET_NAMES.values())

DEFAULT_NAME_PATTERN = re.compile(r"(?P<stem>.+)-tvseg(-[a-z]+)?\..+", re.DOTALL)
"""Matches every result of `get_default_name`."""

MAX_NAME_BYTES = 255
SHORTENED_HEAD_BYTES, SHORTENED_TAIL_BYTES = 190, 48


def get_default_name(source: Path, operation: str, suffix: str) -> str:
    """Return the output name of a single-file run without `-o`."""
    tag = "tvseg" if operation == "segment" else f"tvseg-{operation}"
    return shorten_name(f"{source.stem}-{tag}{suffix}")


class OutputStems:
    """Maps the input names of a run to output paths without a suffix, all distinct."""

    def __init__(self, input_names: Collection[str]) -> None:
        stems = (strip_suffix(name) for name in [*input_names, *AGGREGATE_NAMES])
        self._use_counts = Counter(stem.casefold() for stem in stems)
        self._use_counts.update(
            name.casefold() for name in input_names if name != strip_suffix(name)
        )

    def get_stem(self, input_name: str, page: int | None = None) -> str:
        """Return `a` for `a.jpg`, or `a.jpg` if another input could also map to `a`.

        `page` appends a page number, as in `a-page0002`.
        """
        stem = strip_suffix(input_name)
        if self._use_counts[stem.casefold()] > 1:
            stem = input_name
        if page is None:
            return stem
        page_tag = f"-page{page:04}"
        if self._use_counts[(stem + page_tag).casefold()]:
            stem = input_name
        return stem + page_tag


def shorten_name(relative_path: str) -> str:
    """Replace the middle of the file name by its hash if it exceeds `MAX_NAME_BYTES`."""
    directory, separator, name = relative_path.rpartition("/")
    encoded = os.fsencode(name)
    if len(encoded) <= MAX_NAME_BYTES:
        return relative_path
    head = encoded[:SHORTENED_HEAD_BYTES].decode(errors="ignore")
    tail = encoded[-SHORTENED_TAIL_BYTES:].decode(errors="ignore")
    return f"{directory}{separator}{head}~{sha256(encoded).hexdigest()[:12]}~{tail}"


def strip_suffix(name: str) -> str:
    return os.path.splitext(name)[0]
