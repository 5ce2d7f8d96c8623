"""An install from PyPI has no DOLFINx, Basix or MPI, and gives everything but the mesh."""

import subprocess
import sys

from support import CASES

import meanfield as mf

WITHOUT_THEM = """
import sys
from importlib.machinery import PathFinder

find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in ("dolfinx", "basix", "ufl", "mpi4py") else find(name, *rest)
from meanfield.cli import main

main()
"""


def without_them(*arguments):
    return subprocess.run([sys.executable, "-c", WITHOUT_THEM, *arguments], capture_output=True, text=True)


def test_run_solves_checks_and_reports_by_characteristics(tmp_path):
    done = without_them("run", CASES / "walk5" / "problem.toml", "--out", tmp_path / "run")
    assert done.returncode == 0, done.stderr
    assert mf.load(tmp_path / "run").method == "characteristics"
    assert (tmp_path / "run" / "report.html").exists()


def test_fem_says_where_to_get_it(tmp_path):
    done = without_them("solve", CASES / "walk5" / "problem.toml", "--method", "fem", "--out", tmp_path / "run")
    assert done.returncode == 2 and "conda-forge" in done.stderr
