"""Figures show the right numbers in the right place."""

import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from films import (
    BOX,
    MEAN,
    NAMES,
    STRETCH,
    control_run,
    format_1_run,
    gaussian_run,
    network_run,
    ring,
    stretched_covariance,
    stretched_run,
)
from matplotlib.quiver import Quiver
from PIL import Image
from scipy.stats import multivariate_normal, norm

import meanfield as mf
from meanfield import plots
from meanfield.plots.maps.arrows import Field
from meanfield.plots.maps.planes import Plane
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
    close = (distances.min(axis=1) < 0.03) & ~quiver.Umask
    moved, drawn = (after - before)[distances.argmin(axis=1)][close], np.column_stack([quiver.U, quiver.V])[close]
    cosines = np.vecdot(moved, drawn) / np.linalg.norm(moved, axis=1) / np.linalg.norm(drawn, axis=1)
    assert close.sum() > 10
    assert np.quantile(cosines, 0.2) > 0.95


@pytest.mark.parametrize("plane", [Plane(1, 0), Plane(1, 3, signed=True)])
def test_averaged_arrows_are_the_mean_motion_of_a_cell(plane):
    result = network_run("gridworld", "solve.times=[0, 1, 1.0001]", "particles.width=500")
    before, after = (result.neurons(t)[0] for t in (1, 1.0001))
    pair, spans = [plane.x, plane.y], np.array([[-4.0, 4], [-3, 5]])
    field = Field(replace(result, film=Film(result.time[1:2], result.value[1:2], before[None])), result.time[1:2])
    arrows = field.arrows(plane, spans)
    cell = np.linalg.norm(arrows.points - [0.6, -0.7], axis=1).argmin()
    inside = (np.abs(before[:, pair] - arrows.points[cell]) < 4 / field.grid).all(axis=1)
    motion = (after - before)[:, pair] / 1e-4 * (np.sign(before[:, :1]) if plane.signed else 1)
    assert arrows.velocity[0, cell] == pytest.approx(motion[inside].mean(axis=0), rel=1e-2)


def test_a_slice_says_where_it_is():
    result = gaussian_run(4)
    arrows = Field(replace(result, film=replace(result.film, particles=None)), result.time).arrows(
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


def moments(ax):
    """The mass and the covariance of a map."""
    x, y, density, area = pixels(ax)
    return density.sum() * area, np.cov(x.ravel(), y.ravel(), aweights=density.ravel(), ddof=0)


def test_maps_show_the_mesh_while_it_resolves_the_density_and_say_so():
    early, late = plots.filmstrip(stretched_run(), [1, 2], panel().figure.subplots(1, 2))
    assert [ax.texts[0].get_text() for ax in (early, late)] == ["the mesh", "262,144 passive neurons"]
    assert moments(early)[1] == pytest.approx(np.eye(2) / 4, abs=1e-3)
    assert moments(late)[1] == pytest.approx(stretched_covariance(2), abs=2e-3)


def test_a_reader_can_choose_the_source():
    late = plots.density(stretched_run(), 2, panel(), source="mesh")
    assert late.texts[0].get_text() == "the mesh, not resolved"
    assert moments(late)[1] == pytest.approx(np.eye(2) / 9, abs=1e-3)
    early = plots.density(stretched_run(), 1, panel(), source="passive neurons")
    assert moments(early)[1] == pytest.approx(stretched_covariance(1), abs=2e-3)


@pytest.mark.parametrize("neurons", [None, 1 << 20])
def test_any_window_is_drawn_at_any_resolution(neurons):
    ax = plots.density(stretched_run(), 4, panel(), box=[[0, 2], [0.5, 1.5]], bins=20, neurons=neurons)
    w, a, density, area = pixels(ax)
    exact = multivariate_normal(cov=stretched_covariance(4)).pdf(np.stack([a, w], axis=2))
    assert (ax.get_xlim(), ax.get_ylim(), density.shape) == ((0, 2), (0.5, 1.5), (20, 20))
    of_independent_neurons = np.sqrt(exact / (area * (neurons or 1 << 18)))
    assert np.std((density - exact) / of_independent_neurons) < 0.6


def test_a_close_up_of_few_neurons_is_still_accurate():
    ax = plots.density(stretched_run(), 4, panel(), box=[[1, 1.05], [1, 1.05]], bins=8)
    w, a, density, _ = pixels(ax)
    exact = multivariate_normal(cov=stretched_covariance(4)).pdf(np.stack([a, w], axis=2))
    assert np.abs(density / exact - 1).mean() < 0.05  # the whole picture's neurons are about one to a pixel here
    assert 0.5 < ax.images[0].norm(density.mean()) <= 1


def test_the_signed_mass_of_passive_neurons_is_the_mean_of_a_given_w():
    w, curve = plots.signed_mass(stretched_run(), 4, panel(), bins=64).lines[0].get_data()
    (_, together), (_, variance) = stretched_covariance(4)
    assert curve == pytest.approx(together / variance * w * norm.pdf(w, 0, np.sqrt(variance)), abs=2e-3)


def test_arrows_include_decay_and_rates():
    run = stretched_run()
    result = replace(run, problem=run.problem.replace(dynamics=mf.Dynamics(decay=0.3, inner_rate=2)))
    arrows = Field(result, np.array([1.0])).arrows(Plane(1, 0), np.array([BOX, BOX]))
    w, a = arrows.points.T
    drift = np.column_stack([2 * (STRETCH * a - 0.3 * w), STRETCH * w - 0.3 * a])
    assert arrows.velocity[0] == pytest.approx(drift)


def test_a_run_of_format_1_is_drawn_from_its_stored_mesh(tmp_path):
    result = format_1_run(tmp_path)
    sharp, filmed = (plots.density(result, t, panel()) for t in (result.time[-1], result.film.time[1]))
    assert sharp.images[0].get_array().shape == (512, 512)
    assert [moments(ax)[0] for ax in (sharp, filmed)] == pytest.approx([1, 1], abs=5e-3)
    assert sharp.texts[0].get_text() == "the mesh, error not measured"


def test_values_over_two_inputs_are_heat_maps_with_unvisited_states_marked():
    inputs = np.array([(x, y) for y in (0, 1) for x in (0, 1, 3)][:-1], dtype=float)  # one corner has no state
    run = replace(gaussian_run(4), problem=ring(inputs), mu=np.array([0.25, 0.25, 0, 0.25, 0.25]))
    figure = plots.values(run, ax=panel()).figure
    for ax, shown in zip(figure.axes, (run.value[-1], run.value[-1] - run.true_value), strict=True):
        cells = ax.collections[0].get_array()
        assert cells.filled(np.nan).ravel() == pytest.approx([*shown, np.nan], nan_ok=True)
        assert ax.lines[0].get_xydata().tolist() == [[3, 0]]
    assert sum(figure.axes[1].collections[0].get_clim()) == 0


def test_scattered_states_are_coloured_dots():
    run = gaussian_run(4, states=40)
    dots = plots.values(run, [1], panel()).collections[0]
    assert np.array_equal(dots.get_offsets(), run.problem.process.inputs)
    assert np.array_equal(dots.get_array(), run.value[1])


def test_the_policy_and_the_output_are_drawn_by_state_and_action():
    result = control_run()
    order = np.argsort(result.problem.process.inputs[:, 0])
    for draw, table in ((plots.policy, result.policy), (plots.output, result.output)):
        ax = draw(result, ax=panel())
        assert np.asarray(ax.collections[0].get_array()) == pytest.approx(table[-1, order].T)
        assert tuple(label.get_text() for label in ax.get_yticklabels()) == result.actions


def test_what_lies_below_the_runs_own_error_is_shaded():
    reference = replace(gaussian_run(2), error_estimate=0.1)
    other = replace(reference, value=reference.value + np.c_[[0.01, 0.1, 9]], error_estimate=0.2)
    (shade,) = plots.compare({"other": other}, panel(), against=reference).collections
    assert shade.get_paths()[0].vertices[:, 1].max() == pytest.approx(0.3 * np.abs(reference.true_value).max())
    assert not plots.compare({"exact": replace(reference, error_estimate=1e-9)}, panel()).collections


def test_the_entropy_and_the_error_of_the_density_are_drawn():
    result = stretched_run()
    assert plots.entropy(result, panel()).lines[0].get_ydata() == pytest.approx(np.log(2 * np.pi * np.e), abs=1e-2)
    errors, level = plots.density_error(result, panel()).lines
    assert (list(errors.get_ydata()), level.get_ydata()[0]) == (list(result.density_error), 0.05)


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


def test_the_predicted_gap_is_a_band_as_wide_as_its_uncertainty():
    check = CrossCheck([64, 256], [0.1, 0.05], -0.5, [np.nan] * 2, np.nan, True, 16, [], [0.12, 0.06], [0.02, 0.01])
    (band,) = plots.cross_check(check, panel()).collections
    assert np.unique(band.get_paths()[0].vertices[:, 1]) == pytest.approx([0.05, 0.07, 0.1, 0.14])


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
        (lambda r: plots.density(replace(r, problem=None), 1, panel(), velocity=True), "lacks its problem"),
        (lambda r: plots.density(replace(r, film=None, method="kernel"), 1, panel()), "kernel method has no density"),
        (lambda r: plots.density(r, 1, panel(), source="passive neurons"), 'this run offers "mesh"'),
        (lambda r: plots.density(r, 1, panel(), box=[0, 1]), "horizontal and then the vertical"),
        (lambda r: plots.density(r, 1, panel(), bins=0), "bins is 0"),
        (lambda r: plots.density(r, 1, panel(), cmap="sunset"), "matplotlib colour map"),
        (lambda r: plots.density(r, "end", panel()), "^t "),
        (lambda r: plots.policy(r, 1, panel()), "no actions"),
        (lambda r: plots.feature_motion(r, panel()), "network.layers"),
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
