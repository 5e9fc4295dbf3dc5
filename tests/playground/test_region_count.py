"""The slider and the count field."""

from selenium.webdriver import Keys

from tests.playground.images import make_mask
from tests.serving import make_jpeg, wait_until


def test_slider_drag_matches_server_cuts_without_requests(page, proxy, post_image):
    page.click_control("Colours")
    for method in "merge", "gbs":
        page.select_option("Method", method)
        page.assert_regions_match(post_image(method=method, format="color").content)
        post_count, counts = proxy.count_posts(""), set()
        for fraction in 0, 0.4, 0.7, 1:
            # chromedriver forgets a pressed button between calls, so each step presses it again.
            point = page.locate_slider(fraction)
            page.use_mouse(point, "down", point)
            counts.add(count := page.get_region_count())
            expected = post_image(method=method, regions=count, format="color")
            page.assert_regions_match(expected.content)
        assert len(counts) == 4
        assert proxy.count_posts("") == post_count
        page.use_mouse("up")
        page.wait_until_idle()
        assert proxy.count_posts("") == post_count + 1


def test_display_follows_the_server_to_a_finer_tree(page, post_image):
    image = make_jpeg(900, 600)
    page.upload_file(image)
    page.click_control("Mean")
    for count in 600, 20:
        page.enter_value("Region count", count)
        expected = post_image(image, regions=count, format="mean").content
        page.assert_regions_match(expected)
        assert page.download_file() == expected


def test_slider_previews_the_finer_tree_of_a_large_image(page, post_image):
    image = make_jpeg(900, 600)
    page.click_control("Mean")
    page.upload_file(image)
    count_entries = "return performance.getEntriesByType('resource').filter(isFineTree).length"
    script = "const isFineTree = ({ name }) => name.includes('regions=101');" + count_entries
    wait_until(lambda: page.driver.execute_script(script))
    point = page.locate_slider(0.8)
    page.use_mouse(point, "down", point)
    count = page.get_region_count()
    assert count > 100
    expected = post_image(image, regions=count, format="mean").content
    page.use_mouse(point, "down", page.locate_slider(0.7), point)  # The tree is decoded by now.
    page.assert_regions_match(expected)


def test_region_area_and_count_replace_each_other(page, fetch_region_count):
    page.enter_value("Region count", 5)
    page.enter_value("Region area", 2000)
    assert page.get_region_count() == fetch_region_count(region_area=2000)
    page.enter_value("Region count", 5)
    assert "merge&regions=5&smoother" in page.get_text("#curl")


def test_level_and_count_replace_each_other(page, fetch_region_count):
    page.enter_value("Region count", 5)
    page.enter_value("Level", 0.3)
    assert page.get_region_count() == fetch_region_count(level=0.3)
    page.enter_value("Region count", 5)
    assert "merge&regions=5&smoother" in page.get_text("#curl")
    page.click_control("Auto")
    assert page.get_region_count() == fetch_region_count()


def test_slider_drag_before_the_first_result_is_ignored(open_page, proxy, fetch_region_count):
    with proxy.delay_requests("/segment"):
        page = open_page(wait=False)
        wait_until(lambda: proxy.count_posts("/segment"))
        page.use_mouse(page.locate_slider(0.2), "down", page.locate_slider(0.6), "up")
    page.wait_until_idle()
    assert proxy.count_posts("/segment") == 1
    assert page.get_region_count() == fetch_region_count() > 1
    assert "regions=" not in page.get_text("#curl")


def test_count_field_explains_a_changed_number(page, fetch_region_count):
    page.enter_value("Region count", 1)
    assert (page.get_text(".count-unit"), page.get_text(".count-message")) == ("region", "")
    for invalid_count in 0, 2.5:
        page.enter_value("Region count", invalid_count)
        assert page.get_region_count() == 1
        assert "integer of at least 1" in page.get_text(".count-message")
    page.upload_file(make_mask(), "mask.png", "mask")
    assert page.get_region_count() == 2
    assert "Requested 1 region, but the valid pixels form 2" in page.get_text(".count-message")
    page.enter_value("Region count", 99999)
    assert f"at most {page.get_region_count():,} regions" in page.get_text(".count-message")
    page.type_text("Region count", Keys.TAB)
    page.wait_until_idle()
    assert page.get_region_count() == fetch_region_count(files={"mask": make_mask()})
    assert page.get_text(".count-message") == ""
