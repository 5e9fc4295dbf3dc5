"""Which models a server has and uses, and their replacement while it runs."""

import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import count, takewhile

import onnx
import pytest

from tests.serving import make_jpeg, run_server_with, wait_until
from tvseg.core.model_files import read_model, save_model
from tvseg.core.models import SHIPPED_DIRECTORY

UPLOAD = {"image": make_jpeg(64, 48)}
SHIPPED = read_model(SHIPPED_DIRECTORY, "cae")


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def model_server(model_directory):
    with run_server_with(model_dir=model_directory) as server:
        yield server


@pytest.fixture
def model_client(model_server):
    with model_server.client() as client:
        yield client


def save_scaled_model(directory, scale):
    """Save the shipped `cae` with scaled weights, and return its hash."""
    graph = onnx.load_from_string(SHIPPED.content)
    tensor = max(graph.graph.initializer, key=lambda each: len(each.raw_data))
    weights = onnx.numpy_helper.to_array(tensor) * scale
    tensor.CopyFrom(onnx.numpy_helper.from_array(weights, tensor.name))
    fields = SHIPPED.manifest.model_dump(exclude={"file", "sha256"})
    save_model(directory, "cae.onnx", graph.SerializeToString(), **fields)
    return read_model(directory, "cae").manifest.sha256


def read_log(server):
    lines = server.log.read_text().splitlines()
    return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")]


def list_model_events(server):
    return [entry for entry in read_log(server) if entry.get("event") == "models"]


def test_hash_is_in_health_metrics_log_and_response(model_server, model_client):
    expected = SHIPPED.manifest.sha256
    assert model_client.get("/health").json()["models"]["cae"] == expected
    assert f'info{{name="cae",sha256="{expected}"}} 1' in model_client.get("/metrics").text
    assert list_model_events(model_server)[0]["models"]["cae"] == expected
    response = model_client.post("/smooth", files=UPLOAD, headers={"X-Request-Id": "cae"})
    assert response.headers["x-models"] == f"cae={expected}"
    (entry,) = wait_until(lambda: [e for e in read_log(model_server) if e.get("id") == "cae"])
    assert entry["models"] == {"cae": expected}
    assert "x-models" not in model_client.post("/smooth?smoother=tv", files=UPLOAD).headers


def test_named_model_is_added_and_replaced_without_failed_request(model_client, model_directory):
    def smooth():
        return model_client.post("/smooth?model=cells", files=UPLOAD)

    assert smooth().status_code == 422
    hashes, responses, is_finished = [save_scaled_model(model_directory / "cells", 0.5)], [], False

    def send_requests():
        responses.extend(smooth() for _ in takewhile(lambda _: not is_finished, count()))

    def wait_for_latest_model():
        wait_until(lambda: responses and hashes[-1] in responses[-1].headers.get("x-models", ""))

    with ThreadPoolExecutor() as pool:
        try:
            futures = [pool.submit(send_requests) for _ in range(3)]
            for scale in 0.7, 0.9:
                wait_for_latest_model()
                hashes.append(save_scaled_model(model_directory / "cells", scale))
            wait_for_latest_model()
        finally:
            is_finished = True
    assert [future.exception() for future in futures] == [None] * 3
    assert {response.status_code for response in responses} == {200}
    outputs = {(response.headers["x-models"], response.content) for response in responses}
    assert sorted(name for name, _ in outputs) == sorted(f"cells/cae={each}" for each in hashes)
    assert len({content for _, content in outputs}) == 3
    assert model_client.get("/health").json()["models"]["cells/cae"] == hashes[-1]


def test_sighup_logs_misnamed_model_and_server_continues(
    model_server, model_client, model_directory
):
    shutil.copy(SHIPPED_DIRECTORY / "cae.onnx", model_directory / "mine.onnx")
    model_server.process.send_signal(signal.SIGHUP)
    (problem,) = wait_until(lambda: list_model_events(model_server)[-1]["model_problems"])
    assert "mine.onnx" in problem
    assert model_client.get("/health").json()["model_problems"] == [problem]
    assert model_client.post("/smooth", files=UPLOAD).status_code == 200
