"""A private temporary directory that does not outlive the server, even if that is killed."""

import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import gettempdir, mkdtemp

from filelock import FileLock

PREFIX, LOCK_NAME = "tvseg-images-", "lock"

CLEANER_SCRIPT = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], True)"
"""Its input ends when the server exits, for any reason."""


class CacheDirectory:
    """A child process deletes `path`, or else a later `delete_abandoned_directories` does."""

    def __init__(self) -> None:
        self.path = Path(mkdtemp(prefix=PREFIX))
        self._lock = FileLock(self.path / LOCK_NAME, thread_local=False)
        self._lock.acquire()
        self._cleaner = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", CLEANER_SCRIPT, self.path],
            stdin=subprocess.PIPE,
            start_new_session=True,  # Signals to the server's process group do not reach it.
        )

    def delete(self) -> None:
        self._lock.release()
        self._cleaner.communicate()
        shutil.rmtree(self.path, ignore_errors=True)


def delete_abandoned_directories() -> None:
    """Delete each `CacheDirectory` that holds images, and whose server no longer holds its lock."""
    with suppress(OSError):  # No temporary directory is writable.
        # A new directory has no subdirectory until it is locked.
        for path in {each.parent for each in Path(gettempdir()).glob(f"{PREFIX}*/*/")}:
            if not path.is_symlink():
                with suppress(OSError), FileLock(path / LOCK_NAME, blocking=False):
                    shutil.rmtree(path)
