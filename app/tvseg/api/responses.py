"""The HTTP response for a job's result."""

import asyncio
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import PureWindowsPath
from tempfile import TemporaryFile
from typing import IO
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from tvseg.api.storage import MAX_IN_MEMORY_BYTES, translate_storage_errors
from tvseg.jobs.spec import JobResult
from tvseg.settings import get_settings

BINARY_TYPE = "application/octet-stream"
STAGES = ("decode", "smooth", "segment", "encode")
INLINE_TYPES = ("image/png", "image/jpeg", "image/svg+xml", "application/json")
MAX_FILE_STEM_LENGTH = 100
PRINTABLE_ASCII = "".join(map(chr, range(32, 127)))

RESULT_HEADERS = {
    "X-Region-Count": ("integer", "The number of regions, if the result has regions."),
    "Server-Timing": ("string", "The milliseconds taken to decode, smooth, segment and encode."),
    "X-Models": ("string", "`NAME=SHA256` of each model used, separated by commas."),
    "X-Warning": ("string", "An option that could not be met, and why."),
    "X-Image-Id": ("string", "From /select: the `image_id` that may replace the upload."),
    "X-Request-Id": ("string", "The id of the request's line in the log."),
    "Content-Disposition": ("string", "A file name for the result."),
}
"""The type and description of each header, for OpenAPI and CORS."""


class TemporaryFileResponse(StreamingResponse):
    """Streams a file, and closes it even if the client disconnects or stops reading."""

    def __init__(self, file: IO[bytes], headers: dict[str, str], media_type: str) -> None:
        chunks = iter(partial(file.read, MAX_IN_MEMORY_BYTES), b"")
        super().__init__(chunks, 200, headers, media_type)
        self.file = file

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_timeout(message: Message) -> None:
            await asyncio.wait_for(send(message), get_settings().deadline_seconds)

        with self.file, suppress(TimeoutError):
            await super().__call__(scope, receive, send_with_timeout)


async def create_result_response(request: Request, result: JobResult, input_name: str) -> Response:
    content, headers = result.output.content, _format_headers(result, input_name)
    media_type = result.output.media_type
    if request.headers.get("accept") == BINARY_TYPE:
        media_type = BINARY_TYPE
    if len(content) <= MAX_IN_MEMORY_BYTES:
        return Response(content, 200, headers, media_type)
    # The job's memory is about to be released to the next job, however slowly its client reads.
    file = await asyncio.to_thread(_write_temporary_file, content)
    return TemporaryFileResponse(file, headers | {"Content-Length": str(len(content))}, media_type)


def get_report_header(key: str) -> str:
    return f"X-Image-{key.title()}"


def _write_temporary_file(content: bytes) -> IO[bytes]:
    with translate_storage_errors(), ExitStack() as on_error:
        file = on_error.enter_context(TemporaryFile())
        file.write(content)
        file.seek(0)
        on_error.pop_all()
    return file


def _format_headers(result: JobResult, input_name: str) -> dict[str, str]:
    output, timings = result.output, dict.fromkeys(STAGES, 0.0) | result.milliseconds
    disposition = "inline" if output.media_type in INLINE_TYPES else "attachment"
    stem = PureWindowsPath(input_name).stem[:MAX_FILE_STEM_LENGTH] or "image"
    # The infix prevents a download from replacing its own source file.
    file_name = f"{quote(stem, safe='', errors='replace')}-tvseg{output.suffix}"
    headers = {
        "Server-Timing": ", ".join(f"{stage};dur={value}" for stage, value in timings.items()),
        "Content-Disposition": f"{disposition}; filename*=UTF-8''{file_name}",
        "X-Content-Type-Options": "nosniff",
    }
    if output.regions is not None:
        headers["X-Region-Count"] = str(output.regions)
    if result.models:
        headers["X-Models"] = ", ".join(map("=".join, result.models.items()))
    if output.warnings:
        headers["X-Warning"] = " ".join(output.warnings)
    headers |= {get_report_header(key): value for key, value in output.report.items()}
    return {name: quote(value.strip(), safe=PRINTABLE_ASCII) for name, value in headers.items()}
