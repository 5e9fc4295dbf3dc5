import struct
import zlib

import pytest

from tests.serving import make_jpeg

UPLOAD = {"image": ("cup.jpg", make_jpeg())}


def make_oversized_png():
    def encode_chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 40_000, 40_000, 8, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + encode_chunk(header)
        + encode_chunk(b"IDAT" + zlib.compress(b"0"))
        + encode_chunk(b"IEND")
    )


CASES = {
    "misspelt option": ("/segment?method=gbs&kk=3", {"files": UPLOAD}, 422, "sigma"),
    "another method's option": ("/segment?method=slic&k=3", {"files": UPLOAD}, 422, "superpixels"),
    "unknown method": ("/segment?method=x", {"files": UPLOAD}, 422, "gbs"),
    "not finite": ("/segment?method=gbs&k=inf", {"files": UPLOAD}, 422, "finite"),
    "option twice": ("/segment?regions=2&regions=3", {"files": UPLOAD}, 422, "twice"),
    "misspelt field": ("/smooth", {"files": UPLOAD, "data": {"strenght": "1"}}, 422, "strength"),
    "no body": ("/segment", {}, 422, "image=@"),
    "raw body without @": ("/segment", {"content": b"cup.jpg"}, 422, "image=@"),
    "long field": ("/segment", {"files": UPLOAD, "data": {"k": "1" * 9000}}, 422, "maximum size"),
    "form without @": ("/segment", {"files": {"image": (None, "cup.jpg")}}, 422, "image=@"),
    "unknown upload": ("/segment", {"files": {"file": make_jpeg()}}, 422, "image, mask"),
    "two images": ("/segment", {"files": [*UPLOAD.items()] * 2}, 422, "one at a time"),
    "image and labels": ("/evaluate", {"files": UPLOAD | {"labels": make_jpeg()}}, 422, "one file"),
    "depth for labels": (
        "/evaluate",
        {"files": {"labels": make_jpeg(), "depth": make_jpeg()}},
        422,
        "depth",
    ),
    "malformed form": (
        "/segment",
        {"content": b"x", "headers": {"content-type": "multipart/form-data"}},
        422,
        "boundary",
    ),
    "empty": ("/segment", {"files": {"image": ("a.jpg", b"")}}, 422, "empty"),
    "truncated": ("/segment", {"files": {"image": make_jpeg()[:2000]}}, 422, "JPEG"),
    "unsupported format": ("/smooth", {"files": {"image": b"%PDF-1.7 and so on"}}, 415, "PDF"),
    "huge header": (
        "/edges",
        {"files": {"image": make_oversized_png()}},
        413,
        "TVSEG_MAX_MEGAPIXELS",
    ),
    "no such route": ("/segments", {}, 404, "/docs"),
    "wrong HTTP method": ("/health", {}, 405, "POST /health"),
}


@pytest.mark.parametrize(
    ("path", "arguments", "status", "expected_text"), CASES.values(), ids=CASES
)
def test_invalid_request_gets_problem_that_names_cause(
    client, path, arguments, status, expected_text
):
    response = client.post(path, **arguments)
    assert response.headers["content-type"] == "application/problem+json"
    assert response.status_code == response.json()["status"] == status
    assert expected_text in response.json()["detail"]
