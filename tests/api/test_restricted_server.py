"""One server with a key, CORS and tight limits."""

from io import BytesIO

import numpy as np
import pytest

from tests.serving import make_jpeg, run_server_with

UPLOAD = {"image": make_jpeg()}
KEY = {"X-API-Key": "sesame"}
ORIGIN = "https://app.example"


@pytest.fixture(scope="module")
def restricted(server):
    """Depends on `server` to fill the kernel cache: compiling would take part of the memory."""
    settings = {"api_key": "sesame", "cors_origins": f"https://a.example, {ORIGIN}/"}
    with (
        run_server_with(**settings, max_upload_mb=3, memory_mb=800) as limited,
        limited.client() as c,
    ):
        yield c


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 401),
        ({"X-API-Key": "sesam"}, 401),
        ({"X-API-Key": "sésame".encode()}, 401),
        ({"Authorization": "Basic sesame"}, 401),
        (KEY, 200),
        ({"Authorization": "Bearer sesame"}, 200),
    ],
)
def test_operations_and_metrics_require_api_key(restricted, headers, status):
    assert restricted.post("/segment", files=UPLOAD, headers=headers).status_code == status
    assert restricted.get("/metrics", headers=headers).status_code == status


@pytest.mark.parametrize("path", ["/", "/health", "/docs", "/methods", "/openapi.json"])
def test_pages_require_no_api_key(restricted, path):
    assert restricted.get(path).status_code == 200


def test_openapi_declares_security_only_with_api_key(restricted, client):
    with_key, without = (c.get("/openapi.json").json() for c in (restricted, client))
    assert with_key["components"]["securitySchemes"]["Header"]["name"] == "X-API-Key"
    assert {"Header": []} in with_key["paths"]["/segment"]["post"]["security"]
    assert "security" not in with_key["paths"]["/health"]["get"]
    assert "security" not in without["paths"]["/segment"]["post"]


def test_cors_allows_only_listed_origins(restricted, client):
    def get_allowed_origin(http_client, origin):
        response = http_client.get("/health", headers={"Origin": origin})
        return response.headers.get("access-control-allow-origin")

    assert get_allowed_origin(restricted, ORIGIN) == ORIGIN
    assert get_allowed_origin(restricted, "https://other.example") is None
    assert get_allowed_origin(client, ORIGIN) is None


def test_cors_allows_api_key_and_exposes_headers_on_errors(restricted):
    preflight = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "x-api-key",
    }
    assert restricted.options("/segment", headers={"Origin": ORIGIN} | preflight).status_code == 200
    rejected = restricted.post("/segment", files=UPLOAD, headers={"Origin": ORIGIN})
    assert rejected.headers["access-control-allow-origin"] == ORIGIN
    assert "X-Region-Count" in rejected.headers["access-control-expose-headers"]


@pytest.mark.parametrize("chunked", [False, True])
def test_body_above_limit_is_rejected(restricted, chunked):
    request = restricted.build_request("POST", "/segment", files={"image": bytes(3_100_000)})
    body, headers = request.read(), KEY | {"Content-Type": request.headers["content-type"]}
    response = restricted.post(
        "/segment", content=iter([body]) if chunked else body, headers=headers
    )
    assert response.status_code == 413
    assert "TVSEG_MAX_UPLOAD_MB" in response.json()["detail"]


def test_job_above_memory_limit_is_rejected_and_succeeds_with_max_side(restricted):
    request = {"files": {"image": make_jpeg(3600, 2400)}, "headers": KEY}
    rejected = restricted.post("/segment?method=gbs", **request)
    assert rejected.status_code == 413
    assert "max_side" in rejected.json()["detail"]
    assert restricted.post("/segment?method=gbs&max_side=500", **request).status_code == 200


def authorise_docs_page(page):
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".auth-container input").first.fill("sesame")
    page.get_by_role("button", name="Apply credentials").first.click()
    page.get_by_role("button", name="Close").first.click()


def test_docs_page_authorises_uploads_and_shows_result(restricted, browser):
    page, requested_urls = browser.new_page(), []
    page.set_default_timeout(120_000)
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(str(restricted.base_url.join("/docs")))
    authorise_docs_page(page)

    for route in "segment", "smooth", "evaluate":
        block = page.locator(f"#operations-Images-{route}")
        block.locator(".opblock-summary-control").click()
        block.get_by_role("button", name="Try it out").click()
        file = {"name": "cup.jpg", "mimeType": "image/jpeg", "buffer": make_jpeg()}
        block.locator("input[type=file]").first.set_input_files(file)
        block.get_by_role("button", name="Execute").click()
        response = block.locator(".live-responses-table tbody")
        assert response.locator(".response-col_status").inner_text() == "200", response.inner_text()
        if route != "evaluate":
            width = response.locator("img").evaluate("i => i.decode().then(() => i.naturalWidth)")
            assert width == 160
    # The last block is /evaluate, now with labels and a ground truth in place of the image.
    page.reload()
    authorise_docs_page(page)
    block.get_by_role("button", name="Try it out").click()
    block.get_by_role("button", name="Add string item").click()
    labels = restricted.post("/segment", files=UPLOAD, headers=KEY).content
    for upload in "labels", "truth":
        file = {"name": "labels.png", "mimeType": "image/png", "buffer": labels}
        block.locator(f"tr[data-property-name={upload}] input[type=file]").set_input_files(file)
    block.get_by_role("button", name="Execute").click()
    assert response.locator(".response-col_status").inner_text() == "200", response.inner_text()
    assert "covering" in response.inner_text()
    assert any(url.endswith("/segment?format=overlay") for url in requested_urls)
    assert all(str(restricted.base_url) in url or url.startswith("data:") for url in requested_urls)


def test_region_table_above_memory_limit_is_rejected(restricted):
    file = BytesIO()
    np.save(file, np.random.default_rng(0).integers(0, 256, (1000, 1000), "u1"))
    request = {"files": {"image": file.getvalue()}, "headers": KEY}
    every_pixel = "/segment?method=gbs&smoother=none&sigma=0&k=0&min_size=1"
    rejected = restricted.post(f"{every_pixel}&format=json", **request)
    assert rejected.status_code == 413
    assert "min_size" in rejected.json()["detail"]
    assert restricted.post(f"{every_pixel}&format=tiff", **request).status_code == 200
    assert 'reserved_bytes{lane="large"} 0.0' in restricted.get("/metrics", headers=KEY).text
