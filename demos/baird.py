"""Baird's counterexample: off-policy TD diverges, and a slow target network saves it.

Every state leads to the last, but all are trained on equally. With a target network that is renewed seldom, the network
fits each backup before the next, which is value iteration. The neurons are linear, and the scaling is lazy. Panel a
shows the error, and b the rate at which it grows under the exact recursion from one renewal to the next.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.linalg import expm

import meanfield as mf
from meanfield.plots import style

GAMMA, END = 0.99, 400.0


def star() -> mf.Process:
    inputs = np.zeros((7, 8))
    inputs[range(6), range(6)], inputs[:6, 7], inputs[6, 6:] = 2, 1, (1, 2)
    return mf.Process.from_arrays(np.eye(7)[[6] * 7], np.zeros(7), inputs, GAMMA, mu=np.ones(7))


def main(out: Path, quick: bool = False) -> dict[str, float]:
    process, alpha = star(), 1e4
    # The means give V₀ the shape of the usual start, and a size of about one.
    start = mf.Gaussian(np.array([0.1, 1, 1, 1, 1, 1, 1, 10, 1]) / np.sqrt(alpha), np.full(9, np.sqrt(0.5)))
    problem = mf.Problem(process, mf.Network("linear", bias=False, alpha=alpha), start, np.linspace(0, END, 401))
    step = mf.tangent_kernel(problem) * process.mu

    def growth(period: float) -> float:
        """The rate of the exact recursion e ← [E + (I − E)γP] e, with E = exp(−T K₀ diag(μ))."""
        kept = expm(-period * step)
        return np.log(np.abs(np.linalg.eigvals(kept + (np.eye(7) - kept) @ (GAMMA * process.P))).max()) / period

    figure, figures = Figure(figsize=(8.4, 3.4), layout="constrained"), {}
    errors, rates = map(style.tidy, figure.subplots(1, 2))
    print("Claim: TD diverges on Baird's star, and converges if a target network is renewed seldom enough.")
    for period, colour in (None, style.VERMILION), (0.5, style.ORANGE), (2, style.BLUE):
        run = mf.solve(problem.replace(dynamics=mf.Dynamics(target_period=period)), "kernel")
        label = f"target period {period}" if period else "no target network"
        errors.semilogy(run.time, run.error, color=colour, label=label)
        ending = f"at t = {run.diverged_at:.1f}" if run.diverged_at else f"with an error of {run.error[-1]:.3g}"
        print(f"{label.capitalize()}: {run.status}, {ending}.")
        figures[f"diverged_at_{period}"] = run.diverged_at
        if period:
            rates.plot(period, growth(period), "o", color=colour, zorder=3)
    measured = np.log(run.error[-1] / run.error[200]) / (END / 2)
    periods = np.geomspace(0.1, 30, 40 if quick else 300)
    exact = np.array([growth(period) for period in periods])
    print(f"That error falls at the rate {-measured:.3g}, and the exact recursion gives {-growth(2):.3g}.")
    print(f"The recursion is stable for periods above {periods[exact > 0].max():.2g}.")

    errors.set(xlabel="$t$", ylabel=r"$\Vert V_t - V^*\Vert_\mu$", xlim=(0, END))
    style.legend(errors)
    rates.semilogx(periods, exact, color=style.INK)
    rates.axhline(0, color=style.GREY, linewidth=0.8)
    rates.set(xlabel="target period $T$", ylabel="rate of growth")
    style.save(figure, out / "baird")
    return figures | {"measured": measured, "exact": growth(2)}


if __name__ == "__main__":
    main(Path())
