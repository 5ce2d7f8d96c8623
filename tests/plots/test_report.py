"""What the report says, for every kind of run."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from films import control_run, format_1_run, gaussian_run, network_run, ring
from support import ROOT, case, command

import meanfield as mf
from meanfield.plots.report.description import description, title
from meanfield.plots.report.page import verdict, write_report
from meanfield.results.result import CrossCheck

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

PASSED = CrossCheck([64, 256, 1024], [0.1, 0.05, 0.025], -0.5, [0.4, 0.2, 0.1], -0.5, True, 16, [])
FAILED = replace(PASSED, passed=False, slope=np.nan, value_gap=[0.1, np.inf, 0.0], failures=["The gap stalls."])


@pytest.mark.parametrize(
    ("settings", "heading", "phrases"),
    [
        ([], "Temporal-difference learning on the ring", ["α c = μ δ", "w = 0 ± 2", "tanh(w·s + b)", "ν) = 0"]),
        (['learning.rule="residual-gradient"'], "Residual gradient on", ["(I − γP)ᵀ"]),
        (["learning.lambda=0.5"], "TD(λ = 0.5)", ["(I − λγP)⁻¹"]),
        (["process.gamma=0"], "Regression", ["μ (V* − V)"]),
        (["learning.noise=0.1", "learning.decay=0.2"], "Temporal", ["τ = 0.1", "ω = 0.2", "= τ div(∇ν)", "− ωθ"]),
        (["learning.target_period=3", "network.output_bias=true"], "Temporal", ["every 3", "+ b₀"]),
        (["network.layers=3"], "Temporal", ["3 hidden layers", "mup"]),
    ],
)
def test_it_says_what_was_solved(settings, heading, phrases):
    result = replace(gaussian_run(3), problem=mf.Problem.from_file(mf.problems.path("ring"), settings))
    explained = description(result)
    words = " ".join(f"{entry.words} {entry.formula}" for entry in explained.entries)
    assert title(result).startswith(heading)
    assert title(result).endswith("finite-element mesh")
    assert [phrase for phrase in phrases if phrase not in words] == []
    assert {"α", "ν", "a, w, b", "μ"} <= set(explained.symbols)


def test_control_shows_the_policy_and_its_distance_from_the_optimum(reader, tmp_path):
    result = control_run()
    page = reader.open(write_report(replace(result, cross_check=PASSED), tmp_path))
    assert page.text("h1").startswith("Q-learning")
    assert {"The policy π", "The output f", "Distance from the optimal value"} <= set(page.texts("#film h3"))
    assert page.texts("#states .action") == [result.actions[k] for k in result.policy[-1].argmax(axis=1)]
    assert "The expected slope is −1/2" in page.text("#evidence")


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
    "deep": (lambda: network_run("walk-mup", "particles.width=16"), 3),
    "noise": (lambda: network_run("noisy-bump", "particles.width=16", "particles.step=0.1"), 4),
    "two inputs": (lambda: gaussian_run(4, 40), 12),
    "no problem": (lambda: replace(gaussian_run(3), problem=None), 6),
    "no estimate": (lambda: replace(gaussian_run(2), status="diverged", error_estimate=np.inf, cross_check=FAILED), 4),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_every_result_has_a_small_report(tmp_path, name):
    make, figures = AWKWARD[name]
    text = write_report(make(), tmp_path).read_text()
    assert text.count('<figure id="film') == figures
    assert len(text) < 6e6


@pytest.mark.full
@pytest.mark.parametrize("name", AWKWARD)
def test_every_report_draws(reader, tmp_path, name):
    make, figures = AWKWARD[name]
    assert len(set(reader.open(write_report(make(), tmp_path)).pictures())) == figures


def test_a_run_of_format_1_has_a_report_that_doubts_its_mesh(reader, tmp_path):
    page = reader.open(write_report(format_1_run(tmp_path), tmp_path))
    assert page.text("#film-0 .origin") == "From the mesh, error not measured"


@pytest.mark.full
def test_the_report_of_the_default_demo_is_under_ten_megabytes(tmp_path):
    assert command("demo", "--out", tmp_path / "ring").returncode == 0
    assert (tmp_path / "ring" / "report.html").stat().st_size < 1e7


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
