"""The summary and the data set file. Both describe the whole output directory, not only one run."""

from collections.abc import Iterator, Sequence
from os.path import lexists

from tvseg.batch.combine import COMBINERS
from tvseg.batch.discovery import BatchInputs
from tvseg.batch.journal import JournalEntry, hash_file
from tvseg.batch.naming import DATASET_NAMES, SUMMARY_NAME
from tvseg.batch.outputs import OutputDirectory
from tvseg.batch.summary import Outcome, encode_summary, read_summary
from tvseg.export.registry import FORMATS

NOT_REACHED = "The run stopped before this file."


def write_summary(
    output: OutputDirectory, inputs: BatchInputs, outcomes: Sequence[Outcome]
) -> None:
    """Write the `outcomes` of this run, and the rows of earlier runs that it did not repeat."""
    names = map(inputs.get_name, inputs.images)
    rows = [
        *(row for row in _read_rows_without_output(output) if lexists(inputs.root / row.input)),
        *(Outcome(name, "", "failed", error=NOT_REACHED) for name in names),
        *_list_outputs(output),
        *outcomes,
    ]
    latest_rows = {row.source: row for row in rows}
    output.write(JournalEntry(SUMMARY_NAME), encode_summary(latest_rows.values()))


def write_dataset(output: OutputDirectory, format_name: str) -> None:
    """Combine the `format_name` file of every image in the directory, with any corrections."""
    suffix = FORMATS[format_name].suffix
    rows = {row.source: row for row in _list_outputs(output) if row.output.endswith(suffix)}
    content = COMBINERS[format_name](output.path, [rows[source] for source in sorted(rows)])
    output.write(JournalEntry(DATASET_NAMES[format_name]), content)


def _list_outputs(output: OutputDirectory) -> Iterator[Outcome]:
    for entry in output.journal.entries.values():
        path = output.path / entry.output
        if entry.input and path.is_file() and path.stat().st_size:
            yield Outcome.from_entry(entry, "unchanged")


def _read_rows_without_output(output: OutputDirectory) -> list[Outcome]:
    path, entry = output.path / SUMMARY_NAME, output.journal.entries.get(SUMMARY_NAME)
    if entry and (digest := hash_file(path)) and entry.owns(digest):
        return [row for row in read_summary(path) if not row.output]
    return []
