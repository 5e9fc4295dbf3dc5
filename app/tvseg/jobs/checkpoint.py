"""The finished tiles of a streamed job, from which it resumes after it was killed."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryFile

from tvseg.core.files import hash_content
from tvseg.core.source_hash import hash_sources
from tvseg.core.tile_store import TileStore
from tvseg.errors import BadFile, Busy
from tvseg.imaging.raster import Source
from tvseg.imaging.readers.vrt import list_named_files
from tvseg.imaging.uploads import Uploads

LOCK_NAME, TILES_SUFFIX = "lock", ".tiles"


@contextmanager
def open_work_directory(output: Path) -> Iterator[Path]:
    """Yield a locked, hidden directory beside `output`. It remains if a rerun could use it."""
    from filelock import FileLock, Timeout

    output = output.resolve()
    directory = output.with_name(f".tvseg-{sha256(os.fsencode(output.name)).hexdigest()[:16]}.work")
    directory.mkdir(0o700, parents=True, exist_ok=True)
    lock, is_finished = FileLock(directory / LOCK_NAME), False
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise Busy(f"Another tvseg run is writing {output}. Wait for it to finish.") from None
    try:
        yield directory
        is_finished = True
    finally:
        lock.release()
        if is_finished or not any(directory.glob("*" + TILES_SUFFIX)):
            shutil.rmtree(directory, ignore_errors=True)


@contextmanager
def open_checkpoint(
    directory: Path | None, uploads: Uploads, config: object
) -> Iterator[TileStore]:
    """Yield the tiles that earlier runs finished with the same `uploads`, `config` and code.

    `config` is identified by its `repr`. Without a `directory`, the store is temporary.
    """
    if directory is None:
        with TemporaryFile() as temporary_file:
            yield TileStore(temporary_file)
        return
    versions = _list_versions(uploads)
    key = os.urandom(16) if None in versions else [hash_sources(), config, versions]
    path = directory / (sha256(repr(key).encode()).hexdigest() + TILES_SUFFIX)
    for other in set(directory.glob("*" + TILES_SUFFIX)) - {path}:
        other.unlink()
    path.touch()
    try:
        with path.open("r+b") as file:
            yield TileStore(file)
        if _list_versions(uploads) != versions:
            raise BadFile("An input file changed while it was being read. Run the job again.")
    except BadFile:
        path.unlink()
        raise


def _list_versions(uploads: Uploads) -> list[object]:
    """Return values that change when an input does. None stands for one that cannot be checked."""
    sources = [uploads.image, uploads.mask, *(source for _, source in uploads.extra_bands)]
    versions = (_get_version(source) for source in sources if source is not None)
    return [dict(uploads.sidecars), *versions]


def _get_version(source: Source) -> object:
    """Hashing a large file would delay the start. No copy or edit preserves its change time."""
    if isinstance(source, bytes):
        return hash_content(source)
    if not isinstance(source, Path) or not (paths := list_named_files(source)):
        return None
    return [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, paths)]
