"""The temporary directory, which holds large uploads and responses."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile, gettempdir

from tvseg.errors import StorageUnavailable

MAX_IN_MEMORY_BYTES = 2**20
"""A larger upload or response is kept in a temporary file."""


@contextmanager
def translate_storage_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageUnavailable(
            f"The server cannot write to its temporary directory (TMPDIR): {error.strerror}."
        ) from error


def check_storage() -> None:
    """Raise StorageUnavailable unless a file of `MAX_IN_MEMORY_BYTES` can be written."""
    with translate_storage_errors(), TemporaryFile(buffering=0) as file:
        free_bytes = shutil.disk_usage(gettempdir()).free
        file.seek(MAX_IN_MEMORY_BYTES)
        file.write(b"\0")
    if free_bytes < MAX_IN_MEMORY_BYTES:
        raise StorageUnavailable(
            f"The server's temporary directory (TMPDIR) is full: {free_bytes} bytes are free."
        )
