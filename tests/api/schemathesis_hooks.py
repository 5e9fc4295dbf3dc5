"""Replaces most random uploads with an image, so that not every response is a 415."""

import zlib

import schemathesis

from tests.serving import make_jpeg

IMAGE = make_jpeg(24, 16)


@schemathesis.hook
def before_call(context, case, kwargs):
    if (
        isinstance(case.body, dict)
        and "image" in case.body
        and zlib.crc32(ascii(case.query).encode()) % 4
    ):
        case.body = {"image": IMAGE}
