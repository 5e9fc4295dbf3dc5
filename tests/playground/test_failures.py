"""Failed, slow and unauthorised requests."""

import pytest
from selenium.webdriver import Keys

from tests.serving import run_server_with, wait_until

API_KEY = "sésame"


@pytest.fixture(scope="module")
def protected_client():
    with run_server_with(api_key=API_KEY) as server, server.client() as client:
        yield client


def test_invalid_option_clears_the_regions_until_corrected(page):
    page.enter_value("Level", 7)
    [error] = page.get_errors()
    assert error.startswith("level=")
    assert not page.read_layer("region").any()
    assert page.get_text(".caption") == "original (merge failed)"
    page.enter_value("Level", 0.6)
    assert page.get_errors() == []
    assert page.read_layer("region").any()


def test_failed_operations_resume_after_reconnection(page, proxy, fetch_region_count):
    with proxy.drop_requests():
        page.enter_value("Level", 0.3)
        page.upload_file(name="next.jpg")
        assert ["connection failed" in error for error in page.get_errors()] == [True, True]
        wait_until(lambda: "/health" in proxy.dropped_paths)
    wait_until(lambda: not page.get_errors())
    page.wait_until_idle()
    assert page.get_text("#file-name") == "next.jpg"
    assert page.get_region_count() == fetch_region_count(level=0.3)


def test_failed_start_can_be_retried(open_page, proxy, fetch_region_count):
    proxy.responses["/methods"] = 503, b""
    page = open_page(wait=False)
    assert wait_until(page.get_errors) == ["The server responded with status 503."]
    del proxy.responses["/methods"]
    page.click_control("Retry")
    assert page.get_region_count() == fetch_region_count()


def test_failed_confirmation_keeps_the_cut(page, proxy, post_image):
    page.click_control("Colours")
    with proxy.drop_requests("/segment"):
        page.enter_value("Region count", 5)
    assert len(page.get_errors()) == 1
    page.assert_regions_match(post_image(regions=5, format="color").content)
    assert page.find_control("Region count slider").is_enabled()
    page.click_control("Retry")
    assert page.get_errors() == []
    assert page.get_region_count() == 5


def test_failed_smoothing_is_captioned_and_can_be_retried(page, proxy):
    page.select_option("Smoother", "tv")
    original = page.read_layer("image")
    proxy.responses["/smooth"] = 503, b'{"detail": "The queue is full."}'
    page.click_control("Smoothed")
    assert page.get_text(".caption") == "original (tv failed)"
    assert page.get_errors() == ["The queue is full."]
    del proxy.responses["/smooth"]
    page.click_control("Retry")
    assert page.get_text(".caption") == "smoothed by tv"
    assert (page.read_layer("image") != original).any()


def test_slow_response_does_not_replace_a_later_one(page, proxy, post_image):
    with proxy.delay_requests("method=slic"):
        page.select_option("Method", "slic", wait=False)
        wait_until(lambda: proxy.count_posts("method=slic"))
        page.select_option("Method", "kmeans")
    expected = post_image(method="kmeans", format="color").content
    page.click_control("Colours")
    page.assert_regions_match(expected)


def test_api_key_is_requested_and_omitted_from_the_curl_command(open_page, proxy, protected_client):
    proxy.client = protected_client
    page = open_page(wait=False)
    form = page.find("#api-key-form")
    for prompt, key in ("requires an API key", "wrong"), ("rejected that key", API_KEY):
        wait_until(lambda prompt=prompt: prompt in form.text)
        page.find("#api-key").send_keys(key, Keys.ENTER)
    page.wait_until_idle()
    assert page.download_file().startswith(b"\x89PNG")
    assert '-H "X-API-Key: $TVSEG_API_KEY"' in page.get_text("#curl")
    assert API_KEY not in page.get_text("#curl")
