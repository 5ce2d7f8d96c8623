"""Draw each mesh in this folder as NAME.png. Solids are cut open."""

from pathlib import Path

import basix
import matplotlib.pyplot as plt
from matplotlib.collections import PolyCollection
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from meanfield.readers.gmsh import read_mesh

AROUND = {3: [0, 1, 2], 4: [0, 1, 3, 2]}
LOOK = {"facecolor": "#d6e6f4", "edgecolor": "#1f4e79", "linewidth": 0.5}

for path in Path(__file__).parent.glob("*.msh"):
    grid = read_mesh(path, ("a", "w", "b"), degree=1)
    corners, figure = grid.nodes[grid.cells], plt.figure(figsize=(4, 4), layout="constrained")
    if grid.nodes.shape[1] == 2:
        ax = figure.add_subplot(xlabel="$w$", ylabel="$b$", aspect="equal")
        ax.add_collection(PolyCollection(corners[:, AROUND[corners.shape[1]]], **LOOK))
        ax.autoscale()
    else:
        ax = figure.add_subplot(projection="3d", xlabel="$a$", ylabel="$w$", zlabel="$b$")
        faces = corners[corners.mean(axis=1)[:, 1] > 0][:, basix.topology(basix.CellType[grid.cell])[2]]
        ax.add_collection(Poly3DCollection(faces.reshape(-1, *faces.shape[2:])[:, AROUND[faces.shape[2]]], **LOOK))
        ax.set(xlim=(-6, 6), ylim=(-6, 6), zlim=(-6, 6))
        ax.set_box_aspect((1, 1, 1), zoom=0.85)
    ax.set_title(f"{path.name}: {len(grid.cells):,} cells")
    figure.savefig(path.with_suffix(".png"), dpi=90)
