"""The routes of the API."""

import asyncio
from typing import Literal

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, Field

from tvseg.api.access import check_api_key
from tvseg.api.job_service import JobService
from tvseg.api.methods import Registries, list_methods
from tvseg.api.metrics import Metrics
from tvseg.api.model_monitor import ModelMonitor
from tvseg.api.problems import create_problem_response
from tvseg.api.storage import check_storage
from tvseg.errors import StorageUnavailable
from tvseg.jobs.registry import OPERATIONS


class Health(BaseModel):
    status: Literal["ready"]
    version: str
    models: dict[str, str] = Field(description="The SHA-256 of each installed model, by name.")
    model_problems: list[str] = Field(description="Model files that are invalid or misplaced.")


def add_operation_routes(app: FastAPI, service: JobService) -> None:
    def add_route(name: str, summary: str) -> None:
        @app.post(f"/{name}", summary=summary, operation_id=name, tags=["Images"])
        async def run_operation(request: Request) -> Response:
            check_api_key(request)
            return await service.handle_request(name, request)

    for name, operation in OPERATIONS.items():
        add_route(name, operation.summary)


def add_service_routes(app: FastAPI, metrics: Metrics, model_monitor: ModelMonitor) -> None:
    @app.get("/methods", operation_id="methods", tags=["Service"])
    async def get_methods() -> Registries:
        """Methods, smoothers and formats, with the schemas and defaults of their options."""
        return list_methods()

    @app.head("/health", include_in_schema=False, response_model=Health)
    @app.get("/health", operation_id="health", tags=["Service"], response_model=Health)
    def get_health() -> Health | Response:
        """Readiness, and the installed models."""
        try:
            check_storage()
        except StorageUnavailable as error:
            return create_problem_response(503, "Not ready", str(error))
        models, problems = model_monitor.scan_models()
        return Health(status="ready", version=app.version, models=models, model_problems=problems)

    @app.get("/metrics", operation_id="metrics", tags=["Service"], response_class=PlainTextResponse)
    async def get_metrics(request: Request) -> Response:
        """Counts, latencies, queue lengths and models, for Prometheus."""
        check_api_key(request)
        models, _ = await asyncio.to_thread(model_monitor.scan_models)
        return Response(metrics.render_text(models), media_type=CONTENT_TYPE_LATEST)
