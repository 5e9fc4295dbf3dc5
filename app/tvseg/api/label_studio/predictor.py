"""Predictions for a task: one object for prompts, or else every region."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from secrets import token_hex
from typing import Any
from weakref import WeakValueDictionary

import httpx
import msgspec
from cachetools import TTLCache
from starlette.requests import Request

from tvseg.api.form import Form, Upload
from tvseg.api.image_cache import ID_OPTION
from tvseg.api.job_service import JobService
from tvseg.api.label_studio.client import LabelStudioClient
from tvseg.api.label_studio.config import BrushTag, LabellingConfig
from tvseg.api.label_studio.prompts import format_prompts
from tvseg.api.label_studio.schemas import (
    LabelStudioBrush,
    LabelStudioPrompt,
    LabelStudioTaskInput,
    LabelStudioTaskPrediction,
)
from tvseg.errors import BadFile, BadOption, UnknownImage
from tvseg.jobs.registry import OPERATIONS
from tvseg.jobs.spec import JobResult

MAX_IMAGE_ID_COUNT = 1000
IMAGE_ID_SECONDS = 600
"""After this time an image is downloaded again, in case its file was replaced."""


class ExportedTask(msgspec.Struct):
    """An item of `format=labelstudio`."""

    predictions: list[LabelStudioTaskPrediction]


@dataclass(frozen=True)
class BrushOutput:
    brushes: list[LabelStudioBrush]
    image_id: str


class Predictor:
    def __init__(self, service: JobService, client: LabelStudioClient) -> None:
        self.service, self.client = service, client
        self._image_ids: TTLCache[str, str] = TTLCache(MAX_IMAGE_ID_COUNT, IMAGE_ID_SECONDS)
        self._image_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def segment_task(
        self, request: Request, task: LabelStudioTaskInput, config: LabellingConfig
    ) -> list[LabelStudioBrush]:
        """Return every region of every image of `task`, for each image's first brush."""
        brushes = []
        for tag in {tag.image_name: tag for tag in reversed(config.brushes)}.values():
            options = _create_options(tag.options, tag.labels[0] if tag.labels else "region")
            for item_index, url in self._resolve_images(task, tag).items():
                output = await self._run_operation(request, "segment", options, url)
                brushes += _assign_brushes(output.brushes, tag, item_index)
        return brushes

    async def select_object(
        self,
        request: Request,
        task: LabelStudioTaskInput,
        config: LabellingConfig,
        prompts: list[LabelStudioPrompt],
    ) -> list[LabelStudioBrush]:
        if not (prompt_options := format_prompts(prompts)):
            return []
        prompt = prompts[-1]
        label = (prompt.value.keypointlabels or prompt.value.rectanglelabels or ["region"])[0]
        tag = config.find_brush(prompt.to_name, label)
        if tag.labels and label not in tag.labels:
            label = tag.labels[0]
        if not (url := self._resolve_images(task, tag).get(prompt.item_index)):
            raise BadOption(f"Task {task.id} has no image with item_index={prompt.item_index}.")
        tag_options = config.options.get(prompt.from_name, {})
        options = _create_options(tag_options, label) | prompt_options
        brushes = await self._select_in_image(request, options, url)
        for brush in brushes:
            _check_same_size(brush, prompt)
        return _assign_brushes(brushes, tag, prompt.item_index)

    async def _select_in_image(
        self, request: Request, options: dict[str, Any], url: httpx.URL
    ) -> list[LabelStudioBrush]:
        """Download `url` only if the cache of `/select` lacks its image."""
        key = f"{url} {OPERATIONS['select'].parse_job(options).read!r}"
        # A click that arrives during the first one waits for its image id.
        async with self._image_locks.setdefault(key, asyncio.Lock()):
            if image_id := self._image_ids.get(key):
                with suppress(UnknownImage):
                    id_options = options | {ID_OPTION: image_id}
                    return (await self._run_operation(request, "select", id_options)).brushes
            output = await self._run_operation(request, "select", options, url)
            self._image_ids[key] = output.image_id
            return output.brushes

    async def _run_operation(
        self, request: Request, name: str, options: dict[str, Any], url: httpx.URL | None = None
    ) -> BrushOutput:
        async def receive_form(stack: AsyncExitStack) -> Form:
            if url is None:
                return Form(options, {}, 0)
            content = await self.client.download_image(url, stack)
            return Form(options, {"image": [Upload("", content)]}, memoryview(content).nbytes)

        return await self.service.run_operation(name, request, receive_form, _decode_result)

    def _resolve_images(
        self, task: LabelStudioTaskInput, tag: BrushTag
    ) -> dict[int | None, httpx.URL]:
        """Return the URLs by item index, which is None unless the Image tag has a `valueList`."""
        value = task.data.get(tag.data_key)
        references: dict[int | None, Any] = (
            dict(enumerate(value)) if isinstance(value, list) else {None: value}
        )
        if not all(isinstance(reference, str) and reference for reference in references.values()):
            raise BadOption(f"Task {task.id} has no image URL under the key {tag.data_key!r}.")
        return {index: self.client.resolve_url(references[index], task.id) for index in references}


def _create_options(tag_options: Mapping[str, str], default_label: str) -> dict[str, Any]:
    return {"label": default_label, **tag_options, "format": "labelstudio"}


async def _decode_result(_: Request, result: JobResult, __: str) -> BrushOutput:
    (task,) = msgspec.json.decode(result.output.content, type=list[ExportedTask])
    return BrushOutput(task.predictions[0].result, result.output.report.get("id", ""))


def _assign_brushes(
    brushes: list[LabelStudioBrush], tag: BrushTag, item_index: int | None
) -> list[LabelStudioBrush]:
    # The ids are unique because an accepted suggestion replaces the region that has its id.
    fields = {"from_name": tag.name, "to_name": tag.image_name, "item_index": item_index}
    return [brush | _encode_fields(id=token_hex(8), **fields) for brush in brushes]


def _encode_fields(**fields: object) -> dict[str, msgspec.Raw]:
    return {
        name: msgspec.Raw(msgspec.json.encode(value))
        for name, value in fields.items()
        if value is not None
    }


def _check_same_size(brush: LabelStudioBrush, prompt: LabelStudioPrompt) -> None:
    actual = " x ".join(str(brush[f"original_{side}"], "ascii") for side in ("width", "height"))
    expected = f"{prompt.original_width} x {prompt.original_height}"
    if actual != expected:
        raise BadFile(
            f"The image has {actual} pixels after its EXIF orientation, but Label Studio displays "
            f"{expected}. Save it without an orientation tag, and import it again."
        )
