"""Load-generating clients. They share the server's cores, so they use the minimal `http.client`."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from itertools import cycle, takewhile
from threading import Lock
from time import perf_counter, sleep

import httpx
import numpy as np

from tvseg.benchmarks.servers import TIMEOUT_SECONDS, Server

NO_RESPONSE = 0


@dataclass(frozen=True)
class PreparedRequest:
    path: str
    body: bytes | None = None
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class TimedResponse:
    status: int
    milliseconds: float


def build_upload(path: str, image: bytes) -> PreparedRequest:
    request = httpx.Request("POST", path, files={"image": image})
    return PreparedRequest(path, request.read(), {"Content-Type": request.headers["content-type"]})


def repeat_for(seconds: float, requests: list[PreparedRequest]) -> Iterator[PreparedRequest]:
    end = perf_counter() + seconds
    return takewhile(lambda _: perf_counter() < end, cycle(requests))


def send_all(
    server: Server, requests: Iterable[PreparedRequest], client_count: int, pause: float = 0
) -> list[TimedResponse]:
    """Send `requests` from concurrent clients, each of which sleeps `pause` seconds between two."""
    remaining, lock, responses = iter(requests), Lock(), []

    def get_next_request() -> PreparedRequest | None:
        with lock:
            return next(remaining, None)

    def run_client(_: int) -> None:
        with closing(HTTPConnection("127.0.0.1", server.port, TIMEOUT_SECONDS)) as connection:
            while request := get_next_request():
                responses.append(_send(connection, request))
                sleep(pause)

    with ThreadPoolExecutor(client_count) as pool:
        list(pool.map(run_client, range(client_count)))
    return responses


def compute_percentile(responses: list[TimedResponse], percent: int) -> float:
    return float(np.percentile([response.milliseconds for response in responses], percent))


def _send(connection: HTTPConnection, request: PreparedRequest) -> TimedResponse:
    start = perf_counter()
    try:
        connection.request(
            "POST" if request.body else "GET", request.path, request.body, request.headers
        )
        response = connection.getresponse()
        response.read()
        status = response.status
    except OSError, HTTPException:
        connection.close()
        status = NO_RESPONSE
    return TimedResponse(status, 1000 * (perf_counter() - start))
