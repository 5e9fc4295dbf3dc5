"""One JSON log line for each request."""

import json
import logging
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from secrets import token_hex
from time import perf_counter

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tvseg.api.metrics import Metrics

REQUEST_ID_PATTERN = re.compile(r"[A-Za-z0-9._-]{1,64}")

logger = logging.getLogger("tvseg.requests")


def log_event(fields: Mapping[str, object]) -> None:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    logger.info(json.dumps({"time": time, **fields}))


class ObservabilityMiddleware:
    """Assigns each request an id, and records it in the log and the metrics when it ends."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start, status = perf_counter(), 500
        client_id = Headers(scope=scope).get("x-request-id", "")
        request_id = client_id if REQUEST_ID_PATTERN.fullmatch(client_id) else token_hex(8)
        scope.setdefault("state", {})["id"] = request_id

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode())]
            await send(message)

        try:
            await self.app(scope, receive, send_with_id)
        finally:
            self._record_request(scope, status, perf_counter() - start)

    def _record_request(self, scope: Scope, status: int, seconds: float) -> None:
        state = scope["state"]
        stages = state.get("stages", {})
        # The label is the route, because the set of paths that clients may send is unbounded.
        route = getattr(scope.get("route"), "path", "other")
        self.metrics.record_request(route, status, seconds, stages)
        fields = {
            "id": state["id"],
            "method": scope["method"],
            "path": scope["path"],
            "status": status,
            "ms": round(1000 * seconds, 3),
            "stages": stages,
        }
        log_event(fields | ({"models": state["models"]} if state.get("models") else {}))
