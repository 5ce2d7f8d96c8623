"""One right-hand side of a deep network on one core, beside PyTorch's autograd and JAX's under `jit`.

    python benchmarks/deep.py [--width 1024] [--layers 2] [--states 5 30] [--jax-python .peers/bin/python]

All three work in double precision, compute the output, the drive and the velocity of every weight, and must agree.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from peers.job import best_seconds
from threadpoolctl import threadpool_limits

import meanfield as mf
from meanfield.solvers.deep.members import independent_start

PEERS = Path(__file__).parent / "peers"
ONE_CORE = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false"}


def race(width: int, layers: int, states: int, pythons: dict[str, str], patience: float) -> dict[str, float]:
    """Seconds, by contender."""
    problem = mf.Problem(mf.builtins.ring(states), mf.Network(layers=layers), mf.Gaussian([0] * 3, [1] * 3), [1])
    learner, y = independent_start(problem, width, (0,))
    slope = np.empty_like(y)

    def right_hand_side() -> None:
        fresh = y[:]  # another object, so that the learner cannot reuse its last pass
        learner.push(fresh, problem.drive(learner.output(fresh)), slope)

    with threadpool_limits(1):
        right_hand_side()
        seconds = {"meanfield": best_seconds(right_hand_side, patience)}
    sizes = [np.linalg.norm(part) for part in learner.weights(slope)]
    offset, coupling = problem.drive.offset, -problem.drive.matrix(np.eye(states))
    with tempfile.TemporaryDirectory() as folder:
        job, answer = Path(folder) / "job.npz", Path(folder) / "answer.json"
        arrays = learner.weights(y)._asdict() | {"inputs": problem.features.inputs}
        np.savez(job, **arrays, offset=offset, coupling=coupling, patience=patience)
        for name, python in pythons.items():
            script = Path(__file__).parent / f"deep_{name}.py"
            environment = os.environ | ONE_CORE | {"PYTHONPATH": str(PEERS)}
            subprocess.run([python, script, job, answer], check=True, env=environment)
            found = json.loads(answer.read_text())
            np.testing.assert_allclose(found["sizes"], sizes, rtol=1e-10)
            seconds[found["version"]] = found["seconds"]
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--width", type=int, default=1024)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--states", type=int, nargs="+", default=[5, 30])
    parser.add_argument("--jax-python", default=".peers/bin/python")
    parser.add_argument("--patience", type=float, default=2.0, help="seconds of repeats for each contender")
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):  # XLA heeds no limit on threads, and the peers inherit this one
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    pythons = {"torch": sys.executable, "jax": options.jax_python}
    print("| States | Contender | ms | Times ours |\n|---|---|---|---|")
    for states in options.states:
        seconds = race(options.width, options.layers, states, pythons, options.patience)
        for name, taken in seconds.items():
            print(f"| {states} | {name} | {1e3 * taken:.2f} | {taken / seconds['meanfield']:.2f} |")


if __name__ == "__main__":
    main()
