"""The requests of Label Studio 1.23's `ml/api_connector.py`, with a mock as its file server."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from tests.annotation.factories import (
    DISC,
    HEIGHT,
    SQUARE,
    WIDTH,
    compute_iou,
    decode_brush,
    make_image,
    make_point,
    make_rectangle,
    read_documented_config,
)
from tests.annotation.mock_server import run_mock_server
from tests.serving import wait_until
from tvseg.api.label_studio.routes import MAX_BATCH_TASK_COUNT

CONFIG = read_documented_config()
TASK_IDS = count(1)


@pytest.fixture(scope="module")
def connection(backend):
    with backend.client() as client:
        client.auth = "any user", "key"
        yield client


@pytest.fixture
def make_task(mock_studio):
    def make(content=None):
        task_id = next(TASK_IDS)
        path = f"/data/upload/1/{task_id}.jpg"
        mock_studio.routes[path] = 200, {}, content or make_image()
        return {"id": task_id, "data": {"image": path}, "annotations": [], "project": 1}

    mock_studio.requests.clear()
    return make


def post_predict(client, tasks, prompts=None, config=CONFIG):
    context = None if prompts is None else {"result": prompts}
    params = {"login": None, "password": None, "context": context}
    body = {"tasks": tasks, "project": "1.1", "label_config": config, "params": params}
    return client.post("/predict", json=body)


def predict_brushes(client, task, prompts=None, config=CONFIG):
    response = post_predict(client, [task], prompts, config)
    assert response.status_code == 200, response.text
    (prediction,) = response.json()["results"]
    return prediction["result"]


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_click_selects_object_of_oriented_image(connection, make_task, orientation):
    task = make_task(make_image(orientation))
    (brush,) = predict_brushes(connection, task, [make_point(40, 35, label="dog")])
    assert compute_iou(decode_brush(brush), DISC) > 0.9
    assert (brush["from_name"], brush["to_name"]) == ("tag", "image")
    assert brush["value"]["brushlabels"] == ["dog"]


@pytest.mark.parametrize("rectangle", [(89, 44, 43, 43), (132, 44, 43, 43, 90)])
def test_last_rectangle_selects_object(connection, make_task, rectangle):
    prompts = [make_rectangle(15, 10, 50, 50), make_rectangle(*rectangle)]
    (brush,) = predict_brushes(connection, make_task(), prompts)
    assert compute_iou(decode_brush(brush), SQUARE) > 0.9


def test_every_smart_point_is_obeyed_and_manual_point_is_ignored(connection, make_task):
    manual_point = make_point(110, 65)
    del manual_point["is_positive"]
    prompts = [manual_point, make_point(40, 35), make_point(50, 29), make_point(50, 29, False)]
    (brush,) = predict_brushes(
        connection, make_task(), [*prompts, make_point(WIDTH, HEIGHT, False)]
    )
    assert decode_brush(brush)[[35, 29, 65, -1], [40, 50, 110, -1]].tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize("prompts", [[], [make_point(1, 1, False)]])
def test_prompts_without_object_give_empty_result(connection, make_task, prompts):
    assert predict_brushes(connection, make_task(), prompts) == []


def test_clicks_download_image_once_and_have_distinct_ids(connection, make_task, mock_studio):
    task = make_task()
    with ThreadPoolExecutor(3) as pool:
        clicks = [[make_point(40, 35)]] * 3
        results = list(pool.map(lambda each: predict_brushes(connection, task, each), clicks))
    results.append(predict_brushes(connection, task, [make_rectangle(89, 44, 43, 43)]))
    assert mock_studio.requests == [(task["data"]["image"], "Token secret")]
    assert len({brush["id"] for (brush,) in results}) == 4


def test_large_image_and_large_task_are_read_from_temporary_files(connection, make_task):
    task = make_task(make_image() + bytes(2**21))
    task["annotations"] = [{"result": [{"value": {"rle": [255] * 2**19}}]}]
    (brush,) = predict_brushes(connection, task, [make_point(40, 35)])
    assert compute_iou(decode_brush(brush), DISC) > 0.9


def test_click_downloads_image_again_after_eviction(
    connection, make_task, mock_studio, backend_storage
):
    task = make_task()
    (before,) = predict_brushes(connection, task, [make_point(40, 35)])
    for path in backend_storage.glob("tvseg-*/*/*"):
        path.unlink()
    (after,) = predict_brushes(connection, task, [make_point(40, 35)])
    assert after["value"] == before["value"]
    assert len(mock_studio.requests) == 2


def test_click_on_list_of_images_uses_item_index(connection, make_task, mock_studio):
    paths = [make_task()["data"]["image"] for _ in range(2)]
    task = {"id": 1, "data": {"pages": paths}}
    config = CONFIG.replace('value="$image"', 'valueList="$pages"')
    (brush,) = predict_brushes(connection, task, [make_point(40, 35) | {"item_index": 1}], config)
    assert (brush["item_index"], mock_studio.requests[0][0]) == (1, paths[1])
    assert {each["item_index"] for each in predict_brushes(connection, task, None, config)} == {
        0,
        1,
    }


def test_displayed_size_that_differs_from_file_is_rejected(connection, make_task):
    prompt = make_point(40, 35) | {"original_width": HEIGHT, "original_height": WIDTH}
    response = post_predict(connection, [make_task()], [prompt])
    assert response.status_code == 422
    assert "150 x 100" in response.json()["detail"]


def test_prediction_takes_names_and_options_from_configuration(connection, make_task):
    config = """<View><Image name="photo" value="$url"/>
        <BrushLabels name="masks" toName="photo" tvseg_regions="3"><Label value="a &amp; b"/>
        </BrushLabels></View>"""
    task = make_task()
    task["data"] = {"url": task["data"]["image"]}
    (prediction,) = post_predict(connection, [task], None, config).json()["results"]
    masks = [decode_brush(brush) for brush in prediction["result"]]
    assert len(masks) == 3
    assert max(compute_iou(mask, DISC) for mask in masks) > 0.9
    for brush in prediction["result"]:
        assert (brush["from_name"], brush["to_name"]) == ("masks", "photo")
        assert brush["value"]["brushlabels"] == ["a & b"]
    setup = connection.post("/setup", json={"schema": config}).json()
    assert setup == {"model_version": prediction["model_version"]}
    assert setup != connection.post("/setup", json={"schema": CONFIG}).json()


def test_failed_task_has_no_prediction_and_is_logged(connection, make_task, backend):
    tasks = [make_task(b"not an image"), make_task(), {"id": 0, "data": {}}]
    first, second, third = post_predict(connection, tasks).json()["results"]
    assert first == third == []
    assert second["result"]
    wait_until(lambda: "Task 0 has no image URL" in backend.log.read_text())


def test_large_batch_makes_label_studio_send_single_tasks(connection, make_task, mock_studio):
    tasks = [make_task()] * (MAX_BATCH_TASK_COUNT + 1)
    assert post_predict(connection, tasks).json() == {"results": [[]]}
    assert mock_studio.requests == []


def test_hostname_and_token_of_setup_are_ignored(connection, make_task, mock_studio, backend):
    with run_mock_server() as other_site:
        body = {"schema": CONFIG, "hostname": other_site.url, "access_token": "other"}
        assert connection.post("/setup", json=body).is_success
        assert predict_brushes(connection, make_task())
        response = post_predict(connection, [{"id": 1, "data": {"image": f"{other_site.url}/a"}}])
    assert response.status_code == 422
    assert other_site.requests == []
    assert [authorization for _, authorization in mock_studio.requests] == ["Token secret"]
    assert "secret" not in backend.log.read_text()


@pytest.mark.parametrize("authorization", ["", "Basic a2V5Ondyb25n", "Basic ?", "Basic a2V5"])
@pytest.mark.parametrize("route", ["/setup", "/predict"])
def test_routes_need_api_key(backend, route, authorization):
    with backend.client() as client:
        assert client.post(route, headers={"Authorization": authorization}).status_code == 401


@pytest.mark.parametrize(
    ("content", "expected_detail"),
    [
        (b"{", "not a request of Label Studio"),
        (b'{"schema": 1}', "$.schema"),
        (b'{"schema": "<View>"}', "not valid XML"),
        (b'{"schema": "<View/>"}', "BrushLabels"),
    ],
)
def test_invalid_setup_names_its_cause(connection, content, expected_detail):
    response = connection.post("/setup", content=content)
    assert response.status_code == 422
    assert expected_detail in response.json()["detail"]


def test_routes_are_disabled_without_label_studio_url(client):
    for response in client.post("/setup", json={"schema": CONFIG}), post_predict(client, []):
        assert "TVSEG_LABEL_STUDIO_URL" in response.json()["detail"]
