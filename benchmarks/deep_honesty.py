"""How often the ensemble's estimate covers its error, over many seeds.

    python benchmarks/deep_honesty.py [--seeds 6]

The reference is exact for the toy. For the others it is one run at a quarter of the tolerance, with another seed.
"""

import argparse

import numpy as np

import meanfield as mf

TOLERANCE = 0.03


def problems() -> dict[str, tuple[mf.Problem, np.ndarray | None]]:
    walk = mf.Problem.from_file(mf.problems.path("walk-deep")).replace(tolerance=TOLERANCE)
    loop, linear = mf.Process.from_arrays([[1]], [1], [1], 0.5), mf.Network("linear", bias=False, layers=2)
    toy = mf.Problem(loop, linear, mf.Gaussian([0, 0], [1, 1]), [0.25, 0.5, 1], TOLERANCE)
    return {
        "toy": (toy, np.array([[0.69301748], [1.3239774], [1.91187868]])),
        "walk, 3 tanh layers": (walk.replace(network=mf.Network("tanh", layers=3)), None),
        "walk, 2 ReLU layers": (walk.replace(network=mf.Network("relu", layers=2)), None),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=6)
    seeds = range(1, parser.parse_args().seeds + 1)
    print("| Problem | Runs `ok` | Largest error / estimate | Median |\n|---|---|---|---|")
    for name, (problem, exact) in problems().items():
        exact = mf.solve(problem.replace(tolerance=TOLERANCE / 4)).value if exact is None else exact
        runs = [mf.solve(problem.replace(particles=mf.Particles(seed=seed))) for seed in seeds]
        shares = [np.abs(run.value - exact).max() / np.abs(run.true_value).max() / run.error_estimate for run in runs]
        passed = sum(run.status == "ok" for run in runs)
        print(f"| {name} | {passed} of {len(runs)} | {max(shares):.2f} | {np.median(shares):.2f} |", flush=True)


if __name__ == "__main__":
    main()
