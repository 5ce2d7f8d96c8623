"""Random noisy problems on the mesh, against the independent solver of noise_spectral.py.

    python benchmarks/noise_sweep.py             # seeds 0 to 51, of which the reference can judge 50
    python benchmarks/noise_sweep.py 3 7 --keep /tmp/references

Exits with 1 if an `ok` is above its tolerance, if more than 4 % are not `ok`, or if a steady state is unstable.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import noise_spectral
import numpy as np
from random_problems import log_uniform

import meanfield as mf

ACTIVATIONS = ("tanh", "gaussian", "sigmoid", "erf", "softplus", "linear")
PROBES = 4000  # grid points, drawn by their mass, at which the densities are compared


def draw(seed):
    """An on-policy problem with 2 or 3 parameters."""
    rng = np.random.default_rng([2030, seed])
    activation, size = ACTIVATIONS[seed % len(ACTIVATIONS)], int(rng.integers(4, 13))
    dimension = 3 if rng.random() < 0.3 else 2
    bias = bool(dimension == 3 and activation != "gaussian" and rng.random() < 0.7)
    states = rng.uniform(-1, 1, (size, dimension - 1 - bias))
    P = rng.random((size, size)) * (rng.random((size, size)) < 0.3) + 0.3 * np.roll(np.eye(size), 1, axis=1)
    P /= P.sum(axis=1, keepdims=True)
    gamma, mu = rng.uniform(0.3, 0.95), np.linalg.matrix_power((P + np.eye(size)) / 2, 1 << 14)[0]
    shape = np.sin(states @ rng.normal(0, 2, states.shape[1]) + rng.uniform(0, 6.3)) + 0.2 * rng.normal(size=size)
    target = shape / np.abs(shape).max() * log_uniform(rng, 0.3, 3)
    output_rate, inner_rate = log_uniform(rng, 0.3, 3, 2) if rng.random() < 0.3 else (1.0, 1.0)
    return {
        "P": P,
        "r": target - gamma * P @ target,
        "mu": mu,
        "gamma": gamma,
        "states": states,
        "activation": activation,
        "bias": bias,
        "width": rng.uniform(0.3, 0.7) if activation == "gaussian" else None,
        "alpha": 1.0 if rng.random() < 0.7 else float(log_uniform(rng, 1, 10)),
        "mean": rng.normal(0, 0.5, dimension) * (rng.random() < 0.4),
        "std": log_uniform(rng, 0.5, 1.6, dimension),
        "noise": float(log_uniform(rng, 0.003 if dimension == 2 else 0.01, 0.1)),
        "decay": float(log_uniform(rng, 0.003, 0.2)),
        "rates": np.array([output_rate, *[inner_rate] * (dimension - 1)]),
        "bias_rate": float(log_uniform(rng, 0.2, 2)) if rng.random() < 0.25 else 0.0,
        "times": np.array([0, 0.1, 0.3, 1]) * float(f"{log_uniform(rng, 5, 60):.2g}"),
        "tolerance": float(rng.choice([1e-2, 1e-3, 1e-4, 1e-5], p=[0.1, 0.35, 0.4, 0.15])),
    }


def as_problem(spec):
    process = mf.Process.from_arrays(spec["P"], spec["r"], spec["states"], spec["gamma"])
    network = mf.Network(spec["activation"], spec["bias"], spec["alpha"], spec["width"], spec["bias_rate"] > 0)
    dynamics = mf.Dynamics(spec["noise"], spec["decay"], *spec["rates"][:2], output_bias_rate=spec["bias_rate"] or 1.0)
    initial = mf.Gaussian(spec["mean"], spec["std"])
    return mf.Problem(process, network, initial, spec["times"], spec["tolerance"], dynamics=dynamics)


def reference(spec, path):
    """V, its uncertainty, and the last density at points that are drawn from it."""
    if not path.exists():
        value, density, axes, gap = noise_spectral.converged(spec, 0.02 * spec["tolerance"])
        last = density[-1].clip(0).ravel()
        chosen = np.random.default_rng(0).choice(last.size, PROBES, p=last / last.sum())
        points = np.column_stack([x[k] for x, k in zip(axes, np.unravel_index(chosen, density.shape[1:]), strict=True)])
        np.savez(path, value=value, gap=gap, points=points, density=last[chosen])
    return np.load(path)


def stability(problem):
    try:
        return "stable" if mf.steady_state(problem).stable else "UNSTABLE"
    except mf.InputError:
        return "none"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("seeds", nargs="*", type=int, default=range(52))
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the references for the next time")
    parser.add_argument("--no-steady", action="store_true", help="skip the steady states")
    options, wrong, missed, unstable, unjudged = parser.parse_args(), 0, 0, 0, []
    print("| Seed | σ | d | Tolerance | Status | Estimate | Error | ± | In L¹ | Error | Unknowns | Work, s | Steady |")
    print("|---" * 13 + "|")
    for seed in options.seeds:
        problem = as_problem(spec := draw(seed))
        with tempfile.TemporaryDirectory() as scratch:
            (folder := options.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
            exact, result = reference(spec, folder / f"{seed}.npz"), mf.solve(problem, "fem")
            scale = max(np.abs(result.true_value).max(), np.abs(exact["value"][0]).max())
            error, uncertainty, in_density = np.inf, exact["gap"] / scale, (np.inf, np.inf)
            if len(result.time) == len(problem.times):
                error = np.abs(result.value - exact["value"]).max() / scale
                ratio = result.density(result.time[-1], exact["points"]) / exact["density"]
                in_density = result.density_error[-1], 2 * (1 - ratio).clip(0).mean()
        steady = "" if options.no_steady else stability(problem)
        if uncertainty > problem.tolerance / 2:
            unjudged.append(seed)
        else:
            wrong += result.status == "ok" and error > problem.tolerance
        missed, unstable = missed + (result.status != "ok"), unstable + (steady == "UNSTABLE")
        figures = [f"{x:.1e}" for x in (result.error_estimate, error, uncertainty, *in_density)]
        row = [seed, spec["activation"], problem.dimension, f"{problem.tolerance:.0e}", result.status, *figures]
        row += [f"{result.dofs or 0:,}", f"{result.details.get('nominal_seconds', 0):.1f}", steady]
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    count = len(options.seeds)
    print(f"\n{count - missed} of {count} are ok, {wrong} of them above the tolerance; {unstable} unstable.")
    print(f"The reference is too uncertain to judge these seeds: {unjudged}.")
    return int(bool(wrong or unstable or missed > 0.04 * count))


if __name__ == "__main__":
    sys.exit(main())
