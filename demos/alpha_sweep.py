"""From mean field to lazy: as α grows, the tangent kernel stops moving.

One doubled network is trained at each α, and compared with learning under its own frozen kernel. The usual
initialisation, with output weights of variance N, is the case α = √N: there, width alone makes a network lazy.

(a) The error at each α, beside the frozen kernel's. (b) How far the kernel and V part from the frozen ones.
(c) The kernel's drift against the width N, for both initialisations.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import meanfield as mf
from meanfield.analysis.lazy import LazyLimit, kernel_drift, with_variance_n
from meanfield.model.builtins import ring
from meanfield.plots import style


def main(out: Path, quick: bool = False) -> dict[str, float]:
    process, law = ring(30, 0.9), mf.Gaussian([0, 0, 0], [1, 2, 1.5])
    particles = mf.Particles(128 if quick else 1024, doubled=True)
    problem = mf.Problem(process, mf.Network("tanh"), law, np.linspace(0, 300, 31), 1e-6, particles=particles)
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    errors, by_alpha, by_width = map(style.tidy, figure.subplots(1, 3))

    alphas = np.array([1, 30, 100, 300] if quick else [1, 3, 10, 30, 100, 300])
    runs = [mf.solve(problem.replace(network=mf.Network("tanh", alpha=alpha)), "particles") for alpha in alphas]
    frozen = LazyLimit.of(problem, *runs[0].neurons(0)).value(problem.times)
    gaps = np.array([np.abs(run.value - frozen).max() for run in runs]) / np.abs(process.true_value).max()
    drifts = np.array([kernel_drift(run)[-1] for run in runs])
    gap_slope, drift_slope = (np.polyfit(np.log(alphas[-3:]), np.log(y[-3:]), 1)[0] for y in (gaps, drifts))

    widths, slopes = 4 ** np.arange(3, 6 if quick else 8), []
    for label, initialise, colour in (("1", lambda p: p, style.GREEN), ("$N$", with_variance_n, style.PURPLE)):
        wide = [
            problem.replace(particles=mf.Particles(n, doubled=True), times=[0, 300], tolerance=1e-4) for n in widths
        ]
        moved = [kernel_drift(mf.solve(initialise(p), "particles"))[-1] for p in wide]
        slopes.append(np.polyfit(np.log(widths), np.log(moved), 1)[0])
        by_width.loglog(widths, moved, "o-", color=colour, label=f"variance {label}, slope ${slopes[-1]:.2f}$")

    print("Claim: as α grows, the kernel stays at K_0 and V follows the kernel solution.")
    print(f"By t = 300 the kernel has moved by {drifts[0]:.2f} of itself at α = 1, and by {drifts[-1]:.1e} at α = 300.")
    print(f"From α = 30 on, the drift goes as α^{drift_slope:.2f} and the gap in V as α^{gap_slope:.2f}.")
    print(f"With output weights of variance 1 it goes as N^{slopes[0]:.2f}, and of variance N as N^{slopes[1]:.2f}.")

    for alpha, run, colour in zip(alphas[:4], runs, style.COLOURS, strict=False):
        errors.plot(run.time, run.error, color=colour, label=rf"$\alpha = {alpha}$")
    errors.plot(problem.times, process.norm(frozen - process.true_value), "--", color=style.INK, label="kernel")
    errors.set(xlabel="$t$", ylabel=r"$\Vert V_t - V^*\Vert_\mu$")
    by_alpha.loglog(alphas, drifts, "o-", color=style.BLUE, label="drift of the kernel")
    by_alpha.loglog(alphas, gaps, "s-", color=style.VERMILION, label="gap of $V$ to the kernel solution")
    by_alpha.loglog(alphas[-3:], 3 * gaps[-1] * (300 / alphas[-3:]) ** 2, "--", color=style.GREY, label="slope $-2$")
    by_alpha.set(xlabel=r"$\alpha$", ylabel="relative size")
    by_width.set(xlabel="$N$", ylabel=r"drift $\Vert K_t - K_0\Vert\,/\,\Vert K_0\Vert$ at $t = 300$")
    for ax in figure.axes:
        style.legend(ax, loc="lower left")
    style.save(figure, out / "alpha_sweep")
    return {
        "mean_field_drift": drifts[0],
        "drift_slope": drift_slope,
        "gap_slope": gap_slope,
        "variance_1_slope": slopes[0],
        "variance_n_slope": slopes[1],
        "error_estimate": max(run.error_estimate for run in runs),
    }


if __name__ == "__main__":
    main(Path())
