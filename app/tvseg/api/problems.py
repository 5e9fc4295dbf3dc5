"""Errors as HTTP responses, in the format of RFC 9457."""

import logging
from collections.abc import Mapping
from http import HTTPStatus

from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tvseg.errors import Busy, TvsegError

PROBLEM_TYPE = "application/problem+json"
STATUS_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    500: {"Connection": "close"},
    503: {"Retry-After": "1"},
}
CLIENT_CLOSED_REQUEST = 499  # As in nginx's log. No client receives it.

logger = logging.getLogger("uvicorn.error")


class Problem(BaseModel):
    """An error, as in RFC 9457."""

    title: str
    status: int
    detail: str = Field(description="The cause, and how to correct it.")


class InternalErrorMiddleware:
    """Logs an unexpected exception and responds with 500.

    Starlette's own handler runs outside all middleware, so its response would lack their headers.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_started = False

        async def send_and_track(message: Message) -> None:
            nonlocal has_started
            has_started = True
            await send(message)

        try:
            await self.app(scope, receive, send_and_track)
        except Exception:
            if has_started or scope["type"] != "http":
                raise
            request_id = scope["state"]["id"]
            logger.exception("Request %s failed.", request_id)
            detail = f"This is a bug in tvseg. Its log has the cause, under the id {request_id}."
            await create_problem_response(500, "Internal error", detail)(scope, receive, send)


def create_problem_response(
    status: int, title: str, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    body = Problem(title=title, status=status, detail=detail).model_dump()
    return JSONResponse(body, status, headers or STATUS_HEADERS.get(status), PROBLEM_TYPE)


async def _handle_tvseg_error(_: Request, error: TvsegError) -> Response:
    return create_problem_response(error.status, error.title, str(error))


async def _handle_http_error(request: Request, error: HTTPException) -> Response:
    title = HTTPStatus(error.status_code).phrase
    detail = error.detail
    if detail == title:
        detail = f"There is no {request.method} {request.url.path}. /docs lists the routes."
    return create_problem_response(error.status_code, title, detail, error.headers)


async def _handle_memory_error(request: Request, _: MemoryError) -> Response:
    error = Busy("A memory allocation failed. Retry later, or pass max_side.")
    return await _handle_tvseg_error(request, error)


async def _handle_disconnect(_: Request, __: ClientDisconnect) -> Response:
    return Response(status_code=CLIENT_CLOSED_REQUEST)


EXCEPTION_HANDLERS = {
    TvsegError: _handle_tvseg_error,
    HTTPException: _handle_http_error,
    MemoryError: _handle_memory_error,
    ClientDisconnect: _handle_disconnect,
}
