"""The density of the neurons as they learn, from the finite-element solver.

Gaussian bumps have one inner weight, their centre w, so ν_t lives in a plane. It gathers onto filaments at the
centres where a bump helps most, and these carry their output weights far beyond the initial spread.

(a–d) The density: the mesh's while that resolves it, and then a count of passive neurons. (e) V against V*.
(f) What is left to learn. (g) The entropy, which falls as the filaments thin.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import meanfield as mf
from meanfield import plots
from meanfield.model.builtins import ring
from meanfield.plots import style


def main(out: Path, quick: bool = False) -> dict[str, float]:
    times = [0, 2, 5, 10] if quick else [0, 10, 30, 100]
    network, law = mf.Network("gaussian", width=0.3), mf.Gaussian([0, 0], [1, 0.6])
    result = mf.solve(mf.Problem(ring(30, 0.9), network, law, times, tolerance=1e-2 if quick else 1e-3), "fem")
    spread, lost = np.sqrt(result.second_moment[:, 0]), np.abs(result.mass - 1).max()

    print("Claim: V approaches V* as the density is transported, with its mass kept.")
    print(f"By t = {times[-1]}, ‖V − V*‖_μ falls from {result.error[0]:.3f} to {result.error[-1]:.3f}.")
    print(f"The root mean square of a grows from {spread[0]:.2f} to {spread[-1]:.2f}. The mass is 1 ± {lost:.0e}.")
    print(f"The entropy falls from {result.entropy[0]:.2f} to {result.entropy[-1]:.2f}.")
    print(f"{result.dofs:,} unknowns: {result.status}, numerical error {result.error_estimate:.0e}.")

    figure = Figure(figsize=(11, 5.9), layout="constrained")
    top, bottom = figure.subfigures(2, 1)
    plots.filmstrip(result, ax=top.subplots(1, len(times)))
    values, errors, entropy = map(style.tidy, bottom.subplots(1, 3, width_ratios=(1.4, 1, 1)))
    plots.values(result, ax=values)
    plots.error(result, errors)
    plots.entropy(result, entropy)
    style.save(figure, out / "density")
    return {
        "start": result.error[0],
        "error": result.error[-1],
        "spread": spread[-1],
        "entropy_lost": result.entropy[0] - result.entropy[-1],
        "lost_mass": lost,
        "error_estimate": result.error_estimate,
    }


if __name__ == "__main__":
    main(Path())
