"""With noise and weight decay, the density relaxes to its Gibbs law at the rate of the spectral gap.

The mesh follows the Fokker–Planck equation from an off-centre start, and `steady_state` gives the law and its gap with
no time stepping. The price of the noise τ and the decay ω is a bias of V, which falls with them. Panels
a to d show densities, e the distance from the Gibbs law, and f the bias.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import meanfield as mf
from meanfield.plots import style

NOISE, DECAY = 0.02, 0.04


def main(out: Path, quick: bool = False) -> dict[str, float]:
    process = mf.builtins.ring(12, 0.5, lambda x: np.sin(np.pi * x) + 0.3)
    network, start = mf.Network("gaussian", width=0.4), mf.Gaussian([-1.5, 1.0], [0.4, 0.3])
    problem = mf.Problem(process, network, start, [0], 1e-4, dynamics=mf.Dynamics(noise=NOISE, decay=DECAY))
    steady = mf.steady_state(problem)
    gap = -steady.eigenvalues(1)[0].real
    run = mf.solve(problem.replace(times=np.arange(21) * float(f"{0.25 / gap:.2g}")), "fem")

    a, w = np.linspace(-3.6, 4.2, 220), np.linspace(-3, 3, 200)
    points = np.stack(np.meshgrid(a, w, indexing="ij"), axis=-1).reshape(-1, 2)
    gibbs, densities = steady.density(points), np.array([run.density(t, points) for t in run.time])
    distance = np.abs(densities - gibbs).sum(axis=1) * (a[1] - a[0]) * (w[1] - w[0])
    measured = -np.polyfit(run.time[12:], np.log(distance[12:]), 1)[0]

    decays = np.geomspace(0.3, 1e-4, 4 if quick else 15)
    biases = {
        ratio: [mf.steady_state(problem.replace(dynamics=mf.Dynamics(ratio * d, d))).error for d in decays]
        for ratio in (0.1, 0.5, 2.5)
    }

    print("Claim: the density tends to its Gibbs law at the rate of the spectral gap.")
    print(f"The gap is {gap:.5f}. On the mesh ({run.status}), the L¹ distance falls at the rate {measured:.5f}.")
    print(f"At τ = ω/2, ‖V − V*‖_μ falls from {biases[0.5][0]:.2g} at ω = 0.3 to {biases[0.5][-1]:.2g} at ω = 1e-4.")

    figure = Figure(figsize=(9, 5.8), layout="constrained")
    above, below = figure.subfigures(2, 1, height_ratios=(0.9, 1))
    shown = {f"$t = {run.time[k]:g}$": densities[k] for k in (0, 1, 4)} | {"the Gibbs law": gibbs}
    for ax, (title, density) in zip(above.subplots(1, 4, sharey=True), shown.items(), strict=True):
        ax.imshow(
            density.reshape(len(a), -1), "Blues", origin="lower", extent=(*w[[0, -1]], *a[[0, -1]]), aspect="auto"
        )
        ax.set(title=title, xlabel="$w$", ylabel="$a$")
        ax.label_outer()
    decay, bias = map(style.tidy, below.subplots(1, 2))
    decay.semilogy(run.time, distance, "o", color=style.BLUE, markersize=4, label="the mesh")
    line = distance[-1] * np.exp(gap * (run.time[-1] - run.time))
    decay.semilogy(run.time, line, color=style.INK, linewidth=1, label="the rate of the spectral gap")
    decay.set(xlabel="$t$", ylabel=r"$\Vert \nu_t - \nu^*\Vert_1$")
    for (ratio, errors), colour in zip(biases.items(), style.COLOURS, strict=False):
        bias.loglog(decays, errors, color=colour, label=rf"$\tau = {ratio}\,\omega$")
    bias.set(xlabel=r"$\omega$", ylim=(0.008, 1), ylabel=r"$\Vert V - V^*\Vert_\mu$ in the steady state")
    style.legend(decay)
    style.legend(bias)
    style.save(figure, out / "gibbs")
    return {
        "gap": gap,
        "measured": measured,
        "ok": run.status == "ok",
        "bias": biases[0.5][-1],
        "start": biases[0.5][0],
    }


if __name__ == "__main__":
    main(Path())
