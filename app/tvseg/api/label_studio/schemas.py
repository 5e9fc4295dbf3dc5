"""The messages of the protocol.

They are msgspec structs because tasks carry every stored mask as a list of integers, with each
click. msgspec skips those, and passes on our own masks, without creating an object for each.
"""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct

Percent = Annotated[float, Meta(ge=-1e6, le=1e6)]
PixelCount = Annotated[int, Meta(ge=0, le=2**31)]
LabellingXml = Annotated[str, Meta(max_length=2**21, description="The labelling configuration.")]


class LabelStudioSetupRequest(Struct):
    schema: LabellingXml


class LabelStudioSetupResponse(Struct):
    model_version: str


class LabelStudioPromptValue(Struct):
    """A key point or a rectangle, in percent of the image's width and height."""

    x: Percent = 0
    y: Percent = 0
    width: Percent = 0
    height: Percent = 0
    rotation: Annotated[float, Meta(description="Degrees clockwise about (x, y).")] = 0
    keypointlabels: list[str] = []
    rectanglelabels: list[str] = []


class LabelStudioPrompt(Struct):
    type: str
    value: LabelStudioPromptValue
    from_name: str = ""
    to_name: str = ""
    original_width: PixelCount = 0
    original_height: PixelCount = 0
    item_index: Annotated[int, Meta(ge=0)] | None = None
    is_positive: bool | None = None


class LabelStudioContext(Struct):
    result: list[LabelStudioPrompt] = []


class LabelStudioRequestParams(Struct):
    context: LabelStudioContext | None = None


class LabelStudioTaskInput(Struct):
    id: int
    data: dict[str, Any]


class LabelStudioPredictRequest(Struct):
    tasks: Annotated[list[LabelStudioTaskInput], Meta(min_length=1)]
    label_config: LabellingXml
    params: LabelStudioRequestParams | None = None


LabelStudioBrush = Annotated[
    dict[str, Raw], Meta(extra_json_schema={"$ref": "#/components/schemas/BrushResult"})
]
"""A `tvseg.export.schemas.BrushResult`, whose values stay encoded."""


class LabelStudioTaskPrediction(Struct):
    model_version: str
    result: list[LabelStudioBrush]


class LabelStudioPredictResponse(Struct):
    results: Annotated[
        list[LabelStudioTaskPrediction | list[LabelStudioTaskPrediction]],
        Meta(description="For each task, its prediction, or an empty list if it has none."),
    ]
