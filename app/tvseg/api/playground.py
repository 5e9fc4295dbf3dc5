"""Serves the playground's static files."""

import mimetypes
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

STATIC_DIRECTORY = Path(__file__).parent / "static"
MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
"""These override the Windows registry, which can give types that browsers reject."""


class RevalidatedFiles(StaticFiles):
    """Files that browsers revalidate, so that an upgrade never mixes old and new modules."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response


def add_playground_routes(app: FastAPI) -> None:
    for suffix, media_type in MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    files = RevalidatedFiles(directory=STATIC_DIRECTORY)

    @app.get("/", include_in_schema=False)
    async def get_playground(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)

    app.mount("/static", files)
