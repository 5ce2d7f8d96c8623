"""Kill jobs at random moments, resume them on 1, 2 or 3 ranks, and compare each with an unbroken run.

    python benchmarks/fault_campaign.py [--kills 50]

Checkpoints are taken so often that many kills land inside one.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import meanfield as mf

BIN, CASES = Path(sys.executable).parent, Path(__file__).parent.parent / "tests" / "cases"
JOBS = {
    "fem with refinement": [
        "solve",
        CASES / "ring-bump/problem.toml",
        "--method",
        "fem",
        "--set",
        "solve.times=[0, 10, 30]",
    ],
    "fem and cross-check": ["run", CASES / "walk5/problem.toml"],
    "characteristics": ["solve", CASES / "ring-tanh/problem.toml", "--method", "characteristics"],
    "particles": ["solve", CASES / "ring-tanh/problem.toml", "--method", "particles", "--set", "solve.times=[0, 1e5]"],
    "noisy particles": [
        "solve",
        CASES / "noisy-bump/problem.toml",
        "--method",
        "particles",
        "--set",
        "particles.step=0.1",
    ],
}


def launch(arguments, folder, ranks):
    line = [BIN / "mpiexec", "-n", str(ranks), BIN / "meanfield", *arguments, "--out", folder, "--resume"]
    return subprocess.Popen([*line, "--checkpoint-every", "0.03"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def kill_soon(job, folder, rng):
    """SIGKILL the whole job a random while after it has begun to write. Returns False if it finished first."""
    before = set(folder.glob("checkpoints/*/0*"))
    while job.poll() is None and set(folder.glob("checkpoints/*/0*")) <= before:
        time.sleep(0.002)
    with contextlib.suppress(subprocess.TimeoutExpired):
        job.wait(rng.uniform(0, 0.8))
        return False
    for process in [*psutil.Process(job.pid).children(recursive=True)[::-1], psutil.Process(job.pid)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    return job.wait() != 0


def numbers(folder):
    """V, the film's V, the cross-check and a sample of the first and last frames. No file may be left over."""
    result = mf.load(folder)
    assert not (folder / "checkpoints").exists() and not any(folder.rglob("*partial"))
    frames = [result.frames.sample(k, 20, np.random.default_rng(0)) for k in (0, len(result.time) - 1)]
    parts = [result.value, result.film.value, result.cross_check.value_gap if result.cross_check else [], *frames]
    return np.concatenate([np.ravel(part) for part in parts])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    wanted, rng, worst = -(-parser.parse_args().kills // len(JOBS)), np.random.default_rng(0), 0.0
    for name, arguments in JOBS.items():
        with tempfile.TemporaryDirectory() as scratch:
            assert launch(arguments, Path(scratch, "unbroken"), 1).wait() == 0
            kills = inside = runs = gap = 0
            while kills < wanted:
                folder, runs = Path(scratch, str(runs)), runs + 1
                while kills < wanted and kill_soon(launch(arguments, folder, rng.integers(1, 4)), folder, rng):
                    kills += 1
                    inside += any(not (path / "manifest.json").exists() for path in folder.glob("checkpoints/*/0*"))
                assert launch(arguments, folder, rng.integers(1, 3)).wait() == 0
                gap = max(gap, np.abs(numbers(folder) - numbers(Path(scratch, "unbroken"))).max())
        print(f"{name}: {kills} kills ({inside} inside a checkpoint) in {runs} runs, largest gap {gap:.1e}", flush=True)
        worst = max(worst, gap)
    sys.exit(int(worst > 1e-9))
