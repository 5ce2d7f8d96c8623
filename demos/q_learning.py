"""Q-learning finds the gridworld's optimal policy.

The network sees a cell's position and an action, and trains on the moves of a random walker. Its greedy policy is
optimal before Q itself has converged. Panel a shows that policy over V at the end, b the error of V, and c how many
cells already have an optimal action.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import meanfield as mf
from meanfield.plots import style

HEADINGS = np.array([(0, 1), (0, -1), (1, 0), (-1, 0)])  # north, south, east and west
PUBLISHED_TOP_ROW = (22.0, 24.4, 22.0, 19.4, 17.5)  # Sutton and Barto's figure 3.5


def main(out: Path, quick: bool = False) -> dict[str, float]:
    process, times = mf.builtins.gridworld(), np.geomspace(1, 3500, 41)
    law = mf.Gaussian([0] * 8, [1, 2, 2, 1, 1, 1, 1, 1])
    particles = mf.Particles(128 if quick else 1024, doubled=True)
    problem = mf.Problem(
        process, mf.Network("tanh"), law, times, 1e-2 if quick else 1e-3, mf.QLearning(), particles=particles
    )
    run = mf.solve(problem, "particles")
    best = process.choices.table(process.choices.backup(run.true_value, process.gamma))
    greedy = run.output.argmax(axis=2)
    optimal = np.isclose(best[np.arange(25), greedy], run.true_value).sum(axis=1)

    print("Claim: Q-learning finds the optimal policy.")
    print(f"N = {particles.width:,} ({run.status}): the greedy action is optimal in {optimal[-1]} of 25 cells.")
    print(f"The top row of V is {run.value[-1, :5].round(1).tolist()}; the published one is {list(PUBLISHED_TOP_ROW)}.")

    figure = Figure(figsize=(10.4, 3.3), layout="constrained")
    grid, errors, counts = figure.subplots(1, 3, width_ratios=(1.1, 1, 1))
    shades = grid.imshow(run.value[-1].reshape(5, 5), "YlGnBu_r", vmin=0, extent=(-1.25, 1.25, -1.25, 1.25))
    grid.quiver(*process.inputs.T, *HEADINGS[greedy[-1]].T, pivot="middle", scale=9, width=0.014, color=style.INK)
    grid.set(xticks=[], yticks=[], title="the greedy policy")
    figure.colorbar(shades, label=r"$V = \max_u Q$", shrink=0.85)
    style.tidy(errors).loglog(times, run.error, color=style.BLUE)
    errors.set(xlabel="$t$", ylabel=r"$\Vert V_t - V^*\Vert_\mu$")
    style.tidy(counts).semilogx(times, optimal, color=style.BLUE, drawstyle="steps-post")
    counts.set(xlabel="$t$", ylabel="cells with an optimal action", ylim=(0, 26))
    style.save(figure, out / "q_learning")
    return {"optimal": optimal[-1], "off_published": np.abs(run.value[-1, :5] - PUBLISHED_TOP_ROW).max()}


if __name__ == "__main__":
    main(Path())
