"""The journal of an output directory: which files tvseg wrote there, and from what."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tvseg.batch.naming import JOURNAL_NAME
from tvseg.core.files import hash_content, write_atomically
from tvseg.errors import BadFile

FORMAT_VERSION = 2


@dataclass(frozen=True)
class JournalEntry:
    """One line of the journal. The field names are the stored keys."""

    output: str
    """The path of the file, relative to the output directory."""

    sha256: str | None = None
    """The hash of the content that tvseg wrote. Version 1 did not record it."""

    previous_sha256: str | None = None
    """The hash of the content being replaced, until the write has completed."""

    key: str | None = None
    """The hash of everything that determines the content, once the write has completed."""

    input_root: str | None = None
    input: str | None = None
    """The path of the image, relative to `input_root`."""

    page: int | None = None
    regions: int | None = None
    milliseconds: float | None = None

    def owns(self, digest: str) -> bool:
        """Return whether tvseg wrote the content whose SHA-256 is `digest`."""
        return digest in (self.sha256, self.previous_sha256)

    def encode(self) -> bytes:
        fields = {name: value for name, value in vars(self).items() if value is not None}
        return json.dumps({"format_version": FORMAT_VERSION} | fields).encode() + b"\n"


class Journal:
    """An append-only log, in which the last entry for an output supersedes the earlier ones."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / JOURNAL_NAME
        self.entries: dict[str, JournalEntry] = {}
        """By output, oldest first."""
        self.format_version = FORMAT_VERSION
        for fields in _read_lines(self.path):
            self.format_version = fields.pop("format_version", None)
            if self.format_version not in (1, FORMAT_VERSION):
                raise BadFile(
                    f"{self.path} has format_version {self.format_version}, but this version of "
                    f"tvseg reads up to {FORMAT_VERSION}. Upgrade tvseg."
                )
            self._add_entry(JournalEntry(**fields))

    def record(self, entry: JournalEntry) -> None:
        with self.path.open("ab") as file:
            file.write(entry.encode())
        self._add_entry(entry)

    def compact(self) -> None:
        """Rewrite the file without superseded entries and incomplete lines."""
        write_atomically(self.path, (entry.encode() for entry in self.entries.values()))

    def _add_entry(self, entry: JournalEntry) -> None:
        self.entries.pop(entry.output, None)
        self.entries[entry.output] = entry


def hash_file(path: Path) -> str | None:
    """Return the SHA-256 of a regular file, or None if there is none or it is empty."""
    if not path.is_file() or path.stat().st_size == 0:
        return None
    return hash_content(path)


def _read_lines(path: Path) -> Iterator[dict[str, Any]]:
    for line in path.read_bytes().splitlines() if path.is_file() else []:
        with suppress(ValueError):  # A killed run may have left an incomplete line.
            yield json.loads(line)
