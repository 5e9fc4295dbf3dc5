"""Resuming from a journal of format version 1, which has no hashes of the outputs.

Its keys hash the `repr` of the job and every model manifest. `journal_v1.json` holds the class
names, defaults and manifests of that release, from which the keys are reconstructed.
"""

import csv
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from tvseg.batch.combine import combine_coco
from tvseg.batch.journal import Journal, JournalEntry
from tvseg.batch.naming import COCO_NAME, SUMMARY_NAME
from tvseg.batch.summary import encode_csv, escape_formula, read_summary
from tvseg.core.models import SHIPPED_DIRECTORY
from tvseg.errors import BadFile
from tvseg.settings import get_settings

SUMMARY_COLUMNS = ("input", "output", "status", "regions", "milliseconds", "error")


def migrate_journal(journal: Journal) -> None:
    """Add the input names from the summary, and entries for it and the COCO file if unmodified."""
    directory, entries = journal.path.parent, journal.entries

    def add_if_unmodified(name: str, expected: bytes) -> None:
        if (directory / name).read_bytes() == expected:
            entries[name] = JournalEntry(name, sha256(expected).hexdigest())

    with suppress(OSError, ValueError, KeyError, BadFile, csv.Error):
        rows = []
        for row in read_summary(directory / SUMMARY_NAME):
            if row.output:
                entry = entries[row.output] = replace(entries[row.output], input=row.input)
                # The journal differs from an unmodified summary after an interrupted rerun only.
                row = row.from_entry(entry, "done" if row.status == "done" else "unchanged")
            rows.append(row)
        cells = ([escape_formula(getattr(row, name)) for name in SUMMARY_COLUMNS] for row in rows)
        add_if_unmodified(SUMMARY_NAME, encode_csv([SUMMARY_COLUMNS, *cells]))
        if (directory / COCO_NAME).exists():
            add_if_unmodified(COCO_NAME, combine_coco(directory, [r for r in rows if r.output]))


class Version1Keys:
    """The keys that version 1 gave to `operation` with the explicit, validated `options`."""

    def __init__(self, operation: str, options: Mapping[str, Any]) -> None:
        release = json.loads(Path(__file__).with_name("journal_v1.json").read_bytes())
        self.config_hashes = []
        with suppress(KeyError):  # The release did not have this operation, choice or option.
            job = _format_job(release, operation, options)
            for manifests in _list_manifests(release["manifests"]):
                config = f"('0.1.0', {job}, {manifests!a})"
                self.config_hashes.append(sha256(config.encode()).hexdigest())

    def compute_keys(self, input_name: str, stem: str, hashes: dict[str, str]) -> Iterator[str]:
        """Yield the candidate keys of one image. `hashes` has the SHA-256 of each upload."""
        for config_hash in self.config_hashes:
            yield sha256(ascii((config_hash, input_name, stem, hashes)).encode()).hexdigest()


def _format_job(release: Any, operation: str, options: Mapping[str, Any]) -> str:
    unused = set(options)

    def format_params(class_name: str) -> str:
        defaults = release["params"][class_name]
        unused.difference_update(defaults)
        arguments = (f"{name}={options.get(name, value)!a}" for name, value in defaults.items())
        return f"{class_name}({', '.join(arguments)})"

    def format_choice(option: str, default: str) -> str:
        unused.discard(option)
        name = options.get(option, default)
        params = format_params(release["choices"][option].get(name, "Params"))
        return f"{option}=Choice(name={name!a}, params={params})"

    if operation == "segment":
        smoother = release["default_smoothers"][options.get("method", "merge")]
        fields = [format_choice("method", "merge"), format_choice("format", "png")]
    elif operation == "smooth":
        smoother = "cae"
        fields = [format_choice("format", "png"), f"format_given={'format' in options}"]
    else:
        smoother, fields = "tv", [f"canny={format_params('EdgeParams')}"]
    fields = [f"read={format_params('ReadParams')}", format_choice("smoother", smoother), *fields]
    if unused:
        raise KeyError(unused)
    return f"{operation.title()}Job({', '.join(fields)})"


def _list_manifests(released: dict[str, str]) -> Iterator[list[bytes]]:
    """Yield the manifests as they were without, and then with, a `deep` model in the checkout."""
    model_directory = get_settings().model_dir
    paths = sorted(model_directory.glob("*.manifest.json")) if model_directory else []
    own = [path.read_bytes() for path in paths]
    shipped = {name: text.encode() for name, text in released.items()}
    yield own + [shipped[name] for name in sorted(shipped)]
    if (deep := SHIPPED_DIRECTORY / "deep.manifest.json").is_file():
        shipped[deep.name] = deep.read_bytes()
        yield own + [shipped[name] for name in sorted(shipped)]
