"""Opening images, their read options and their auxiliary uploads."""

import re
from base64 import b64encode
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import tifffile
from selenium.webdriver import Keys

from tests.playground.images import IMAGE, decode_image, encode_png, make_mask, make_stack
from tests.serving import make_jpeg, wait_until

INPUT_PANEL = "Pages, bands and masks"

DISPATCH_FILE_EVENT = """
    const [type, name, content] = arguments;
    const transfer = new DataTransfer();
    transfer.items.add(new File([Uint8Array.fromBase64(content)], name));
    // Firefox ignores the files given to the constructors of DragEvent and ClipboardEvent.
    const event = new Event(type, { bubbles: true });
    Object.assign(event, { dataTransfer: transfer, clipboardData: transfer });
    document.body.dispatchEvent(event);
"""


def test_each_sample_is_segmented_and_credited(open_page, proxy, client, fetch_region_count):
    proxy.responses.clear()
    page = open_page()
    for index, sample in enumerate(client.get("/static/samples/samples.json").json()):
        if index:
            page.find(f'#samples [alt="{sample["title"]}"]').click()
            page.wait_until_idle()
        content = client.get(f"/static/samples/{sample['file']}").content
        assert page.get_region_count() == fetch_region_count(content)
        assert sample["credit"] in page.get_text("#metadata")
    assert re.search(r"decode\s[\d.]+\sms.*segment\s[\d.,]+\sms", page.get_text(".timings"))


def test_dropped_and_pasted_files_open(page):
    for event_type, width in ("drop", 61), ("paste", 62):
        content = b64encode(make_jpeg(width, 40)).decode()
        page.driver.execute_script(DISPATCH_FILE_EVENT, event_type, f"{event_type}.jpg", content)
        page.wait_until_idle()
        assert re.search(f"{event_type}.jpg . {width} . 40", page.get_text("#file-input"))


def test_heic_and_16_bit_tiff_are_displayed(page, post_image):
    tiff = BytesIO()
    tifffile.imwrite(tiff, decode_image(IMAGE, "L").astype(np.uint16) * 13)
    heic = next((Path(__file__).parents[1] / "imaging/data").glob("*.heic")).read_bytes()
    page.click_control("Colours")
    for content, name in (heic, "phone.heic"), (tiff.getvalue(), "cells.tif"):
        page.upload_file(content, name)
        page.assert_regions_match(post_image(content, format="color").content)
        preview = post_image(content, "/smooth", smoother="none", format="preview").content
        actual, expected = page.sample_layer("image", decode_image(preview, "RGB"))
        assert actual[..., :3].mean((0, 1)) == pytest.approx(expected.mean((0, 1)), abs=2)
    assert "1 band · uint16" in page.get_text("#metadata")


def test_mask_and_markers_are_uploaded(page, post_image):
    markers = np.zeros((100, 150), np.uint8)
    markers[20, 20], markers[80, 20], markers[50, 100] = 1, 2, 3
    page.click_control("Colours")
    page.upload_file(make_mask(), "mask.png", "mask")
    page.enter_value("Region count", 9)
    expected = post_image(files={"mask": make_mask()}, regions=9, format="color")
    page.assert_regions_match(expected.content)
    page.select_option("Method", "watershed")
    page.upload_file(encode_png(markers), "markers.png", "markers")
    assert page.get_region_count() == 3
    page.upload_file(encode_png(np.zeros((1, 1, 4), np.uint8)), "transparent.png")
    assert page.get_region_count() == 0


def test_edits_during_loading_are_all_applied(page, proxy, post_image):
    page.upload_file(make_stack(), "stack.tif")
    page.click_control("Colours")
    page.click_control(INPUT_PANEL)
    with proxy.delay_requests("/smooth"):
        page.enter_value("Page", 2, wait=False)
        page.upload_file(make_mask(), "mask.png", "mask", wait=False)
        page.type_text("Bands", "3,")
    page.wait_until_idle()
    page.press_keys("1,2", Keys.ENTER)  # The image loaded in the middle of this edit.
    page.wait_until_idle()
    assert page.get_value("Bands") == "3,1,2"
    options = {"files": {"mask": make_mask()}, "page": 2, "bands": "3,1,2", "format": "color"}
    page.assert_regions_match(post_image(make_stack(), **options).content)
    assert "page 2 of 2" in page.get_text("#metadata")


def test_processing_option_keeps_its_text_while_an_image_loads(page, proxy):
    page.click_control(INPUT_PANEL)
    with proxy.delay_requests("/smooth"):
        page.enter_value("Bands", "1", wait=False)
        page.type_text("Max side", "6")
    page.wait_until_idle()
    page.press_keys("4", Keys.ENTER)
    assert re.search("max_side=64&.*bands=1", page.get_text("#curl"))


def test_rejected_option_is_marked_and_can_be_corrected(page):
    page.click_control(INPUT_PANEL)
    assert page.get_text("#dimensions") == "The file has 1 page and 3 bands."
    page.enter_value("Bands", "red")
    [error] = page.get_errors()
    assert "bands" in error
    assert not re.search(r"pattern|[\\^$]", error)
    assert page.find_control("Bands").get_attribute("aria-invalid") == "true"
    page.enter_value("Bands", "2")
    assert page.get_errors() == []
    assert page.find_control("Bands").get_attribute("aria-invalid") == "false"
    assert page.get_text("#dimensions") == "The file has 1 page and 3 bands."


def test_rejected_file_is_named_and_the_open_image_is_kept(page):
    page.upload_file(b"plain text", "<b>notes.txt")
    [error] = page.get_errors()
    assert re.fullmatch(r"Cannot open <b>notes\.txt\. [A-Z][^{}]+\.", error)
    assert page.get_text("#file-name") == "coffee.jpg"
    assert "@coffee.jpg" in page.get_text("#curl")


def test_rejected_auxiliary_upload_is_named_and_can_be_removed(page):
    page.select_option("Method", "watershed")
    page.click_control(INPUT_PANEL)
    for field in "mask", "markers":
        page.upload_file(encode_png(np.ones((3, 3), np.uint8)), "small.png", field)
        [error] = page.get_errors()
        assert "small.png" in error
        assert "The markers is" not in error
        page.click_control(f"Remove {field}")
        assert page.get_errors() == []


def test_error_for_an_ambiguous_array_offers_the_axes_field(page, fetch_region_count):
    file = BytesIO()
    np.save(file, np.stack([np.moveaxis(decode_image(IMAGE), 2, 0)] * 2))
    page.upload_file(file.getvalue(), "volume.npy")
    page.enter_value("Axes", "ZCYX")
    assert page.get_errors() == []
    assert page.get_text("#dimensions") == "The file has 2 pages and 3 bands."
    assert page.get_region_count() == fetch_region_count(file.getvalue(), axes="ZCYX")


def test_slow_upload_shows_its_progress(page, proxy):
    progress = page.find("#upload-progress progress")
    with proxy.delay_requests("/smooth"):
        # The padding exceeds the socket buffers, so the upload stalls part of the way.
        page.upload_file(IMAGE + bytes(16_000_000), "large.jpg", wait=False)
        wait_until(lambda: 0 < progress.get_property("value") < 1 and progress.is_displayed())
        text = page.get_text("#upload-progress")
        assert re.fullmatch(r"Uploading large.jpg: [\d.]+ of 16.01 MB", text)
        page.find("#samples button").click()
    page.wait_until_idle()
    assert not progress.is_displayed()
