"""Three laws for a real network's gap to the PDE: the first draw, the step, and sampled batches.

Each panel leaves one source at work on the five-state random walk: the width (a), the length of the gradient steps (b),
and the size of the batches (c). Points are networks that were trained. Lines and bands are what `mf.finite_size`
predicts, with its uncertainty.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import meanfield as mf
from meanfield.plots import style
from meanfield.solvers.clouds.quadrature import quadrature_cloud
from meanfield.solvers.clouds.steppers import Cloud, FlowStepper, GradientStepper

END, STEP = 20.0, 0.5


def main(out: Path, quick: bool = False) -> dict[str, float]:
    problem = mf.Problem(mf.builtins.random_walk(), mf.Network("tanh"), mf.Gaussian([0, 0, 0], [1, 1, 1]), [0, END])
    limit = mf.solve(problem, "characteristics")
    prediction, seeds = mf.finite_size(limit, 0.5 if quick else None), range(40 if quick else 200)
    # A quadrature of the initial law stands for an infinitely wide network.
    wide = quadrature_cloud(problem.initial, 512, 0)

    def value(stepper: FlowStepper | GradientStepper) -> np.ndarray:
        stepper.run_to(END)
        return stepper.output

    def gap(values: list[np.ndarray], other: np.ndarray) -> float:
        return float(np.sqrt(np.mean((np.array(values) - other) ** 2 @ limit.mu)))

    def of_width(width: int) -> float:
        networks = (Cloud.of(problem.initial.draw(width, seed)) for seed in seeds)
        return gap([value(FlowStepper(problem, network, 1e-5)) for network in networks], limit.value[-1])

    def of_step(step: float) -> float:
        return gap([value(GradientStepper(problem, wide, step, None, 0))], value(FlowStepper(problem, wide, 1e-8)))

    def of_batch(batch: int) -> float:
        unsampled = value(GradientStepper(problem, wide, STEP, None, 0))
        return gap([value(GradientStepper(problem, wide, STEP, batch, seed)) for seed in seeds], unsampled)

    laws = {
        "width": ("width $N$", r"$\propto N^{-1/2}$", [64, 256, 1024, 4096], of_width, lambda n: (n,)),
        "step": ("step $h$", r"$\propto h$", [0.02, 0.1, 0.5, 2.0], of_step, lambda h: (None, h)),
        "batch": (
            f"batch $B$, at $h$ = {STEP}",
            r"$\propto (h/B)^{1/2}$",
            [1, 4, 16, 64],
            of_batch,
            lambda b: (None, STEP, b),
        ),
    }
    figure, figures = Figure(figsize=(9.6, 3.2), layout="constrained"), {}
    print("Claim: the gap falls as N^(−1/2) with the width, as h with the step, and as (h/B)^(1/2) with the batch.")
    for ax, (name, (label, law, sizes, measure, setting)) in zip(figure.subplots(1, 3), laws.items(), strict=True):
        real = np.array([measure(size) for size in sizes])
        expected, error = (
            np.array([f(*setting(x))[-1] for x in sizes]) for f in (prediction.gap, prediction.gap_error)
        )
        figures[f"{name}_slope"] = slope = float(np.polyfit(np.log(sizes), np.log(real), 1)[0])
        figures[f"{name}_miss"] = miss = float(np.abs(expected / real - 1).max())
        print(f"{name:<6} slope {slope:+.2f}, and the prediction is within {miss:.0%} of the networks.")
        ax.fill_between(sizes, expected - error, expected + error, color=style.BLUE, alpha=0.2, linewidth=0)
        ax.loglog(sizes, expected, color=style.BLUE, label=f"predicted, {law}")
        ax.plot(sizes, real, "o", color=style.VERMILION, markersize=5, label="trained")
        style.tidy(ax).set(xlabel=label, ylabel=rf"$\|V^{{(N)}} - V\|_\mu$ at $t$ = {END:g}" if name == "width" else "")
        style.legend(ax)
    style.save(figure, out / "finite_size")
    return figures


if __name__ == "__main__":
    main(Path())
