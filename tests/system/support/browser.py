"""Headless Chromium, which can reach loopback only."""

import shutil

import pytest
from daemon import wait_for
from selenium import webdriver

FLAGS = [
    "--headless=new",
    "--no-sandbox",  # it cannot have one as root or in most containers
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Browser(webdriver.Chrome):
    def __init__(self):
        if not (shutil.which("chromium") and shutil.which("chromedriver")):
            pytest.skip("chromium or chromedriver is not installed")
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in FLAGS:
            options.add_argument(flag)
        # With a driver named, Selenium downloads none.
        super().__init__(options, webdriver.ChromeService(shutil.which("chromedriver")))

    def emulate(self, width=1280, height=900, scheme="light"):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", media)

    def each(self, selector, expression="node.textContent"):
        """The expression's value for every match, all at one moment."""
        script = f"return [...document.querySelectorAll(arguments[0])].map((node) => {expression})"
        return self.execute_script(script, selector)

    def shows(self, selector, text):
        wait_for(lambda: any(text in found for found in self.each(selector)), f"{text!r} in {selector}")

    def complaints(self):
        """Errors of scripts, and whatever the content security policy has blocked, since the last call."""
        return [entry["message"] for entry in self.get_log("browser") if entry["level"] == "SEVERE"]
