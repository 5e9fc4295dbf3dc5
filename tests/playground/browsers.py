"""Starts Chromium and Firefox under WebDriver.

Selenium drives stock builds of both. Playwright needs its own build of Firefox.
"""

import os
import shutil

import pytest
from selenium import webdriver

INSECURE_HOST = "playground.test"
"""Resolves to loopback inside both browsers. Unlike localhost, it is not a secure context."""


class GeckodriverService(webdriver.FirefoxService):
    def send_remote_shutdown_command(self):
        """geckodriver has no /shutdown, and Selenium leaks the 405 as a ResourceWarning."""


def find_executable(*names):
    for name in names:
        if path := shutil.which(name):
            return path
    pytest.skip(f"{names[0]} is not on PATH")


def start_chromium(download_directory):
    options = webdriver.ChromeOptions()
    options.binary_location = find_executable("chromium", "chromium-browser")
    options.enable_bidi = True
    for argument in (
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--disable-component-update",
        "--no-proxy-server",
        f"--host-resolver-rules=MAP {INSECURE_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ):
        options.add_argument(argument)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root without it.
    preferences = {
        "download.default_directory": str(download_directory),
        "profile.default_content_setting_values.automatic_downloads": 1,
    }
    options.add_experimental_option("prefs", preferences)
    return webdriver.Chrome(options, webdriver.ChromeService(find_executable("chromedriver")))


def start_firefox(download_directory):
    options = webdriver.FirefoxOptions()
    options.binary_location = find_executable("firefox-esr", "firefox")
    options.enable_bidi = True
    options.add_argument("--headless")
    for name, value in {
        "browser.download.alwaysOpenPanel": False,
        "browser.download.dir": str(download_directory),
        "browser.download.folderList": 2,  # Use browser.download.dir.
        "browser.download.viewableInternally.enabledTypes": "",
        "network.dns.localDomains": INSECURE_HOST,
        "network.proxy.type": 0,
        "ui.prefersReducedMotion": 1,  # Animations are expensive without a GPU.
    }.items():
        options.set_preference(name, value)
    return webdriver.Firefox(options, GeckodriverService(find_executable("geckodriver")))


BROWSERS = {"chromium": start_chromium, "firefox": start_firefox}
