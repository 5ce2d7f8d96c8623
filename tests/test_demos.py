"""Each demo's claim at the quick size, and the figures that the docs publish at the full one."""

import runpy

import pytest
from PIL import Image
from pytest import approx
from support import ROOT, command


def run(name, out, quick):
    figures = runpy.run_path(str(ROOT / "demos" / f"{name}.py"))["main"](out, quick)
    with Image.open(out / f"{name}.png") as picture:
        assert len(set(picture.convert("L").tobytes())) > 100
    return figures


def density(figures):
    assert figures["error"] < 0.85 * figures["start"]
    assert figures["spread"] > 1.1
    assert figures["entropy_lost"] > 1
    assert figures["lost_mass"] < 1e-12
    assert figures["error_estimate"] < 1e-2


def filaments(figures):
    assert figures["passive"] < figures["network"] < figures["mesh"]


def convergence(figures):
    assert figures["passed"]
    assert [figures["slope"], figures["measure_slope"]] == approx([-0.5, -0.5], abs=0.17)


def spiral(figures):
    assert figures["blow_up"] == approx(34.9497, abs=1e-4)
    assert figures["settled"] == approx(0.010315365, abs=1e-9)


def theorem_1a(figures):
    assert figures["rank"] == 30
    assert figures["rate"] == approx(figures["predicted"], rel=0.02)
    assert figures["share"] < 1
    assert figures["error_estimate"] < 1e-6


def theorem_1b(figures):
    assert figures["best"] < figures["error"] < figures["bound"]
    assert figures["slope"] == approx(-1, abs=0.02)
    assert figures["error_estimate"] < 1e-8


def theorem_2(figures):
    assert figures["both"] < 1e-4
    assert min(figures["no_span"], figures["no_support"]) > 0.5
    assert figures["error_estimate"] < 2e-2


def figure_4(figures):
    assert figures["printed_rank"] < figures["lazier_rank"] == 30
    assert figures["lazier_error"] < 1e-7 < 0.1 < figures["printed_error"]
    assert figures["lazier_error"] == approx(figures["limit_error"], rel=0.05)
    assert figures["rate_at_09"] == approx(figures["rate_at_08"], rel=0.05)
    assert figures["lazier_projected"] < 1e-6 < 0.01 < figures["printed_projected"] < 0.5 < figures["under_error"]
    assert figures["largest_square"] < min(5e-3, figures["first_square"] / 50)


def tic_tac_toe(figures):
    assert max(figures["pde"], figures["network"]) < 0.75 * figures["start"]
    assert figures["gap"] < 0.1 * figures["start"]
    assert figures["error_estimate"] < 0.1


def alpha_sweep(figures):
    assert figures["mean_field_drift"] > 1
    assert [figures["drift_slope"], figures["gap_slope"]] == approx([-2, -2], abs=0.1)
    assert [figures["variance_1_slope"], figures["variance_n_slope"]] == approx([0, -1], abs=0.1)
    assert figures["error_estimate"] < 1e-6


def depth(figures):
    assert figures["error_estimate"] <= 0.1
    assert figures["error_3"] < figures["lazy_error_3"]


def finite_size(figures):
    laws = {"width": -0.5, "step": 1, "batch": -0.5}
    assert {name: figures[f"{name}_slope"] for name in laws} == approx(laws, abs=0.12)
    assert max(figures[f"{name}_miss"] for name in laws) < 0.3


def long_horizon(figures):
    assert -1.3 < figures["slope"] < -0.8 < figures["lazy_slope"] < -0.5
    assert figures["error_estimate"] < figures["error"] < 1e-3


PUBLISHED = {
    density: {"start": 0.783, "error": 0.380, "spread": 2.27, "entropy_lost": 38.0},
    filaments: {"mesh": 1.17, "passive": 0.43, "network": 0.45},
    convergence: {"slope": -0.49, "measure_slope": -0.50},
    spiral: {},
    theorem_1a: {"rate": 1.376e-3, "predicted": 1.362e-3},
    theorem_1b: {"best": 0.0384, "error": 0.055, "bound": 0.384},
    theorem_2: {"both": 1.13e-5, "no_span": 0.78, "no_support": 1.0},
    figure_4: {
        "printed_rank": 27,
        "lazier_error": 3.7e-8,
        "rate_at_08": 1.97e-5,
        "rate_at_09": 2.01e-5,
        "least_square": 1.66e-4,
        "largest_square": 3.0e-4,
    },
    tic_tac_toe: {"start": 0.519, "pde": 0.379, "network": 0.383},
    alpha_sweep: {"mean_field_drift": 1.52, "drift_slope": -1.98, "gap_slope": -1.92, "variance_n_slope": -1.07},
    depth: {},
    finite_size: {},
    long_horizon: {"slope": -1.21, "lazy_slope": -0.62, "error": 8.6e-6},
}


@pytest.mark.parametrize("claim", PUBLISHED)
def test_the_claim_holds_at_the_quick_size(claim, tmp_path):
    claim(run(claim.__name__, tmp_path, quick=True))


@pytest.mark.full
@pytest.mark.parametrize("claim", PUBLISHED)
def test_the_published_figures(claim, tmp_path):
    claim(figures := run(claim.__name__, tmp_path, quick=False))
    assert {name: figures[name] for name in PUBLISHED[claim]} == approx(PUBLISHED[claim], rel=0.03)


@pytest.mark.parametrize("quick", [True, pytest.param(False, marks=pytest.mark.full)])
def test_a_forgotten_detach_is_named(quick, tmp_path):
    pytest.importorskip("torch")
    figures = run("validate_torch", tmp_path, quick)
    assert figures["correct_passes"] == figures["cause_named"] == 1
    assert figures["faulty_excess"] > 1


def test_the_command_lists_and_runs_demos(tmp_path):
    listed = command("demo", "list").stdout
    assert all(script.stem.replace("_", "-") in listed for script in (ROOT / "demos").glob("*.py"))
    done = command("demo", "theorem-1b", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "runs" / "demos" / "theorem_1b.png").exists()
    assert command("demo", "theorem-9").returncode == 2
