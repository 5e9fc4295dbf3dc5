"""Selecting objects with points and boxes, undo, and saving."""

import re
from io import BytesIO
from zipfile import ZipFile

import numpy as np
from selenium.webdriver import ActionChains, Keys

from tests.playground.images import IMAGE, decode_image, make_stack

DECLINE_CONFIRMATIONS = """
    window.questions = [];
    window.confirm = (question) => {
        window.questions.push(question);
        return false;
    };
"""


def click_pixel(page, x, y):
    page.use_mouse(page.locate_pixel(x, y), "down", "up")
    page.wait_until_idle()


def save_mask(page):
    return decode_image(page.download_file("Save mask"), "L") > 0


def get_summary(page):
    return page.get_text("#selection-summary")


def test_points_give_the_servers_mask_and_each_step_can_be_undone(page, proxy, post_image):
    click_pixel(page, 70, 35)
    first_mask = save_mask(page)
    assert np.array_equal(
        first_mask, decode_image(post_image(route="/select", point="70,35").content)
    )
    page.click_control("Exclude")
    click_pixel(page, 75, 38)
    second_mask = save_mask(page)
    assert (first_mask[38, 75], second_mask[38, 75], second_mask[35, 70]) == (True, False, True)
    assert (proxy.count_posts("/select"), proxy.count_posts("image_id=")) == (2, 1)

    summary = get_summary(page)
    page.find(".viewport").send_keys(Keys.ESCAPE)
    assert not page.find_control("Save mask").is_enabled()
    ActionChains(page.driver).key_down(Keys.CONTROL).send_keys("z").key_up(Keys.CONTROL).perform()
    assert get_summary(page) == summary
    page.click_control("Undo")
    assert np.array_equal(save_mask(page), first_mask)
    page.click_control("Redo")
    assert get_summary(page) == summary


def test_touch_box_and_second_object_are_saved_together(page, proxy, post_image):
    corners = page.locate_pixel(40, 5), page.locate_pixel(70, 40), page.locate_pixel(105, 75)
    page.use_touch([corners[0], "down", *corners[1:], "up"])
    page.wait_until_idle()
    box = re.search(r"box=([^&]+)", proxy.posted_paths[-1])[1].split("%2C")
    assert list(map(int, box)) == [40, 5, 106, 76]
    page.click_control("Keep")
    proxy.responses["image_id="] = 404, b"{}"  # An evicted image is uploaded again.
    click_pixel(page, 140, 20)
    assert get_summary(page).endswith("1 object kept.")

    archive, pixels = ZipFile(BytesIO(page.download_file("Save all"))), decode_image(IMAGE)
    assert len(archive.namelist()) == 4
    for number, prompt in enumerate([{"box": ",".join(box)}, {"point": "140,20"}], 1):
        expected = decode_image(post_image(route="/select", **prompt).content) > 0
        mask = decode_image(archive.read(f"masks/object-00{number}.png"), "L")
        cutout = decode_image(archive.read(f"cut-outs/object-00{number}.png"))
        assert np.array_equal(mask, 255 * expected)
        assert np.array_equal(cutout[..., 3], mask)
        assert np.array_equal(cutout[expected, :3], pixels[expected])


def test_unsaved_selection_survives_space_page_steps_and_a_declined_sample(page):
    page.upload_file(make_stack(), "stack.tif")
    click_pixel(page, 70, 35)
    summary = get_summary(page)
    page.press_keys(Keys.SPACE)
    page.click_control("Next page")
    assert page.get_text("#page-position") == "2 / 2"
    assert get_summary(page).startswith("Click an object")

    page.driver.execute_script(DECLINE_CONFIRMATIONS)
    page.find("#samples button").click()
    page.click_control("Previous page")
    assert (page.get_text("#file-name"), get_summary(page)) == ("stack.tif", summary)
    page.click_control("Undo")
    page.find("#samples button").click()
    page.wait_until_idle()
    assert page.get_text("#file-name") == "coffee.jpg"
    assert page.driver.execute_script("return window.questions.length") == 1
