"""The options `point` and `box`."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PlainSerializer, WithJsonSchema, model_validator

from tvseg.core.decoded_image import DecodedImage
from tvseg.core.params import Params
from tvseg.errors import BadOption
from tvseg.selection.geometry import Box, Point

MAX_POINT_COUNT = 100
MAX_COORDINATE = 2**31
POINT_LABELS = {"foreground": True, "background": False}


def parse_point(value: Any) -> Point:
    """Parse `X,Y`, `X,Y,background`, or a sequence of those items."""
    items = _split_items(value)
    label = items.pop() if len(items) == 3 else "foreground"
    if isinstance(value, Point):
        return value
    if len(items) != 2 or label not in POINT_LABELS:
        raise ValueError("Expected X,Y or X,Y,background, such as 120,80")
    x, y = map(_parse_coordinate, items)
    return Point(x, y, POINT_LABELS[label])


def parse_box(value: Any) -> Box:
    items = _split_items(value)
    if len(items) != 4:
        raise ValueError("Expected X_MIN,Y_MIN,X_MAX,Y_MAX, such as 20,10,200,150")
    box = Box(*map(_parse_coordinate, items))
    if not box.area:
        raise ValueError("X_MAX must exceed X_MIN, and Y_MAX must exceed Y_MIN")
    return box


def _split_items(value: Any) -> list[str]:
    items = value if hasattr(value, "__len__") and not isinstance(value, str) else [value]
    return [item.strip() for item in ",".join(map(str, items)).split(",")]


def _parse_coordinate(text: str) -> int:
    """Return the index of the pixel that contains the coordinate `text`."""
    try:
        if abs(value := float(text)) < MAX_COORDINATE:
            return int(value // 1)
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not a pixel coordinate")


TEXT_SCHEMA = WithJsonSchema({"type": "string"})
PointOption = Annotated[Point, BeforeValidator(parse_point), PlainSerializer(str), TEXT_SCHEMA]
BoxOption = Annotated[Box, BeforeValidator(parse_box), PlainSerializer(str), TEXT_SCHEMA]


class Prompts(Params):
    point: tuple[PointOption, ...] = Field(
        (),
        max_length=MAX_POINT_COUNT,
        description="A pixel on the object, as X,Y, or off it, as X,Y,background. "
        "Repeat it, in click order.",
    )
    box: BoxOption | None = Field(
        None,
        description="A box around the object: X_MIN,Y_MIN,X_MAX,Y_MAX. The maxima are exclusive.",
    )

    @model_validator(mode="after")
    def _check_no_conflict(self) -> Self:
        points = set(self.point)
        for x, y, is_foreground in self.point:
            if Point(x, y, not is_foreground) in points:
                raise ValueError(f"point={x},{y} is given as foreground and as background")
        return self

    def check_has_object(self) -> None:
        if not (self.box or any(point.is_foreground for point in self.point)):
            raise BadOption("Give a point on the object, such as point=120,80, or a box.")

    def check_inside(self, image: DecodedImage) -> None:
        """Raise BadOption unless every prompt can be obeyed in `image`."""
        bounds, (height, width) = Box.from_shape(image.shape), image.shape
        outside = f"is outside the image, which is {width} x {height} pixels (width x height)."
        if self.box and not self.box.intersect(bounds).area:
            raise BadOption(f"box={self.box} {outside}")
        for point in self.point:
            if not bounds.contains(Box.from_point(point)):
                raise BadOption(f"point={point} {outside}")
            if point.is_foreground and not (image.valid is None or image.valid[point.y, point.x]):
                raise BadOption(f"point={point} is on a masked, transparent or nodata pixel.")
