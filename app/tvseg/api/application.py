"""The FastAPI application."""

import asyncio
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline

from tvseg.api import routes
from tvseg.api.admission import Admission
from tvseg.api.compression import CompressionMiddleware
from tvseg.api.image_cache import ImageCache
from tvseg.api.job_service import JobService
from tvseg.api.label_studio.routes import add_label_studio_routes
from tvseg.api.metrics import Metrics
from tvseg.api.model_monitor import ModelMonitor
from tvseg.api.observability import ObservabilityMiddleware
from tvseg.api.openapi import build_openapi_document
from tvseg.api.playground import add_playground_routes
from tvseg.api.problems import EXCEPTION_HANDLERS, InternalErrorMiddleware
from tvseg.api.responses import RESULT_HEADERS, get_report_header
from tvseg.imaging.uploads import REPORT_KEYS
from tvseg.jobs.runner import JobRunner
from tvseg.settings import get_settings

DESCRIPTION = """Smooth and segment any image on a CPU, with no training labels.

Upload files as a multipart form, or one image as the request body, and put options in the query.
An option that the chosen method does not take is rejected, so leave the others empty."""


def create_app(admission: Admission, runner: JobRunner, cache_bytes: float = 0) -> FastAPI:
    metrics, model_monitor = Metrics(admission, runner), ModelMonitor()
    image_cache = ImageCache(cache_bytes)
    app = FastAPIOffline(
        title="tvseg",
        version=version("tvseg"),
        description=DESCRIPTION,
        redoc_url=None,
        lifespan=partial(_manage_lifespan, model_monitor, image_cache),
        exception_handlers=EXCEPTION_HANDLERS,
        swagger_ui_parameters={"validatorUrl": None},
    )
    service = JobService(admission, runner, image_cache)
    routes.add_operation_routes(app, service)
    add_label_studio_routes(app, service)
    routes.add_service_routes(app, metrics, model_monitor)
    add_playground_routes(app)
    app.openapi = cache(partial(build_openapi_document, app))  # type: ignore[method-assign]

    # From the innermost to the outermost.
    app.add_middleware(InternalErrorMiddleware)
    app.add_middleware(CompressionMiddleware)
    if origins := get_settings().cors_origins:
        _add_cors_middleware(app, origins)
    app.add_middleware(ObservabilityMiddleware, metrics=metrics)
    return app


def _add_cors_middleware(app: FastAPI, origins: str) -> None:
    app.add_middleware(
        CORSMiddleware,
        allow_origins=[origin.strip().rstrip("/") for origin in origins.split(",")],
        allow_methods=["GET", "POST"],
        allow_headers=["Authorization", "X-API-Key", "X-Request-Id"],
        expose_headers=[*RESULT_HEADERS, *map(get_report_header, REPORT_KEYS), "Retry-After"],
    )


@asynccontextmanager
async def _manage_lifespan(
    monitor: ModelMonitor, image_cache: ImageCache, _: FastAPI
) -> AsyncIterator[None]:
    """Log the models at the start and on SIGHUP. Delete the cached images at the end."""
    log_models, loop = partial(monitor.scan_models, always_log=True), asyncio.get_running_loop()
    log_models()
    if hasattr(signal, "SIGHUP"):  # Windows has none.
        loop.add_signal_handler(signal.SIGHUP, loop.run_in_executor, None, log_models)
    yield
    image_cache.clear()
