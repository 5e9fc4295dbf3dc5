"""The options that control how the uploads are read."""

from typing import Literal, Self

from pydantic import Field, model_validator

from tvseg.core.params import Params


class ReadParams(Params):
    page: int = Field(1, ge=1, description="Page or frame to read, from 1.")
    # `bands` and `axes` are parsed with the file, so that an error can describe what it holds.
    bands: str | None = Field(
        None,
        max_length=8192,
        description="Bands to use, by number from 1 or by name, such as 4,3,2 or DAPI. "
        "Three are read as red, green and blue.",
    )
    axes: str | None = Field(
        None,
        max_length=16,
        description="Axis order of a TIFF or an array, such as CYX: C is bands, Z and T are pages.",
    )
    overview: int = Field(
        0, ge=0, description="Pyramid level to read; 0 is full resolution. The result has its size."
    )
    max_side: int | None = Field(
        None, ge=1, description="Downsample to this longer side; the result has the full size."
    )
    depth_weight: float = Field(
        1, ge=0, le=10, description="Weight of the depth upload relative to one band of the image."
    )


class StackParams(Params):
    stack: Literal["pages", "volume"] | None = Field(
        None,
        description="Process all pages under one normalisation. `pages`: each by itself. "
        "`volume`: in 3-D. A PNG holds one page, so tiff replaces it as the default format.",
    )
    anisotropy: float | None = Field(
        None,
        ge=0.001,
        le=1000,
        description="With stack=volume: the distance between slices in pixel widths. By default, "
        "that of the file.",
    )

    @model_validator(mode="after")
    def check_anisotropy(self) -> Self:
        if self.anisotropy and self.stack != "volume":
            raise ValueError("anisotropy applies only to stack=volume")
        return self
