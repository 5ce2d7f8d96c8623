"""Theorem 2: in the mean-field regime, learning can only come to rest at V*.

That needs features that span L²(μ), and an initial law of full support. The PDE is solved with both, and then
without each. Whether it always does come to rest is open.

(a) The error of each network. Shading is within a run's own numerical error. (b) What each has learnt.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import meanfield as mf
from meanfield import plots
from meanfield.model.builtins import ring
from meanfield.plots import style


def main(out: Path, quick: bool = False) -> dict[str, float]:
    process = ring(7, 0.8, target=lambda s: np.sin(4 * s) + np.cos(2 * s))
    networks = {
        "both hold": (mf.Network("tanh"), mf.Gaussian([0, 0, 0], [1, 2, 1.5])),
        # Without a bias, every feature is an odd function of s.
        "no span": (mf.Network("tanh", bias=False), mf.Gaussian([0, 0], [1, 2])),
        # These ReLUs span L²(μ) over all of Θ, but every one in the support is off at every state.
        "no full support": (mf.Network("relu"), mf.Uniform([-1, -1, -3], [1, 1, -1])),
    }
    times, tolerance = [0, 10, 30, 100, 200, 400, 600, 800, 900, 1000], 2e-2 if quick else 1e-3
    results = {
        label: mf.solve(mf.Problem(process, network, law, times, tolerance), "characteristics")
        for label, (network, law) in networks.items()
    }
    both, no_span, no_support = (result.error[-1] / result.error[0] for result in results.values())
    estimate = max(result.error_estimate for result in results.values())
    learner = results["both hold"]
    last = learner.series["value_error_estimate"][-1] * learner.problem.scale(learner.value[0]) / learner.error[0]

    print("Claim: if the features span L²(μ), ν_0 has full support and ν_t converges, then its limit has V = V*.")
    print(f"By t = {times[-1]:,}, ‖V_t − V*‖_μ is {both:.1e} of its start where both hold (± {last:.0e}),")
    print(f"{no_span:.2f} without the span and {no_support:.2f} without the support. Numerical error: {estimate:.0e}.")

    figure = Figure(figsize=(8.4, 3.3), layout="constrained")
    errors, shapes = map(style.tidy, figure.subplots(1, 2))
    plots.compare(results, errors)
    shapes.plot(process.inputs, process.true_value, color=style.PALE, linewidth=4.5, label="$V^*$")
    for result, colour, marker in zip(results.values(), style.COLOURS, style.MARKERS, strict=False):
        shapes.plot(process.inputs, result.value[-1], color=colour, marker=marker, markersize=4, linewidth=1)
    shapes.set(xlabel="$s$", ylabel=f"$V_t(s)$ at $t$ = {times[-1]:,}")
    style.legend(shapes)
    style.save(figure, out / "theorem_2")
    return {"both": both, "no_span": no_span, "no_support": no_support, "error_estimate": estimate}


if __name__ == "__main__":
    main(Path())
