"""Rare ReLU neurons must not jump between two close kinks, and so learn too early."""

import sys

import numpy as np
from support import ROOT

import meanfield as mf

sys.path.insert(0, str(ROOT / "benchmarks"))
import random_problems


def test_a_nearly_dead_start_switches_on_at_the_right_time():
    problem = random_problems.as_problem(random_problems.draw(1028) | {"tolerance": 0.1, "times": [0, 180]})
    result = mf.solve(problem, "characteristics")
    assert result.status == "ok"
    # 28,000 live neurons, spread evenly and moved in midpoint steps of 0.05, give 0.04. Long steps gave 0.38.
    assert abs(np.abs(result.value[-1]).max() - 0.04) < 0.03
