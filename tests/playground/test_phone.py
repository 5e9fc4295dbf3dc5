"""The layout and touch input at phone width."""

import pytest

from tests.serving import wait_until

PHONE_VIEWPORT = {"width": 320, "height": 640}


@pytest.fixture
def page(open_page):
    return open_page(PHONE_VIEWPORT)


def test_layout_fits_the_width_and_the_slider_spans_it(page):
    page.upload_file(name="a_very_long_name" * 6 + ".jpg")
    page.click_control("Compare")
    page.click_control("Pages, bands and masks")
    script = "const root = document.documentElement; return root.scrollWidth - root.clientWidth"
    assert page.driver.execute_script(script) == 0
    assert all(slider.rect["width"] > 260 for slider in page.find_all(".count-slider"))


def test_tap_selects_without_covering_the_image_and_pinch_zooms(page):
    slider_box = page.get_box(".count-slider")
    page.use_touch([page.locate_pixel(20, 95), "down", "up"])
    page.wait_until_idle()
    assert page.find_control("Save mask").is_enabled()
    assert page.find(".region-properties").text.startswith("Region")
    assert page.get_box(".region-properties")["y"] >= page.get_box(".viewport")["bottom"]
    assert page.get_box(".count-slider") == slider_box
    x, y = page.locate_pixel(75, 50)
    fingers = [
        [(x + sign * 20, y), "down", (x + sign * 40, y), (x + sign * 80, y), "up"]
        for sign in (-1, 1)
    ]
    page.use_touch(*fingers)
    wait_until(lambda: page.find_all(".zoomed"))


def test_errors_are_visible_while_the_pane_is_scrolled_out_of_view(page):
    page.click_control("Pages, bands and masks")
    for name in "Max side", "Page":
        page.enter_value(name, 0)
        assert page.get_box(".viewport")["bottom"] < 0
        box = page.get_box("#errors .error:last-child")
        assert 0 <= box["y"] < box["bottom"] <= PHONE_VIEWPORT["height"]
    assert len(page.get_errors()) == 2
