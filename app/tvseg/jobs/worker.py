"""A worker process, and both ends of its protocol: one pickled call in, one pickled outcome out."""

import faulthandler
import multiprocessing
import os
import pickle
import re
import signal
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from socket import socket
from threading import Thread
from typing import Any

import psutil

from tvseg.errors import TvsegError
from tvseg.jobs.memory_limit import MB, get_anonymous_bytes

COPY_ON_WRITE_BYTES = 20 * MB
"""The inherited pages that a forked worker copies. They do not change its resident size."""

DISCONNECTION_ERRORS = (EOFError, ConnectionError, pickle.UnpicklingError)
ALLOCATION_FAILURE_PATTERN = re.compile("bad_alloc|Failed to allocate")
"""ONNX Runtime and OpenCV report an allocation failure with their general exception types."""

type Outcome = tuple[Any, Exception | None]
"""The return value of a call, or its exception."""


class Channel:
    """Pickled messages on a socket. Large byte strings are sent and received without a copy."""

    def __init__(self, connection: socket) -> None:
        self.connection = connection
        self._stream = connection.makefile("rwb")

    def send(self, message: object) -> None:
        pickle.dump(message, self._stream, protocol=5)
        self._stream.flush()

    def receive(self) -> Any:
        return pickle.load(self._stream)

    def poll(self, timeout: float) -> bool:
        """Return whether a message arrives, or the peer disconnects, within `timeout` seconds."""
        return bool(wait([self.connection], timeout))

    def close(self) -> None:
        with self.connection, suppress(ConnectionError):
            self._stream.close()


class Worker:
    """The parent's handle on a worker process."""

    def __init__(self, connection: socket) -> None:
        """Wait until the worker on `connection` is ready. Raise its warm-up error, if any."""
        self.channel = Channel(connection)
        try:
            process_id, self._shared_bytes, error = self.channel.receive()
            if error:
                raise error
            self.process = psutil.Process(process_id)
        except BaseException:
            self.channel.close()
            raise
        self.used_bytes = 0
        self.measure_memory()

    def measure_memory(self) -> None:
        """Set `used_bytes` to the memory that terminating this worker would free."""
        self.used_bytes = max(0, get_anonymous_bytes(self.process) - self._shared_bytes)

    def terminate(self) -> None:
        """Kill the process, and return once its memory is freed."""
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        with suppress(ConnectionError):
            while self.channel.connection.recv(2**16):
                pass
        self.channel.close()


def serve_calls(connection: socket, warm_up_error: Exception | None, is_forked: bool) -> None:
    """The main loop of a worker process. It ends when the parent closes `connection` or exits."""
    Thread(target=_exit_with_parent, daemon=True).start()
    faulthandler.enable(2)  # A crash in native code logs its Python traceback to standard error.
    with suppress(OSError):  # Linux's OOM killer must choose a worker, never the parent.
        Path("/proc/self/oom_score_adj").write_text("1000")
    shared_bytes = get_anonymous_bytes(psutil.Process()) - COPY_ON_WRITE_BYTES if is_forked else 0
    channel = Channel(connection)
    with suppress(*DISCONNECTION_ERRORS):
        channel.send((os.getpid(), shared_bytes, warm_up_error))
        while True:
            channel.send(capture_outcome(channel.receive()))


def capture_outcome(function: Callable[[], Any]) -> Outcome:
    """Call `function`. A returned exception is picklable and references none of its arrays."""
    try:
        return function(), None
    except (TvsegError, MemoryError, OSError) as error:
        return None, pickle.loads(pickle.dumps(error))
    except Exception as error:
        if ALLOCATION_FAILURE_PATTERN.search(str(error)):
            return None, MemoryError(str(error))
        portable_error = RuntimeError(repr(error))
        portable_error.add_note(traceback.format_exc())
        return None, portable_error


def ignore_termination_signals() -> None:
    """Terminals and service managers signal the whole group, but the parent drains its jobs."""
    for number in signal.Signals:
        if number.name in ("SIGINT", "SIGTERM", "SIGHUP"):
            signal.signal(number, signal.SIG_IGN)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
