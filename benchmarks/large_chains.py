"""Time and peak memory of reading, μ and V* on sparse chains, against the number of states.

python benchmarks/large_chains.py [STATES...]
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import meanfield as mf


def successors(kind, size, rng):
    here = np.arange(size)
    side = int(np.sqrt(size))
    return {
        "ring": lambda: [here, here + 1],
        "walk": lambda: [here - 1, here + 1, here + 1 * (rng.random(size) < 0.01)],
        "torus": lambda: [here - 1, here + 1, here - side, here + side],
        "resets": lambda: [here + 1, here + 1, 0 * here],
        "random": lambda: rng.integers(size, size=(3, size)),
        "shortcuts": lambda: [here + 1] * 4 + [np.where(rng.random(size) < 0.2, rng.permutation(size), here)],
    }[kind]()


def measure(kind, size):
    rng = np.random.default_rng(0)
    targets = np.array(successors(kind, size, rng)) % size
    with tempfile.TemporaryDirectory() as folder:
        moves, states = Path(folder, "transitions.csv"), Path(folder, "states.csv")
        states.write_text("state,x\n" + "".join(f"s{s},{s / size}\n" for s in range(size)))
        with moves.open("w") as file:
            file.write("state,next_state,probability,reward\n")
            file.writelines(
                f"s{s},s{t},{1 / len(targets)},{rng.random():.4f}\n" for (_, s), t in np.ndenumerate(targets)
            )
        begun = time.process_time()
        process = mf.Process.from_tables(moves, states, 0.99)
    mu_gap = np.abs(process.mu @ process.P - process.mu).sum()
    value_gap = np.abs(process.bellman(process.true_value) - process.true_value).max()
    seconds, megabytes = time.process_time() - begun, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"| {kind} | {size:,} | {seconds:.2f} | {megabytes:.0f} | {mu_gap:.0e} | {value_gap:.0e} |"


if __name__ == "__main__":
    print("| Chain | States | CPU seconds | Peak MB | Residual of μ | Residual of V* |\n" + "|---" * 6 + "|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for kind in ("ring", "walk", "torus", "resets", "random", "shortcuts"):
            for size in map(int, sys.argv[1:] or (10_000, 100_000)):
                print(pool.submit(measure, kind, size).result(), flush=True)
