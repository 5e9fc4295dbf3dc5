"""The body of /methods: the registries, as JSON."""

from functools import cache
from typing import Any, TypedDict

from tvseg.core.params import Params
from tvseg.export.format import Format
from tvseg.export.registry import FORMATS, IMAGE_FORMATS
from tvseg.jobs.inputs import UPLOADS
from tvseg.jobs.option_schema import get_default_entry
from tvseg.jobs.registry import OPERATIONS, Operation
from tvseg.segmentation.method import Method, OutputKind
from tvseg.segmentation.registry import METHODS
from tvseg.smoothing.registry import SMOOTHERS
from tvseg.smoothing.smoother import Smoother

Json = dict[str, Any]


class EntryInfo(TypedDict):
    """A registry entry, with the JSON Schema and the defaults of its options."""

    summary: str
    schema: Json
    defaults: Json


class MethodInfo(EntryInfo):
    smoother: str
    output: OutputKind
    takes_markers: bool
    defaults_with_markers: Json
    installed: bool
    how_to_install: str | None


class SmootherInfo(EntryInfo):
    method_defaults: dict[str, Json]


class FormatInfo(EntryInfo):
    media_type: str
    suffix: str


class RouteInfo(EntryInfo):
    uploads: dict[str, str]


class Registries(TypedDict):
    methods: dict[str, MethodInfo]
    smoothers: dict[str, SmootherInfo]
    formats: dict[str, FormatInfo]
    picture_formats: dict[str, FormatInfo]
    routes: dict[str, RouteInfo]


def list_methods() -> Registries:
    return {
        "methods": {name: _describe_method(entry) for name, entry in METHODS.items()},
        "smoothers": {name: _describe_smoother(entry) for name, entry in SMOOTHERS.items()},
        "formats": {name: _describe_format(entry) for name, entry in FORMATS.items()},
        "picture_formats": {name: _describe_format(entry) for name, entry in IMAGE_FORMATS.items()},
        "routes": {f"/{name}": _describe_route(entry) for name, entry in OPERATIONS.items()},
    }


@cache
def get_json_schema(model: type[Params]) -> Json:
    return model.model_json_schema()


def _describe_entry(entry: Method | Smoother | Format[Any]) -> EntryInfo:
    defaults = {name: field.default for name, field in entry.params.model_fields.items()}
    return {"summary": entry.summary, "schema": get_json_schema(entry.params), "defaults": defaults}


def _describe_method(method: Method) -> MethodInfo:
    install_hint = method.get_install_hint()
    return {
        **_describe_entry(method),
        "smoother": method.smoother,
        "output": method.output,
        "takes_markers": method.takes_markers,
        "defaults_with_markers": dict(method.defaults_with_markers),
        "installed": install_hint is None,
        "how_to_install": install_hint,
    }


def _describe_smoother(smoother: Smoother) -> SmootherInfo:
    method_defaults = {name: dict(values) for name, values in smoother.method_defaults.items()}
    return {**_describe_entry(smoother), "method_defaults": method_defaults}


def _describe_format(format_: Format[Any]) -> FormatInfo:
    return {**_describe_entry(format_), "media_type": format_.media_type, "suffix": format_.suffix}


def _describe_route(operation: Operation) -> RouteInfo:
    properties: Json = {}
    for model in operation.params:
        properties |= get_json_schema(model)["properties"]
    for name in operation.rejected_options:
        del properties[name]
    return {
        "summary": operation.summary,
        "uploads": {name: UPLOADS[name] for name in operation.uploads},
        "defaults": {name: get_default_entry(operation, name) for name in operation.choices},
        "schema": {"type": "object", "properties": properties},
    }
