import json
import re
from base64 import b64decode
from io import BytesIO
from urllib.parse import unquote

import numpy as np
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from tests.serving import make_jpeg, wait_until
from tvseg.export.registry import FORMATS, IMAGE_FORMATS
from tvseg.segmentation.registry import METHODS
from tvseg.smoothing.registry import SMOOTHERS

UPLOAD = {"image": ("cup.jpg", make_jpeg())}


def decode_image(content):
    return np.array(Image.open(BytesIO(content)))


def test_segment_returns_label_map_with_region_count_and_timings(client):
    response = client.post("/segment?method=gbs&k=300", files=UPLOAD)
    labels = decode_image(response.content)
    count = int(response.headers["x-region-count"])
    assert (labels.shape, labels.dtype) == ((120, 160), np.uint16)
    assert count > 3
    assert np.unique(labels).tolist() == list(range(1, count + 1))
    times = dict(re.findall(r"(\w+);dur=([\d.]+)", response.headers["server-timing"]))
    assert list(times) == ["decode", "smooth", "segment", "encode"]
    assert all(float(time) > 0 for time in times.values())


def test_gbs_uses_cae_by_default(client):
    default, cae, none = (
        client.post(f"/segment?method=gbs{query}", files=UPLOAD).content
        for query in ("", "&smoother=cae", "&smoother=none")
    )
    assert default == cae != none


@pytest.mark.parametrize(
    ("route", "name", "format_"),
    [("segment", *item) for item in FORMATS.items()]
    + [("smooth", *item) for item in IMAGE_FORMATS.items()],
)
def test_every_format_has_its_media_type_and_suffix(client, route, name, format_):
    response = client.post(f"/{route}?format={name}", files=UPLOAD)
    assert response.status_code == 200
    assert response.headers["content-type"].partition(";")[0] == format_.media_type
    assert response.headers["content-disposition"].endswith(f"cup-tvseg{format_.suffix}")


@pytest.mark.parametrize("smoother", SMOOTHERS)
def test_smoother_lowers_total_variation_of_noisy_image(client, smoother):
    noise = np.random.default_rng(0).normal(0, 15, (120, 160, 3))
    noisy, file = (decode_image(make_jpeg()) + noise).clip(0, 255).astype(np.uint8), BytesIO()
    Image.fromarray(noisy).save(file, "PNG")
    response = client.post(f"/smooth?smoother={smoother}", files={"image": file.getvalue()})
    smoothed = decode_image(response.content)
    before, after = (np.abs(np.diff(p.astype(int), axis=0)).sum() for p in (noisy, smoothed))
    assert smoothed.shape == noisy.shape
    assert after == before if smoother == "none" else after < 0.8 * before


def test_edges_returns_sparse_binary_edge_map(client):
    edge_map = decode_image(client.post("/edges", files=UPLOAD).content)
    assert np.unique(edge_map).tolist() == [0, 255]
    assert 0.01 < (edge_map > 0).mean() < 0.25


def test_evaluate_scores_image_against_each_ground_truth(client):
    same, other = (
        client.post(f"/segment?method=gbs&k={k}", files=UPLOAD).content for k in (300, 30)
    )
    files = [*UPLOAD.items(), ("truth", ("a.png", same)), ("truth", ("b.png", other))]
    body = client.post("/evaluate?method=gbs&k=300", files=files).json()
    assert body["per_truth"][0]["covering"] == pytest.approx(1)
    assert body["per_truth"][1]["covering"] < 0.9
    assert b64decode(body["labels_png"]) == same
    assert body["unsmoothed"]["per_truth"][0]["covering"] < 1


def test_evaluate_scores_existing_labels(client):
    labels = client.post("/segment", files=UPLOAD).content
    body = client.post("/evaluate", files={"labels": labels, "truth": labels}).json()
    assert body["scores"]["rand_index"] == pytest.approx(1)


def test_options_work_as_form_fields(client):
    in_form = client.post("/segment?method=gbs", files=UPLOAD, data={"regions": "3"})
    assert in_form.headers["x-region-count"] == "3"


def test_empty_form_input_is_ignored(client):
    assert client.post("/segment", files=UPLOAD, data={"mask": ""}).status_code == 200


def test_large_response_is_complete(client):
    response = client.post("/segment?format=npy", files={"image": make_jpeg(2000, 1500)})
    assert len(response.content) == int(response.headers["content-length"]) > 2**22
    assert np.load(BytesIO(response.content)).max() == int(response.headers["x-region-count"])


def test_file_name_is_escaped_in_content_disposition(client):
    response = client.post("/segment", files={"image": ("../<b> é=;'.jpg", make_jpeg())})
    name = response.headers["content-disposition"].removeprefix("inline; filename*=UTF-8''")
    assert re.fullmatch(r"[\w%.-]+", name)
    assert unquote(name) == "<b> é=;'-tvseg.png"


def test_methods_lists_registries(client):
    body = client.get("/methods").json()
    assert list(body["methods"]) == list(METHODS)
    assert list(body["smoothers"]) == list(SMOOTHERS)
    assert list(body["formats"]) == list(FORMATS)
    gbs = body["methods"]["gbs"]
    assert (gbs["installed"], gbs["smoother"]) == (True, "cae")
    assert gbs["schema"]["properties"]["k"]["default"] == gbs["defaults"]["k"] > 0
    assert body["routes"]["/smooth"]["defaults"] == {"smoother": "cae", "format": "png"}


@pytest.mark.parametrize("method", METHODS)
def test_listed_defaults_give_same_result_as_no_options(client, method):
    entry = client.get("/methods").json()["methods"][method]
    default = client.post(f"/segment?method={method}", files=UPLOAD)
    if not entry["installed"]:
        assert (default.status_code, default.json()["detail"]) == (422, entry["how_to_install"])
        return
    explicit = {name: value for name, value in entry["defaults"].items() if value is not None}
    explicit |= {"method": method, "smoother": entry["smoother"]}
    assert default.status_code == 200
    assert client.post("/segment", params=explicit, files=UPLOAD).content == default.content


def test_root_serves_playground_for_revalidation(client):
    response = client.get("/")
    assert response.headers["content-type"].startswith("text/html")
    assert client.get("/static/index.html").content == response.content
    assert response.headers["cache-control"] == "no-cache"
    assert client.get("/", headers={"If-None-Match": response.headers["etag"]}).status_code == 304


def test_request_logs_one_line_with_id_and_stages(client, server):
    request_id = client.post("/segment", files=UPLOAD).headers["x-request-id"]
    (line,) = wait_until(lambda: re.findall(f".*{request_id}.*", server.log.read_text()))
    entry = json.loads(line)
    assert (entry["path"], entry["status"]) == ("/segment", 200)
    assert list(entry["stages"]) == ["queue", "decode", "smooth", "segment", "encode"]
    assert "cup" not in line


@pytest.mark.parametrize(
    ("request_id", "is_kept"), [("job-7.a", True), ('a "b"', False), ("x" * 99, False)]
)
def test_request_id_is_kept_only_if_valid(client, request_id, is_kept):
    response = client.get("/health", headers={"X-Request-Id": request_id})
    assert (response.headers["x-request-id"] == request_id) == is_kept


def test_metrics_count_requests_by_route(client):
    def get_counts():
        families = text_string_to_metric_families(client.get("/metrics").text)
        samples = [s for f in families for s in f.samples if s.name == "tvseg_requests_total"]
        return {(s.labels["route"], s.labels["status"]): s.value for s in samples}

    before = get_counts()
    client.post("/edges", files=UPLOAD)
    client.get("/unknown")
    after = get_counts()
    for key in ("/edges", "200"), ("other", "404"):
        assert after[key] == before.get(key, 0) + 1


@pytest.mark.parametrize("padding", [0, 3_000_000], ids=["in memory", "in a temporary file"])
@pytest.mark.parametrize("media_type", [None, "image/jpeg", "application/x-www-form-urlencoded"])
def test_raw_body_gives_same_result_as_form(client, media_type, padding):
    expected = client.post("/segment?regions=4", files=UPLOAD).content
    headers = {"Content-Type": media_type} if media_type else {}
    body = make_jpeg() + bytes(padding)
    assert client.post("/segment?regions=4", content=body, headers=headers).content == expected


def test_upload_needs_no_file_name(client):
    expected = client.post("/segment", files=UPLOAD).content
    assert client.post("/segment", files={"image": (None, make_jpeg())}).content == expected


def test_many_files_in_large_form_are_all_read(client):
    file = BytesIO()
    np.save(file, np.arange(300 * 300).reshape(300, 300) // 9000)
    files = [(name, file.getvalue()) for name in ["labels", *["truth"] * 5]]
    scores = client.post("/evaluate", files=files).json()["per_truth"]
    assert [score["covering"] for score in scores] == [1] * 5


@pytest.mark.parametrize(
    ("format_", "accepted", "expected"),
    [
        ("geojson", "gzip, br", "gzip"),
        ("svg", "gzip;q=0.5", "gzip"),
        ("geojson", "br, gzip;q=0", None),
        ("geojson", "identity", None),
        ("npy", "gzip", None),
        ("overlay", "gzip", None),
    ],
)
def test_text_is_compressed_if_client_accepts_gzip(client, format_, accepted, expected):
    path = f"/segment?regions=50&format={format_}"
    response, plain = (
        client.post(path, files=UPLOAD, headers={"Accept-Encoding": encoding})
        for encoding in (accepted, "identity")
    )
    assert response.headers.get("content-encoding") == expected
    assert response.content == plain.content
    assert (response.num_bytes_downloaded < len(plain.content) / 2) == bool(expected)


def test_client_that_accepts_only_octet_stream_gets_that_type(client):
    headers = {"Accept": "application/octet-stream"}
    response = client.post("/edges", files=UPLOAD, headers=headers)
    assert response.headers["content-type"] == "application/octet-stream"
    assert response.content.startswith(b"\x89PNG")


def test_unmet_option_is_reported_in_header(client):
    assert "x-warning" not in client.post("/segment", files=UPLOAD).headers
    response = client.post("/segment?min_size=1000000", files=UPLOAD)
    assert "min_size" in response.headers["x-warning"]
