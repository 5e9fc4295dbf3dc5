"""A model on disk: one content file beside `NAME.manifest.json`, which holds its hash."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from tvseg.core.files import write_atomically
from tvseg.errors import NotInstalled

MANIFEST_SUFFIX = ".manifest.json"
MODEL_SUFFIXES = MANIFEST_SUFFIX, ".onnx", ".json"

TensorSpecs = dict[str, str]
"""The type and shape of each tensor, such as `float[1,3,height,width]`, by name."""


class Manifest(BaseModel):
    format_version: Literal[1] = 1
    file: str
    sha256: str
    inputs: TensorSpecs = {}
    outputs: TensorSpecs = {}
    tiny_weights_zeroed: bool = False
    """Whether `zero_tiny_weights` was applied to the graph. If not, it is applied on loading."""

    recipe: dict[str, Any]
    data: list[str]
    """The training data, with credits."""


@dataclass(frozen=True, eq=False)
class Model:
    path: Path
    manifest: Manifest
    content: bytes = field(repr=False)
    _parsed: dict[Callable[..., Any], Any] = field(default_factory=dict, repr=False)
    _lock: Lock = field(default_factory=Lock, repr=False)

    def parse[Parsed](self, parser: Callable[[Model], Parsed]) -> Parsed:
        """Return `parser(self)`, cached until this model is replaced."""
        with self._lock:
            if parser not in self._parsed:
                self._parsed[parser] = parser(self)
            return self._parsed[parser]


def read_model(directory: Path, name: str) -> Model:
    """Read the model `name` from `directory`, and verify its hash."""
    manifest_path = directory / f"{name}{MANIFEST_SUFFIX}"
    try:
        manifest = Manifest.model_validate(json.loads(manifest_path.read_bytes()))
        path = manifest_path.with_name(manifest.file)
        with suppress(FileNotFoundError):
            content = _get_staging_path(path).read_bytes()
            if sha256(content).hexdigest() == manifest.sha256:
                return Model(path, manifest, content)
        content = path.read_bytes()
    except ValueError as error:
        cause = _format_first_error(error) if isinstance(error, ValidationError) else error
        raise NotInstalled(
            f"{name}{MANIFEST_SUFFIX} is not valid ({cause}). Train or install the model again."
        ) from None
    except OSError as error:
        file_name = Path(error.filename).name
        raise NotInstalled(
            f"Cannot read {file_name} of the model {name}: {error.strerror}."
        ) from None
    if sha256(content).hexdigest() != manifest.sha256:
        raise NotInstalled(
            f"{manifest.file} does not have the hash in {name}{MANIFEST_SUFFIX}. "
            "Copy both files again."
        )
    return Model(path, manifest, content)


def save_model(directory: Path, file_name: str, content: bytes, **manifest_fields: Any) -> None:
    """Write `content` to `directory / file_name`, with a manifest named after its stem.

    The content is staged first, and `read_model` also accepts the staged file. So replacing the
    manifest switches to the new model in one step, even if this process is killed.
    """
    path = directory / file_name
    manifest = Manifest(file=file_name, sha256=sha256(content).hexdigest(), **manifest_fields)
    text = manifest.model_dump_json(indent=2) + "\n"
    write_atomically(_get_staging_path(path), [content])
    write_atomically(path.with_suffix(MANIFEST_SUFFIX), [text.encode()])
    _get_staging_path(path).replace(path)


def _get_staging_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.staged")


def _format_first_error(error: ValidationError) -> str:
    first = error.errors()[0]
    return ": ".join([*map(str, first["loc"]), first["msg"]])
