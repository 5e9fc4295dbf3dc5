"""Fixtures that run the real service, and images to send it."""

import shutil
import time
from contextlib import ExitStack
from functools import cache
from io import BytesIO

import pytest
from PIL import Image

from tvseg.benchmarks.servers import run_server


@pytest.fixture(scope="session")
def server():
    with run_server() as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    with server.client() as connected:
        yield connected


@pytest.fixture
def start_server():
    """`start_server(api_key="x")` runs a server with TVSEG_API_KEY=x until the test ends."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(run_server_with(**settings))


@pytest.fixture(scope="module")
def browser():
    """Chromium, under Playwright, whose event loop must not outlast the module."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


def run_server_with(**settings):
    return run_server(env={f"TVSEG_{name.upper()}": str(value) for name, value in settings.items()})


@cache
def make_jpeg(width=160, height=120):
    """scikit-image's photo of a coffee cup (CC0), at any size."""
    from skimage.data import coffee

    file = BytesIO()
    Image.fromarray(coffee()).resize((width, height)).save(file, "JPEG", quality=90)
    return file.getvalue()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(0.01)
    return result
