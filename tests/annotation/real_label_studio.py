"""A real Label Studio on loopback, with the service as its back end: `make test-label-studio`.

The file's name keeps it out of `make test`, because Label Studio needs an environment of its own.
"""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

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
from tests.serving import run_server_with, wait_until
from tvseg.api.label_studio.routes import MAX_BATCH_TASK_COUNT
from tvseg.benchmarks.servers import run_server
from tvseg.cli.main import main

EMAIL, PASSWORD, LEGACY_TOKEN = "user@example.org", "test-password", "0123456789" * 4
OFFLINE_ENVIRONMENT = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
}
LOCAL_BACKEND_ENVIRONMENT = {"ML_BLOCK_LOCAL_IP": "false", "SSRF_PROTECTION_ENABLED": "false"}


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    directory = tmp_path_factory.mktemp("label-studio")
    executable, data_option = os.environ["TVSEG_TEST_LABEL_STUDIO"], f"--data-dir={directory}"
    command = [executable, "start", data_option, "--no-browser", "--internal-host", "127.0.0.1"]
    command += ["--username", EMAIL, "--password", PASSWORD]
    command += ["--user-token", LEGACY_TOKEN, "--enable-legacy-api-token"]
    environment = OFFLINE_ENVIRONMENT | LOCAL_BACKEND_ENVIRONMENT | {"PYTHONPATH": ""}
    environment |= dict.fromkeys(["XDG_CONFIG_HOME", "XDG_DATA_HOME"], str(directory))
    # Any command first migrates the database, which can take longer than the start may.
    subprocess.run([executable, "version", data_option], env=os.environ | environment, check=True)
    with run_server(command, environment) as server:
        yield server


@pytest.fixture(scope="module")
def call_api(studio):
    with studio.client() as client:

        def call(method, path, **arguments):
            client.cookies.clear()
            headers = {"Authorization": f"Token {LEGACY_TOKEN}"}
            response = client.request(method, f"/api/{path}", headers=headers, **arguments)
            assert response.is_success, response.text
            return response.json()

        yield call


@contextmanager
def connect_project(studio, call_api, token):
    """Yield the ids of a new project and of its back end, a new service that has `token`."""
    settings = {"label_studio_url": studio.url, "label_studio_token": token}
    with run_server_with(api_key="key", **settings) as service:
        project = {"title": "tvseg test", "label_config": read_documented_config()}
        project_id = call_api("POST", "projects/", json=project)["id"]
        backend = {"project": project_id, "title": "tvseg", "url": service.url}
        backend |= {"auth_method": "BASIC_AUTH", "basic_auth_user": "a", "basic_auth_pass": "key"}
        backend_id = call_api("POST", "ml/", json=backend | {"is_interactive": True})["id"]
        try:
            yield project_id, backend_id
        finally:
            print(service.log.read_text())  # Shown if the test fails.


def import_file(call_api, project_id, name, content):
    """Return the ids of all tasks of the project."""
    call_api("POST", f"projects/{project_id}/import", files={name: (name, content)})
    return sorted(task["id"] for task in call_api("GET", f"tasks/?project={project_id}")["tasks"])


def test_legacy_token_serves_prompts_and_batch_predictions(studio, call_api):
    with connect_project(studio, call_api, LEGACY_TOKEN) as (project_id, backend_id):
        for index in range(MAX_BATCH_TASK_COUNT + 1):
            task_ids = import_file(call_api, project_id, f"{index}.jpg", make_image())
        for prompt, expected in (
            (make_point(40, 35), DISC),
            (make_rectangle(89, 44, 43, 43), SQUARE),
        ):
            body = {"task": task_ids[0], "context": {"result": [prompt]}}
            response = call_api("POST", f"ml/{backend_id}/interactive-annotating", json=body)
            assert "data" in response, response
            (brush,) = response["data"]["result"]
            assert compute_iou(decode_brush(brush), expected) > 0.9

        action = f"dm/actions/?id=retrieve_tasks_predictions&project={project_id}"
        call_api("POST", action, json={"selectedItems": {"all": True, "excluded": []}})
        predictions = call_api("GET", f"predictions/?project={project_id}")
    assert sorted(prediction["task"] for prediction in predictions) == task_ids
    assert max(compute_iou(decode_brush(each), DISC) for each in predictions[0]["result"]) > 0.9


def test_exported_directory_is_imported_as_one_file(call_api, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for name in "a.jpg", "b.jpg":
        Path("in", name).write_bytes(make_image())
    options = "--format labelstudio --label cat --regions 3 --image-prefix /data/local-files/?d="
    assert main(["segment", "in", "-o", "out", *options.split()]) == 0
    project = {"title": "tvseg import", "label_config": read_documented_config()}
    project_id = call_api("POST", "projects/", json=project)["id"]
    content = Path("out/tvseg-labelstudio.json").read_bytes()
    assert len(import_file(call_api, project_id, "tasks.json", content)) == 2
    predictions = call_api("GET", f"predictions/?project={project_id}")
    assert [len(prediction["result"]) for prediction in predictions] == [3, 3]


def test_clicks_in_editor_save_brush_masks_with_personal_token(studio, call_api, browser, tmp_path):
    with connect_project(studio, call_api, call_api("POST", "token/")["token"]) as (project_id, _):
        call_api("PATCH", f"projects/{project_id}/", json={"show_collab_predictions": False})
        (task_id,) = import_file(call_api, project_id, "a.jpg", make_image(orientation=6))
        page = browser.new_page(viewport={"width": 1400, "height": 900}, service_workers="block")
        page.set_default_timeout(90_000)
        page.route(lambda url: not url.startswith(f"{studio.url}/"), lambda route: route.abort())
        try:
            open_task(page, studio.url, project_id, task_id)
            for label, x, y in ("cat", 40, 35), ("dog", 110, 65):
                click_object(page, label, x, y)
            page.get_by_test_id("bottombar-submit-button").click()
            (annotation,) = wait_until(lambda: call_api("GET", f"tasks/{task_id}/annotations/"))
        finally:
            page.screenshot(path=tmp_path / "editor.png")
    brushes = {brush["value"]["brushlabels"][0]: brush for brush in annotation["result"]}
    assert len(annotation["result"]) == 2
    assert compute_iou(decode_brush(brushes["cat"]), DISC) > 0.9
    assert compute_iou(decode_brush(brushes["dog"]), SQUARE) > 0.9


def open_task(page, url, project_id, task_id):
    page.goto(f"{url}/user/login/")
    page.evaluate("localStorage.setItem('autoAnnotation', 'true')")
    page.fill("#email", EMAIL)
    page.fill("#password", PASSWORD)
    with page.expect_navigation(wait_until="commit"):
        page.get_by_role("button", name="Log In").click()
    page.goto(f"{url}/projects/{project_id}/data?task={task_id}")


def click_object(page, label, x, y):
    """Choose `label` and the smart key point tool, click pixel (x, y), and accept the mask."""
    canvas = page.locator(".konvajs-content").first
    canvas.wait_for()
    page.get_by_text(label, exact=True).first.click()
    tool = page.locator("button.lsf-tool_smart").first
    if "lsf-tool_active" not in tool.get_attribute("class"):
        tool.click()
    box = canvas.bounding_box()
    page.mouse.click(box["x"] + box["width"] * x / WIDTH, box["y"] + box["height"] * y / HEIGHT)
    page.get_by_test_id("bottombar-accept-suggestions-button").click()
