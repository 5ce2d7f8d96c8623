"""Filaments thinner than any cell: the mesh, passive neurons and a wide network side by side.

Late in training, the neurons of the default demo lie on thin filaments. The mesh still gives V to the tolerance, but
it no longer resolves them. Passive neurons, moved by the mesh's velocity, do.

(a) The mesh's own density, summed over a. (b) The same solution from passive neurons, which is the default picture.
(c) A histogram of one network that was trained on its own. (d) The error that each run measures of its mesh's density.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import meanfield as mf
from meanfield import plots, problems
from meanfield.plots import style

PLANE = ("w", "b")


def main(out: Path, quick: bool = False) -> dict[str, float]:
    width, bins, times = (20_000, 128, [0, 10, 30, 150]) if quick else (200_000, 512, [0, 10, 30, 100, 300])
    problem = mf.Problem.from_file(problems.path("ring")).replace(times=times, tolerance=1e-2 if quick else 1e-3)
    pde, end = mf.solve(problem, "fem"), times[-1]
    shown, judge = (mf.solve(problem.replace(particles=mf.Particles(width, seed)), "particles") for seed in (0, 1))

    figure = Figure(figsize=(13, 3.4), layout="constrained")
    mesh, passive, network, errors = figure.subplots(1, 4, width_ratios=(1, 1, 1, 0.8))
    plots.density(pde, end, mesh, plane=PLANE, bins=bins, source="mesh", colorbar=False)
    plots.density(pde, end, passive, plane=PLANE, bins=bins, colorbar=False)
    image, box = passive.images[0], np.array([passive.get_xlim(), passive.get_ylim()])
    counted, judged = (run.marginal(end, PLANE, bins, box).values.T for run in (shown, judge))
    alike = {"aspect": "auto", "origin": "lower", "interpolation": "antialiased", "interpolation_stage": "data"}
    network.imshow(counted, image.cmap, image.norm, extent=image.get_extent(), **alike)
    network.set(xlabel="$w$", ylabel="$b$", title=f"{width:,} particles")
    bar = figure.colorbar(image, cax=network.inset_axes((1.03, 0, 0.045, 1)), extend="max", label=r"$\nu_t(w, b)$")
    bar.set_ticks([0, 0.01, 0.1], labels=["0", "0.01", "0.1"])
    bar.minorticks_off()
    plots.density_error(pde, style.tidy(errors))
    style.save(figure, out / "filaments")

    pixel = np.prod(np.diff(box) / bins)
    pictures = {"mesh": mesh, "passive": passive, "network": network}
    gaps = {name: float(np.abs(ax.images[0].get_array() - judged).sum() * pixel) for name, ax in pictures.items()}
    print(f"Claim: at t = {end}, passive neurons are as sharp as a network of {width:,}, and no noisier.")
    print(f"On {bins} × {bins} pixels, the L¹ distance to a second network's histogram is {gaps['mesh']:.2f} for the")
    print(f"mesh, {gaps['passive']:.2f} for passive neurons and {gaps['network']:.2f} for the first network.")
    print(f"The mesh resolves the density up to t = {pde.density_valid_until:g}. V is {pde.status} throughout.")
    return gaps


if __name__ == "__main__":
    main(Path())
