"""Proposition 2: networks of growing width converge to the PDE's solution.

The paper gives no rate. V and the sliced Wasserstein distance between the measures should both go as N^(−1/2).

(a) The PDE's density, with the neurons of one network that was trained on its own. (b) Both gaps against the width N.
"""

from pathlib import Path

from matplotlib.figure import Figure

import meanfield as mf
from meanfield import plots
from meanfield.analysis.cross_check import cross_check
from meanfield.model.builtins import ring
from meanfield.plots import style


def main(out: Path, quick: bool = False) -> dict[str, float]:
    times, widths, seeds = ([0, 3, 10], (16, 64, 256), 8) if quick else ([0, 10, 30], (64, 256, 1024, 4096), 16)
    network, law = mf.Network("gaussian", width=0.3), mf.Gaussian([0, 0], [1, 0.6])
    problem = mf.Problem(ring(30, 0.9), network, law, times, tolerance=5e-3 if quick else 1e-3)
    pde = mf.solve(problem, "fem")
    check = cross_check(pde, widths, seeds)

    print("Claim: ν_t^(N) → ν_t, at the rate N^(−1/2).")
    print(f"From N = {widths[0]} to {widths[-1]:,}, with {seeds} seeds each, the gap in V goes as N^{check.slope:.2f}")
    print(f"and that between the measures as N^{check.measure_slope:.2f}: {'passed' if check.passed else 'FAILED'}.")
    print(f"The PDE is {pde.status}, with the numerical error {pde.error_estimate:.0e}.")

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    plane, gaps = figure.subplots(1, 2)
    plots.density(pde, ax=plane)
    neurons, _ = mf.solve(problem.replace(particles=mf.Particles(256)), "particles").neurons(times[-1])
    plane.scatter(neurons[:, 1], neurons[:, 0], 7, "white", edgecolors=style.INK, linewidths=0.3)
    plane.set_title(f"the PDE and 256 neurons at $t = {times[-1]}$", fontsize="medium")
    plots.cross_check(check, style.tidy(gaps))
    style.save(figure, out / "convergence")
    return {"slope": check.slope, "measure_slope": check.measure_slope, "passed": float(check.passed)}


if __name__ == "__main__":
    main(Path())
