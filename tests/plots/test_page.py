"""What a reader can do with the report, in a real browser."""

import base64
import csv
import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from films import MEAN, NAMES, gaussian_run, stretched_covariance, stretched_run
from PIL import Image
from scipy.stats import multivariate_normal

from meanfield.plots import write_report

Keys = pytest.importorskip("selenium.webdriver").Keys

MAP, VALUES, ERROR = "film-0", "film-1", "film-2"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return write_report(gaussian_run(2), tmp_path_factory.mktemp("report"))


def numbers(text):
    return [float(number) for number in re.findall(r"-?\d[\d.]*(?:e[-+]?\d+)?", text.replace("−", "-"))]


def rows(content):
    return list(csv.reader(io.StringIO(content.decode())))


def test_the_slider_moves_every_figure_and_the_table(reader, report):
    page, run = reader.open(report), gaussian_run(2)
    last = page.pictures()
    assert [*map(float, page.texts("#states .value"))] == pytest.approx(run.value[-1], rel=1e-4)
    page.press("#slider", Keys.HOME, Keys.RIGHT)
    assert set(page.texts(".clock")) == {"t = 0.5"}
    assert [a != b for a, b in zip(page.pictures(), last, strict=True)] == [True] * 4
    assert [*map(float, page.texts("#states .gap"))] == pytest.approx(run.film.value[1] - run.true_value, rel=1e-4)
    page.click("#play")
    page.until(lambda: (page.text("#clock"), page.text("#play")) == ("t = 4", "Play"))
    seen = {page.pictures()[0]}
    for layer in ("neurons", "arrows", "trails"):
        page.click(f"#{layer}")
        seen.add(page.pictures()[0])
    assert len(seen) == 4


def test_values_can_be_read_off_maps_and_curves(reader, report):
    page, run = reader.open(report), gaussian_run(2)
    page.press("#slider", Keys.HOME)
    place, value = page.read(MAP, MEAN[1] + 1, MEAN[0] - 0.5)
    w, a = numbers(place)
    assert [w, a] == pytest.approx([MEAN[1] + 1, MEAN[0] - 0.5], abs=0.17)  # the centre of a pixel
    assert numbers(value) == pytest.approx([multivariate_normal(MEAN[:2]).pdf([a, w])], rel=0.04)
    *_, state, value = page.read(VALUES, run.problem.process.inputs[3, 0], run.true_value[3])
    assert (state, numbers(value)) == (f"state {NAMES[3]}", pytest.approx([run.true_value[3]], rel=1e-4))
    # The time axis is not linear, and the readout must undo that.
    (_, end, *_), height = page.limits(ERROR), np.log10(run.error[-1])
    assert numbers(" ".join(page.read(ERROR, end / 1.05, height))) == pytest.approx([4, run.error[-1]], rel=1e-4)


def test_a_zoom_holds_while_the_slider_moves_and_can_be_panned_and_undone(reader, report):
    page = reader.open(report)
    whole = page.limits(MAP)
    page.point_at(MAP, -2, 1).click_and_hold().perform()
    page.point_at(MAP, 0, 2).release().perform()
    page.until(lambda: page.limits(MAP) != whole)
    page.press("#slider", Keys.HOME)
    assert page.limits(MAP) == pytest.approx([-2, 0, 1, 2], abs=0.05)
    page.point_at(MAP, -1, 1.5).key_down(Keys.SHIFT).click_and_hold().perform()
    page.point_at(MAP, -0.5, 1.5).release().key_up(Keys.SHIFT).perform()
    page.until(lambda: page.limits(MAP) == pytest.approx([-2.5, -0.5, 1, 2], abs=0.05))
    page.click(f"#{MAP} [data-title='Reset axes']")
    page.until(lambda: page.limits(MAP) == pytest.approx(whole))


def test_a_zoom_between_two_ticks_gets_its_own(reader, report):
    page = reader.open(report)
    _, end, low, high = page.limits(ERROR)
    page.point_at(ERROR, 0.78 * end, 0.8 * low + 0.2 * high).click_and_hold().perform()
    page.point_at(ERROR, 0.86 * end, 0.2 * low + 0.8 * high).release().perform()
    page.until(lambda: len(ticks := page.texts(f"#{ERROR} .xtick text")) > 3 and all(1 < float(t) < 4 for t in ticks))


def test_figures_and_numbers_can_be_saved(reader, report):
    page, run = reader.open(report), gaussian_run(2)
    page.press("#slider", Keys.HOME)
    with Image.open(io.BytesIO(page.download(f"#{MAP} [data-format=png]", "png"))) as picture:
        assert picture.width > 1500
        assert 0.2 < (np.asarray(picture.convert("L")) < 50).mean() < 0.8  # the map's dark ground
    drawing = ElementTree.fromstring(page.download(f"#{MAP} [data-format=svg]", "svg"))
    assert "t = 0, the mesh" in "".join(drawing.itertext())
    header, *pixels = rows(page.download(f"#{MAP} [data-format=csv]", "csv"))
    w, a, density = np.array(pixels, dtype=float).T
    assert header[:2] == ["w", "a"]
    assert density == pytest.approx(multivariate_normal(MEAN[:2]).pdf(np.c_[a, w]), rel=0.03, abs=2e-4)
    curves = rows(page.download(f"#{VALUES} [data-format=csv]", "csv"))
    assert sorted(float(y) for name, _, y in curves if name == "V*") == sorted(run.true_value)
    values = rows(page.download("[data-file='values.csv']", "csv"))
    assert [(row[1], float(row[4])) for row in values[-5:]] == list(zip(NAMES, run.value[-1], strict=True))


def test_back_returns_to_the_same_time_and_pictures(reader, report, tmp_path):
    page = reader.open(report)
    page.press("#slider", Keys.HOME, Keys.RIGHT)
    page.click("#arrows")

    def state():
        images = page.run("return [...document.querySelectorAll('#film image')].map(image => image.href.baseVal)")
        controls = page.find("#slider").get_property("value"), page.find("#arrows").is_selected()
        return controls, page.text("#clock"), images, len(page.texts(f"#{MAP} .scatterlayer .trace"))

    before = state()
    (elsewhere := tmp_path / "elsewhere.html").write_text("<!doctype html><link rel='icon' href='data:,'>")
    page.driver.get(elsewhere.as_uri())
    page.driver.back()
    page.settle()
    assert before[:2] == (("1", True), "t = 0.5")
    assert state() == before


def test_on_paper_every_figure_stays_in_its_place(reader, report):
    page = reader.open(report)
    assert base64.b64decode(page.driver.print_page()).startswith(b"%PDF")
    # A browser lays the page out for paper without drawing it again, which this imitates.
    page.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    page.run("dispatchEvent(new Event('beforeprint')); document.body.style.width = '520px'")
    boxes = page.run("""
        return [...document.querySelectorAll("figure")].map((figure) =>
          [".chart", ".xlines-above", ".xtitle"].map((part) => figure.querySelector(part).getBoundingClientRect()))""")
    page.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
    assert len(boxes) == 7
    for place, axis, label in boxes:
        assert place["left"] + 0.6 * place["width"] < axis["right"] <= place["right"] <= 530
        assert place["top"] + 0.6 * place["height"] < label["bottom"] <= place["bottom"] + 1


@pytest.mark.parametrize(("width", "by_touch"), [(1366, False), (360, True)])
def test_a_figure_can_be_enlarged_with_its_slider(reader, report, width, by_touch):
    page = reader.open(report, width, by_touch)
    assert page.run("return document.documentElement.scrollWidth") <= width
    small, last = page.find(f"#{MAP} .nsewdrag").rect, page.pictures()
    if by_touch:
        page.click(f"#{MAP} .enlarge")
    else:
        page.press(f"#{MAP} .enlarge", Keys.ENTER)
    large = page.run("return arguments[0].getBoundingClientRect()", page.find(f"#{MAP} .nsewdrag"))
    assert large["height"] > 1.7 * small["height"]
    assert min(large["top"], large["left"], 800 - large["bottom"], width - large["right"]) >= 0
    page.press("dialog #slider", Keys.HOME, Keys.ESCAPE)
    page.until(lambda: page.run("return document.activeElement.textContent") == "Enlarge")
    assert page.settle().find(f"#{MAP} .nsewdrag").size == pytest.approx(
        {side: small[side] for side in ("width", "height")}, abs=2
    )
    assert page.pictures()[1] != last[1]


def test_maps_name_their_source_and_a_reader_can_switch_it(reader, tmp_path):
    page = reader.open(write_report(stretched_run(), tmp_path))

    def shown():
        w, a, density = np.array(rows(page.download(f"#{MAP} [data-format=csv]", "csv"))[1:], dtype=float).T
        return page.text(f"#{MAP} .origin"), np.cov(a, w, aweights=density, ddof=0)

    assert shown() == ("From 262,144 passive neurons", pytest.approx(stretched_covariance(4), rel=0.03))
    page.press("#slider", Keys.HOME)
    assert page.text(f"#{MAP} .origin") == "From the mesh"
    page.press("#slider", Keys.END)
    page.press("#source", Keys.DOWN)
    assert shown() == ("From the mesh, not resolved", pytest.approx(np.eye(2) / 25, abs=2e-3))


def test_names_stay_text_and_doubtful_frames_carry_a_warning(reader, tmp_path):
    run = replace(gaussian_run(2), status="unresolved", valid_until=1.0, message="<img src=x> {{ 1 }}")
    page = reader.open(write_report(run, tmp_path))
    assert set(page.texts(f"#{VALUES} .xtick text")) == set(NAMES)
    assert tuple(page.texts("#states td:first-child")) == NAMES
    assert "<img src=x> {{ 1 }}" in page.text("#verdict")
    assert "not known to hold" in page.text("#doubt")
    page.press("#slider", Keys.HOME)
    assert page.text("#doubt") == ""
