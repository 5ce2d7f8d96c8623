"""meanfield beside the codes that people would use instead: ring-tanh, on one core, in float64.

    make benchmark
    python benchmarks/side_by_side.py --only stage,particles --quick

Prints Markdown tables. Exits with 1 if the answers disagree, and with 2 if a contender cannot run. The contenders
are in peers/, and peers/job.py says what they are given and how they are timed. PEERS names another environment
than .peers for those that pip installs. A time that is marked † is extrapolated: one stage's times a count of stages.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from functools import cache
from itertools import product
from pathlib import Path
from typing import NoReturn

import numpy as np

import meanfield as mf
from meanfield.model.builtins import ring

ROOT = Path(__file__).resolve().parent.parent
CASE = ROOT / "tests" / "cases" / "ring-tanh"
PIP_PYTHON = Path(os.environ.get("PEERS", ROOT / ".peers")) / "bin" / "python"
FROM_PIP = ("ngsolve_dg", "jax_dg", "jax_particles", "pypde_fd")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")

DEGREE, BOX = 3, ((-9, 9), (-10, 10), (-7.5, 7.5))
STEPS, DT = 4, 0.5  # long enough for V to act back on the velocity
MESH_AGREEMENT, PARTICLE_AGREEMENT = 3e-3, 1e-10  # of the change in V
MANY_STATES = 700

# Cells (a, w, b) of uniform meshes that reach a tolerance, which `solve` checks. No smaller one tried reached 1e-4.
UNIFORM_MESHES = {1e-4: (12, 28, 21), 1e-2: (8, 12, 10)}
GIVEN_MESHES = {1e-4: (24, 40, 32), 1e-2: (12, 16, 12)}  # for the whole command; the first has 2M unknowns

# Each contender on a mesh: its script, its unknowns in a cube of cells, and whether it splits squares into triangles.
ON_MESHES = {
    "meanfield": ("ours", 64, False),
    "meanfield, triangles": ("ours", 80, True),
    "DOLFINx": ("dolfinx_dg", 64, False),
    "NGSolve": ("ngsolve_dg", 120, False),
    "JAX": ("jax_dg", 64, False),
}
PEERS, UNSTRUCTURED_PEERS = ("DOLFINx", "NGSolve", "JAX"), ("DOLFINx", "NGSolve")


class Benchmark:
    """Each public method prints one table."""

    def __init__(self, quick: bool) -> None:
        self.problem = mf.Problem.from_file(CASE / "problem.toml")
        self.sizes = [(0.4e6, 16)] if quick else [(0.4e6, 16), (10e6, 48)]  # unknowns, and cells in a
        self.widths = [1024] if quick else [1024, 32_768, 1_000_000]
        self.tolerance, self.patience = (1e-2, 0.1) if quick else (1e-4, 1.0)
        self.versions: dict[str, None] = {}
        self.failures: list[str] = []
        self._on_mesh = cache(self._run_on_mesh)  # tables share their runs

    def stage(self) -> None:
        rows = []
        for size in self.sizes:
            ours, peers, gap = self._stage_rates("meanfield", size)
            ratios = times(ours / max(peers.values())), times(ours / peers["DOLFINx"])
            rows.append([f"{size[0] / 1e6:g}M", *map(millions, [ours, *peers.values()]), *ratios, gap])
        header = ["Unknowns", "meanfield", *PEERS, "Over the fastest", "Over DOLFINx", "Gap in ΔV"]
        table("A stage at degree 3 in three dimensions, in millions of unknowns a second", header, rows)

    def parts(self) -> None:
        rows, states = [], self.problem.process.size
        for size, name in product(self.sizes, ("meanfield", "NGSolve")):
            answer = self._on_mesh(name, cells_for(name, size), states)
            parts = answer["parts"]
            milliseconds = [f"{1e3 * seconds:.2f}" for seconds in (answer["seconds"], *parts.values())]
            rows.append([f"{size[0] / 1e6:g}M", name, *milliseconds, millions(answer["work"] / parts["transport"])])
        header = [
            "Unknowns",
            "Code",
            "Stage",
            "Transport",
            "Velocity",
            "V",
            "Transport alone, million unknowns a second",
        ]
        table("The parts of a stage, in milliseconds", header, rows)

    def diffusion(self) -> None:
        rows = []
        for size, name in product(self.sizes, ("meanfield", "meanfield, triangles")):
            job = {"task": "stages", "cells": cells_for(name, size), "triangles": ON_MESHES[name][2]}
            settings = "", "learning.decay=0.002", "learning.decay=0.002 learning.noise=1e-4"
            plain, *more = (self._run("ours", settings=setting, **job)["seconds"] for setting in settings)
            rows.append([f"{size[0] / 1e6:g}M", name, f"{1e3 * plain:.2f}", *(f"{one / plain:.2f}×" for one in more)])
        table(
            "Our stage with more terms", ["Unknowns", "Cells", "Plain, ms", "With decay", "With decay and noise"], rows
        )

    def triangles(self) -> None:
        rows = []
        for size in self.sizes:
            ours, peers, gap = self._stage_rates("meanfield, triangles", size)
            rival = max(UNSTRUCTURED_PEERS, key=peers.__getitem__)
            rates = millions(ours), f"{millions(peers[rival])} ({rival})"
            rows.append(
                [f"{size[0] / 1e6:g}M", *rates, times(ours / peers[rival]), times(ours / max(peers.values())), gap]
            )
        header = [
            "Unknowns",
            "meanfield",
            "Fastest unstructured peer",
            "Over it",
            "Over the fastest of all",
            "Gap in ΔV",
        ]
        table("The same on triangles × intervals", header, rows)

    def particles(self) -> None:
        scripts, rows = {"meanfield": "ours", "JAX with Diffrax": "jax_particles", "PyTorch": "torch_particles"}, []
        even = self.problem.process.inputs[:, 0]
        # We stride from state to state on a lattice, so uneven states are timed too.
        inputs = {"ring-tanh's": even, "uneven": even + np.random.default_rng(0).uniform(-0.02, 0.02, len(even))}
        for (states, x), width in product(inputs.items(), self.widths):
            job = {"task": "particles", "theta": np.ascontiguousarray(self.problem.initial.draw(width, 0).T), "x": x}
            answers = {name: self._run(script, **job) for name, script in scripts.items()}
            gap = self._compare(answers, PARTICLE_AGREEMENT, f"width {width:,}")
            rates = [rate(answer) for answer in answers.values()]
            rows.append([states, f"{width:,}", *map(millions, rates), times(rates[0] / max(rates[1:])), gap])
        header = ["States", "Width", *scripts, "Over the faster", "Gap in ΔV"]
        table("A right-hand side of the particles, in millions of neuron-state pairs a second", header, rows)

    def states(self) -> None:
        rows, counts = [], (self.problem.process.size, MANY_STATES)
        for size in self.sizes:
            few, many = (self._on_mesh("meanfield", cells_for("meanfield", size), count) for count in counts)
            # The peer tabulates every state, so it checks the compressed table. One mesh is enough for that.
            check = self._on_mesh("JAX", cells_for("JAX", self.sizes[0]), MANY_STATES)
            gap = self._compare({"meanfield": many, "JAX": check}, MESH_AGREEMENT, f"{MANY_STATES} states")
            milliseconds = [f"{1e3 * answer['seconds']:.2f}" for answer in (few, many)]
            rows.append([f"{size[0] / 1e6:g}M", *milliseconds, f"{many['seconds'] / few['seconds']:.2f}×", gap])
        header = ["Unknowns", *(f"{count} states" for count in counts), "Ratio", "Gap in ΔV"]
        table("Our stage with many states, in milliseconds", header, rows)

    def solve(self) -> None:
        cells, tolerance = UNIFORM_MESHES[self.tolerance], self.tolerance
        uniform = self._run("ours", task="uniform", cells=cells, triangles=False, tolerance=tolerance)
        stage = {name: self._on_mesh(name, cells, self.problem.process.size) for name in ("meanfield", "DOLFINx")}
        mesh = " × ".join(map(str, cells))
        self._compare(stage, max(MESH_AGREEMENT, tolerance), f"{mesh} cells")
        ours = self._run("ours", task="solve", tolerance=tolerance)
        if ours["status"] != "ok":
            self.failures.append(f"mf.solve ended as {ours['status']}.")
        plain = uniform["stages"] * stage["DOLFINx"]["seconds"]
        label = f"DOLFINx on {mesh} cells: {uniform['stages']:,} stages × {stage['DOLFINx']['seconds']:.3f} s"
        rows = [
            ["meanfield, warm, everything included", f"{ours['seconds']:.1f}", self._error(ours, "mf.solve"), "1.0×"],
            [
                label,
                f"{plain:,.0f}†",
                self._error(uniform, f"The mesh of {mesh} cells"),
                times(plain / ours["seconds"]),
            ],
        ]
        table(f"ring-tanh to a tolerance of {tolerance:.0e}", ["Code", "Seconds", "Error", "Over our time"], rows)

    def command(self) -> None:
        cells, box = GIVEN_MESHES[self.tolerance], [list(ends) for ends in BOX]
        settings = [f"--set=mesh.box={box}", f"--set=mesh.cells={list(cells)}"]
        settings.append(f"--set=solve.tolerance={max(self.tolerance, self.problem.tolerance)}")
        with tempfile.TemporaryDirectory() as folder:
            line = [
                Path(sys.executable).parent / "meanfield",
                "solve",
                CASE / "problem.toml",
                "--method=fem",
                *settings,
            ]
            on_one_core([*line, "--set=solve.times=[0, 1]", f"--out={folder}/warm"])
            start = time.perf_counter()
            on_one_core([*line, f"--out={folder}/run"])
            seconds, result = time.perf_counter() - start, mf.load(f"{folder}/run")
        stage = self._on_mesh("DOLFINx", cells, self.problem.process.size)["seconds"]
        plain, label = result.stages * stage, f"DOLFINx: {result.stages:,} stages × {stage:.3f} s"
        rows = [
            ["meanfield solve, with start-up", f"{seconds:.1f}", "1.0×"],
            [label, f"{plain:,.0f}†", times(plain / seconds)],
        ]
        table(f"ring-tanh on a given mesh of {result.dofs:,} unknowns", ["Code", "Seconds", "Over our time"], rows)

    def _stage_rates(self, ours: str, size: tuple[float, int]) -> tuple[float, dict[str, float], str]:
        states = self.problem.process.size
        answers = {name: self._on_mesh(name, cells_for(name, size), states) for name in (ours, *PEERS)}
        gap = self._compare(answers, MESH_AGREEMENT, f"{size[0]:,.0f} unknowns")
        return rate(answers[ours]), {name: rate(answers[name]) for name in PEERS}, gap

    def _run_on_mesh(self, name: str, cells: tuple[int, ...], states: int) -> dict:
        script, _, triangles = ON_MESHES[name]
        return self._run(script, states, task="stages", cells=cells, triangles=triangles)

    def _run(self, script: str, states: int | None = None, **job) -> dict:
        process = self.problem.process
        if states not in (None, process.size):
            process = ring(states, process.gamma)
        job |= {
            "path": str(CASE / "problem.toml"),
            "states": process.size,
            "x": job.get("x", process.inputs[:, 0]),
            "std": self.problem.initial.std,
            "offset": process.mu * process.r,
            "coupling": process.mu[:, None] * (process.gamma * process.P.toarray() - np.eye(process.size)),
        }
        answer = run(script, **job, box=BOX, degree=DEGREE, steps=STEPS, dt=DT, patience=self.patience)
        self.versions |= dict.fromkeys(answer["version"].split(", "))
        return answer

    def _compare(self, answers: dict[str, dict], allowed: float, where: str) -> str:
        """The largest gap between a peer's change in V and that of the first answer, ours, relative to the change."""
        (us, ours), *peers = ((name, np.subtract(one["end"], one["start"])) for name, one in answers.items())
        gaps = {name: np.abs(change - ours).max() / np.abs(ours).max() for name, change in peers}
        for name, gap in gaps.items():
            if not gap <= allowed:
                self.failures.append(f"{name} and {us} differ by {gap:.1e} at {where}; {allowed:.0e} is allowed.")
        return f"{np.max(list(gaps.values())):.0e}"

    def _error(self, answer: dict, name: str) -> str:
        expected = json.loads((CASE / "expected.json").read_text())
        complete = len(answer["value"]) == len(expected["value"])
        error = (
            np.abs(np.subtract(answer["value"], expected["value"])).max() / expected["scale"] if complete else np.inf
        )
        if not error <= self.tolerance:
            self.failures.append(f"{name} has an error of {error:.1e}, above {self.tolerance:.0e}.")
        return f"{error:.1e}"


def run(script: str, **job) -> dict:
    """A contender's answer, from a process of its own on one core."""
    python = PIP_PYTHON if script in FROM_PIP else Path(sys.executable)
    if not python.exists():
        give_up(f"{python} is missing. `make benchmark` installs the peers there.")
    print(f"running {script} ({job['task']})", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        question, answer = Path(folder, "job.npz"), Path(folder, "answer.json")
        np.savez(question, **job)
        on_one_core([python, ROOT / "benchmarks" / "peers" / f"{script}.py", question, answer])
        return json.loads(answer.read_text())


def on_one_core(line: list) -> None:
    # FFCx looks for its compiler on the PATH.
    environment = os.environ | ONE_THREAD | {"PATH": f"{line[0].parent}{os.pathsep}{os.environ['PATH']}"}
    core = max(os.sched_getaffinity(0))
    done = subprocess.run(
        line, env=environment, capture_output=True, text=True, preexec_fn=lambda: os.sched_setaffinity(0, {core})
    )
    if done.returncode:
        give_up(f"{done.stderr}{line[1]} failed with status {done.returncode}.")


def give_up(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)


def cells_for(name: str, size: tuple[float, int]) -> tuple[int, int, int]:
    """The cells that give a contender about that many unknowns."""
    unknowns, in_a = size
    columns = unknowns / ON_MESHES[name][1] / in_a
    in_w = round(columns**0.5)
    return in_a, in_w, round(columns / in_w)


def rate(answer: dict) -> float:
    return answer["work"] / answer["seconds"]


def millions(number: float) -> str:
    return f"{number / 1e6:,.{1 if number < 1e8 else 0}f}"


def times(ratio: float) -> str:
    return f"{ratio:,.1f}×"


def table(title: str, header: list[str], rows: list[list[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    print(f"### {title}\n", *lines, "", sep="\n", flush=True)


def cpu_name() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else platform.machine()


def main() -> int:
    tables = ("stage", "parts", "triangles", "diffusion", "particles", "states", "solve", "command")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", metavar="ROWS", default=",".join(tables), help="some of %(default)s")
    parser.add_argument("--quick", action="store_true", help="the smallest sizes and a loose tolerance, as a check")
    options = parser.parse_args()
    if unknown := set(options.only.split(",")) - set(tables):
        parser.error(f"--only has {', '.join(sorted(unknown))}. Choose from {','.join(tables)}.")
    if not hasattr(os, "sched_setaffinity"):
        give_up("The benchmark needs Linux, to pin each contender to one core.")

    benchmark = Benchmark(options.quick)
    for name in options.only.split(","):
        getattr(benchmark, name)()
    print(f"The gap is the largest difference from a peer in the change of V over {STEPS} Euler steps, relative to it.")
    print("† Extrapolated: the time of one stage, times the number of stages.")
    print(f"One core of {cpu_name()}, float64. Python {platform.python_version()}, {', '.join(benchmark.versions)}.")
    for failure in benchmark.failures:
        print(f"FAILED: {failure}", file=sys.stderr)
    return int(bool(benchmark.failures))


if __name__ == "__main__":
    sys.exit(main())
