"""The deadline of a request, which its client's disconnection also ends."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from time import monotonic
from typing import Any

from starlette.requests import ClientDisconnect, Request

from tvseg.errors import Busy
from tvseg.settings import get_settings


class RequestDeadline:
    def __init__(self, timeout: float, disconnected: asyncio.Future[Any]) -> None:
        self.timeout = timeout
        self.disconnected = disconnected
        self._deadline = monotonic() + timeout

    async def wait_for(self, future: asyncio.Future[Any], timeout: float = inf) -> bool:
        """Wait up to `timeout` seconds for `future`, and return whether it is done.

        Raise ClientDisconnect or Busy if the client disconnects or the deadline passes first.
        """
        if not future.done():
            remaining = self._deadline - monotonic()
            await asyncio.wait(
                [future, self.disconnected],
                timeout=min(remaining, timeout),
                return_when=asyncio.FIRST_COMPLETED,
            )
            if self.disconnected.done():
                raise ClientDisconnect
            if not future.done() and remaining <= timeout:
                raise Busy(
                    f"The deadline of {self.timeout:g} s passed (TVSEG_DEADLINE_SECONDS). Retry "
                    "later, or pass max_side to work at a reduced size."
                )
        return future.done()


@contextmanager
def monitor_request(request: Request) -> Iterator[RequestDeadline]:
    """Start the deadline of `request`, whose body must have been read."""

    async def wait_for_disconnect() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    disconnected = asyncio.create_task(wait_for_disconnect())
    try:
        yield RequestDeadline(get_settings().deadline_seconds, disconnected)
    finally:
        disconnected.cancel()
