"""gzip for large text responses."""

import re

from starlette.datastructures import Headers
from starlette.middleware.gzip import GZipMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from tvseg.api.responses import BINARY_TYPE
from tvseg.export.registry import FORMATS, IMAGE_FORMATS

MIN_COMPRESSED_BYTES = 4096
COMPRESSION_LEVEL = 1
TEXT_TYPE_PATTERN = re.compile(r"text/.*|.*[/+](json|xml)")
GZIP_REJECTED_PATTERN = re.compile(r"gzip\s*;\s*q=0(\.0*)?\s*(,|$)", re.IGNORECASE)


class CompressionMiddleware(GZipMiddleware):
    """Starlette's middleware, restricted to text. It also honours `gzip;q=0`."""

    def __init__(self, app: ASGIApp) -> None:
        types = {entry.media_type for entry in FORMATS.values()}
        types |= {entry.media_type for entry in IMAGE_FORMATS.values()}
        excluded = BINARY_TYPE, *(name for name in types if not TEXT_TYPE_PATTERN.fullmatch(name))
        super().__init__(
            app, MIN_COMPRESSED_BYTES, COMPRESSION_LEVEL, exclude_content_types=excluded
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        accepted = Headers(raw=scope.get("headers", [])).get("accept-encoding", "")
        handler = self.app if GZIP_REJECTED_PATTERN.search(accepted) else super().__call__
        await handler(scope, receive, send)
