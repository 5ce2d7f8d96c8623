"""Policy gradient reaches the soft optimum in the mean-field regime, where a narrow lazy network does not.

A swimmer in a river looks for food, which lies in three places, so the best direction changes five times along it. A
lazy network only adds the functions that its first neurons span, and two neurons span too few. This is the setting of
Agazzi and Lu's sequel. Panel a shows what is left to gain, and b the last policies.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import meanfield as mf
from meanfield.plots import style

STATES = 12


def river() -> mf.Process:
    here, down, up = (np.eye(STATES)[np.clip(np.arange(STATES) + step, 0, STATES - 1)] for step in (0, -1, 1))
    moves, x = np.array([down, 0.7 * up + 0.3 * here]), np.linspace(-1, 1, STATES)
    reward = np.column_stack([np.cos(3 * np.pi * x)] * 2) / 2
    return mf.Process.from_arrays(moves, reward, x, 0.6, layout="pymdptoolbox").with_actions([-1, 1])


def main(out: Path, quick: bool = False) -> dict[str, float]:
    process, rule = river(), mf.PolicyGradient(entropy=0.2)
    times = np.geomspace(0.1, 1e3 if quick else 3e3, 41)
    problem = mf.Problem(
        process, mf.Network("tanh"), mf.Gaussian([0] * 4, [1, 3, 1, 2]), times, 3e-2 if quick else 1e-2, rule
    )
    narrow = problem.replace(network=replace(problem.network, alpha=1e6), times=np.geomspace(0.1, 1e6, 41))
    runs = [mf.solve(problem, "characteristics")]
    runs += [mf.solve(narrow.replace(particles=mf.Particles(2, seed, doubled=True)), "particles") for seed in range(5)]
    gaps = np.array([(run.true_value - run.value) @ process.start_law for run in runs])

    print("Claim: the mean-field network's J rises to the optimum J*, and a narrow lazy network's stops short.")
    print(f"Mean field ({runs[0].status}): J* − J falls from {gaps[0, 0]:.3g} to {gaps[0, -1]:.2g}.")
    print(f"Five lazy networks of two neurons end at {gaps[1:, -1].min():.2g} to {gaps[1:, -1].max():.2g}.")

    figure = Figure(figsize=(8.4, 3.4), layout="constrained")
    left, right = map(style.tidy, figure.subplots(1, 2))
    optimum = process.choices.greedy(process.choices.backup(runs[0].true_value, process.gamma), rule.entropy)
    right.plot(process.inputs, optimum[1::2], "o", color=style.INK, fillstyle="none", markersize=8, label="the optimum")
    for k in reversed(range(len(runs))):
        look = {"color": style.VERMILION, "linewidth": 1} if k else {"color": style.BLUE, "linewidth": 2}
        label = {0: "mean field", 1: r"2 neurons, $\alpha = 10^6$"}.get(k)
        left.loglog(runs[k].time, gaps[k], label=label, **look)
        right.plot(process.inputs, runs[k].policy[-1, :, 1], **look)
    style.make_room_above(right, 0.15)
    left.set(xlabel="$t$", ylabel="$J^* - J$")
    right.set(xlabel="position in the river", ylabel="probability of swimming up")
    style.legend(left, loc="lower left")
    style.legend(right, loc="upper center")
    style.save(figure, out / "policy_gradient")
    return {"gap": gaps[0, -1], "lazy_gap": gaps[1:, -1].min(), "largest_fall": np.diff(gaps).max()}


if __name__ == "__main__":
    main(Path())
