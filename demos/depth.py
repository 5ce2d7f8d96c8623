"""One, two and three hidden layers on the same chain, beside their lazy limits.

(a) The error of each infinitely wide network, with its numerical error as a band. The three lazy limits nearly
coincide, so what depth gains comes from learning features. (b) How far each layer's features have moved.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import meanfield as mf
from meanfield.plots import style

DEPTHS = (1, 2, 3)


def main(out: Path, quick: bool = False) -> dict[str, float]:
    process, law = mf.builtins.ring(8, 0.5), mf.Gaussian([0, 0, 0], [1, 2, 1])
    times, tolerance = (np.linspace(0, 40, 5), 0.1) if quick else (np.linspace(0, 50, 21), 0.04)
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    errors, motion = map(style.tidy, figure.subplots(1, 2))
    figures = {"error_estimate": 0.0}

    print("Claim: on this chain, depth helps only where the features move.")
    for layers, colour in zip(DEPTHS, style.COLOURS, strict=False):
        problem = mf.Problem(process, mf.Network("tanh", layers=layers), law, times, tolerance / 10)
        limit = mf.solve(problem if layers == 1 else problem.replace(tolerance=tolerance))  # ensembles cost far more
        lazy = mf.solve(problem, "kernel")
        name = f"{layers} hidden layer{'s' * (layers > 1)}"
        print(
            f"{name}: ‖V − V*‖_μ = {limit.error[-1]:.3f} at t = {times[-1]:g}, and {lazy.error[-1]:.3f} when lazy "
            f"({limit.method}, {limit.status}, numerical error {limit.error_estimate:.0e})."
        )
        figures |= {f"error_{layers}": limit.error[-1], f"lazy_error_{layers}": lazy.error[-1]}
        figures["error_estimate"] = max(figures["error_estimate"], limit.error_estimate, lazy.error_estimate)
        reach = limit.series["value_error_estimate"] * np.abs(process.true_value).max()
        errors.fill_between(times, limit.error - reach, limit.error + reach, color=colour, alpha=0.2, linewidth=0)
        errors.plot(times, limit.error, color=colour, label=name)
        errors.plot(times, lazy.error, "--", color=colour)
        for layer, dashes in zip(range(1, layers + 1), style.DASHES, strict=False):
            if (moved := limit.series.get(f"feature_motion_{layer}")) is not None:
                motion.plot(times, moved, dashes, color=colour, label=f"layer {layer} of {layers}")

    errors.plot([], [], "--", color=style.GREY, label="lazy limits")
    errors.set(xlabel="$t$", ylabel=r"$\Vert V_t - V^*\Vert_\mu$", ylim=(0, None))
    motion.set(xlabel="$t$", ylabel="change of the features (RMS)")
    style.legend(errors, loc="lower left")
    style.legend(motion, loc="lower right")
    style.save(figure, out / "depth")
    return figures


if __name__ == "__main__":
    main(Path())
