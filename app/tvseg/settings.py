"""Settings, read from TVSEG_* variables."""

import os
from functools import cache

from pydantic import (
    BaseModel,
    ConfigDict,
    DirectoryPath,
    Field,
    HttpUrl,
    SecretStr,
    ValidationError,
)

from tvseg.errors import BadOption


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    max_upload_mb: float = Field(1200, gt=0, description="Largest request body.")
    max_megapixels: float = Field(
        125, gt=0, description="Largest image. If unset, a raster in tiles may be larger."
    )
    model_dir: DirectoryPath | None = Field(
        None, description="Directory of user models, which take precedence over shipped ones."
    )
    memory_mb: float | None = Field(
        None, gt=0, description="Memory limit. Default: the container's or the machine's."
    )
    queue_size: int = Field(
        64, ge=0, description="Capacity of each queue, for small and for large jobs."
    )
    deadline_seconds: float = Field(
        120, gt=0, description="Timeout of an upload, and again of its queueing and job."
    )
    api_key: SecretStr | None = Field(None, description="Key that requests must carry.")
    cors_origins: str = Field("", description="Origins allowed by CORS, separated by commas.")
    label_studio_url: HttpUrl | None = Field(
        None, description="The Label Studio from which images are downloaded."
    )
    label_studio_token: SecretStr | None = Field(
        None, description="Personal or legacy token for that Label Studio."
    )


@cache
def get_settings() -> Settings:
    """Read the variables directly: importing pydantic-settings would slow a command by 15%."""
    variables = {name.lower(): value for name, value in os.environ.items() if value}
    names = (name for name in Settings.model_fields if f"tvseg_{name}" in variables)
    values = {name: variables[f"tvseg_{name}"] for name in names}
    try:
        return Settings.model_validate(values) if values else Settings.model_construct()
    except ValidationError as error:
        messages = (f"TVSEG_{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors())
        raise BadOption(" ".join(messages)) from None
