"""The paper's figure 4: ReLU networks on the ring, lazy and mean-field.

The paper gives no seeds, so the match is qualitative. Its two lazy experiments do not come out as printed, and are
shown beside settings in which they do.

(a) More weights than states, lazy. (b) Fewer weights than states, lazy. (c) Five networks in the mean-field regime.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import meanfield as mf
from meanfield.analysis.lazy import LazyLimit
from meanfield.model.builtins import ring
from meanfield.plots import style

LAW = mf.Gaussian([0, 0, 0], [1, 1, 1])
LAZIER = 1e7  # an α at which next to no neuron reaches the kink of a state


def train(
    process: mf.Process, width: int, alpha: float, times: np.ndarray, tolerance: float, seed: int = 0
) -> mf.Result:
    # At the paper's lazy α, neurons stick on kinks, where the flow is not smooth: take gradient steps there.
    particles = mf.Particles(width, seed, doubled=True, step=None if alpha in (1, LAZIER) else 8.0)
    problem = mf.Problem(process, mf.Network("relu", alpha=alpha), LAW, times, tolerance)
    result = mf.solve(problem.replace(particles=particles), "particles")
    if result.status != "ok":
        print(f"N = {width}, α = {alpha:g} is {result.status}. {result.message}")
    return result


def start_of(result: mf.Result) -> LazyLimit:
    return LazyLimit.of(result.problem, *result.neurons(0))


def main(out: Path, quick: bool = False) -> dict[str, float]:
    figure = Figure(figsize=(11, 3.5), layout="constrained")
    over, under, mean_field = map(style.tidy, figure.subplots(1, 3))
    noise = np.random.default_rng(0).standard_normal(50)
    times, fine = np.linspace(0, 8e5, 41), 1e-3 if quick else 1e-6
    stepped = times / 50 if quick else times

    gammas, rates = [0.8, 0.9] if quick else [0.8, 0.83, 0.85, 0.87, 0.9], []
    for gamma, colour in zip(gammas, style.COLOURS, strict=False):
        process = ring(30, gamma, noise[:30])
        lazier = train(process, 800, LAZIER, times, fine)
        over.semilogy(lazier.time, lazier.error, color=colour, label=rf"$\gamma = {gamma}$")
        rates.append(-np.polyfit(lazier.time[10:30], np.log(lazier.error[10:30]), 1)[0])
    printed = train(process, 100, 500, stepped, fine)
    figures = {"printed_rank": start_of(printed).rank, "printed_error": printed.error[-1]}
    figures |= {"lazier_rank": start_of(lazier).rank, "lazier_error": lazier.error[-1]}
    figures["limit_error"] = process.norm(start_of(lazier).value(times[-1])[0] - process.true_value)
    figures |= {"rate_at_08": rates[0], "rate_at_09": rates[-1]}
    over.semilogy(stepped, printed.error, "--", color=style.INK, label=r"$N = 100$, $\alpha = 500$, $\gamma = 0.9$")
    over.set(title=r"over-parametrised, $N = 800$, $\alpha = 10^7$", ylabel=r"$\Vert V_t - V^*\Vert_\mu$")

    process = ring(50, 0.9, noise)
    for name, alpha, saved, dash in (("printed", 100, stepped / 2, "--"), ("lazier", LAZIER, times / 2, "-")):
        result = train(process, 10, alpha, saved, fine)
        projected = process.norm(start_of(result).project([process.bellman(v) - v for v in result.value]))
        under.semilogy(saved, result.error, dash, color=style.VERMILION)
        under.semilogy(saved, projected, dash, color=style.BLUE)
        figures[f"{name}_projected"], figures["under_error"] = projected[-1], result.error[-1]
    under.plot([], [], color=style.VERMILION, label=r"$\Vert V_t - V^*\Vert_\mu$")
    under.plot([], [], color=style.BLUE, label=r"$\Vert\Pi_0\,\delta_t\Vert_\mu$")
    under.plot([], [], color=style.GREY, label=r"$\alpha = 10^7$")
    under.plot([], [], "--", color=style.GREY, label=r"$\alpha = 100$")
    under.set(title="under-parametrised, $N = 10$")

    a, w, b = LAW.draw(4, seed=100).T
    process, squares = ring(700, 0.9, lambda s: np.maximum(np.outer(s, w) + b, 0) @ a / 4), []
    for seed in range(1 if quick else 5):
        result = train(process, 350, 1, np.linspace(0, 1000, 41), 1e-2, seed)
        mean_field.semilogy(result.time, result.error**2, color=style.COLOURS[seed], label=f"seed {seed}")
        squares.append(result.error[-1] ** 2)
    figures |= {"first_square": result.error[0] ** 2, "least_square": min(squares), "largest_square": max(squares)}
    mean_field.set(title=r"mean field, $N = 350$, $\alpha = 1$", ylabel=r"$\Vert V_t - V^*\Vert_\mu^2$")

    print(REPORT.format(end=stepped[-1], half=stepped[-1] / 2, **figures))
    for ax in figure.axes:
        ax.set_xlabel("$t$")
        ax.ticklabel_format(axis="x", scilimits=(0, 4), useMathText=True)
        style.legend(ax, loc="upper right" if ax is mean_field else "lower left")
    style.save(figure, out / "figure_4")
    return figures


REPORT = """\
Claim: over-parametrised and lazy, the error falls exponentially to 1e-7, more slowly for larger γ.
  Not as printed: with N = 100, K_0 has rank {printed_rank} on 30 states, and at γ = 0.9 the error is \
{printed_error:.2f} at t = {end:,.0f}.
  With N = 800 (rank {lazier_rank}) and α = 1e7 it falls exponentially, to {lazier_error:.1e}; in the limit, \
{limit_error:.1e}.
  Not as printed: a larger γ does not slow it. Its rate is {rate_at_08:.2e} at γ = 0.8, {rate_at_09:.2e} at 0.9.
Claim: under-parametrised and lazy, the projected residual goes to 0 and the error does not.
  Not as printed: at α = 100 it is {printed_projected:.1e} at t = {half:,.0f}.
  At α = 1e7 it reaches {lazier_projected:.1e}, while the error stays at {under_error:.2f}.
Claim: in the mean-field regime the mean squared error falls to between 2e-4 and 5e-3.
  It falls from {first_square:.1e} to between {least_square:.1e} and {largest_square:.1e} by t = 1,000."""


if __name__ == "__main__":
    main(Path())
