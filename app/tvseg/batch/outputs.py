"""Writing outputs without replacing content that tvseg did not write."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryFile

from platformdirs import user_state_path

from tvseg.batch.journal import Journal, JournalEntry, hash_file
from tvseg.batch.naming import JOURNAL_NAME, LOCK_NAME
from tvseg.core.files import hash_content, write_content
from tvseg.errors import BadFile, BadOption, Busy


@dataclass(frozen=True)
class OutputDirectory:
    """A locked directory whose journal records every file written to it."""

    path: Path
    journal: Journal
    overwrite: bool

    def write(self, entry: JournalEntry, content: bytes | Path) -> bool:
        """Write `content` to `entry.output` and record it. Return False if no write was needed."""
        path = self.path / entry.output
        if path.exists() and not path.is_file():
            raise BadFile(f"{path} is not a regular file. Move it, or choose another -o.")
        entry = replace(entry, sha256=hash_content(content))
        previous = self.journal.entries.get(entry.output, JournalEntry(entry.output))
        digest = hash_file(path)
        # A correction of the same result still applies.
        is_corrected = digest and previous.key and previous.sha256 == entry.sha256
        if digest == entry.sha256 or (is_corrected and not self.overwrite):
            self.journal.record(entry)
            return False
        if not self.overwrite and (path.is_symlink() or (digest and not previous.owns(digest))):
            raise _make_conflict_error(path)
        # If the process is killed during the write, both versions of the file are tvseg's own.
        self.journal.record(replace(entry, key=None, previous_sha256=digest))
        if path.is_symlink():
            path.unlink()
        write_content(path, content)
        self.journal.record(entry)
        return True


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and lock it. The lock ends with the process, even if it is killed."""
    from filelock import FileLock, Timeout  # Slow to import, and single-file runs do not need it.

    check_writable(directory)
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / LOCK_NAME)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise Busy(
            f"{directory} is locked: another tvseg run is writing to it. "
            "Wait for that run to finish, or choose another -o."
        ) from None
    try:
        yield
    finally:
        lock.release()


def check_writable(directory: Path) -> None:
    """Raise `BadOption` unless files can be created in `directory`, which need not exist yet."""
    directory = directory.absolute()
    existing = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    try:
        TemporaryFile(dir=existing).close()
    except OSError as error:
        raise BadOption(f"Cannot write to {existing}: {error.strerror}.") from None


def check_output_file(path: Path, input_paths: Iterable[Path]) -> None:
    """Raise `BadOption` if `path` is one of `input_paths` or cannot be written."""
    if path.is_file() and any(other.exists() and path.samefile(other) for other in input_paths):
        raise BadOption(f"{path} is an input. Choose another file with -o.")
    if path.is_file() or not path.exists():
        check_writable(path.resolve().parent)


def write_output_file(path: Path, content: bytes | Path, overwrite: bool) -> None:
    """Write a file outside a directory run, and record it in the user's state directory."""
    old_digest, new_digest = hash_file(path), hash_content(content)
    if old_digest != new_digest:
        if not overwrite:
            check_replaceable(path)
        write_content(path, content)
    if path.is_file():
        with suppress(OSError):  # Without the record, replacing the file needs --overwrite.
            if old_digest:
                _get_record_path(path, old_digest).unlink(missing_ok=True)
            record_path = _get_record_path(path, new_digest)
            record_path.parent.mkdir(parents=True, exist_ok=True)
            record_path.touch()


def check_replaceable(path: Path) -> None:
    """Raise `BadFile` if `path` has content that neither a record nor a journal names."""
    digest = hash_file(path)
    if digest is None or os.path.exists(_get_record_path(path, digest)):
        return
    resolved = path.resolve()
    for directory in resolved.parents:
        if (directory / JOURNAL_NAME).is_file():
            entry = Journal(directory).entries.get(resolved.relative_to(directory).as_posix())
            if entry and entry.owns(digest):
                return
    raise _make_conflict_error(path)


def _get_record_path(path: Path, digest: str) -> Path:
    """Return the empty file whose existence means that tvseg wrote `digest` to `path`."""
    name = sha256(os.fsencode(path.resolve()) + digest.encode()).hexdigest()
    return user_state_path("tvseg", appauthor=False) / "outputs" / name


def _make_conflict_error(path: Path) -> BadFile:
    return BadFile(
        f"{path} was not replaced: tvseg has no record of writing its current content. "
        "Move it, choose another -o, or pass --overwrite."
    )
