"""The routes that Label Studio calls, besides `/health`."""

from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING

import msgspec
from fastapi import FastAPI, Request, Response

from tvseg.api.access import check_api_key
from tvseg.api.form import limit_upload_time, receive_bytes
from tvseg.api.job_service import JobService
from tvseg.api.label_studio.config import LabellingConfig
from tvseg.api.label_studio.prompts import filter_prompts
from tvseg.api.label_studio.schemas import (
    LabelStudioPredictRequest,
    LabelStudioPredictResponse,
    LabelStudioSetupRequest,
    LabelStudioSetupResponse,
    LabelStudioTaskPrediction,
)
from tvseg.api.observability import log_event
from tvseg.errors import BadOption, TvsegError
from tvseg.settings import get_settings

if TYPE_CHECKING:
    from tvseg.api.label_studio.predictor import Predictor

MAX_BATCH_TASK_COUNT = 16
"""A larger batch could exceed Label Studio's timeout. It gets a single empty result, to which Label
Studio responds by sending one task at a time."""

MESSAGE_TYPES = {
    "/setup": (LabelStudioSetupRequest, LabelStudioSetupResponse),
    "/predict": (LabelStudioPredictRequest, LabelStudioPredictResponse),
}
"""The request and the response of each route, for OpenAPI."""


def add_label_studio_routes(app: FastAPI, service: JobService) -> None:
    @cache
    def get_predictor() -> Predictor:
        # Importing httpx would slow the start of every server that has no Label Studio.
        from tvseg.api.label_studio.client import LabelStudioClient
        from tvseg.api.label_studio.predictor import Predictor

        url, token = get_settings().label_studio_url, get_settings().label_studio_token
        if url is None:
            raise BadOption("Start the service with TVSEG_LABEL_STUDIO_URL to use this route.")
        client = LabelStudioClient(str(url), token.get_secret_value() if token else "")
        return Predictor(service, client)

    @app.post("/setup", operation_id="label_studio_setup", tags=["Label Studio"])
    async def set_up_project(request: Request) -> Response:
        """Check a project's labelling configuration. Its `hostname` and token are ignored."""
        with _log_error(request), service.admission.track_upload():
            check_api_key(request)
            get_predictor()
            body = await _receive_json(request, LabelStudioSetupRequest)
            config = LabellingConfig.from_xml(body.schema)
            return _create_response(LabelStudioSetupResponse(config.model_version))

    @app.post("/predict", operation_id="label_studio_predict", tags=["Label Studio"])
    async def predict_tasks(request: Request) -> Response:
        """Brush masks: one object for the prompts in `params.context`, or else every region."""
        with _log_error(request), service.admission.track_upload():
            check_api_key(request)
            predictor = get_predictor()
            body = await _receive_json(request, LabelStudioPredictRequest)
            return _create_response(await _predict_tasks(request, predictor, body))

    @app.post("/webhook", include_in_schema=False, status_code=204)
    async def ignore_event() -> None:
        """Label Studio sends each back end its project's events, without credentials."""


async def _predict_tasks(
    request: Request, predictor: Predictor, body: LabelStudioPredictRequest
) -> LabelStudioPredictResponse:
    config, response = LabellingConfig.from_xml(body.label_config), LabelStudioPredictResponse([])
    if len(body.tasks) > MAX_BATCH_TASK_COUNT:
        return LabelStudioPredictResponse([[]])
    context = body.params.context if body.params else None
    for task in body.tasks:
        try:
            if context is None:
                brushes = await predictor.segment_task(request, task, config)
            else:
                prompts = filter_prompts(context.result)
                brushes = await predictor.select_object(request, task, config, prompts)
            response.results.append(LabelStudioTaskPrediction(config.model_version, brushes))
        except TvsegError as error:
            if len(body.tasks) == 1:
                raise
            # An empty prediction would be stored, and the task never sent again.
            _log_failure(request, f"Task {task.id} failed. {error}")
            response.results.append([])
    return response


async def _receive_json[Message](request: Request, message_type: type[Message]) -> Message:
    async with AsyncExitStack() as stack:
        async with limit_upload_time():
            content = await receive_bytes(request.stream(), stack)
        try:
            return msgspec.json.decode(content, type=message_type)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise BadOption(f"The body is not a request of Label Studio: {error}.") from None


def _create_response(message: msgspec.Struct) -> Response:
    return Response(msgspec.json.encode(message), media_type="application/json")


@contextmanager
def _log_error(request: Request) -> Iterator[None]:
    """Label Studio discards the body of an error response, so its cause goes to the log."""
    try:
        yield
    except TvsegError as error:
        _log_failure(request, str(error))
        raise


def _log_failure(request: Request, detail: str) -> None:
    log_event({"event": "label_studio", "request_id": request.state.id, "error": detail})
