"""A real browser, for the tests of pages."""

import json
import os
import shutil

import pytest

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
PATIENCE = 60  # seconds


class Reader:
    """What a reader does with a page. Each action waits until the page has caught up."""

    def __init__(self, driver, downloads):
        self.driver, self.downloads = driver, downloads

    def open(self, path, width=1366, by_touch=False):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": by_touch}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.driver.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": by_touch})
        self.driver.get(path.as_uri())
        return self.settle()

    def until(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        return WebDriverWait(self.driver, PATIENCE, 0.05).until(lambda _: condition())

    def settle(self):
        self.until(lambda: self.run("return document.body.ariaBusy") == "false")
        return self

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def find(self, selector):
        found = self.driver.find_element("css selector", selector)
        self.run("arguments[0].scrollIntoView({ block: 'center' })", found)
        return found

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(node => node.textContent)", selector)

    def text(self, selector):
        return self.driver.find_element("css selector", selector).text

    def click(self, selector):
        self.find(selector).click()
        self.settle()

    def press(self, selector, *keys):
        self.find(selector).send_keys(*keys)
        self.settle()

    def pictures(self, section="film"):
        """What each figure of a section has drawn inside its axes."""
        script = "return [...document.querySelectorAll(arguments[0])].map(node => node.innerHTML)"
        return self.run(script, f"#{section} .cartesianlayer")

    def limits(self, figure):
        script = "const { xaxis, yaxis } = arguments[0].layout; return [...xaxis.range, ...yaxis.range]"
        return self.run(script, self.find(f"#{figure} .chart"))

    def point_at(self, figure, x, y):
        """The mouse, on its way to these coordinates."""
        from selenium.webdriver import ActionChains

        (left, right, bottom, top), area = self.limits(figure), self.find(f"#{figure} .nsewdrag")
        across, down = (x - left) / (right - left) - 0.5, 0.5 - (y - bottom) / (top - bottom)
        offsets = round(across * area.rect["width"]), round(down * area.rect["height"])
        return ActionChains(self.driver, duration=0).move_to_element_with_offset(area, *offsets)

    def read(self, figure, x, y):
        """The lines of the readout at these coordinates."""
        self.point_at(figure, x, y).perform()
        return self.until(lambda: self.texts(f"#{figure} .hovertext tspan.line"))

    def download(self, selector, suffix):
        self.click(selector)
        (path,) = self.until(lambda: list(self.downloads.glob(f"*.{suffix}")))
        content = path.read_bytes()
        path.unlink()
        return content


@pytest.fixture(scope="session")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and chromedriver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as driver:
        yield driver


@pytest.fixture
def reader(browser, tmp_path):
    """Afterwards, the page must have logged no warning and asked nothing of the network."""
    downloads = tmp_path / "downloads"
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(downloads)})
    yield Reader(browser, downloads)
    browser.get("about:blank")
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert [entry for entry in browser.get_log("browser") if entry["level"] in ("WARNING", "SEVERE")] == []
    assert {url.partition(":")[0] for url in asked} <= {"file", "data", "blob", "chrome", "about"}
