"""To t = 1,000,000: how fast the error falls in the mean-field regime.

The paper leaves convergence as t → ∞ open. Linearly implicit steps make the question cheap to ask of a network.
"""

from pathlib import Path

import numpy as np

import meanfield as mf
from meanfield.model.builtins import ring
from meanfield.plots import style


def main(out: Path, quick: bool = False) -> dict[str, float]:
    times, tolerance = np.geomspace(1, 1e6, 61), 1e-4 if quick else 1e-5
    problem = mf.Problem(ring(30, 0.9), mf.Network("tanh"), mf.Gaussian([0, 0, 0], [1, 2, 1.5]), times)
    ax = style.panel(5.2, 3.7)

    def describe(label: str, result: mf.Result) -> float:
        slope = np.polyfit(np.log(times[20:]), np.log(result.error[20:]), 1)[0]
        unsure = result.series["value_error_estimate"][-1] * problem.scale(result.value[0])
        print(f"{label}: {result.error[-1]:.1e} ± {unsure:.0e} at t = 1e6, and t^{slope:.2f} on average from t = 100.")
        return slope

    print("Claim: ‖V_t − V*‖_μ keeps falling, in steps and about as 1/t, far faster than in the lazy limit.")
    for width, colour in zip([64] if quick else [64, 256, 1024], style.COLOURS, strict=False):
        result = mf.solve(problem.replace(particles=mf.Particles(width), tolerance=tolerance), "particles")
        slope = describe(f"N = {width:,}", result)
        ax.loglog(times, result.error, color=colour, label=f"$N$ = {width:,}, mean slope ${slope:.2f}$")
    lazy = mf.solve(problem, "kernel")
    lazy_slope = describe("Lazy limit", lazy)

    ax.loglog(times, lazy.error, "--", color=style.INK, linewidth=1, label=f"lazy limit, mean slope ${lazy_slope:.2f}$")
    ax.set(xlabel="$t$", ylabel=r"$\Vert V_t - V^*\Vert_\mu$")
    style.legend(ax, loc="lower left")
    style.save(ax.figure, out / "long_horizon")
    return {
        "slope": slope,
        "lazy_slope": lazy_slope,
        "error": result.error[-1],
        "error_estimate": result.error_estimate,
    }


if __name__ == "__main__":
    main(Path())
