"""Servers on loopback, each in a process of its own, for benchmarks and tests."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from tvseg.core.kernel_cache import CACHE_VARIABLE
from tvseg.jobs.warmup import needs_compilation

COMMAND = (sys.executable, "-m", "tvseg")
TVSEG = (*COMMAND, "serve")
PLAIN = (sys.executable, "-m", "uvicorn", "tvseg.benchmarks.plain_service:app", "--no-access-log")
TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class Server:
    port: int
    process: subprocess.Popen[bytes]
    log: Path

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def client(self) -> httpx.Client:
        return httpx.Client(base_url=self.url, timeout=TIMEOUT_SECONDS, trust_env=False)


@contextmanager
def run_server(
    command: Sequence[str] = TVSEG, env: Mapping[str, str] | None = None
) -> Iterator[Server]:
    """Yield a ready server. It inherits this process's CPU affinity and environment, plus `env`.

    tvseg's kernels are compiled first, unless `env` names another cache.
    """
    if command == TVSEG and CACHE_VARIABLE not in (env or {}) and needs_compilation():
        subprocess.run([sys.executable, "-m", "tvseg.jobs.warmup"], check=True)
    port = find_free_port()
    with TemporaryDirectory() as directory, (log := Path(directory, "log")).open("wb") as output:
        process = subprocess.Popen(
            [*command, "--port", str(port)],
            env={**os.environ, **(env or {})},
            stdout=output,
            stderr=output,
        )
        try:
            server = Server(port, process, log)
            wait_until_ready(server)
            yield server
        finally:
            process.terminate()  # Unlike kill, this ends uvicorn's worker processes too.
            process.wait()


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until_ready(server: Server) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with server.client() as client:
        while server.process.poll() is None and time.monotonic() < deadline:
            try:
                client.get("/health").raise_for_status()
                return
            except httpx.HTTPError:
                time.sleep(0.05)
    raise RuntimeError(f"The server did not start:\n{server.log.read_text()}")
