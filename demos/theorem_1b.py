"""Theorem 1b: a lazy, under-parametrised model ends near the best fit within its tangent space.

Four Gaussian bumps, eight weights, 50 states. V_w at the start is subtracted to get V_0 = 0. Doubling would do that
too, but the rank of the Jacobian would then jump as the twins part, and the tangent space at the start would not
describe the end.

(a) Where learning ends, beside the best fit. (b) The approach to that fixed point. (c) What is left of it at each α.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from meanfield.analysis.lazy import LazyLimit
from meanfield.arrays import Array
from meanfield.model.builtins import ring
from meanfield.model.parametric import ParametricModel
from meanfield.plots import style
from meanfield.solvers.parametric import parametric_td

WIDTH = 0.2
START = np.array([1, -1, 1, -1, -0.8, -0.3, 0.2, 0.7])  # four heights, then four centres


def main(out: Path, quick: bool = False) -> dict[str, float]:
    process = ring(50, 0.9)
    s, true_value = process.inputs, process.true_value

    def bumps(w: Array) -> Array:
        return np.exp(-0.5 * ((s - w[4:]) / WIDTH) ** 2)

    def jacobian(w: Array) -> Array:
        return np.hstack([bumps(w), bumps(w) * w[:4] * (s - w[4:]) / WIDTH**2])

    model = ParametricModel(lambda w: bumps(w) @ w[:4] - bumps(START) @ START[:4], jacobian, START)
    limit = LazyLimit(process, jacobian(START) @ jacobian(START).T)
    times, alphas = np.linspace(0, 60 / limit.rate, 200), np.geomspace(30, 30_000, 4 if quick else 7)
    runs = [parametric_td(process, model, [*times, 1e6], alpha, tolerance=1e-8) for alpha in alphas]
    gaps = np.array([process.norm(run.value[-1] - limit.fixed_point) for run in runs])
    slope, error = np.polyfit(np.log(alphas), np.log(gaps), 1)[0], max(run.error[-1] for run in runs)
    best = limit.project(true_value)
    least, estimate = float(process.norm(best - true_value)), max(run.error_estimate for run in runs)

    print("Claim: V_t tends to a fixed point whose error is at most ‖Π₀V* − V*‖_μ / (1 − γ), up to O(1/α).")
    print(f"K_0 has rank {limit.rank} on {process.size} states. The best fit has the error {least:.3f}.")
    print(f"For α from 30 to 30,000 the final error is at most {error:.3f}, and the bound is {limit.bound:.3f}.")
    print(f"The end's distance to the lazy fixed point goes as α^{slope:.2f}. Numerical error of V: {estimate:.0e}.")

    figure = Figure(figsize=(10.5, 3.3), layout="constrained")
    shapes, approach, scaling = map(style.tidy, figure.subplots(1, 3))
    shapes.plot(s, true_value, color=style.PALE, linewidth=4.5, label="$V^*$")
    shapes.plot(s, best, "--", color=style.INK, linewidth=1, label=r"best fit $\Pi_0 V^*$")
    shapes.plot(s, limit.fixed_point, color=style.BLUE, label=r"fixed point $\tilde V$")
    shapes.set(xlabel="$s$", ylabel="$V(s)$")
    for alpha, run, colour in zip(alphas[:: len(alphas) // 3], runs[:: len(alphas) // 3], style.COLOURS, strict=False):
        distance = process.norm(run.value[:-1] - limit.fixed_point)
        approach.semilogy(times, distance, color=colour, label=rf"$\alpha$ = {alpha:,.0f}")
    approach.set(xlabel="$t$", ylabel=r"$\Vert V_t - \tilde V\Vert_\mu$")
    scaling.loglog(alphas, gaps[-1] * alphas[-1] / alphas, "--", color=style.GREY, linewidth=1, label="slope $-1$")
    scaling.loglog(alphas, gaps, "o", color=style.BLUE, label=f"measured, slope ${slope:.2f}$")
    scaling.set(xlabel=r"$\alpha$", ylabel=r"$\Vert V_\infty - \tilde V\Vert_\mu$")
    style.make_room_above(approach, 0.15)
    style.legend(shapes)
    style.legend(approach, ncols=2)
    style.legend(scaling)
    style.save(figure, out / "theorem_1b")
    return {"error": error, "best": least, "bound": limit.bound, "slope": slope, "error_estimate": estimate}


if __name__ == "__main__":
    main(Path())
