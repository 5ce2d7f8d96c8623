import json

import numpy as np
import pytest
import typer
from training_loop import problem, train

import meanfield as mf
from meanfield.analysis.validation.limit import compare
from meanfield.cli.validate import validate
from meanfield.readers.problem_store import store_problem


def judge(folder, runs, **options):
    store_problem(problem(), folder)
    for name, run in runs.items():
        np.savez(folder / name, **run)
    with pytest.raises(typer.Exit) as ended:
        validate(folder / "problem.toml", [folder / name for name in runs], folder / "out", **options)
    return ended.value.exit_code, json.loads((folder / "out" / "summary.json").read_text())


def test_several_widths_pass_and_approach_the_limit(tmp_path):
    runs = {
        f"{width}.npz": train(width) | {"theta": [train(width, seed=seed)["theta"] for seed in range(8)]}
        for width in (32, 128, 512)
    }
    code, summary = judge(tmp_path, runs)
    assert (code, summary["verdict"], summary["cause"]) == (0, "pass", None)
    assert -0.75 < summary["width_slope"] < -0.25
    assert mf.load(tmp_path / "out").sample(12, 5).shape == (5, 3)


def test_the_predicted_gap_is_that_of_correct_runs(tmp_path):
    (group,) = compare(mf.validate(problem(), train(256, batch=16)), tmp_path).groups
    assert group.predicted == pytest.approx(np.sqrt(np.mean(group.simulated.value_gap**2, axis=0)), rel=0.4)


def test_the_limit_of_a_run_with_momentum_keeps_its_pace(tmp_path):
    run = train(4096, step=0.01, frames=(0, 100), momentum=0.75, doubled=True)
    (group,) = compare(mf.validate(problem(), run, mf.Training(momentum=0.75)), tmp_path).groups
    assert group.own.value_gap[0, -1] < 0.1 * np.abs(group.own.value[0, -1]).max()


def test_a_failure_is_printed_and_reported_with_names_as_text(tmp_path, capsys):
    code, summary = judge(tmp_path, {"<i>$x^$.npz": train(speed=2)})
    assert (code, summary["verdict"], summary["cause"]) == (1, "fail", "clock")
    assert "2.0× too fast" in capsys.readouterr().out
    page = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;i&gt;$x^$" in page and "<i>$x" not in page


@pytest.mark.parametrize(
    ("run", "code"),
    [(train(step=40.0, frames=(0, 200)), 1), (train(step=1.0, frames=(0, 4, 12)) | {"step": []}, 3)],
)
def test_a_blow_up_and_a_borderline_run_still_get_a_report(tmp_path, run, code):
    assert judge(tmp_path, {"run.npz": {key: x for key, x in run.items() if np.size(x)}})[0] == code
    assert (tmp_path / "out" / "report.html").exists()


def test_bad_input_makes_no_folder(tmp_path):
    with pytest.raises(mf.InputError, match="out of order"):
        judge(tmp_path, {"run.npz": train() | {"time": [0, 2, 1]}})
    assert not (tmp_path / "out").exists()
