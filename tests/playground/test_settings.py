"""The method and smoother controls, and the comparison of two settings."""

import json

import numpy as np

from tests.playground.images import IMAGE_SHAPE, encode_png
from tests.playground.page import PANE_A, PANE_B

LIST_FIELD_NAMES = "return [...document.querySelectorAll(arguments[0])].map((e) => e.dataset.name)"


def test_every_method_and_smoother_has_its_fields(page, client, fetch_region_count):
    registry = client.get("/methods").json()
    for kind in "method", "smoother":
        for name, entry in registry[f"{kind}s"].items():
            page.select_option(kind.title(), name)
            field_names = page.driver.execute_script(LIST_FIELD_NAMES, f"#{kind}-options .field")
            assert set(field_names) == set(entry["defaults"]) - {"regions"}
            if kind == "method" and entry["installed"]:
                assert page.get_region_count() == fetch_region_count(method=name)


def test_options_apply_to_the_regions_and_the_smoothed_view(page, post_image):
    page.select_option("Method", "gbs")
    page.select_option("Smoother", "tv")
    page.select_option("Coupling", "channel")
    page.enter_value("K", 80)
    page.enter_value("Strength", 0.3)
    page.click_control("Colours")
    smoothing = {"smoother": "tv", "coupling": "channel", "strength": 0.3}
    page.assert_regions_match(post_image(method="gbs", k=80, format="color", **smoothing).content)
    original_variation = measure_variation(page.read_layer("image"))
    page.click_control("Smoothed")
    expected = post_image(route="/smooth", format="preview", **smoothing)
    assert page.download_file() == expected.content
    assert measure_variation(page.read_layer("image")) < 0.8 * original_variation


def measure_variation(pixels):
    return np.abs(np.diff(pixels.astype(int), axis=1)).sum()


def test_changing_the_method_keeps_a_selected_smoother(page, client):
    page.select_option("Method", "gbs")
    assert page.get_value("Smoother") == client.get("/methods").json()["methods"]["gbs"]["smoother"]
    page.select_option("Smoother", "tv")
    page.enter_value("Strength", 0.3)
    page.select_option("Method", "slic")
    assert (page.get_value("Smoother"), page.get_value("Strength")) == ("tv", "0.3")
    assert "method=slic&smoother=tv&strength=0.3" in page.get_text("#curl")


def test_fields_show_the_defaults_that_apply_with_markers(page):
    page.select_option("Method", "watershed")
    defaults = page.get_value("Flat share"), page.get_value("Min size")
    page.upload_file(encode_png(np.eye(*IMAGE_SHAPE, dtype=np.uint8)), "markers.png", "markers")
    assert (page.get_value("Flat share"), page.get_value("Min size")) == ("0", "1") != defaults
    page.click_control("Pages, bands and masks")
    page.click_control("Remove markers")
    assert (page.get_value("Flat share"), page.get_value("Min size")) == defaults


def test_fields_show_the_defaults_that_apply_with_the_smoother(open_page, proxy, client):
    registry = client.get("/methods").json()
    registry["smoothers"]["tv"]["method_defaults"] = {"gbs": {"k": 4321}}
    proxy.responses["/methods"] = 200, json.dumps(registry).encode()
    page = open_page()
    page.select_option("Method", "gbs")
    assert float(page.get_value("K")) == registry["methods"]["gbs"]["defaults"]["k"]
    page.select_option("Smoother", "tv")
    assert page.get_value("K") == "4321"


def test_method_that_is_not_installed_shows_its_install_hint(open_page, proxy, client):
    registry = client.get("/methods").json()
    registry["methods"]["slic"] |= {"installed": False, "how_to_install": "Run the installer."}
    proxy.responses["/methods"] = 200, json.dumps(registry).encode()
    page = open_page()
    page.select_option("Method", "slic")
    assert page.get_text("#method :checked") == "slic (not installed)"
    assert page.get_errors() == ["Run the installer."]
    assert page.get_value("Region count") == ""


def test_compare_opens_with_different_results(page):
    page.click_control("Compare")
    for view, layer in ("Colours", "region"), ("Smoothed", "image"):
        page.click_control(view)
        pane_a, pane_b = (page.read_layer(layer, pane).astype(int) for pane in (PANE_A, PANE_B))
        assert np.abs(pane_a - pane_b).max(axis=2).clip(0, 10).mean() > 1


def test_each_pane_keeps_and_exports_its_own_settings(page, post_image):
    page.select_option("Method", "gbs")
    page.click_control("Colours")
    page.click_control("Compare")
    page.enter_value("K", 100)
    page.click_control("Compare")
    page.click_control("Compare")
    expected_a = post_image(method="gbs", format="color").content
    expected_b = post_image(method="gbs", smoother="tv", k=100, format="color").content
    page.assert_regions_match(expected_a)
    page.assert_regions_match(expected_b, PANE_B)
    assert page.download_file() == expected_b
    page.click_control("Pane A")
    assert page.download_file() == expected_a


def test_click_activates_a_pane_but_panning_does_not(page):
    page.click_control("Regions")
    page.click_control("Compare")
    page.click_control("Zoom in")
    x, y = page.locate_pixel(75, 50)
    page.use_mouse((x, y), "down", (x + 20, y), (x + 40, y), "up")
    assert page.find_control("Pane B").is_selected()
    page.use_mouse((x, y), "down", "up")
    assert page.find_control("Pane A").is_selected()
