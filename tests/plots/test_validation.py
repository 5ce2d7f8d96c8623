"""The page of a validation shows the evidence for its verdict."""

import numpy as np
import pytest
import typer
from training_loop import problem, train

from meanfield.cli.validate import validate
from meanfield.readers.problem_store import store_problem


def page_of(run, folder):
    store_problem(problem(), folder)
    np.savez(folder / "run.npz", **run)
    with pytest.raises(typer.Exit):
        validate(folder / "problem.toml", [folder / "run.npz"], folder / "out")
    return folder / "out" / "report.html"


def test_unstable_steps_are_named_above_a_chart_that_shows_them(reader, tmp_path):
    page = reader.open(page_of(train(step=8.0, frames=(0, 1, 20)), tmp_path))
    assert "Fail: the steps are unstable" in page.text("#verdict")
    assert page.texts("#deciding h3") == ["The length of your steps", "The replay"]
    assert max(page.run("return arguments[0].data.flatMap(({ y }) => y)", page.find("#deciding-0 .chart"))) > 1
    assert "not the evidence" in page.text("#deciding-1")


def test_what_the_test_could_reveal_is_kept_apart_from_its_findings(reader, tmp_path):
    page = reader.open(page_of(train(), tmp_path))
    assert "sensitivity" not in page.texts(".facts dt")
    assert "regime" in page.texts(".facts dt")
    assert "in the clock" in page.text("#sensitivity")
    assert len(set(page.pictures("beside"))) == 4
