"""The predicted gap of finite networks, against real ones that `particles` would train.

python benchmarks/finite_size.py [--networks 200] [CASE...]
"""

import argparse
import time
from pathlib import Path

import numpy as np

import meanfield as mf
from meanfield.solvers.clouds.steppers import Cloud, FlowStepper, GradientStepper

CASES = Path(__file__).parent.parent / "tests" / "cases"
# Width, step, batch and sampling. In turn the gap is mostly that of the draw (twice), of batches, and of a trajectory.
SETTINGS = {
    "ring-tanh": [(60,), (700, 2.5), (3000, 1.0, 16), (1500, 0.5, 4, "trajectory")],
    "walk5": [(60,), (700, 2.5), (3000, 1.0, 16), (1500, 0.25, 2, "trajectory")],
    "river-q": [(60,), (700, 0.5), (1500, 0.5, 16), (1000, 0.25, 2, "trajectory")],
}


def real_gap(result, networks, width, step=None, batch=None, sampling="independent"):
    problem, squares = result.problem, []
    for seed in range(networks):
        cloud = Cloud.of(problem.initial.draw(width, seed))
        if step is None:
            stepper = FlowStepper(problem, cloud, 1e-5)
        else:
            stepper = GradientStepper(problem, cloud, step, batch, seed, sampling=sampling)
        values = []
        for t in result.time:
            stepper.run_to(t)
            values.append(problem.drive.value(stepper.output))
        squares.append((np.array(values) - result.value) ** 2 @ result.mu)
    return np.sqrt(np.mean(squares, axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(SETTINGS))
    parser.add_argument("--networks", type=int, default=200)
    options = parser.parse_args()
    print("| Case | Width, step, batch | Predicted over real, at the saved times | Stated error |\n|---|---|---|---|")
    notes = []
    for name in options.cases:
        result = mf.solve(mf.Problem.from_file(CASES / name / "problem.toml"), "characteristics")
        started, prediction = time.perf_counter(), mf.finite_size(result)
        gaps = [prediction.gap(*setting) for setting in SETTINGS[name]]
        notes.append(f"{name}: all four in {time.perf_counter() - started:.1f} s ({prediction.work:.1f} nominal)")
        for setting, gap in zip(SETTINGS[name], gaps, strict=True):
            ratios = " ".join(f"{ratio:.2f}" for ratio in gap / real_gap(result, options.networks, *setting))
            stated = (prediction.gap_error(*setting) / gap).max()
            print(f"| {name} | {', '.join(map(str, setting))} | {ratios} | {stated:.0%} |", flush=True)
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
