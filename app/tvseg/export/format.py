"""The registry entry of an output format."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

from pydantic import BaseModel

from tvseg.core.params import Params


@dataclass(frozen=True)
class Format[Result]:
    summary: str
    media_type: str
    suffix: str
    write: Callable[[Result, Any], bytes]
    params: type[Params] = Params

    memory: Callable[[Result, Any], float] = lambda result, params: 0
    """An upper bound on the bytes that `write` allocates, beyond 10 per pixel."""

    schema_name: str | None = None
    """The class in `schemas` that describes a JSON format."""

    stream: Callable[[Any, Any, IO[bytes]], None] | None = None
    """Writes a `TiledSegmentation` or a `TiledImage` to a file, in bounded memory."""

    @property
    def schema(self) -> type[BaseModel] | None:
        from tvseg.export import schemas  # Its import would slow every command.

        return getattr(schemas, self.schema_name) if self.schema_name else None
