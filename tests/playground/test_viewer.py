"""Hovering, zooming, panning, wiping and selecting, by mouse and by keyboard."""

import re

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

from tests.playground.images import IMAGE, IMAGE_SHAPE, decode_image, encode_png
from tests.serving import wait_until


def parse_numbers(text):
    return [float(number) for number in re.findall(r"[\d.]+", text)]


def test_hover_shows_the_servers_region_properties_at_any_zoom(page, post_image):
    label = decode_image(post_image().content)[30, 70]
    region = post_image(format="json").json()["regions"][label - 1]
    (top, left, bottom, right), (y, x) = region["bbox"], region["centroid"]
    point, fitted_layer = page.locate_pixel(70, 30), page.read_layer("image")
    page.use_mouse(point)
    for is_zoomed in False, True:
        if is_zoomed:
            origin = ScrollOrigin.from_viewport(*point)
            ActionChains(page.driver).scroll_from_origin(origin, 0, -400).perform()
            wait_until(lambda: page.find_all(".zoomed"))
        assert page.get_text(".region-properties strong") == f"Region {label}"
        area, box, centroid, colour = (item.text for item in page.find_all(".region-properties dd"))
        assert area.startswith(f"{region['area']:,} px")
        assert parse_numbers(box) == [right - left, bottom - top, left, top]
        assert parse_numbers(centroid) == pytest.approx([x, y], abs=0.06)
        assert parse_numbers(colour) == pytest.approx(region["mean"], abs=0.51)
    page.click_control("Fit")
    assert np.array_equal(page.read_layer("image"), fitted_layer)


def test_drag_pans_without_selecting(page):
    for name in "Regions", "Zoom in", "Zoom in", "Colours":
        page.click_control(name)
    before, (x, y) = page.read_layer("region"), page.locate_pixel(75, 50)
    page.use_mouse((x, y), "down", (x + 20, y), (x + 40, y), "up")
    assert (page.read_layer("region")[:, 40:] == before[:, :-40]).mean() > 0.995
    assert not page.find_control("Save mask").is_enabled()


def test_wipe_reveals_the_original_left_of_the_handle(open_page):
    page = open_page({"width": 1000, "height": 680})  # The compared rows lie above the handle.

    def capture_viewport():
        return decode_image(page.find(".viewport").screenshot_as_png)[60:150]

    page.click_control("Original")
    original = capture_viewport()
    page.click_control("Colours")
    colours = capture_viewport()
    page.click_control("Wipe")
    x, y = page.locate_pixel(75, 50)
    page.use_mouse((x, y), "down", (round(page.get_box(".viewport")["x"]) + 200, y), "up")
    wiped = capture_viewport()
    # Firefox antialiases the image's edge, where the layer below shows through.
    left = page.locate_pixel(1, 50)[0] - round(page.get_box(".viewport")["x"])
    assert left < 100
    assert np.array_equal(wiped[:, left:180], original[:, left:180])
    assert np.array_equal(wiped[:, 220:], colours[:, 220:])
    assert not np.array_equal(original[:, :180], colours[:, :180])


def test_selection_across_cuts_is_saved_as_mask_and_cutout(page, post_image):
    expected = np.zeros(IMAGE_SHAPE, bool)
    page.click_control("Regions")
    for count, x, y, selects in (4, 140, 20, True), (60, 70, 35, True), (60, 140, 20, False):
        page.enter_value("Region count", count)
        page.use_mouse(page.locate_pixel(x, y), "down", "up")
        labels = decode_image(post_image(regions=count).content)
        assert expected[y, x] != selects
        expected[labels == labels[y, x]] = selects
    assert np.array_equal(decode_image(page.download_file("Save mask"), "L"), 255 * expected)
    page.click_control("Invert")
    cutout = decode_image(page.download_file("Save cut-out"))
    original = decode_image(post_image(route="/smooth", smoother="none").content)
    assert np.array_equal(cutout[..., 3], 255 * ~expected)
    assert np.array_equal(cutout[~expected, :3], original[~expected])


def test_partial_transparency_is_displayed_and_saved(page):
    alpha = np.broadcast_to(np.linspace(0, 255, 150).astype(np.uint8), IMAGE_SHAPE)
    image = np.dstack([decode_image(IMAGE), alpha])
    image[:, :50, :3] = 0  # A soft shadow.
    page.upload_file(encode_png(image), "shadow.png")
    displayed, source = page.sample_layer("image", image)
    assert np.median(displayed[source[..., 3] < 60, :3]) > 120  # The checkerboard shows through.
    page.click_control("Mean")
    displayed, source = page.sample_layer("region", image)
    assert np.array_equal(displayed[..., 3], source[..., 3])
    page.enter_value("Region count", 1)
    page.click_control("Regions")
    page.use_mouse(page.locate_pixel(100, 50), "down", "up")
    cutout = decode_image(page.download_file("Save cut-out"))
    assert np.array_equal(cutout[..., 3], alpha)
    # A canvas stores colours premultiplied by alpha, in 8 bits. Reading and then saving convert
    # twice, and Firefox loses up to one level each time.
    assert (np.abs(cutout.astype(int) - image).max(axis=2) * alpha / 255).max() <= 2


def test_keyboard_selects_zooms_and_cuts(page):
    page.click_control("Regions")
    page.click_control("Fit")
    page.press_keys(Keys.TAB, Keys.TAB, Keys.ARROW_UP, Keys.ENTER)
    area = page.get_text(".region-properties dd").split()[0]
    assert page.get_text("#selection-summary").startswith(f"Selected {area} pixels")
    page.press_keys("+")
    assert page.find_all(".zoomed")
    page.press_keys(Keys.ESCAPE)
    assert page.get_text("#selection-summary").startswith("Click regions")
    page.enter_value("Region count", 5)
    page.press_keys(Keys.TAB, Keys.ARROW_RIGHT, Keys.ARROW_RIGHT, Keys.ARROW_LEFT)
    page.wait_until_idle()
    assert page.get_region_count() == 6
    assert "regions=6&" in page.get_text("#curl")
