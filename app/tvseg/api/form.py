"""The options and uploads of a request, from its query and its multipart or raw body."""

import asyncio
import mmap
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass
from pickle import PickleBuffer
from tempfile import SpooledTemporaryFile
from typing import Any, cast

from python_multipart.multipart import parse_options_header
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from tvseg.api.storage import MAX_IN_MEMORY_BYTES, translate_storage_errors
from tvseg.errors import BadFile, BadOption, TooLarge
from tvseg.jobs.inputs import REPEATABLE_OPTION, UPLOADS, InputFiles
from tvseg.jobs.memory_limit import MB
from tvseg.settings import get_settings

MAX_FILE_COUNT = 256
MAX_FIELD_COUNT = 128
MAX_FIELD_BYTES = 8192
RAW_BODY_UPLOAD = "image"

type Field = tuple[str, str | UploadFile]


@dataclass(frozen=True)
class Upload:
    file_name: str
    content: bytes


@dataclass(frozen=True)
class Form:
    options: dict[str, Any]
    uploads: dict[str, list[Upload]]
    upload_bytes: int

    def to_input_files(self, primary_input: str) -> InputFiles:
        contents = {name: [file.content for file in files] for name, files in self.uploads.items()}
        name = self.uploads[primary_input][0].file_name or primary_input
        bands = enumerate(self.uploads.get("extra_bands", ()), 2)
        band_file_names = [file.file_name or f"file{number}" for number, file in bands]
        return InputFiles(contents, name, band_file_names=band_file_names)


class FormParser(MultiPartParser):
    """Treats an upload as a file even without a file name, which generated clients omit."""

    def on_headers_finished(self) -> None:
        part = self._current_part
        _, parameters = parse_options_header(part.content_disposition)
        name = parameters.get(b"name", b"").decode("latin-1")
        if part.content_disposition and name in UPLOADS and b"filename" not in parameters:
            part.content_disposition += b'; filename=""'
        super().on_headers_finished()


async def receive_form(request: Request, stack: AsyncExitStack) -> Form:
    """Read the body of `request`. Its temporary files are deleted when `stack` closes."""
    _check_body_size(int(request.headers.get("content-length", 0)))
    is_multipart = request.headers.get("content-type", "").lower().startswith("multipart/")
    receive_fields = _receive_multipart_body if is_multipart else _receive_raw_body
    with translate_storage_errors():
        async with limit_upload_time():
            fields = await receive_fields(request, stack)
        return _parse_form([*request.query_params.multi_items(), *fields], stack)


async def receive_bytes(chunks: AsyncIterable[bytes], stack: AsyncExitStack) -> bytes:
    """Return `chunks` as one buffer, which is on disk if large and valid until `stack` closes."""
    with translate_storage_errors():
        upload = await _spool_chunks(chunks, stack)
        is_large = (upload.size or 0) > MAX_IN_MEMORY_BYTES
        return _map_file(upload, stack) if is_large else _read_file(upload)


@asynccontextmanager
async def limit_upload_time() -> AsyncIterator[None]:
    timeout = get_settings().deadline_seconds
    try:
        async with asyncio.timeout(timeout):
            yield
    except TimeoutError:
        detail = f"The upload took longer than {timeout:g} s (TVSEG_DEADLINE_SECONDS)."
        raise HTTPException(408, detail) from None


async def _receive_multipart_body(request: Request, stack: AsyncExitStack) -> list[Field]:
    async def stream_body() -> AsyncGenerator[bytes]:
        async for chunk, received_bytes in _count_bytes(request.stream()):
            if received_bytes > MAX_IN_MEMORY_BYTES:  # The parser's own limit is for each file.
                parser.spool_max_size = 1
            yield chunk

    async with aclosing(stream_body()) as stream:
        parser = FormParser(
            request.headers,
            stream,
            max_files=MAX_FILE_COUNT,
            max_fields=MAX_FIELD_COUNT,
            max_part_size=MAX_FIELD_BYTES,
        )
        try:
            fields = await parser.parse()
        except MultiPartException as error:
            raise BadFile(
                f"The form cannot be parsed: {error.message} Send files as in: "
                "curl -F image=@photo.jpg"
            ) from None
    stack.push_async_callback(fields.close)
    return fields.multi_items()


async def _receive_raw_body(request: Request, stack: AsyncExitStack) -> list[Field]:
    return [(RAW_BODY_UPLOAD, await _spool_chunks(request.stream(), stack))]


async def _spool_chunks(chunks: AsyncIterable[bytes], stack: AsyncExitStack) -> UploadFile:
    upload = UploadFile(SpooledTemporaryFile(MAX_IN_MEMORY_BYTES), size=0)  # type: ignore[arg-type]  # noqa: SIM115
    stack.push_async_callback(upload.close)
    async for chunk, _ in _count_bytes(chunks):
        await upload.write(chunk)
    return upload


async def _count_bytes(chunks: AsyncIterable[bytes]) -> AsyncGenerator[tuple[bytes, int]]:
    """Yield each chunk with the size received so far, which is checked against the limit."""
    received_bytes = 0
    async for chunk in chunks:
        received_bytes += len(chunk)
        _check_body_size(received_bytes)
        yield chunk, received_bytes


def _check_body_size(size: int) -> None:
    limit = get_settings().max_upload_mb
    if size > limit * MB:
        raise TooLarge(
            f"The body has at least {size / MB:.1f} MB, and the limit is {limit:g} MB. "
            "Send a smaller file, or raise TVSEG_MAX_UPLOAD_MB."
        )


def _parse_form(fields: list[Field], stack: AsyncExitStack) -> Form:
    """Separate options, from the query or from form fields, and uploads."""
    upload_bytes = sum(value.size or 0 for _, value in fields if isinstance(value, UploadFile))
    options: dict[str, Any] = {}
    uploads = defaultdict(list)
    for name, value in fields:
        if name in UPLOADS and _is_text(value):
            raise BadOption(
                f"{name!r} was sent as text. Send it as a file: curl -F {name}=@FILE (note the @)."
            )
        if isinstance(value, UploadFile):
            if value.size or value.filename:  # Browsers send a blank for an empty file input.
                is_mapped = value.size and upload_bytes > MAX_IN_MEMORY_BYTES
                content = _map_file(value, stack) if is_mapped else _read_file(value)
                uploads[name].append(Upload(value.filename or "", content))
        elif name == REPEATABLE_OPTION:
            options.setdefault(name, []).append(value)
        elif options.setdefault(name, value) != value:
            raise BadOption(f"Option {name!r} was sent twice, with different values. Send it once.")
    return Form(options, dict(uploads), upload_bytes)


def _is_text(value: str | UploadFile) -> bool:
    """Return whether `value` is a line of text, such as a path, and not the content of a file."""
    if isinstance(value, str):
        return True
    if value.filename or not 0 < (value.size or 0) <= MAX_FIELD_BYTES:
        return False
    value.file.seek(0)
    return value.file.read().decode(errors="surrogateescape").isprintable()


def _read_file(upload: UploadFile) -> bytes:
    with upload.file as file:
        file.seek(0)
        return file.read()


def _map_file(upload: UploadFile, stack: AsyncExitStack) -> bytes:
    """Return a view of the temporary file that a worker unpickles as bytes."""
    descriptor = upload.file.fileno()
    upload.file.flush()
    view = PickleBuffer(stack.enter_context(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)))
    stack.callback(view.release)
    upload.file.close()  # The mapping has its own descriptor.
    return cast(bytes, view)
