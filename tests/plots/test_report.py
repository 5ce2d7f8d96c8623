"""The report, driven in a real browser."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from films import MEAN, NAMES, gaussian_run, network_run, ring
from support import ROOT, case

import meanfield as mf
from meanfield.plots.report import verdict, write_report
from meanfield.results.result import CrossCheck

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

PASSED = CrossCheck([64, 256, 1024], [0.1, 0.05, 0.025], -0.5, [0.4, 0.2, 0.1], -0.5, True, 16, [])
FAILED = replace(PASSED, passed=False, slope=np.nan, value_gap=[0.1, np.inf, 0.0], failures=["The gap stalls."])
CANVASES = "return [...document.querySelectorAll('canvas')].map(canvas => canvas.toDataURL())"


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and chromedriver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "--headless --disable-gpu --disable-background-networking --disable-component-update --disable-sync"
    for flag in flags.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as driver:
        yield driver


@pytest.fixture
def visit(browser, tmp_path):
    """Open a result's report. Afterwards, the page must have logged nothing and asked for nothing."""

    def open_report(result, width=1366):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        browser.get(write_report(result, tmp_path).as_uri())
        return browser

    yield open_report
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert browser.get_log("browser") == []
    assert {url for url in asked if not url.startswith(("data:", "chrome:"))} == {(tmp_path / "report.html").as_uri()}


def text(page, element):
    return page.find_element("id", element).text


def rewind(page):
    from selenium.webdriver import Keys

    page.find_element("id", "slider").send_keys(Keys.HOME)


@pytest.mark.parametrize(("dimension", "panels"), [(2, 4), (4, 11)])
def test_the_slider_moves_every_panel(visit, dimension, panels):
    page = visit(replace(gaussian_run(dimension), cross_check=PASSED))
    assert "cross-check passed" in text(page, "verdict") and "2.5e-04" in text(page, "verdict")
    assert text(page, "clock") == "t = 4"
    last = page.execute_script(CANVASES)
    rewind(page)
    assert text(page, "clock") == "t = 0"
    assert [a != b for a, b in zip(page.execute_script(CANVASES), last, strict=True)] == [True] * panels


def test_play_runs_to_the_end_and_each_layer_can_be_switched(visit):
    from selenium.webdriver.support.wait import WebDriverWait

    page = visit(gaussian_run(3))
    last = page.execute_script(CANVASES)
    rewind(page)
    page.find_element("id", "play").click()
    WebDriverWait(page, 20, 0.1).until(lambda _: (text(page, "clock"), text(page, "play")) == ("t = 4", "Play"))
    assert page.execute_script(CANVASES) == last
    seen = {last[0]}
    for layer in ("neurons", "arrows", "trails"):
        page.find_element("id", layer).click()
        seen.add(page.execute_script(CANVASES)[0])
    assert len(seen) == 4
    assert "slice a = 1" in text(page, "meaning") and "mean velocity" in text(page, "meaning")


def test_the_density_is_painted_where_the_axes_say(visit):
    result = gaussian_run(3)
    page = visit(replace(result, problem=None, film=replace(result.film, particles=None)))
    centre = page.execute_script("""
        const canvas = document.querySelector("canvas"), { width, height } = canvas, { x, y } = film.maps[0];
        const pixels = canvas.getContext("2d").getImageData(0, 0, width, height).data;
        const axes = new Axes(canvas, x, y, BAR_MARGIN), sums = [0, 0, 0];
        for (let i = axes.left + 2 | 0; i < axes.right - 2; i++) for (let j = axes.top + 2; j < axes.bottom - 2; j++) {
          const red = pixels[4 * (j * width + i)];
          [1, i + 0.5, j + 0.5].forEach((z, k) => sums[k] += red * z);
        }
        return [axes.x, axes.y].map((place, k) => (sums[k + 1] / sums[0] - place(0)) / (place(1) - place(0)));""")
    assert centre == pytest.approx(MEAN[[1, 0]], abs=0.05)


def test_names_stay_text(visit):
    page = visit(replace(gaussian_run(2), status="unresolved", message="<img src=x> {{ 1 }}"))
    page.execute_script("""
        window.written = [];
        CanvasRenderingContext2D.prototype.fillText = (words) => written.push(words);""")
    rewind(page)
    assert set(NAMES) <= set(page.execute_script("return written"))
    page.find_element("tag name", "summary").click()
    assert tuple(cell.text for cell in page.find_elements("css selector", "#states td:first-child")) == NAMES
    assert "<img src=x> {{ 1 }}" in text(page, "verdict")


def test_frames_past_the_tolerance_carry_a_warning(visit):
    page = visit(replace(gaussian_run(2), status="unresolved", valid_until=1.0))
    assert "not known to hold" in text(page, "doubt")
    rewind(page)
    assert text(page, "doubt") == ""


def test_a_phone_needs_no_sideways_scrolling(visit):
    page = visit(replace(gaussian_run(4), cross_check=PASSED), width=360)
    assert page.execute_script("return document.documentElement.scrollWidth") <= 360
    assert min(figure.size["width"] for figure in page.find_elements("css selector", "canvas, img")) > 300


def _nothing_reached():
    run = gaussian_run(3)
    empty = {name: getattr(run, name)[:0] for name in ("time", "value", "mass", "second_moment")}
    return replace(run, **empty, film=None, status="stopped", error_estimate=np.inf)


def _many_parameters():
    return mf.solve(ring(np.random.default_rng(0).normal(size=(40, 26))).replace(times=[0, 0.2]), "particles")


def _diverging():
    """Tsitsiklis and Van Roy's two states with inputs 1 and 2, trained mostly on the first."""
    process = mf.Process.from_arrays([[0, 1], [0, 1]], [1, 0], [1, 2], 0.99, mu=[0.9, 0.1])
    problem = mf.Problem(process, mf.Network("linear", False), mf.Gaussian([0, 0], [1, 1]), [0, 1, 100])
    result = mf.solve(problem, "particles")
    assert result.status == "diverged"
    return result


AWKWARD = {
    "diverged": (_diverging, 4),
    "no saved time": (_nothing_reached, 0),
    "only time zero": (lambda: network_run("ring-bump", "solve.times=[0]", "particles.doubled=true"), 4),
    "one neuron": (lambda: network_run("walk5", "particles.width=1"), 5),
    "kernel": (lambda: mf.solve(case("walk5"), "kernel"), 2),
    "28 parameters": (_many_parameters, 8),
    "100,000 states": (lambda: gaussian_run(3, 100_000), 6),
    "names in other scripts": (lambda: replace(gaussian_run(2), states=tuple("一二三四五")), 4),
    "no estimate": (lambda: replace(gaussian_run(2), status="diverged", error_estimate=np.inf, cross_check=FAILED), 4),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_every_result_has_a_report(visit, tmp_path, name):
    make, panels = AWKWARD[name]
    page = visit(make())
    assert len(set(page.execute_script(CANVASES))) == panels
    assert page.execute_script("return [...document.images].every(image => image.naturalWidth > 0)")
    assert (tmp_path / "report.html").stat().st_size < 3e6


@pytest.mark.parametrize(
    ("changes", "tone", "words"),
    [
        ({}, "good", "Within tolerance"),
        ({"method": "particles"}, "good", "its own equations"),
        ({"cross_check": FAILED}, "bad", "The gap stalls."),
        ({"status": "unresolved", "cross_check": PASSED}, "warn", "Unresolved"),
        ({"status": "stopped", "error_estimate": np.inf}, "warn", "could not be estimated"),
        ({"status": "diverged"}, "bad", "diverges"),
    ],
)
def test_only_a_sound_run_gets_a_green_banner(changes, tone, words):
    banner = verdict(replace(gaussian_run(2), **changes))
    assert banner.tone == tone
    assert words in banner.title + banner.detail


def test_a_report_starts_no_mpi(tmp_path):
    script = (
        "import sys, films; from meanfield import plots; plots.write_report(films.gaussian_run(2), sys.argv[1]);"
        "print([name for name in ('mpi4py.MPI', 'dolfinx', 'matplotlib.pyplot') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=ROOT / "tests").strip() == b"[]"
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]
