"""deploy/cvat, called as Nuclio calls it, with the payloads of CVAT's `lambda_manager/views.py`."""

import json
import runpy
from base64 import b64encode
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import yaml
from cvat_sdk.masks import decode_mask
from nuclio_sdk import Context, Event

from tests.annotation.factories import DISC, HEIGHT, SQUARE, WIDTH, compute_iou, make_image
from tests.annotation.mock_server import run_mock_server

DIRECTORY = Path(__file__).parents[2] / "deploy/cvat"
FUNCTION = yaml.safe_load((DIRECTORY / "function.yaml").read_text())
DISC_BOX, SQUARE_BOX = [[16.2, 11.4], [64.9, 59.1]], [[88.5, 43.6], [131.7, 87.2]]


@pytest.fixture
def invoke_function(backend, monkeypatch):
    monkeypatch.setenv("TVSEG_URL", backend.url)
    monkeypatch.setenv("TVSEG_API_KEY", "key")
    module_name, handler_name = FUNCTION["spec"]["handler"].split(":")
    handler = runpy.run_path(DIRECTORY / f"{module_name}.py")[handler_name]

    def invoke(pos_points=(), neg_points=(), obj_bbox=None, orientation=1):
        payload = {"image": b64encode(make_image(orientation)).decode(), "obj_bbox": obj_bbox}
        payload |= {"pos_points": pos_points, "neg_points": neg_points}
        return handler(Context(logger=Mock()), Event(body=json.loads(json.dumps(payload))))

    return invoke


def decode_masks(response):
    assert (response.status_code, response.content_type) == (200, "application/json")
    shapes = json.loads(response.body)["shapes"]
    assert all(shape["type"] == "mask" for shape in shapes)
    return [decode_mask(each["points"], image_width=WIDTH, image_height=HEIGHT) for each in shapes]


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_click_selects_object_of_oriented_frame(invoke_function, orientation):
    (mask,) = decode_masks(invoke_function([[40.6, 35.2]], obj_bbox=[], orientation=orientation))
    assert compute_iou(mask, DISC) > 0.9


def test_negative_point_is_obeyed(invoke_function):
    (mask,) = decode_masks(invoke_function([[40, 35]], [[50.9, 29.9]]))
    assert (mask[35, 40], mask[29, 50]) == (True, False)


def test_each_box_is_an_object_with_its_own_points(invoke_function):
    corners = [*DISC_BOX, *reversed(SQUARE_BOX)]
    disc, square = decode_masks(invoke_function([[110, 65], [40, 35]], obj_bbox=corners))
    assert compute_iou(disc, DISC) > 0.9
    assert compute_iou(square, SQUARE) > 0.9


def test_prompts_without_object_give_no_shapes(invoke_function):
    assert decode_masks(invoke_function(neg_points=[[1, 1]])) == []


def test_mask_response_holds_same_pixels_from_origin(invoke_function, monkeypatch):
    (expected,) = decode_masks(invoke_function(obj_bbox=DISC_BOX))
    monkeypatch.setenv("TVSEG_CVAT_RESPONSE", "mask")
    mask = np.array(json.loads(invoke_function(obj_bbox=DISC_BOX).body)["mask"])
    assert np.array_equal(np.argwhere(mask), np.argwhere(expected))


def test_frame_is_uploaded_again_only_after_eviction(invoke_function, monkeypatch):
    upload_sizes, response = [], (200, {"X-Image-Id": "1"}, b'{"shapes": []}')

    def receive_upload(request):
        upload_sizes.append(len(request.body))
        return response

    with run_mock_server() as service:
        monkeypatch.setenv("TVSEG_URL", service.url)
        monkeypatch.setenv("TVSEG_OPTIONS", "method=deep")
        id_path = "/select?point=1%2C2&image_id=1&method=deep&format=cvat"
        service.routes = {id_path.replace("&image_id=1", ""): receive_upload, id_path: response}
        assert decode_masks(invoke_function([[1, 2]])) == decode_masks(invoke_function([[1, 2]]))
        assert upload_sizes == [len(make_image())]
        del service.routes[id_path]
        assert decode_masks(invoke_function([[1, 2]])) == []
    assert upload_sizes == [len(make_image())] * 2


def test_error_of_service_is_passed_on(invoke_function, monkeypatch):
    response = invoke_function([[WIDTH + 1, 0]])
    assert response.status_code == 422
    assert "150 x 100" in response.body
    monkeypatch.setenv("TVSEG_API_KEY", "wrong")
    assert invoke_function([[1, 1]]).status_code == 401


def test_annotations_allow_points_of_both_kinds_and_a_box():
    annotations = FUNCTION["metadata"]["annotations"]
    assert (annotations["type"], int(annotations["version"])) == ("interactor", 2)
    assert int(annotations["min_pos_points"]) == int(annotations["min_neg_points"]) == 0
    assert annotations["startswith_box_optional"]
    assert "startswith_box" not in annotations  # CVAT reads even "false" as true.
