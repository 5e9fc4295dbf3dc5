"""The guards on downloads, against two mock servers: a Label Studio and another site."""

import asyncio
import gzip
import json
import time
from contextlib import AsyncExitStack
from itertools import repeat

import pytest

from tests.annotation.mock_server import run_mock_server
from tvseg.api.label_studio.client import LabelStudioClient
from tvseg.errors import BadGateway, BadOption, TooLarge
from tvseg.settings import get_settings

PATH = "/data/upload/1/a.jpg"
PERSONAL_TOKEN = "header.payload.signature"


@pytest.fixture
def studio():
    with run_mock_server() as server:
        server.routes[PATH] = 200, {}, b"image"
        yield server


@pytest.fixture
def other_site():
    with run_mock_server() as server:
        yield server
    assert server.requests == []


@pytest.fixture
def set_variable(monkeypatch):
    def set_and_reload(name, value):
        monkeypatch.setenv(name, value)
        get_settings.cache_clear()

    yield set_and_reload
    get_settings.cache_clear()


def download(client, reference=PATH):
    async def read_content():
        async with AsyncExitStack() as stack:
            return bytes(await client.download_image(client.resolve_url(reference, 7), stack))

    return asyncio.run(read_content())


@pytest.mark.parametrize(
    ("base_path", "reference", "expected_path"),
    [
        ("", PATH, PATH),
        ("", "{url}" + PATH, PATH),
        ("", "/data/local-files/?d=a%20%23/é.jpg", "/data/local-files/?d=a%20%23/%C3%A9.jpg"),
        ("", "upload/1/a.jpg", "/storage-data/uploaded/?filepath=upload%2F1%2Fa.jpg"),
        ("", "s3://bucket/a.jpg", "/tasks/7/presign/?fileuri=czM6Ly9idWNrZXQvYS5qcGc%3D"),
        ("/studio", PATH, "/studio" + PATH),
        ("/studio/", "/studio" + PATH, "/studio" + PATH),
    ],
)
def test_reference_is_fetched_with_legacy_token(studio, base_path, reference, expected_path):
    studio.routes[expected_path] = 200, {}, b"image"
    client = LabelStudioClient(studio.url + base_path, "secret")
    assert download(client, reference.format(url=studio.url)) == b"image"
    assert studio.requests == [(expected_path, "Token secret")]


FOREIGN_URLS = [
    "http://{other}/studio/a.jpg",
    "//{other}/studio/a.jpg",
    "http://{studio}@{other}/studio/a.jpg",
    "https://{studio}/studio/a.jpg",
    "http://user:password@{studio}/studio/a.jpg",
    "/studio-2/a.jpg",
    "/studio/../a.jpg",
    "/studio/%2e%2e/a.jpg",
    "/studio/api/projects/1/next",
    "/studio/data/..%2fapi/projects",
    "/studio//%61pi/projects",
]


def format_url(template, studio, other_site):
    hosts = (server.url.removeprefix("http://") for server in (studio, other_site))
    return template.format(**dict(zip(["studio", "other"], hosts, strict=True)))


@pytest.mark.parametrize("template", [*FOREIGN_URLS, "http://127.0.0.1:port/", "a\n.jpg"])
def test_foreign_url_is_rejected_without_request(studio, other_site, template):
    client = LabelStudioClient(f"{studio.url}/studio", "secret")
    with pytest.raises(BadOption, match="task 7"):
        download(client, format_url(template, studio, other_site))
    assert studio.requests == []


@pytest.mark.parametrize("template", FOREIGN_URLS)
def test_redirect_to_foreign_url_is_not_followed(studio, other_site, template):
    location = format_url(template, studio, other_site)
    studio.routes["/studio" + PATH] = 302, {"Location": location}, b""
    with pytest.raises(BadGateway, match="redirected the download away"):
        download(LabelStudioClient(f"{studio.url}/studio", "secret"))
    assert len(studio.requests) == 1


def test_redirect_within_label_studio_is_followed_a_bounded_number_of_times(studio):
    studio.routes["/moved"] = 303, {"Location": PATH}, b""
    studio.routes["/loop"] = 302, {"Location": "/loop"}, b""
    client = LabelStudioClient(studio.url, "secret")
    assert download(client, "/moved") == b"image"
    with pytest.raises(BadGateway, match="over 5 times"):
        download(client, "/loop")


def test_proxy_in_environment_is_not_used(studio, other_site, monkeypatch):
    for name in "http_proxy", "HTTP_PROXY", "ALL_PROXY":
        monkeypatch.setenv(name, other_site.url)
    for name in "no_proxy", "NO_PROXY":
        monkeypatch.delenv(name, raising=False)
    assert download(LabelStudioClient(studio.url, "secret")) == b"image"


def test_personal_token_is_exchanged_once_and_again_after_expiry(studio):
    valid_tokens = []

    def refresh_token(request):
        assert json.loads(request.body) == {"refresh": PERSONAL_TOKEN}
        valid_tokens[:] = [f"access{len(studio.requests)}"]
        return 200, {}, json.dumps({"access": valid_tokens[0]}).encode()

    def serve_image(request):
        is_valid = request.headers["Authorization"].removeprefix("Bearer ") in valid_tokens
        return (200, {}, b"image") if is_valid else (401, {}, b"")

    studio.routes |= {"/api/token/refresh/": refresh_token, PATH: serve_image}
    client = LabelStudioClient(studio.url, PERSONAL_TOKEN)
    assert download(client) == download(client) == b"image"
    valid_tokens.clear()
    assert download(client) == b"image"
    refresh, first, second = ("/api/token/refresh/", None), "Bearer access1", "Bearer access5"
    assert studio.requests == [refresh, *[(PATH, first)] * 3, refresh, (PATH, second)]


def test_token_exchange_follows_no_redirect(studio, other_site):
    studio.routes["/api/token/refresh/"] = 307, {"Location": other_site.url}, b""
    with pytest.raises(BadGateway, match="status 307"):
        download(LabelStudioClient(studio.url, PERSONAL_TOKEN))


@pytest.mark.parametrize("token", ["", "secret", PERSONAL_TOKEN])
def test_rejected_token_names_its_setting(studio, token):
    studio.routes |= dict.fromkeys([PATH, "/api/token/refresh/"], (401, {}, b""))
    with pytest.raises(BadGateway, match=r"status 401.*TVSEG_LABEL_STUDIO_TOKEN"):
        download(LabelStudioClient(studio.url, token))


def test_endless_download_is_rejected_at_size_limit(studio, set_variable):
    set_variable("TVSEG_MAX_UPLOAD_MB", "2")
    studio.routes[PATH] = 200, {}, repeat(bytes(2**16))
    with pytest.raises(TooLarge, match="TVSEG_MAX_UPLOAD_MB"):
        download(LabelStudioClient(studio.url, "secret"))


def test_compressed_body_is_not_expanded(studio):
    body = gzip.compress(bytes(10**7))
    studio.routes[PATH] = 200, {"Content-Encoding": "gzip"}, body
    assert download(LabelStudioClient(studio.url, "secret")) == body


def test_endless_slow_download_is_rejected_at_deadline(studio, set_variable):
    set_variable("TVSEG_DEADLINE_SECONDS", "0.3")
    studio.routes[PATH] = 200, {}, (time.sleep(0.02) or b"x" for _ in repeat(None))
    with pytest.raises(BadGateway, match="TVSEG_DEADLINE_SECONDS"):
        download(LabelStudioClient(studio.url, "secret"))


def test_truncated_download_is_an_error(studio):
    studio.routes[PATH] = 200, {"Content-Length": "100"}, b"image"
    with pytest.raises(BadGateway, match="TVSEG_LABEL_STUDIO_URL failed"):
        download(LabelStudioClient(studio.url, "secret"))
