"""What several test files share: the reference cases and the installed command."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import meanfield as mf

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
BIN = Path(sys.executable).parent


def case(name, *overrides):
    return mf.Problem.from_file(CASES / name / "problem.toml", overrides)


def expected(name):
    return json.loads((CASES / name / "expected.json").read_text())


def error_against_expected(result, name):
    answer = expected(name)
    return np.abs(result.value - answer["value"]).max() / answer["scale"]


def launcher(ranks):
    return [str(BIN / "mpiexec"), "-n", str(ranks)] if ranks > 1 else []


def command(*arguments, ranks=1, timeout=300, **options):
    """Run `meanfield` as a user would."""
    line = [*launcher(ranks), str(BIN / "meanfield"), *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=timeout, **options)
