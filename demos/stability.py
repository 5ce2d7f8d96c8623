"""Where noisy TD is stable: a map over the discount and the distance of μ from the invariant law.

With noise and weight decay, on-policy TD has one steady state, and it is stable. Off-policy nothing is known. Here the
chain drifts to the right, and μ is moved from its invariant law towards the states on the left. Panel a shows the
rightmost eigenvalue, with a line where it is zero. Panel b follows the PDE away from the least stable state.
"""

from pathlib import Path

import numpy as np
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

import meanfield as mf
from meanfield.plots import style

INPUTS = np.array([0.4, 0.8, 1.2])
CHAIN = np.array([[0.1, 0.2, 0.7], [0.1, 0.1, 0.8], [0.05, 0.05, 0.9]])
DYNAMICS = mf.Dynamics(noise=0.05, decay=0.05)


def problem_at(gamma: float, distance: float) -> mf.Problem:
    """No rewards, so V = 0 is a steady state. `distance` is that of μ from the invariant law, in total variation."""
    invariant = mf.Process.from_arrays(CHAIN, np.zeros(3), INPUTS, gamma).mu
    mu = invariant + distance / (1 - invariant[0]) * (np.eye(3)[0] - invariant)
    process = mf.Process.from_arrays(CHAIN, np.zeros(3), INPUTS, gamma, mu=mu)
    start = mf.Gaussian([0, 0], [np.sqrt(DYNAMICS.noise / DYNAMICS.decay)] * 2)  # the steady state itself
    return mf.Problem(process, mf.Network("tanh", bias=False), start, [0], dynamics=DYNAMICS)


def main(out: Path, quick: bool = False) -> dict[str, float]:
    count = 4 if quick else 15
    gammas, distances = np.linspace(0.5, 0.99, count), np.linspace(0, 0.92, count)
    rates = np.array([[mf.steady_state(problem_at(g, d)).eigenvalues(1)[0].real for g in gammas] for d in distances])
    unstable = rates > 0

    # Nudge the least stable state, by moving its mean, and watch V leave.
    worst, rate = problem_at(gammas[-1], distances[-1]), rates[-1, -1]
    nudged = mf.Gaussian([0.03, 0.03], worst.initial.std)
    run = mf.solve(worst.replace(initial=nudged, times=np.linspace(0, 4 / rate, 13), tolerance=0.3))
    measured = np.polyfit(run.time[4:], np.log(run.error[4:]), 1)[0]

    print("Question: off-policy, when does noisy TD lose the stability that it has on-policy?")
    print(f"On-policy the rightmost eigenvalue is at most {rates[0].max():.3g}.")
    print(
        f"{unstable.sum()} of {rates.size} states are unstable. All have γ ≥ {gammas[unstable.any(axis=0)].min():.2f} "
        f"and a μ at least {distances[unstable.any(axis=1)].min():.2f} from the invariant law."
    )
    print(f"The least stable has the eigenvalue {rate:.4f}. A nudged run ({run.status}) leaves it at {measured:.4f}.")

    figure = Figure(figsize=(8.6, 3.5), layout="constrained")
    plane, growth = figure.subplots(1, 2, width_ratios=(1.1, 1))
    shades = plane.pcolormesh(gammas, distances, rates, cmap="RdBu_r", norm=CenteredNorm(), rasterized=True)
    plane.contour(gammas, distances, rates, [0], colors=style.INK, linewidths=1.2)
    plane.plot(gammas[-1], distances[-1], "o", color="white", markeredgecolor=style.INK)
    plane.set(xlabel=r"$\gamma$", ylabel=r"distance of $\mu$ from the invariant law")
    figure.colorbar(shades, label="rightmost eigenvalue")
    style.tidy(growth).semilogy(run.time, run.error, "o", color=style.VERMILION, label="the PDE, nudged at the dot")
    line = run.error[-1] * np.exp(rate * (run.time - run.time[-1]))
    growth.semilogy(run.time, line, color=style.INK, linewidth=1, label=rf"$e^{{{rate:.3f}\,t}}$, from the eigenvalue")
    growth.set(xlabel="$t$", ylabel=r"$\Vert V_t\Vert_\mu$")
    style.legend(growth)
    style.save(figure, out / "stability")
    return {"on_policy": rates[0].max(), "rate": rate, "measured": measured, "ok": run.status == "ok"}


if __name__ == "__main__":
    main(Path())
