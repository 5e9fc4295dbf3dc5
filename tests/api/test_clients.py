"""Clients generated from /openapi.json. `.ci/run` installs the generators."""

import json
import re
import shutil
import subprocess
from importlib import import_module
from io import BytesIO
from pathlib import Path

import httpx
import pytest
from PIL import Image

from tests.serving import make_jpeg
from tvseg.export.registry import FORMATS
from tvseg.jobs.registry import OPERATIONS

TYPESCRIPT_USAGE = """
import type { components, operations } from "./schema";

type Segment = operations["segment"];
type Scores = operations["evaluate"]["responses"][200]["content"]["application/json"];
type Problem = Segment["responses"][422]["content"]["application/problem+json"];

export const query: Segment["parameters"]["query"] = { method: "gbs", k: 300, format: "json" };
// @ts-expect-error
export const invalidQuery: Segment["parameters"]["query"] = { method: "unknown" };
export const getDetail = (problem: Problem): string => problem.detail;
export const getCovering = (body: Scores): number | undefined => body.scores?.covering;
export const getArea = (table: components["schemas"]["RegionTable"]): number =>
  table.regions![0].area;
"""


def run_tool(name, *arguments, directory):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    run = subprocess.run([name, *arguments], cwd=directory, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.fixture(scope="module")
def directory(client, tmp_path_factory):
    directory = tmp_path_factory.mktemp("clients")
    (directory / "openapi.json").write_bytes(client.get("/openapi.json").content)
    return directory


@pytest.fixture(scope="module")
def generated(directory):
    (directory / "config.json").write_text('{"post_hooks": []}')  # They only reformat the code.
    arguments = "generate --path openapi.json --config config.json --meta none --fail-on-warning"
    run_tool("openapi-python-client", *arguments.split(), directory=directory)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(directory)
        import_module("tvseg_client.models")
        import_module("tvseg_client.types")
        yield import_module("tvseg_client")


@pytest.fixture
def call_route(generated, server):
    """`call_route(name, uploads, **options)` returns the generated client's parsed response."""
    client = generated.Client(server.url, raise_on_unexpected_status=True)

    def call(name, uploads=None, **options):
        tag = "images" if name in OPERATIONS else "service"
        if isinstance(uploads, bytes):
            options["body"] = create_file(uploads)
        elif uploads:
            body_class = getattr(generated.models, f"{name.title()}FilesBody")
            options["body"] = body_class(**{k: create_file(v) for k, v in uploads.items()})
        return import_module(f"tvseg_client.api.{tag}.{name}").sync(client=client, **options)

    def create_file(content):
        if isinstance(content, list):
            return list(map(create_file, content))
        return generated.types.File(BytesIO(content))

    with httpx.Client(base_url=server.url, timeout=300, trust_env=False) as http_client:
        client.set_httpx_client(http_client)
        yield call


def test_python_client_calls_every_route(call_route, generated, client):
    image, models = make_jpeg(), generated.models
    labels = call_route("segment", {"image": image}, regions=5).payload.read()
    assert labels == client.post("/segment?regions=5", files={"image": image}).content
    assert call_route("segment", image, regions=5).payload.read() == labels
    for name in "smooth", "edges":
        assert call_route(name, {"image": image}).payload.read(4) == b"\x89PNG"
    mask = call_route("select", {"image": image}, point=["9,9", "20,9,background"]).payload
    assert mask.read(4) == b"\x89PNG"
    table = call_route("measure", {"image": image, "labels": labels}).payload.read()
    assert len(table.splitlines()) == 1 + 5
    scores = call_route("evaluate", {"labels": labels, "truth": [labels, labels]})
    assert (scores.regions, scores.scores["covering"], len(scores.per_truth)) == (5, 1, 2)

    assert call_route("methods").methods["gbs"].smoother == "cae"
    assert "cae" in call_route("health").models
    assert "tvseg_requests_total" in call_route("metrics")
    problem = call_route("segment", {"image": image}, k=300)
    assert (type(problem), problem.status) == (models.Problem, 422)


def test_python_client_parses_every_json_format(call_route, generated):
    for name, entry in FORMATS.items():
        if entry.media_type.endswith("json"):
            response = call_route(
                "segment", make_jpeg(), format_=generated.models.SegmentFormat(name)
            )
            body = json.load(response.payload)
            if isinstance(body, dict):  # The generator makes no class for a list.
                model = getattr(generated.models, entry.schema.__name__)
                assert model.from_dict(body).to_dict() == body


def test_python_client_parses_label_studio_messages(generated):
    brush = {"id": "a", "type": "brushlabels", "from_name": "tag", "to_name": "image"}
    brush |= {"original_width": 1, "original_height": 1, "image_rotation": 0}
    brush["value"] = {"format": "rle", "rle": [0, 1], "brushlabels": ["cat"]}
    body = {"results": [{"model_version": "tvseg", "result": [brush]}, []]}
    response = generated.models.LabelStudioPredictResponse.from_dict(body)
    assert response.results[0].result[0].value.rle == [0, 1]
    assert response.to_dict() == body


def test_typescript_types_compile_and_constrain_usage(directory):
    run_tool("openapi-typescript", "openapi.json", "-o", "schema.ts", directory=directory)
    (directory / "usage.ts").write_text(TYPESCRIPT_USAGE)
    run_tool("tsc", "--strict", "--noEmit", "--lib", "es2020", "usage.ts", directory=directory)


def test_httpx_example_in_manual(server, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/api.md").read_text(encoding="utf-8")
    code = re.search(r"```python\n(.*?)```", page, re.S)[1]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")
    Path("photo.jpg").write_bytes(make_jpeg())
    exec(code.replace("http://localhost:8000", server.url), {})
    assert len(code.splitlines()) <= 10
    assert capsys.readouterr().out.startswith("8 regions in ")
    with Image.open("labels.png") as labels:
        assert labels.getextrema() == (1, 8)
