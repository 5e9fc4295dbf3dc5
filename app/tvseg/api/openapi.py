"""The OpenAPI document, derived from the registries."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec
from fastapi import FastAPI
from pydantic import BaseModel

from tvseg.api.access import SECURITY_SCHEMES
from tvseg.api.form import RAW_BODY_UPLOAD
from tvseg.api.image_cache import ID_OPTION
from tvseg.api.label_studio.routes import MESSAGE_TYPES
from tvseg.api.methods import Json, get_json_schema
from tvseg.api.problems import PROBLEM_TYPE, Problem
from tvseg.api.responses import BINARY_TYPE, RESULT_HEADERS
from tvseg.jobs.inputs import REPEATABLE_UPLOADS, UPLOADS
from tvseg.jobs.option_schema import Option, list_options
from tvseg.jobs.registry import OPERATIONS, Operation
from tvseg.settings import get_settings

SCHEMA_REFERENCE = "#/components/schemas/{model}"
BINARY = {"type": "string", "format": "binary"}
BINARY_ARRAY = {"type": "array", "items": BINARY, "default": []}  # Else Swagger UI sends "string".
ERROR_DESCRIPTIONS = {
    401: "The server has an API key, and the request lacks it.",
    408: "The upload took longer than the deadline.",
    413: "The file or the image is too large, or the job exceeds the memory limit or the deadline.",
    415: "The file is not in a supported format.",
    422: "An option is invalid, or a file is missing or corrupt.",
    500: "The job failed unexpectedly, or its worker process crashed.",
    503: "The server is busy or not ready. Retry after `Retry-After` seconds.",
    507: "The server's temporary directory is full or read-only.",
}
EXAMPLE_FORMAT = "overlay"
"""The format that "Try it out" starts with, because a label map looks black."""


def build_openapi_document(app: FastAPI) -> Json:
    """Return FastAPI's document, completed with the operations, which parse their own requests."""
    document = FastAPI.openapi(app)
    paths, components = document["paths"], document["components"]
    problem = _add_schema(Problem, components["schemas"])
    errors = {
        str(status): {"description": description, "content": {PROBLEM_TYPE: {"schema": problem}}}
        for status, description in ERROR_DESCRIPTIONS.items()
    }
    for name, operation in OPERATIONS.items():
        paths[f"/{name}"]["post"] |= {
            "parameters": _describe_parameters(operation),
            "requestBody": _describe_request_body(operation),
            "responses": {"200": _describe_result(operation, components["schemas"])} | errors,
        }
        if operation.caches_image:
            _describe_image_id(paths[f"/{name}"]["post"], problem)
    download_error = errors["500"] | {"description": "The download from Label Studio failed."}
    for path, message_types in MESSAGE_TYPES.items():
        request, response = _add_message_schemas(message_types, components["schemas"])
        paths[path]["post"] |= {
            "requestBody": request | {"required": True},
            "responses": {"200": response | {"description": "The result."}, "502": download_error}
            | errors,
        }
    paths["/metrics"]["get"]["responses"]["401"] = errors["401"]
    paths["/health"]["get"]["responses"]["503"] = errors["503"]
    if get_settings().api_key:
        components["securitySchemes"] = SECURITY_SCHEMES
        for route in (route for path in paths.values() for route in path.values()):
            if "401" in route["responses"]:
                route["security"] = [{scheme: []} for scheme in SECURITY_SCHEMES]
    return document


def _add_schema(model: type[BaseModel], schemas: Json) -> Json:
    """Add `model` and the models that it uses to `schemas`, and return a reference to it."""
    schema = model.model_json_schema(ref_template=SCHEMA_REFERENCE)
    schemas |= schema.pop("$defs", {})
    schemas.setdefault(model.__name__, schema)
    return {"$ref": SCHEMA_REFERENCE.format(model=model.__name__)}


def _add_message_schemas(message_types: Iterable[type], schemas: Json) -> list[Json]:
    """Add the msgspec `message_types` to `schemas`, and return the JSON content of each."""
    references, definitions = msgspec.json.schema_components(
        message_types, ref_template=SCHEMA_REFERENCE.format(model="{name}")
    )
    schemas |= definitions
    return [{"content": {"application/json": {"schema": each}}} for each in references]


def _describe_parameters(operation: Operation) -> list[Json]:
    parameters = {
        name: {
            "name": name,
            "in": "query",
            "description": "\n\n".join(option.paragraphs),
            "schema": _describe_option(name, option),
        }
        for name, option in list_options(operation).items()
    }
    # Swagger UI sends every example, and where `format` only encodes a field it may not apply.
    if EXAMPLE_FORMAT in operation.choices.get("format", {}) and operation.media_type is None:
        parameters["format"]["example"] = EXAMPLE_FORMAT
    return list(parameters.values())


def _describe_image_id(route: Json, problem: Json) -> None:
    description = "The `X-Image-Id` of an earlier response, in place of the uploads."
    route["parameters"].append(
        {"name": ID_OPTION, "in": "query", "description": description, "schema": {"type": "string"}}
    )
    route["requestBody"]["required"] = False
    route["responses"]["404"] = {
        "description": f"The server does not hold this `{ID_OPTION}`. Send the image again.",
        "content": {PROBLEM_TYPE: {"schema": problem}},
    }


def _describe_option(name: str, option: Option) -> Json:
    """Return the schema keywords on which all declarations of the option agree.

    There is no default, which Swagger UI would send to methods that do not take the option, and no
    null, which a query expresses by omission.
    """
    if option.choices:
        return {"type": "string", "enum": option.choices}
    schemas = [get_json_schema(each.model)["properties"][name] for each in option.declarations]
    first, *others = (schema.get("anyOf", [schema])[0] for schema in schemas)
    return {
        keyword: value
        for keyword, value in first.items()
        if keyword not in ("title", "description", "default")
        and all(other.get(keyword) == value for other in others)
    }


def _describe_request_body(operation: Operation) -> Json:
    properties = {
        upload: (BINARY_ARRAY if upload in REPEATABLE_UPLOADS else BINARY)
        | {"description": UPLOADS[upload]}
        for upload in operation.uploads
    }
    form = {"type": "object", "properties": properties, "additionalProperties": False}
    if len(operation.primary_inputs) == 1:
        form["required"] = list(operation.primary_inputs)
    content = {
        "multipart/form-data": {"schema": form},
        BINARY_TYPE: {"schema": BINARY | {"description": UPLOADS[RAW_BODY_UPLOAD]}},
    }
    return {"required": True, "content": content}


def _describe_result(operation: Operation, schemas: Json) -> Json:
    variants: dict[str, list[Json]] = defaultdict(list)
    entries: Any = [operation] if operation.media_type else operation.choices["format"].values()
    # Swagger UI requests the first media type. Client generators skip images, and decode every
    # response as the next type.
    if any(entry.media_type == "image/png" for entry in entries):
        variants["image/png"].append(BINARY)
    if operation.media_type != "application/json":
        variants[BINARY_TYPE].append(BINARY)
    for entry in entries:
        schema = _add_schema(entry.schema, schemas) if entry.schema else BINARY
        if schema not in variants[entry.media_type]:
            variants[entry.media_type].append(schema)
    return {
        "description": "The result. `X-Image-*` headers report how the image was read.",
        "content": {
            media_type: {"schema": {"anyOf": each} if len(each) > 1 else each[0]}
            for media_type, each in variants.items()
        },
        "headers": {
            name: {"description": description, "schema": {"type": type_}}
            for name, (type_, description) in RESULT_HEADERS.items()
        },
    }
