"""`tvseg-summary.csv`: one row for each file that a run found, and for each page of a stack."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass, fields
from io import StringIO
from pathlib import Path
from typing import Literal

from tvseg.batch.journal import JournalEntry

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")

type Status = Literal["done", "unchanged", "failed", "skipped", "used"]


@dataclass(frozen=True)
class Outcome:
    """A row of the summary. The field names are the column names."""

    input: str
    output: str
    status: Status
    regions: int | None = None
    milliseconds: float | None = None
    error: str = ""
    page: int | None = None
    """None for the only page of a file, and for a file that could not be opened."""

    @classmethod
    def from_entry(cls, entry: JournalEntry, status: Status, error: str = "") -> Outcome:
        name, milliseconds = entry.input or "", entry.milliseconds
        return cls(name, entry.output, status, entry.regions, milliseconds, error, entry.page)

    @property
    def source(self) -> tuple[str, int]:
        """The input name and the page number, which identify and order the rows."""
        return self.input, self.page or 1


def encode_summary(outcomes: Iterable[Outcome]) -> bytes:
    header = [field.name for field in fields(Outcome)]
    rows = (vars(outcome).values() for outcome in sorted(outcomes, key=lambda row: row.source))
    return encode_csv([header, *(map(escape_formula, row) for row in rows)])


def read_summary(path: Path) -> list[Outcome]:
    """Parse a summary that tvseg wrote. Raises `ValueError` or `KeyError` for any other file."""
    return [
        Outcome(
            _unescape_formula(row["input"]),
            _unescape_formula(row["output"]),
            row["status"],  # type: ignore[arg-type]
            int(row["regions"]) if row["regions"] else None,
            float(row["milliseconds"]) if row["milliseconds"] else None,
            _unescape_formula(row["error"]),
            int(row["page"]) if row.get("page") else None,
        )
        for row in csv.DictReader(StringIO(path.read_bytes().decode(), newline=""), restval="")
    ]


def encode_csv(rows: Iterable[Iterable[object]]) -> bytes:
    text = StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")  # A path need not be valid Unicode.


def escape_formula(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_PREFIXES) else cell


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_PREFIXES) else cell
