"""Is `ok` true? Solve random problems, and compare each result and its error estimate with a reference.

    python benchmarks/sweep.py [--family ordinary|hard|control] [--methods default fem characteristics] [--budget 600]

V is judged at the saved times and at the film's times between them, and the second moments at the saved times.
"""

import argparse
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count, islice, pairwise
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
from random_problems import CONTROL, HARD, as_problem, draw
from references import NoReference, Reference, reference, renewals
from scipy.interpolate import CubicSpline

CACHE = Path(__file__).parent / ".cache"
LOOSEST = 0.1  # no tolerance is raised beyond this, and a reference twice as uncertain is not used
FAMILIES = {"ordinary": (0, 101), "hard": (HARD, 32), "control": (CONTROL, 30)}  # first seed, and count


class Trial(NamedTuple):
    ok: bool
    error: float
    estimate: float
    tolerance: float
    uncertainty: float  # of the reference
    moment_excess: float  # the moments' error, beyond the reference's uncertainty, over what is allowed
    raised: bool  # whether the tolerance was, for a coarse reference
    seconds: float
    on_mesh: bool


def cached(name, compute):
    if not (path := CACHE / f"{name}.npz").exists():
        CACHE.mkdir(exist_ok=True)
        np.savez(path, *compute())
    return Reference(*np.load(path).values())


def answer(seed):
    return cached(f"answer-{seed}", lambda: reference(draw(seed)))


def finer_answer(seed, result):
    """A reference at the result's own film times, which aims 30 times lower as far as it can afford."""
    spec = draw(seed)
    spec |= {"tolerance": spec["tolerance"] / 30, "times": np.union1d(spec["times"], result.film.time)}
    return cached(f"answer-{seed}-{zlib.crc32(spec['times']):08x}", lambda: reference(spec, 1e9))


def has_reference(seed):
    if not (marker := CACHE / f"answer-{seed}.none").exists():
        try:
            if answer(seed).uncertainty.max() < 2 * LOOSEST:
                return True
        except NoReference:
            marker.touch()
    print(f"{seed:4} is left out: it has no reference that could judge it", flush=True)
    return False


def value_error(result, exact, spec):
    """At the saved times and the film's. The reference is splined between the renewals of a target."""
    times, values = result.time, result.value
    if result.film is not None:
        times, values = np.append(times, result.film.time), np.vstack([values, result.film.value])
    error = 0.0
    for begin, end in pairwise(renewals(spec)):
        known, asked = ((begin <= t) & (t <= end) for t in (exact.time, times))
        spline = CubicSpline(exact.time[known], exact.value[known])
        error = max(error, np.abs(values[asked] - spline(times[asked])).max(initial=0))
    return error / exact.scale


def trial(seed, method, budget):
    import meanfield as mf

    drawn, exact = draw(seed), answer(seed)
    # Where the reference is not good to a fifth of the tolerance, the tolerance is raised.
    spec = drawn | {"tolerance": min(LOOSEST, max(drawn["tolerance"], 5 * exact.uncertainty.max()))}
    started = time.process_time()
    result = mf.solve(as_problem(spec, budget=budget), None if method == "default" else method, threads=1)
    seconds, ok = time.process_time() - started, result.status == "ok"
    if ok and value_error(result, exact, spec) > min(
        result.error_estimate + exact.uncertainty.max(), spec["tolerance"]
    ):
        with suppress(NoReference):  # either the result fails, or the reference is too coarse to judge it
            finer = finer_answer(seed, result)
            exact = finer if finer.uncertainty.max() < 3 * exact.uncertainty.max() else exact
    error, saved = value_error(result, exact, spec), np.searchsorted(exact.time, result.time)
    moments = np.abs(result.second_moment / exact.second_moment[saved] - 1) - exact.moment_uncertainty[saved]
    excess = moments.max(initial=0) / max(0.02, 5 * spec["tolerance"])
    print(
        f"{seed:4} {spec['activation']:8} d={len(spec['mean'])} α={spec['alpha']:<5.3g} scale={exact.scale:<7.2g} "
        f"tol={spec['tolerance']:.0e} {method[:4]}:{result.method[:4]} {result.status:10} error={error:.1e} "
        f"estimate={result.error_estimate:.1e} moments={excess:.2f} {seconds:5.1f} s"
        f"{' WRONG' * bool(ok and (error > spec['tolerance'] or excess > 1))}",
        flush=True,
    )
    facts = result.error_estimate, spec["tolerance"], exact.uncertainty.max(), excess
    return Trial(ok, error, *facts, spec["tolerance"] > drawn["tolerance"], seconds, result.method == "fem")


def summarise(method, found):
    ok, loose = found.ok, found.tolerance >= 1e-3
    print(
        f"{method}: ok on {ok.sum()} of {len(ok)}, and on {(ok & loose).sum()} of {loose.sum()} at 1e-3 or looser; "
        f"on the mesh {found.on_mesh.sum()}; ok above the tolerance {(ok & (found.error > found.tolerance)).sum()}, "
        f"and with wrong moments {(ok & (found.moment_excess > 1)).sum()}; largest error / estimate, less the "
        f"reference's uncertainty, {((found.error - found.uncertainty) / found.estimate)[ok].max(initial=0):.2f}; "
        f"median estimate / error {np.median((found.estimate / found.error)[ok]):.1f}; "
        f"tolerances raised for the reference {found.raised.sum()}; "
        f"seconds, median {np.median(found.seconds):.1f} and most {found.seconds.max():.1f}"
    )


def compare_times(default, others):
    """The default should take at most three times what the quicker successful method does, plus 10 s."""
    quicker = np.min([np.where(found.ok, found.seconds, np.inf) for found in others], axis=0)
    share = default.seconds / (3 * quicker + 10)
    print(f"default: over 3 times the quicker method plus 10 s on {(share > 1).sum()}; at most {share.max():.2f} of it")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--family", choices=FAMILIES, default="ordinary")
    parser.add_argument("--seeds", type=int, nargs="*", help="in place of a family")
    parser.add_argument("--budget", type=float, default=600)
    parser.add_argument("--methods", nargs="*", default=["default", "characteristics", "fem"])
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    first, size = FAMILIES[options.family]
    seeds, results = options.seeds or list(islice(filter(has_reference, count(first)), size)), {}
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        for method in options.methods:
            trials = pool.map(partial(trial, method=method, budget=options.budget), seeds)
            results[method] = Trial(*map(np.array, zip(*trials, strict=True)))
            summarise(method, results[method])
    if "default" in results and len(results) > 1:
        compare_times(results.pop("default"), results.values())
