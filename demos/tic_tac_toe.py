"""Tic-tac-toe: the value of all 5,478 positions under random play.

A neuron has 11 parameters, too many for a mesh, so the PDE is solved by its characteristics. A finite network is
trained beside it.

(a) The error of both. (b) The PDE's value of each position against the true one, early in learning.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import meanfield as mf
from meanfield import plots
from meanfield.model.builtins import tic_tac_toe
from meanfield.plots import style


def after(game: mf.Process, opening: str) -> mf.Process:
    """The smaller game that is left after `opening`."""
    kept = [
        k for k, board in enumerate(game.names) if all(mark in (".", b) for mark, b in zip(opening, board, strict=True))
    ]
    start = [game.names[k] == opening for k in kept]
    return mf.Process.from_arrays(
        game.P[kept][:, kept], game.r[kept], game.inputs[kept], 1.0, start=start, episodic=True
    )


def main(out: Path, quick: bool = False) -> dict[str, float]:
    game = after(tic_tac_toe(), "O...X...X") if quick else tic_tac_toe()
    law, particles = mf.Gaussian([0] * 11, [1] + [0.7] * 10), mf.Particles(128, doubled=True)
    problem = mf.Problem(game, mf.Network("tanh"), law, [0, 20, 60], tolerance=0.1, particles=particles)
    pde, network = mf.solve(problem, "characteristics"), mf.solve(problem, "particles")
    gap = float(game.norm(network.value - pde.value).max())

    print(f"Claim: the error falls on {game.size:,} positions, for the PDE and for a network of 128 neurons.")
    for name, result in (("PDE", pde), ("Network", network)):
        fall = f"{result.error[0]:.3f} to {result.error[-1]:.3f} by t = 60"
        print(f"{name}: ‖V − V*‖_μ goes from {fall} ({result.status}, numerical error {result.error_estimate:.0e}).")
    print(f"The two are at most {gap:.3f} apart. The first position is worth {game.true_value[0]:.4f}; ", end="")
    print(f"the PDE gives it {pde.value[-1, 0]:.4f}.")

    figure = Figure(figsize=(8.4, 3.5), layout="constrained")
    errors, fit = map(style.tidy, figure.subplots(1, 2, width_ratios=(1.25, 1)))
    plots.compare({"PDE, by characteristics": pde, "128 neurons": network}, errors)
    errors.set(yscale="linear", ylim=(0, None))
    fit.axline((0, 0), slope=1, color=style.GREY, linewidth=1, linestyle="--")
    fit.scatter(
        game.true_value, pde.value[-1], 90 * np.sqrt(game.mu / game.mu.max()), style.BLUE, alpha=0.5, linewidths=0
    )
    fit.set(xlabel="$V^*(s)$", ylabel="$V_t(s)$ at $t = 60$")
    fit.set_title(r"one dot per position, sized by $\mu$", fontsize="medium")
    style.save(figure, out / "tic_tac_toe")
    return {
        "start": pde.error[0],
        "pde": pde.error[-1],
        "network": network.error[-1],
        "gap": gap,
        "error_estimate": max(pde.error_estimate, network.error_estimate),
    }


if __name__ == "__main__":
    main(Path())
