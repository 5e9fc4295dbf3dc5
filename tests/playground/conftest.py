"""Every test runs in each browser, against the real server behind a fault-injecting proxy."""

import threading
from contextlib import ExitStack
from functools import cache

import pytest

from tests.playground.browsers import BROWSERS
from tests.playground.images import IMAGE
from tests.playground.page import PlaygroundPage
from tests.playground.proxy import TIMEOUT_SECONDS, Proxy

DESKTOP_VIEWPORT = {"width": 1000, "height": 560}

RECORD_PAGE_ERRORS = """() => {
    window.pageErrors = [];
    addEventListener("error", (event) => pageErrors.push(event.message));
    addEventListener("unhandledrejection", (event) => pageErrors.push(String(event.reason)));
    addEventListener("securitypolicyviolation", (event) => pageErrors.push(event.blockedURI));
}"""


@pytest.fixture(scope="session")
def get_browser(tmp_path_factory):
    """`get_browser(name)` returns (driver, download directory). Each browser starts once."""
    with ExitStack() as stack:

        @cache
        def get_browser(name):
            download_directory = tmp_path_factory.mktemp("downloads")
            driver = stack.enter_context(BROWSERS[name](download_directory))
            driver.set_script_timeout(TIMEOUT_SECONDS)
            driver.script.pin(RECORD_PAGE_ERRORS)
            return driver, download_directory

        yield get_browser


@pytest.fixture(scope="session")
def running_proxy():
    with Proxy() as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.fixture
def proxy(running_proxy, client):
    """Serves the small `IMAGE` as the first sample, which the page opens on load."""
    running_proxy.reset(client)
    running_proxy.responses["samples/coffee.jpg"] = 200, IMAGE
    return running_proxy


@pytest.fixture(params=BROWSERS)
def open_page(request, get_browser, proxy, tmp_path):
    """`open_page()` loads the playground. Uncaught errors and external requests fail the test."""
    driver, download_directory = get_browser(request.param)

    def open_page(viewport=DESKTOP_VIEWPORT, host="127.0.0.1", wait=True):
        driver.browsing_context.set_viewport(driver.current_window_handle, viewport)
        driver.get(f"http://{host}:{proxy.server_port}/")
        page = PlaygroundPage(driver, download_directory, tmp_path)
        page.wait_until_idle(wait)
        return page

    yield open_page
    driver.execute("clearActionState")
    page_errors = driver.execute_script("return window.pageErrors")
    driver.get("about:blank")
    for path in download_directory.iterdir():
        path.unlink()
    assert page_errors == []


@pytest.fixture
def page(open_page):
    return open_page()


@pytest.fixture
def post_image(client):
    """`post_image(image, route, **options)` returns the server's response, for reference."""

    def post_image(image=IMAGE, route="/segment", files=None, **options):
        files = {"image": image} | (files or {})
        return client.post(route, params=options, files=files).raise_for_status()

    return post_image


@pytest.fixture
def fetch_region_count(post_image):
    return lambda *args, **options: int(post_image(*args, **options).headers["X-Region-Count"])
