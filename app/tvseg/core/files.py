"""Atomic file writes, and the hashes that identify their content."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from hashlib import file_digest, sha256
from pathlib import Path


def write_atomically(path: Path, chunks: Iterable[bytes]) -> None:
    """Write `chunks` to `path`, so that readers see either the old content or all of the new.

    Creates missing directories and follows a symbolic link. A replaced file keeps its mode, and
    its owner where the process may set it. A device or a pipe is written in place.
    """
    if path.exists() and not path.is_file():
        with path.open("wb") as file:
            file.writelines(chunks)
        return
    if path.is_symlink():
        path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    # Independent of `path.name`, which may already have the maximum length.
    temporary_path = path.with_name(f".tvseg-{os.urandom(8).hex()}.part")
    try:
        with temporary_path.open("xb") as file:
            if path.exists():
                _copy_permissions(path, temporary_path)
            file.writelines(chunks)
        temporary_path.replace(path)
    except BaseException:
        with suppress(OSError):
            temporary_path.unlink()
        raise


def write_content(path: Path, content: bytes | Path) -> None:
    """Like `write_atomically`. A `Path` is moved, and must be on the file system of `path`."""
    if isinstance(content, bytes):
        write_atomically(path, [content])
    elif path.exists() and not path.is_file():
        with content.open("rb") as source, path.open("wb") as target:
            shutil.copyfileobj(source, target)
    else:
        if path.exists():
            _copy_permissions(path, content)
        content.replace(path.resolve())


def hash_content(content: bytes | Path) -> str:
    """Return the SHA-256 of some bytes, or of those in a file."""
    if not isinstance(content, Path):  # A large upload is a memory map.
        return sha256(content).hexdigest()
    with content.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _copy_permissions(source: Path, target: Path) -> None:
    if os.name == "posix":
        status = source.stat()
        with suppress(OSError):  # Any member may set the group; only root may set the owner.
            os.chown(target, -1, status.st_gid)
            os.chown(target, status.st_uid, -1)
    with suppress(PermissionError):  # FAT and some network file systems have no modes.
        shutil.copymode(source, target)
