"""The page object: operates the playground as a user does, and reads its canvases."""

from base64 import b64decode
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from tests.playground.images import IMAGE, IMAGE_SHAPE, decode_image
from tests.serving import wait_until

PANE_A, PANE_B = '[aria-label="Pane A"]', '[aria-label="Pane B"]'

# The callback is queued behind any pending draw, so the canvases are current when it runs.
WAIT_FOR_FRAME = "requestAnimationFrame(arguments[0]);"
WAIT_UNTIL_IDLE = """
    const done = arguments[0];
    const isIdle = () => document.querySelector(".pane")
        && !document.querySelector("[aria-busy=true]");
    const poll = () => (isIdle() ? requestAnimationFrame(done) : setTimeout(poll, 20));
    poll();
"""
FIND_CONTROL = """
    const name = arguments[0];
    const labelled = [...document.querySelectorAll("label")]
        .filter((label) => label.textContent === name).map((label) => label.control);
    const named = [...document.querySelectorAll("button, summary, [aria-label]")]
        .filter((element) => (element.ariaLabel ?? element.textContent) === name);
    return [...labelled, ...named].find((element) => element.checkVisibility());
"""


class PlaygroundPage:
    """Each action waits until the page is idle, unless `wait` is false."""

    def __init__(self, driver, download_directory, upload_directory):
        self.driver = driver
        self.download_directory = download_directory
        self.upload_directory = upload_directory

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def find_all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def find_control(self, name):
        """Return the first visible control whose accessible name is `name`."""
        control = self.driver.execute_script(FIND_CONTROL, name)
        assert control, f"no visible control is named {name!r}"
        return control

    def get_text(self, selector):
        return self.find(selector).get_property("textContent")

    def get_value(self, name):
        return self.find_control(name).get_property("value")

    def get_region_count(self, pane=PANE_A):
        return int(self.find(f"{pane} .count-input").get_property("value"))

    def get_errors(self):
        script = "return [...document.querySelectorAll('#errors [role=alert]')]"
        return self.driver.execute_script(f"{script}.map((error) => error.textContent)")

    def get_box(self, selector):
        """Return the element's x, y, width, height, right and bottom, relative to the window."""
        script = "return arguments[0].getBoundingClientRect().toJSON()"
        return self.driver.execute_script(script, self.find(selector))

    def wait_for_frame(self):
        self.driver.execute_async_script(WAIT_FOR_FRAME)

    def wait_until_idle(self, wait=True):
        if wait:
            self.driver.execute_async_script(WAIT_UNTIL_IDLE)

    def upload_file(self, content=IMAGE, name="image.jpg", field="image", wait=True):
        """Return the path of the file, which is in a new directory."""
        path = Path(mkdtemp(dir=self.upload_directory), name)
        path.write_bytes(content)
        self.find("#file" if field == "image" else f"[name={field}]").send_keys(str(path))
        self.wait_until_idle(wait)
        return path

    def click_control(self, name, wait=True):
        self.find_control(name).click()
        self.wait_until_idle(wait)

    def select_option(self, name, value, wait=True):
        Select(self.find_control(name)).select_by_value(value)
        self.wait_until_idle(wait)

    def type_text(self, name, text):
        """Replace the text of a field, without committing it."""
        field = self.find_control(name)
        self.driver.execute_script("arguments[0].focus(); arguments[0].select()", field)
        self.press_keys(Keys.BACKSPACE, str(text))

    def enter_value(self, name, value, wait=True):
        self.type_text(name, f"{value}{Keys.ENTER}")
        self.wait_until_idle(wait)

    def press_keys(self, *keys):
        ActionChains(self.driver, duration=0).send_keys(*keys).perform()
        self.wait_for_frame()

    def use_mouse(self, *steps):
        """Perform `steps`, each "down", "up" or an (x, y) in the window to move to."""
        self._use_pointers("mouse", [steps])

    def use_touch(self, *fingers):
        """Perform one sequence of steps for each finger, concurrently. See `use_mouse`."""
        self._use_pointers("touch", fingers)

    def download_file(self, button="Download"):
        self.click_control(button, wait=False)
        return self.read_download()

    def read_download(self):
        """Wait for a download to complete, delete its file and return its content."""

        def find_complete_file():
            paths = list(self.download_directory.iterdir())
            if len(paths) != 1 or paths[0].suffix in (".part", ".crdownload"):
                return None
            return paths[0] if paths[0].name[0] != "." and paths[0].stat().st_size else None

        path = wait_until(find_complete_file)
        content = path.read_bytes()
        path.unlink()
        return content

    def read_clipboard(self):
        """Paste into a temporary field, which needs neither a permission nor a secure context."""
        field = self.driver.execute_script(
            "return document.body.appendChild(document.createElement('textarea'))"
        )
        field.send_keys(Keys.CONTROL, "v")
        return self.driver.execute_script("arguments[0].remove(); return arguments[0].value", field)

    def read_layer(self, name, pane=PANE_A):
        """Return the (height, width, 4) pixels of the canvas with the class `name`-layer."""
        canvas = self.find(f"{pane} .{name}-layer")
        url = self.driver.execute_script("return arguments[0].toDataURL()", canvas)
        return decode_image(b64decode(url.partition(",")[2]), "RGBA")

    def locate_pixel(self, x, y, pane=PANE_A):
        """Return the window coordinates of a pixel of an image of `IMAGE_SHAPE`, at zoom 1."""
        box, (height, width) = self.get_box(f"{pane} .viewport"), IMAGE_SHAPE
        scale = min(box["height"] / height, box["width"] / width)
        return (
            round(box["x"] + box["width"] / 2 + (x + 0.5 - width / 2) * scale),
            round(box["y"] + box["height"] / 2 + (y + 0.5 - height / 2) * scale),
        )

    def locate_slider(self, fraction):
        box = self.get_box(f"{PANE_A} .count-slider")
        return round(box["x"] + 2 + fraction * (box["width"] - 4)), round(box["y"] + 16)

    def sample_layer(self, name, image, pane=PANE_A):
        """Return the layer's pixels inside the image at zoom 1, and those of `image` there."""
        layer, box = self.read_layer(name, pane), self.get_box(f"{pane} .viewport")
        viewport_shape = box["height"], box["width"]
        scale = min(np.divide(viewport_shape, image.shape[:2]))
        layer_indices, image_indices = [], []
        for axis in 0, 1:
            offset = (viewport_shape[axis] - image.shape[axis] * scale) / 2
            indices = np.floor((np.arange(layer.shape[axis]) + 0.5 - offset) / scale).astype(int)
            is_inside = (indices >= 0) & (indices < image.shape[axis])
            layer_indices.append(is_inside)
            image_indices.append(indices[is_inside])
        return layer[np.ix_(*layer_indices)].astype(int), image[np.ix_(*image_indices)]

    def assert_regions_match(self, png, pane=PANE_A):
        """Compare the region layer with `png`, allowing for rounding in the colours."""
        actual, expected = self.sample_layer("region", decode_image(png, "RGB"), pane)
        assert np.abs(actual[..., :3] - expected).max() <= 1

    def _use_pointers(self, kind, sequences):
        pointers = [PointerInput(kind, f"{kind}-{index}") for index in range(len(sequences))]
        builder = ActionBuilder(self.driver, mouse=pointers[0])
        builder.devices.extend(pointers[1:])
        for pointer, steps in zip(pointers, sequences, strict=True):
            for step in steps:
                if step == "down":
                    pointer.create_pointer_down(button=0)
                elif step == "up":
                    pointer.create_pointer_up(0)
                else:
                    pointer.create_pointer_move(0, *step, origin="viewport")
        builder.perform()
        self.wait_for_frame()
