"""The error in V against the time that it took, for each method on ring-tanh. Draws error-time.png."""

import json
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import meanfield as mf

ROOT = Path(__file__).parent.parent
CASE = ROOT / "tests" / "cases" / "ring-tanh"
problem, answer = mf.Problem.from_file(CASE / "problem.toml"), json.loads((CASE / "expected.json").read_text())
TOLERANCES = (1e-2, 3e-3, 1e-3, 3e-4, 1e-4)
RUNS = {
    "fem": [problem.replace(tolerance=t) for t in TOLERANCES],
    "characteristics": [problem.replace(tolerance=t) for t in TOLERANCES],
    "particles": [problem.replace(particles=mf.Particles(4**k, doubled=True)) for k in range(5, 10)],
}

figure, ax = plt.subplots(figsize=(5.2, 3.6), layout="constrained")
for (method, problems), style in zip(RUNS.items(), ("o-", "s-", "^-"), strict=True):
    mf.solve(problems[0], method)  # warm
    points = []
    for variant in problems:
        started, result = time.perf_counter(), mf.solve(variant, method)
        points.append((time.perf_counter() - started, np.abs(result.value - answer["value"]).max() / answer["scale"]))
        print(f"{method}: {points[-1][0]:.2f} s, error {points[-1][1]:.1e}")
    ax.loglog(
        *np.transpose(points), style, label=method, color={"o": "#0072B2", "s": "#E69F00", "^": "#009E73"}[style[0]]
    )
ax.axhline(answer["relative_uncertainty"], color="0.6", linestyle=":", label="the reference's uncertainty")
ax.set(xlabel="seconds on one core, error estimate included", ylabel=r"max $|V - V_\mathrm{PDE}|$, relative")
ax.legend(frameon=False)
figure.savefig("error-time.png", dpi=130)
