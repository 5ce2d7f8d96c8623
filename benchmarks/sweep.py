"""Is `ok` true? Solve random problems, and compare each result and its error estimate with a reference.

python benchmarks/sweep.py [--problems 100] [--first 0] [--budget 600]
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count, islice
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from random_problems import NoReference, as_problem, draw, reference, step_accuracy

import meanfield as mf

CACHE = Path(__file__).parent / ".cache"


def answer(seed):
    """The problem and its reference. Where that is not good to a fifth of the tolerance, the tolerance is raised."""
    spec, path = draw(seed), CACHE / f"reference-{seed}.npz"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        np.savez(path, *reference(spec))
    value, scale, uncertainty = np.load(path).values()
    uncertainty = np.hypot(uncertainty, step_accuracy(spec))
    return spec | {"tolerance": max(spec["tolerance"], 5 * float(uncertainty))}, value, float(scale), float(uncertainty)


def finer_answer(seed):
    """A reference that aims 300 times lower, as far as it can afford."""
    spec, path = draw(seed), CACHE / f"reference-{seed}-finer.npz"
    spec["tolerance"] /= 300
    if not path.exists():
        np.savez(path, *reference(spec, most_pairs=1e9))
    value, scale, uncertainty = np.load(path).values()
    return value, float(scale), float(np.hypot(uncertainty, step_accuracy(spec)))


def has_reference(seed):
    if not (marker := CACHE / f"reference-{seed}.none").exists():
        try:
            return bool(answer(seed))
        except NoReference:
            marker.touch()
    print(f"{seed:3} is left out: it has no reference", flush=True)
    return False


def trial(seed, method, budget):
    spec, value, scale, uncertainty = answer(seed)
    started = time.process_time()
    result = mf.solve(as_problem(spec, budget=budget), method)
    error = np.abs(result.value - value[: len(result.value)]).max(initial=0) / scale
    if error > result.error_estimate:  # either the estimate fails, or the reference is too coarse to judge it
        with suppress(NoReference):
            value, scale, uncertainty = min((value, scale, uncertainty), finer_answer(seed), key=lambda one: one[2])
        error = np.abs(result.value - value[: len(result.value)]).max(initial=0) / scale
    attempts = " ".join(
        f"{a['dofs'] / 1e3:.0f}k×{a['stages']}:{a['ended'][:4]}:{a['gap']:.0e}"
        for a in result.details.get("attempts", [])
    )
    print(
        f"{seed:3} {spec['activation']:8} d={len(spec['mean'])} α={spec['alpha']:<5.3g} scale={scale:<6.2g} "
        f"tol={spec['tolerance']:.0e} {method[:4]} {result.status:10} error={error:.1e} "
        f"estimate={result.error_estimate:.1e} {time.process_time() - started:5.1f} s {attempts}",
        flush=True,
    )
    return result.status == "ok", error, result.error_estimate, spec["tolerance"], uncertainty, draw(seed)["tolerance"]


def summarise(method, trials):
    ok, error, estimate, tolerance, uncertainty, drawn = np.array(trials).T
    ok, loose, finite = ok.astype(bool), tolerance >= 1e-3, np.isfinite(estimate)
    print(
        f"{method}: ok on {ok.sum()} of {len(ok)}, and on {(ok & loose).sum()} of {loose.sum()} at 1e-3 or looser; "
        f"ok above the tolerance {(ok & (error > tolerance)).sum()}; "
        f"largest error / estimate {(error / estimate).max():.2f} "
        f"({((error - uncertainty) / estimate).max():.2f} less the reference's uncertainty); "
        f"median estimate / error {np.median((estimate / error)[finite]):.1f}; "
        f"tolerances raised for the reference {(tolerance > drawn).sum()}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=100)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--budget", type=float, default=600)
    parser.add_argument("--methods", nargs="*", default=["characteristics", "fem"])
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    seeds = list(islice(filter(has_reference, count(options.first)), options.problems))
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        for method in options.methods:
            summarise(method, list(pool.map(partial(trial, method=method, budget=options.budget), seeds)))
