"""How long does everything that users call take? Prints Markdown tables of seconds.

    python benchmarks/breadth.py [--only activations,degrees,cells,states,features,calls,threads,many] [--cold]

"Command" is `meanfield solve` with its start-up, and "Python" a later `mf.solve` in one process. With --cold, a
column before them is the command on an empty cache of compiled code. Except in the table of threads, all is on one
thread and no problem is a reference case.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from side_by_side import CASE, ROOT, table

import meanfield as mf
from meanfield.model.settings import MAX_DEGREE
from meanfield.neurons.activations import NAMES
from meanfield.readers.problem_store import store_problem
from meanfield.solvers.steady.state import MAX_OUTPUTS

METHODS = ("fem", "characteristics", "particles", "kernel")


def problem(states=40, dimension=3, activation="tanh", tolerance=3e-3, **settings):
    """A ring of unevenly spaced states, which lie on an ellipse where Θ has 4 dimensions."""
    angle = np.pi * np.sort(np.random.default_rng(states).uniform(-1, 1, states))
    inputs = np.column_stack([np.cos(angle), 0.7 * np.sin(angle)]) if dimension == 4 else angle[:, None] / np.pi
    chain = mf.builtins.ring(states, 0.8, 0.7 * np.sin(angle) + 0.3)
    radial = activation == "gaussian"
    network = mf.Network(activation, bias=dimension > 2 and not radial, width=0.5 if radial else None)
    size = 1 + inputs.shape[1] + network.bias
    process = mf.Process.from_arrays(chain.P, chain.r, inputs, gamma=chain.gamma)
    return mf.Problem(
        process, network, mf.Gaussian([0] * size, [1] * size), [0, 5, 25], tolerance=tolerance, **settings
    )


def river(states, rule, **settings):
    """Two actions, which lead up and down a line of states."""
    x, here = np.linspace(-1, 1, states), np.eye(states)
    down, up = (here[np.clip(np.arange(states) + step, 0, states - 1)] for step in (-1, 1))
    reward = np.column_stack([np.sin(2 * x), np.cos(3 * x)]) / 3
    process = mf.Process.from_arrays([down, (up + here) / 2], reward, x, 0.7, layout="pymdptoolbox")
    law = mf.Gaussian([0] * 4, [1] * 4)
    return mf.Problem(process.with_actions([-1, 1]), mf.Network(), law, [0, 5, 25], 3e-3, rule, **settings)


def case(name):
    return mf.Problem.from_file(CASE.parent / name / "problem.toml")


def timed(call, *arguments, **options):
    start = time.perf_counter()
    answer = call(*arguments, **options)
    return f"{time.perf_counter() - start:.2f}", answer


def command(*arguments, **environment):
    line = [Path(sys.executable).with_name("meanfield"), *map(str, arguments), "--overwrite"]
    seconds, done = timed(subprocess.run, line, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode not in (0, 3):
        sys.exit(done.stdout + done.stderr)
    return seconds


def is_stable(task):
    return mf.steady_state(task.replace(dynamics=mf.Dynamics(noise=0.01, decay=0.01))).stable


class Breadth:
    """Each public method prints one table."""

    def __init__(self, folder, cold):
        self.folder, self.cold = folder, cold

    def activations(self):
        self._solves("Activation", {name: (problem(activation=name), "fem") for name in NAMES})

    def degrees(self):
        self._solves("Degree", {str(p): (problem(mesh=mf.Mesh(degree=p)), "fem") for p in range(1, MAX_DEGREE + 1)})

    def cells(self):
        chosen = {f"chosen, {size} dimensions": (problem(dimension=size), "fem") for size in (2, 3, 4)}
        files = {
            "triangles of w": ("disc", 3),
            "quadrilaterals of w": ("graded-box", 3),
            "tetrahedra of w": ("ball", 4),
            "hexahedra of w": ("cube", 4),
            "triangles of Θ": ("disc", 2),
            "quadrilaterals of Θ": ("graded-box", 2),
            "tetrahedra of Θ": ("ball", 3),
            "hexahedra of Θ": ("cube", 3),
        }
        given = {
            name: (problem(dimension=size, tolerance=1e-2, mesh=mf.Mesh(file=ROOT / "meshes" / f"{file}.msh")), "fem")
            for name, (file, size) in files.items()
        }
        self._solves("Mesh", chosen | given)

    def states(self):
        tasks = {f"{n:,}, {method}": (problem(n), method) for method in METHODS for n in (5, 500, 5000)}
        del tasks["5,000, kernel"]  # refused: its matrices are dense
        self._solves("States", tasks)

    def features(self):
        noisy, tasks = mf.Dynamics(noise=0.01, decay=0.01), {}
        for states in 10, 300:
            x = np.random.default_rng(0).uniform(-1, 1, states)
            kinds = {
                "weight decay": problem(states, dynamics=mf.Dynamics(decay=0.01)),
                "noise and decay": problem(states, dynamics=noisy),
                "output bias": problem(states).replace(network=mf.Network(output_bias=True)),
                "target network": problem(states, dynamics=mf.Dynamics(target_period=2)),
                "Q-learning": river(states, mf.QLearning()),
                "policy gradient": river(states, mf.PolicyGradient(0.1)),
                "regression": problem().replace(process=mf.Process.from_data(x, np.sin(3 * x))),
                "two hidden layers, to 3e-2": problem(states, tolerance=3e-2).replace(network=mf.Network(layers=2)),
            }
            tasks |= {f"{name}, {states} states": (task, None) for name, task in kinds.items()}
        self._solves("By default", tasks)

    def threads(self):
        """scaling.py has the mesh's. Small clouds spend most of their time in Python, which threads cannot share."""
        sharp = case("ring-tanh").replace(tolerance=3e-5)
        jobs = {
            "`characteristics`, large clouds": ("solve", sharp, "characteristics"),
            "`characteristics`, small clouds": ("solve", case("gridworld-soft-q"), "characteristics"),
            "`run`, large clouds": ("run", sharp.replace(tolerance=4e-5), "fem"),
            "`run`, small clouds": ("run", case("ring-bump"), "fem"),
        }
        rows = []
        for name, (verb, task, method) in jobs.items():
            store_problem(task, self.folder)
            line = verb, self.folder / "problem.toml", "--method", method, "--out", self.folder / "run"
            command(*line, "--set", "solve.times=[0, 0.01]", "--set", "solve.tolerance=0.1")
            one, two = (command(*line, "--threads", count) for count in (1, 2))
            rows.append([name, one, two, f"{float(one) / float(two):.2f}×"])
        table("Whole commands", ["Job", "One thread", "Two", "Speed-up"], rows)

    def many(self):
        tasks = {f"{n:,}, characteristics": (problem(n), "characteristics") for n in (10_000, 100_000)}
        tasks["5,000, two inputs"] = problem(5000, 4), None
        tasks["5,000, ReLU"] = problem(5000, activation="relu"), None
        self._solves("Many states", tasks)

    def calls(self):
        rows = {}
        for size, states in (2, 40), (3, 40), (4, 40), (3, 5000):
            task, out = problem(states, size), self.folder / "run"
            result, network = mf.solve(task, out=out, overwrite=True), mf.solve(task, "particles")
            snapshots = {"theta": np.array([network.neurons(t)[0] for t in task.times]), "time": task.times}
            np.savez(self.folder / "snapshots.npz", **snapshots)
            sampling, points = timed(result.sample, task.times[-1], 100_000)
            seconds = {
                "`mf.load`": timed(mf.load, out)[0],
                "`sample`, 100,000": sampling,
                "`density`, 100,000": timed(result.density, task.times[-1], points)[0],
                "`marginal`, 256²": timed(result.marginal, task.times[-1], result.parameters[:2])[0],
                "`entropy`": timed(getattr, result, "entropy")[0],
                "`trajectories`, 100,000": timed(result.trajectories, points)[0],
                "`finite_size(...).gap`": timed(mf.finite_size(result).gap, 1000)[0],
                "`steady_state(...).stable`": timed(is_stable, task)[0] if states <= MAX_OUTPUTS else "refused",
                "`mf.cross_check`": timed(mf.cross_check, result)[0],
                "`mf.validate`, width 1,024": timed(mf.validate, task, snapshots)[0],
                "the report": timed(mf.plots.write_report, result, out)[0],
                "`meanfield validate`": command(
                    "validate", out / "problem.toml", self.folder / "snapshots.npz", "--out", self.folder / "other"
                ),
                "`meanfield run`": command("run", out / "problem.toml", "--out", self.folder / "other"),
            }
            print(size, states, seconds, file=sys.stderr)
            for name, value in seconds.items():
                rows.setdefault(name, [name]).append(value)
        table("Other calls", ["Call", "2 dimensions", "3", "4", "3, with 5,000 states"], list(rows.values()))

    def _solves(self, title, tasks):
        rows = []
        for name, (task, method) in tasks.items():
            store_problem(task, self.folder)
            line = (
                "solve",
                self.folder / "problem.toml",
                *["--method", method] * bool(method),
                "--out",
                self.folder / "run",
            )
            with tempfile.TemporaryDirectory() as cache:
                cold = [command(*line, NUMBA_CACHE_DIR=cache)] if self.cold else []
            mf.solve(task.replace(times=[0, 1e-3], tolerance=0.1), method)  # compiles or loads its kernels
            seconds, result = timed(mf.solve, task, method)
            rows.append([name, *cold, command(*line), seconds, result.method, f"{result.dofs:,}", result.status])
            print(*rows[-1], file=sys.stderr)
        table(title, [title, *["Cold"] * self.cold, "Command", "Python", "Method", "Unknowns", "Status"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="activations,degrees,cells,states,features,calls,threads,many")
    parser.add_argument("--cold", action="store_true")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only.split(","):
            getattr(Breadth(Path(scratch), options.cold), name)()
