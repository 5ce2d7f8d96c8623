"""What released versions stored still opens. The folders in stored/ are never regenerated."""

import json
import shutil

import numpy as np
import pytest
from support import ROOT

import meanfield as mf

FORMATS = sorted((ROOT / "tests" / "stored").iterdir())


@pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name)
def test_a_stored_run_opens_whole(stored):
    result, expected = mf.load(stored / "run"), json.loads((stored / "expected.json").read_text())
    assert (result.status, result.problem.process.size, len(result.film.time)) == ("ok", 5, 48)
    np.testing.assert_array_equal(result.value, expected["value"])
    np.testing.assert_allclose(result.density(5, [[0.5, -0.25]]), expected["density"], rtol=1e-6)


@pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name)
def test_a_stored_checkpoint_resumes(stored, tmp_path, monkeypatch):
    from meanfield.solvers.fem.stepper import DensityStepper

    restored, restore = [], DensityStepper.restore
    monkeypatch.setattr(DensityStepper, "restore", lambda *state: restored.append(restore(*state)))
    folder = shutil.copytree(stored / "stopped", tmp_path / "run")
    result = mf.solve(mf.Problem.from_file(folder / "problem.toml"), out=folder, resume=True)
    assert restored
    np.testing.assert_allclose(result.value, json.loads((stored / "expected.json").read_text())["value"], atol=1e-6)


@pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name)
@pytest.mark.parametrize(("name", "method"), [("chosen-mesh", "fem"), ("characteristics", "characteristics")])
def test_a_stored_checkpoint_resumes_with_the_choices_of_its_release(stored, name, method, tmp_path, monkeypatch):
    from meanfield.runs.checkpoints import DiskJournal

    restored, restore = [], DiskJournal.restore
    monkeypatch.setattr(DiskJournal, "restore", lambda *task: restored.append(restore(*task)) or restored[-1])
    folder = shutil.copytree(stored / f"stopped-{name}", tmp_path / "run")
    result = mf.solve(mf.Problem.from_file(folder / "problem.toml"), method, out=folder, resume=True)
    assert any(restored) and result.status == "ok"
    unbroken = json.loads((stored / "unbroken.json").read_text())[f"stopped-{name}"]
    np.testing.assert_allclose(result.value, unbroken, atol=1e-4 if method == "fem" else 1e-12)


def test_a_newer_format_is_refused(tmp_path):
    folder = shutil.copytree(FORMATS[0] / "run", tmp_path / "run")
    problem, summary = mf.load(folder).problem, json.loads((folder / "summary.json").read_text())
    (folder / "summary.json").write_text(json.dumps(summary | {"format": 999}))
    for use in (lambda: mf.load(folder), lambda: mf.solve(problem, out=folder, resume=True)):
        with pytest.raises(mf.InputError, match=r"format 999.*Upgrade"):
            use()
