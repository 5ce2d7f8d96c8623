"""The spiral: TD diverges at α = 1 and converges at α = 100.

One weight θ winds V_θ around V* (Tsitsiklis and Van Roy). Scaled by a large α, the model stays near its tangent,
and TD for a linear model converges. The chain here is the transpose of the one that Agazzi and Lu print.

(a) The path of V around V*. (b) Its distance from V*.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from meanfield.model.parametric import spiral
from meanfield.plots import style
from meanfield.solvers.parametric import parametric_td


def main(out: Path, quick: bool = False) -> dict[str, float]:
    process, model = spiral()
    times = np.union1d(np.arange(0, 30.01 if quick else 34.01, 0.02), [40])
    plain = parametric_td(process, model, times, alpha=1, tolerance=1e-2 if quick else 1e-3)
    lazy = parametric_td(process, model, times, alpha=100, tolerance=1e-8)
    blow_up, settled = plain.diverged_at or np.inf, lazy.weights[-1, 0]

    print("Claim: TD on the spiral diverges, and the lazy scaling makes it converge.")
    print(f"α = 1: {plain.status}. At t = {blow_up:.4f}, max |V| passes 1,000 times max |V*|.")
    print(f"α = 100: {lazy.status}, and θ settles at {settled:.9f}, where ‖V − V*‖_μ = {lazy.error[-1]:.3g}.")
    print("Not as printed: the paper gives the transpose of this chain, on which α = 1 converges too.")

    figure = Figure(figsize=(8.4, 3.6), layout="constrained")
    plane, errors = map(style.tidy, figure.subplots(1, 2, width_ratios=(1, 1.15)))
    axes = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])  # V − V* stays in the plane of sum 0
    for alpha, run, colour in ((1, plain, style.VERMILION), (100, lazy, style.BLUE)):
        # θ only rises, so V runs along the model's own curve.
        path = [alpha * model.value(theta) for theta in np.linspace(0, run.weights[run.time <= 30][-1], 2000)]
        x, y = axes @ (path - process.true_value).T
        plane.plot(x, y, color=colour, linewidth=0.9 if run is plain else 2.2)
        plane.plot(x[-1], y[-1], "o", color=colour, markersize=5)
        errors.plot(run.time, run.error, color=colour, label=rf"$\alpha = {alpha}$")
    plane.plot(0, 0, "+", color=style.INK)
    plane.annotate("$V^*$", (0, 0), (4, -12), textcoords="offset points")
    plane.set(aspect="equal", xlabel=r"$(e_1 - e_2)/\sqrt{2}$", ylabel=r"$(e_1 + e_2 - 2e_3)/\sqrt{6}$")
    plane.set_title("$e = V_t - V^*$, up to $t = 30$")
    errors.axvline(blow_up, color=style.GREY, linestyle=":", label=f"blow-up, $t = {blow_up:.2f}$")
    errors.set(xlabel="$t$", ylim=(0, None), ylabel=r"$\Vert V_t - V^*\Vert_\mu$")
    style.legend(errors, loc="upper left")
    style.save(figure, out / "spiral")
    return {"blow_up": blow_up, "settled": settled}


if __name__ == "__main__":
    main(Path())
