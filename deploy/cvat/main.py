"""A Nuclio function that translates the requests of a CVAT interactor into calls of `/select`.

It runs on Nuclio's Python 3.11, with the standard library only.
"""

import json
import os
from base64 import b64decode
from collections.abc import Iterator
from hashlib import sha256
from http import HTTPStatus
from math import floor
from typing import Any
from urllib.error import HTTPError
from urllib.parse import parse_qsl, urlencode
from urllib.request import ProxyHandler, Request, build_opener

DEFAULT_URL = "http://tvseg-proxy:8080"
TIMEOUT_SECONDS = 120
MAX_IMAGE_ID_COUNT = 256

Query = list[tuple[str, str]]
Box = tuple[int, int, int, int]

image_ids: dict[bytes, str] = {}
"""By the hash of the frame, which CVAT sends with every click. The oldest entry is first."""

opener = build_opener(ProxyHandler({}))


def handle_event(context: Any, event: Any) -> Any:
    try:
        status, body = HTTPStatus.OK, select_objects(event.body)
    except HTTPError as error:
        with error:
            status, body = error.code, error.read().decode(errors="replace")
    except OSError as error:
        detail = f"The service at TVSEG_URL is unreachable: {error}"
        status, body = HTTPStatus.BAD_GATEWAY, json.dumps({"detail": detail})
    if status != HTTPStatus.OK:  # CVAT shows only the status.
        context.logger.error(body)
    return context.Response(body=body, content_type="application/json", status_code=int(status))


def select_objects(request: dict[str, Any]) -> str:
    shapes = [
        shape for query in create_queries(request) for shape in call_select(request["image"], query)
    ]
    if os.environ.get("TVSEG_CVAT_RESPONSE") == "mask":
        return json.dumps({"mask": decode_mask(shapes[0]["points"]) if shapes else [[0]]})
    return json.dumps({"shapes": shapes})


def create_queries(request: dict[str, Any]) -> Iterator[Query]:
    """Yield the prompts of each object: one for each box, or else one for all points."""
    background = [(floor(x), floor(y)) for x, y in request["neg_points"]]
    foreground = [(floor(x), floor(y)) for x, y in request["pos_points"]]
    foreground = [point for point in foreground if point not in background]
    corners = request.get("obj_bbox") or []
    boxes = list(map(create_box, corners[::2], corners[1::2]))

    def format_points(points: list[tuple[int, int]]) -> Query:
        query = [("point", f"{x},{y}") for x, y in points]
        return query + [("point", f"{x},{y},background") for x, y in background]

    if foreground and not boxes:
        yield format_points(foreground)
    for box in dict.fromkeys(boxes):
        points = [point for point in foreground if find_nearest_box(boxes, *point) == box]
        yield [("box", ",".join(map(str, box))), *format_points(points)]


def create_box(corner: list[float], opposite: list[float]) -> Box:
    (left, right), (top, bottom) = (
        sorted([round(corner[axis]), round(opposite[axis])]) for axis in (0, 1)
    )
    return left, top, max(right, left + 1), max(bottom, top + 1)


def find_nearest_box(boxes: list[Box], x: int, y: int) -> Box:
    """Return the smallest box that contains the point or, if none does, the nearest."""

    def measure_box(box: Box) -> tuple[int, int]:
        left, top, right, bottom = box
        distance = max(left - x, x - right + 1, top - y, y - bottom + 1, 0)
        return distance, (right - left) * (bottom - top)

    return min(boxes, key=measure_box)


def call_select(frame: str, query: Query) -> list[dict[str, Any]]:
    """Return the shapes for `query`. Upload the base64 `frame` only if the service lacks it."""
    key = sha256(frame.encode()).digest()
    if key in image_ids:
        try:
            return send_request([*query, ("image_id", image_ids[key])])[0]
        except HTTPError as error:
            if error.code != HTTPStatus.NOT_FOUND:
                raise
            error.close()
            del image_ids[key]
    shapes, image_ids[key] = send_request(query, b64decode(frame))
    if len(image_ids) > MAX_IMAGE_ID_COUNT:
        del image_ids[next(iter(image_ids))]
    return shapes


def send_request(query: Query, image: bytes = b"") -> tuple[list[dict[str, Any]], str]:
    """Return the shapes and the image id."""
    query = [*query, *parse_qsl(os.environ.get("TVSEG_OPTIONS", "")), ("format", "cvat")]
    url = f"{os.environ.get('TVSEG_URL', DEFAULT_URL).rstrip('/')}/select?{urlencode(query)}"
    request = Request(url, image, {"Content-Type": "application/octet-stream"}, method="POST")
    if api_key := os.environ.get("TVSEG_API_KEY"):
        request.add_unredirected_header("X-API-Key", api_key)
    with opener.open(request, timeout=TIMEOUT_SECONDS) as response:
        return json.load(response)["shapes"], response.headers["X-Image-Id"]


def decode_mask(points: list[int]) -> list[list[int]]:
    """Return rows of 0 and 1 from the image's origin, where every version of CVAT draws them."""
    *lengths, left, top, right, bottom = points
    pixels = [index % 2 for index, length in enumerate(lengths) for _ in range(length)]
    width = right + 1 - left
    rows = [[0] * left + pixels[row * width : (row + 1) * width] for row in range(bottom + 1 - top)]
    return [[0] * (right + 1)] * top + rows
