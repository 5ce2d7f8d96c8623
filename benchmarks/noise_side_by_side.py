"""noisy-tanh to 1e-4 on one core: meanfield with everything included, beside py-pde and sinc collocation.

    python benchmarks/noise_side_by_side.py [--quick]

Each peer runs on ever finer grids until one is accurate enough, and only that run's time counts. py-pde stops at a grid
that is still too coarse, since the next take many minutes, so its time is a lower bound. It is given a good
box, and is not asked for an error estimate. Compiling is left out for all. Exits with 1 if we miss.
"""

import argparse
import json
import sys

import numpy as np
from side_by_side import ROOT, cpu_name, run, table, times

import meanfield as mf

CASE = ROOT / "tests" / "cases" / "noisy-tanh"
BOX = ((-7.5, 7.5), (-9.5, 9.5), (-7, 7))
# The script, the local error of its steps, and its grids as multiples of a shape.
PEERS = {
    "Sinc collocation": ("sinc", 1e-3, (16, 44, 36), (1, 1.25, 1.5, 1.75, 2, 2.25, 2.5)),
    "py-pde": ("pypde_fd", 1e-5, (16, 40, 40), (2, 3)),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a loose tolerance, as a check")
    tolerance = 1e-2 if parser.parse_args().quick else 1e-4
    problem, expected = mf.Problem.from_file(CASE / "problem.toml"), json.loads((CASE / "expected.json").read_text())
    process, P = problem.process, problem.process.P.toarray()
    job = {"task": "solve", "x": process.inputs[:, 0], "std": problem.initial.std, "times": problem.times, "box": BOX}
    job |= {"P": P, "r": process.r, "mu": process.mu, "gamma": process.gamma, "offset": process.mu * process.r}
    job |= {"coupling": process.mu[:, None] * (process.gamma * P - np.eye(process.size))}
    job |= {"noise": problem.dynamics.noise, "decay": problem.dynamics.decay}

    def error(answer: dict) -> float:
        return np.abs(np.subtract(answer["value"], expected["value"])).max() / expected["scale"]

    ours = run("ours", task="solve", path=str(CASE / "problem.toml"), states=process.size, tolerance=tolerance)
    answers = {("meanfield, warm, everything included", "its own"): ours}
    for name, (script, accuracy, shape, multiples) in PEERS.items():
        for points in np.outer(multiples, shape).round().astype(int):
            answer = run(script, points=points, accuracy=accuracy, **job)
            print(f"{points}: error {error(answer):.1e}", file=sys.stderr)
            if error(answer) <= tolerance:
                break
        answers[name, " × ".join(map(str, points))] = answer
    rows = [
        [*names, f"{answer['seconds']:.2f}", f"{error(answer):.1e}", times(answer["seconds"] / ours["seconds"])]
        for names, answer in answers.items()
    ]
    table(f"noisy-tanh to a tolerance of {tolerance:.0e}", ["Code", "Grid", "Seconds", "Error", "Over our time"], rows)
    print(f"One core of {cpu_name()}, float64. {', '.join(answer['version'] for answer in answers.values())}.")
    return int(ours["status"] != "ok" or error(ours) > tolerance)


if __name__ == "__main__":
    sys.exit(main())
