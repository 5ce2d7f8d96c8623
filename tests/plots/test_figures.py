"""Figures show the right numbers in the right place."""

import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from films import BOX, MEAN, NAMES, gaussian_run, network_run
from matplotlib.quiver import Quiver
from PIL import Image
from scipy.stats import multivariate_normal, norm

import meanfield as mf
from meanfield import plots
from meanfield.mesh.grid import Grid
from meanfield.plots.arrows import Field
from meanfield.plots.planes import Plane
from meanfield.plots.style import panel
from meanfield.results.result import CrossCheck, Film

pytestmark = pytest.mark.filterwarnings("error")


def pixels(ax):
    """The x, y and value of each pixel, and a pixel's area."""
    image = ax.images[0]
    left, right, bottom, top = image.get_extent()
    rows, columns = image.get_array().shape
    assert image.origin == "lower"
    dx, dy = (right - left) / columns, (top - bottom) / rows
    x, y = np.meshgrid(left + dx * (np.arange(columns) + 0.5), bottom + dy * (np.arange(rows) + 0.5))
    return x, y, np.asarray(image.get_array()), dx * dy


@pytest.mark.parametrize("plane", [("w1", "a"), ("a", "w1"), ("b", "a"), ("w2", "b"), ("b", "w1")])
def test_a_marginal_lies_where_its_axes_say(plane):
    result = gaussian_run(4)
    ax = plots.density(result, 0, panel(), plane=plane)
    x, y, density, area = pixels(ax)
    wanted = [MEAN[result.parameters.index(name)] for name in plane]
    assert [(density * z).sum() * area for z in (1, x, y)] == pytest.approx([1, *wanted], abs=1e-3)
    symbols = {"a": "$a$", "b": "$b$", "w1": "$w_{1}$", "w2": "$w_{2}$"}
    assert (ax.get_xlabel(), ax.get_ylabel()) == (symbols[plane[0]], symbols[plane[1]])


def test_the_signed_mass_is_weighted_by_a():
    x, y, mass, area = pixels(plots.signed_mass(gaussian_run(4), 0, panel(), plane=("b", "w2")))
    assert [(mass * z).sum() * area for z in (1, x, y)] == pytest.approx(
        MEAN[0] * np.array([1, *MEAN[[3, 2]]]), abs=1e-3
    )
    w, curve = plots.signed_mass(gaussian_run(2), 0, panel()).lines[0].get_data()
    assert curve == pytest.approx(MEAN[0] * norm.pdf(w, MEAN[1]), abs=1e-4)


def test_all_times_share_a_scale_that_shows_bulk_and_filament():
    result = gaussian_run(2)
    first, last = plots.filmstrip(result, [0, 4], panel().figure.subplots(1, 2))
    assert first.get_xlim() == last.get_xlim()
    assert BOX[0] < first.get_xlim()[0] < MEAN[1] - 3
    bulk, filament = (pixels(ax)[2].max() for ax in (first, last))
    assert filament > 15 * bulk
    assert first.images[0].norm(bulk) == last.images[0].norm(bulk) > 0.3
    assert last.images[0].norm(filament) == pytest.approx(1)


def test_arrows_follow_the_neurons():
    result = network_run("ring-bump", "solve.times=[0, 1, 1.0001]", "particles.width=2000")
    before, after = (result.neurons(t)[0][:, ::-1] for t in (1, 1.0001))
    (quiver,) = (c for c in plots.density(result, 1, panel(), velocity=True).collections if isinstance(c, Quiver))
    distances = np.linalg.norm(quiver.XY[:, None] - before, axis=2)
    close = distances.min(axis=1) < 0.03
    moved, drawn = (after - before)[distances.argmin(axis=1)][close], np.column_stack([quiver.U, quiver.V])[close]
    cosines = np.vecdot(moved, drawn) / np.linalg.norm(moved, axis=1) / np.linalg.norm(drawn, axis=1)
    assert close.sum() > 15
    assert np.quantile(cosines, 0.2) > 0.95


@pytest.mark.parametrize("plane", [Plane(1, 0), Plane(1, 3, signed=True)])
def test_averaged_arrows_are_the_mean_motion_of_a_cell(plane):
    result = network_run("gridworld", "solve.times=[0, 1, 1.0001]", "particles.width=500")
    before, after = (result.neurons(t)[0] for t in (1, 1.0001))
    pair, spans = [plane.x, plane.y], np.array([[-4.0, 4], [-3, 5]])
    field = Field(result.problem, Film(result.time[1:2], result.value[1:2], before[None]))
    arrows = field.arrows(plane, spans)
    cell = np.linalg.norm(arrows.points - [0.6, -0.7], axis=1).argmin()
    inside = (np.abs(before[:, pair] - arrows.points[cell]) < 4 / field.grid).all(axis=1)
    motion = (after - before)[:, pair] / 1e-4 * (np.sign(before[:, :1]) if plane.signed else 1)
    assert arrows.velocity[0, cell] == pytest.approx(motion[inside].mean(axis=0), rel=1e-2)


def test_a_slice_says_where_it_is():
    result = gaussian_run(4)
    arrows = Field(result.problem, replace(result.film, particles=None)).arrows(
        Plane(1, 2, signed=True), np.array([BOX, BOX])
    )
    assert f"slice a = 1, b = {MEAN[3]:g}" in arrows.meaning


def test_a_saved_time_that_was_not_filmed_shows_its_own_neurons():
    result = network_run("walk5")
    t = result.time[1]
    kept = result.film.time != t
    result = replace(result, film=Film(result.film.time[kept], result.film.value[kept], result.film.particles[kept]))
    dots = np.vstack([c.get_offsets().data for c in plots.density(result, t, panel()).collections])
    assert np.sort(dots, axis=0) == pytest.approx(np.sort(result.neurons(t)[0][:, [1, 0]], axis=0))


class StoredGaussian:
    """The measure of `gaussian_run` at time 0, as a mesh would store it."""

    def __init__(self, dimension, std=1.0):
        self.law = multivariate_normal(MEAN[:dimension], std**2)
        edges = np.concatenate([[-20], std * np.linspace(-5, 5, 11), [20]])
        self.grid = Grid.rectilinear([mean + edges for mean in MEAN[:dimension]], 3)

    def density(self, index, points):
        return self.law.pdf(points)

    def sample(self, index, n, rng):
        return self.law.rvs(n, rng)


@pytest.mark.parametrize("plane", [("w", "a"), ("a", "w")])
def test_two_parameters_are_drawn_from_the_stored_density(plane):
    x, y, density, _ = pixels(
        plots.density(replace(gaussian_run(2), frames=StoredGaussian(2)), 0, panel(), plane=plane)
    )
    a, w = (x, y) if plane[0] == "a" else (y, x)
    assert density.shape[0] > 500
    assert np.allclose(
        density, norm.pdf(a, MEAN[0]) * norm.pdf(w, MEAN[1]), atol=5e-6
    )  # a pixel's mean, not its centre


def test_mass_far_thinner_than_a_pixel_is_still_drawn():
    _, _, density, area = pixels(plots.density(replace(gaussian_run(2), frames=StoredGaussian(2, 1e-4)), 0, panel()))
    assert density.sum() * area == pytest.approx(1, abs=1e-2)


def test_a_density_that_was_not_filmed_is_sampled_with_a_warning():
    filmed = gaussian_run(3)
    result = replace(filmed, frames=StoredGaussian(3), film=replace(filmed.film, time=filmed.film.time + 0.1))
    for draw in (plots.density, plots.signed_mass):
        with pytest.warns(UserWarning, match="histogram"):
            sampled = pixels(draw(result, 0, panel()))[2]
        assert np.allclose(sampled, pixels(draw(filmed, 0, panel()))[2], atol=0.015)


def test_values_are_drawn_at_their_inputs():
    result = gaussian_run(2)
    inputs = result.problem.process.inputs[:, 0]
    target, value = plots.values(result, [4], panel()).lines
    assert target.get_xydata() == pytest.approx(np.array(sorted(zip(inputs, result.true_value, strict=True))))
    assert value.get_xydata() == pytest.approx(np.array(sorted(zip(inputs, result.value[-1], strict=True))))


def test_unresolved_times_are_marked():
    result = replace(gaussian_run(2), status="unresolved", valid_until=1.0)
    assert [plots.density(result, t, panel()).get_title() for t in (1, 4)] == ["$t$ = 1", "$t$ = 4 (unresolved)"]
    solid, dotted, _ = plots.error(result, panel()).lines
    assert (solid.get_xdata()[-1], dotted.get_xdata()[-1], dotted.get_linestyle()) == (1, 4, ":")
    assert dotted.get_ydata()[-1] == pytest.approx(result.error[-1])


def test_runs_are_compared_with_a_reference():
    reference = gaussian_run(2)
    ax = plots.compare({"off": replace(reference, value=reference.value + 0.25)}, panel(), against=reference)
    assert ax.lines[0].get_ydata() == pytest.approx(0.25)
    with pytest.raises(mf.InputError, match="differ in their states"):
        plots.compare({"other": replace(reference, states=reference.states[::-1])}, panel(), against=reference)


def test_the_guide_has_slope_minus_one_half():
    check = CrossCheck([64, 256, 1024], [0.1, 0.09, 0.08], -0.08, [0.4, 0.2, 0.1], -0.5, False, 16, ["flat"])
    ax = plots.cross_check(check, panel())
    gap, guide = ax.lines[:2]
    assert list(gap.get_ydata()) == check.value_gap
    assert np.polyfit(*np.log(guide.get_data()), 1)[0] == pytest.approx(-0.5)
    assert "failed" in ax.get_title()


def test_names_stay_text(tmp_path):
    result = gaussian_run(2)
    labels = ["_first", "$a$ and $b_"]
    for ax, texts in (
        (plots.values(result, ax=panel()), NAMES),
        (plots.compare(dict.fromkeys(labels, result), panel()), labels),
    ):
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(tmp_path / "names.svg")
        drawn = {"".join(node.itertext()).strip("\u200b") for node in ElementTree.parse(tmp_path / "names.svg").iter()}
        assert set(texts) <= drawn


@pytest.mark.parametrize(("suffix", "magic"), [("pdf", b"%PDF"), ("svg", b"<?xml"), ("png", b"\x89PNG")])
def test_figures_can_be_saved(tmp_path, suffix, magic):
    plots.density(gaussian_run(3), 4, panel(), particles=True, velocity=True).figure.savefig(tmp_path / f"f.{suffix}")
    assert (tmp_path / f"f.{suffix}").read_bytes().startswith(magic)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda r: plots.density(r, 0.9, panel()), "nearest is 1.0"),
        (lambda r: plots.density(r, 1, panel(), plane=("w", "w")), "two different names from a, w, b"),
        (lambda r: plots.signed_mass(r, 1, panel(), plane=("a", "w")), "two different names from w, b"),
        (lambda r: plots.density(replace(r, problem=None), 1, panel(), velocity=True), "needs the problem"),
        (lambda r: plots.density(replace(r, film=None, method="kernel"), 1, panel()), "kernel method has no density"),
        (lambda r: plots.cross_check(r, panel()), "no cross-check"),
        (lambda r: plots.animate(r, "film.avi"), ".gif or .mp4"),
    ],
)
def test_what_cannot_be_drawn_is_refused(draw, message):
    with pytest.raises(mf.InputError, match=message):
        draw(gaussian_run(3))


def test_a_gif_has_one_frame_for_each_filmed_time(tmp_path):
    result = gaussian_run(3)
    with Image.open(plots.animate(result, tmp_path / "film.gif", velocity=True, dpi=50)) as gif:
        first = np.asarray(gif.convert("L"))
        gif.seek(gif.n_frames - 1)
        changed = np.asarray(gif.convert("L")) != first
        assert gif.n_frames == len(result.film.time)
    assert all(third[30:].mean() > 0.005 for third in np.array_split(changed, 3, axis=1))


@pytest.mark.skipif(not shutil.which("ffprobe"), reason="needs ffmpeg")
def test_an_mp4_has_one_frame_for_each_filmed_time(tmp_path):
    result = gaussian_run(2)
    movie = plots.animate(result, tmp_path / "film.mp4", dpi=45)
    probe = ["ffprobe", "-v", "error", "-show_entries", "stream=nb_frames", "-of", "csv=p=0", movie]
    assert int(subprocess.check_output(probe)) == len(result.film.time)


def test_an_mp4_without_ffmpeg_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(mf.InputError, match="needs ffmpeg"):
        plots.animate(gaussian_run(2), tmp_path / "film.mp4")
    assert not list(tmp_path.iterdir())
