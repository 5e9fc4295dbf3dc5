"""The base of every set of options. Validation, OpenAPI and CLI flags derive from these models."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Params(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def get_explicit_values(self) -> dict[str, Any]:
        """Return the options that the caller set, by name."""
        return self.model_dump(exclude_unset=True)


class Schema(BaseModel):
    """The base of every JSON result's structure."""

    model_config = ConfigDict(defer_build=True, extra="forbid", use_attribute_docstrings=True)
