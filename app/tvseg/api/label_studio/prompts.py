"""Key points and rectangles, in percent, as the options `point` and `box`, in pixels."""

from cmath import rect
from math import floor, radians

from tvseg.api.label_studio.schemas import LabelStudioPrompt

KEY_POINT, RECTANGLE = "keypointlabels", "rectanglelabels"
ROUNDING_TOLERANCE = 1e-6
"""In pixels. A whole coordinate may come back from percent slightly smaller."""


def filter_prompts(results: list[LabelStudioPrompt]) -> list[LabelStudioPrompt]:
    """Return the prompts among `results`, which hold every region of the same type and label.

    Only key points from the smart tool have `is_positive`, and only the last rectangle is new.
    """
    prompts = [result for result in results if result.type in (KEY_POINT, RECTANGLE)]
    prompts = [prompt for prompt in prompts if prompt.item_index == prompts[-1].item_index]
    points = [prompt for prompt in prompts if prompt.type == KEY_POINT]
    rectangles = [prompt for prompt in prompts if prompt.type == RECTANGLE]
    return rectangles[-1:] + ([each for each in points if each.is_positive is not None] or points)


def format_prompts(prompts: list[LabelStudioPrompt]) -> dict[str, str | tuple[str, ...]]:
    """Return the options of `/select`, or none if no prompt is on an object."""
    boxes = [_format_box(prompt) for prompt in prompts if prompt.type == RECTANGLE]
    is_foreground = {  # A later click on the same pixel replaces an earlier one.
        _format_point(prompt): prompt.is_positive is not False
        for prompt in prompts
        if prompt.type == KEY_POINT
    }
    if not boxes and not any(is_foreground.values()):
        return {}
    points = tuple(xy if is_foreground[xy] else f"{xy},background" for xy in is_foreground)
    return {"point": points, "box": boxes[0]} if boxes else {"point": points}


def _format_point(prompt: LabelStudioPrompt) -> str:
    axes = (prompt.value.x, prompt.original_width), (prompt.value.y, prompt.original_height)
    return ",".join(
        str(max(0, min(floor(percent * size / 100 + ROUNDING_TOLERANCE), size - 1)))
        for percent, size in axes
    )


def _format_box(prompt: LabelStudioPrompt) -> str:
    """Return the bounding box of a rectangle, which may be rotated."""
    value, x_scale, y_scale = (
        prompt.value,
        prompt.original_width / 100,
        prompt.original_height / 100,
    )
    origin, rotation = complex(value.x * x_scale, value.y * y_scale), radians(value.rotation)
    corners = [
        origin + complex(x * x_scale, y * y_scale) * rect(1, rotation)
        for x in (0, value.width)
        for y in (0, value.height)
    ]
    left, *_, right = sorted(round(corner.real) for corner in corners)
    top, *_, bottom = sorted(round(corner.imag) for corner in corners)
    return f"{left},{top},{max(right, left + 1)},{max(bottom, top + 1)}"
