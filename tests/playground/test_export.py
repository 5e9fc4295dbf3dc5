"""Downloads and the curl command."""

import os
import subprocess

import pytest

from tests.playground.browsers import INSECURE_HOST, find_executable
from tests.playground.images import IMAGE, make_stack


@pytest.fixture
def run_curl():
    find_executable("curl")
    environment = os.environ | {"no_proxy": "*"}
    return lambda command, directory: subprocess.run(
        ["sh", "-c", command], cwd=directory, env=environment, capture_output=True
    )


def test_every_format_downloads_the_servers_response(page, post_image, client):
    registry = client.get("/methods").json()
    page.enter_value("Region count", 6)
    page.select_option("Smoother", "none")
    for key, route, options in (
        ("formats", "/segment", {"regions": 6}),
        ("picture_formats", "/smooth", {}),
    ):
        for name in registry[key]:
            page.select_option("Export", f"{key}/{name}", wait=False)
            expected = post_image(
                ("coffee.jpg", IMAGE), route, smoother="none", format=name, **options
            )
            assert page.download_file() == expected.content, name


def test_export_uses_an_uncommitted_read_option(page, proxy, post_image):
    page.upload_file(make_stack(), "stack.tif")
    page.click_control("Pages, bands and masks")
    with proxy.delay_requests("/smooth"):
        page.type_text("Page", 2)
        assert page.download_file() == post_image(make_stack(), page=2, format="overlay").content
        page.type_text("Bands", 3)
        page.click_control("Copy", wait=False)
        assert "page=2&bands=3" in page.read_clipboard()


def test_export_with_a_rejected_read_option_fails(page):
    page.click_control("Pages, bands and masks")
    page.enter_value("Page", 3)
    page.click_control("Dismiss")
    page.click_control("Download")
    [error] = page.get_errors()
    assert error.startswith("Cannot export coffee-tvseg.overlay.png.")
    assert "page" in error


def test_curl_command_reproduces_the_download_for_any_file_name(page, run_curl):
    page.enter_value("Region count", 7)
    page.select_option("Export", "formats/svg")
    page.enter_value("Simplify", 2)
    for name in "-", 'it\'s <b>$HOME; a, "é" `b`.jpg':
        directory = page.upload_file(name=name).parent
        assert page.get_text("#file-name") == name
        page.find("#copy").click()
        command = page.read_clipboard()
        assert "simplify=2" in command
        assert run_curl(command, directory).returncode == 0
        output = directory / f"{name.removesuffix('.jpg')}-tvseg.svg"
        assert output.read_bytes() == page.download_file()


def test_curl_command_writes_no_output_after_an_error(page, run_curl, tmp_path):
    (tmp_path / "coffee.jpg").write_bytes(b"plain text")
    result = run_curl(page.get_text("#curl"), tmp_path)
    assert result.returncode == 22
    assert b"415" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["coffee.jpg"]


def test_copy_works_outside_a_secure_context(open_page):
    page = open_page(host=INSECURE_HOST)
    assert page.driver.execute_script("return !isSecureContext && !navigator.clipboard")
    page.click_control("Copy")
    assert page.get_errors() == []
    assert page.read_clipboard() == page.get_text("#curl")
    assert f"http://{INSECURE_HOST}:" in page.get_text("#curl")
