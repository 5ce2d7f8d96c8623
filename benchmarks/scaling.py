"""Speed and memory of large runs of the mesh, on more threads and more ranks.

    python benchmarks/scaling.py [--only threads,uneven,memory] [--quick]

A stage's time is a quarter of the median step's, so it includes the coupling and the choice of the step. Memory is
each rank's peak in a whole solve, with its frames and film, above that of a tiny run. The initial law is uniform over
the box, so that every cell is updated, or in `uneven` over two fifths of it.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from side_by_side import BOX, CASE, table

BIN = Path(sys.executable).parent
TINY, SMALL, MEDIUM, LARGE, HUGE = (4, 4, 4), (16, 20, 20), (24, 40, 32), (56, 53, 53), (116, 116, 117)


def measure(cells, filled, threads, out):
    import numpy as np

    import meanfield as mf
    from meanfield.compute.ranks import Ranks
    from meanfield.solvers.fem.stepper import DensityStepper

    steps, advance = [], DensityStepper.advance

    def timed(self, until):
        started = time.perf_counter()
        advance(self, until)
        halo = (self.space.partition.local - self.space.owned) * self.u[0].nbytes
        steps.append((time.perf_counter() - started, self.state.updated, halo))

    DensityStepper.advance = timed
    mesh, initial = mf.Mesh(box=[[-4, 4]] * 3, cells=cells), mf.Uniform([-4] * 3, [4, -4 + 8 * filled, 4])
    problem = mf.Problem(mf.builtins.ring(), mf.Network(), initial, [0, 1e-3], 1e-2, mesh=mesh)
    result, ranks = mf.solve(problem, "fem", out=out, threads=threads), Ranks.world()
    peaks = ranks.gather(1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    seconds, updated, halo = np.median(steps, axis=0)
    if ranks.rank == 0:
        print(json.dumps({"dofs": result.dofs, "stage": seconds / 4, "updated": updated, "halo": halo, "peaks": peaks}))


def run(cells, ranks=1, threads=1, filled=1.0):
    with tempfile.TemporaryDirectory() as out:
        job = json.dumps([cells, filled, threads, out])
        line = [BIN / "mpiexec", "-n", str(ranks), sys.executable, __file__, "--job", job]
        return json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)


def command_seconds(cells, threads):
    """Of the whole command, on ring-tanh."""
    mesh = [f"--set=mesh.box={[list(ends) for ends in BOX]}", f"--set=mesh.cells={list(cells)}"]
    with tempfile.TemporaryDirectory() as out:
        line = [BIN / "meanfield", "solve", CASE / "problem.toml", *mesh, f"--threads={threads}", f"--out={out}/run"]
        start = time.perf_counter()
        subprocess.run(line, check=True, capture_output=True)
        return time.perf_counter() - start


def compared(label, one, two, unit=1.0):
    return [label, f"{one / unit:.2f}", f"{two / unit:.2f}", f"{one / two:.2f}×"]


def threads(quick):
    rows = []
    for cells in [SMALL] if quick else [SMALL, MEDIUM, LARGE]:
        one, two = (run(cells, threads=count) for count in (1, 2))
        rows.append(compared(f"A stage of {one['dofs']:,} unknowns, ms", one["stage"], two["stage"], 1e-3))
    cells = SMALL if quick else (32, 48, 40)
    seconds = [command_seconds(cells, count) for count in (1, 2)]
    rows.append(compared(f"The whole command on {' × '.join(map(str, cells))} cells, s", *seconds))
    table("Two threads over one", ["What", "One", "Two", "Speed-up"], rows)


def uneven(quick):
    rows = []
    for filled in 1.0, 0.4:
        one, two = (run(SMALL if quick else LARGE, ranks, filled=filled) for ranks in (1, 2))
        label = f"{one['updated']:,.0f} of {one['dofs']:,} unknowns updated"
        rows.append(compared(label, one["stage"], two["stage"], 1e-3))
    table("Two ranks over one, in milliseconds a stage", ["Mesh", "One", "Two", "Speed-up"], rows)


def memory(quick):
    rows, tiny = [], {ranks: max(run(TINY, ranks)["peaks"]) for ranks in (1, 2)}
    for cells, ranks in [(SMALL, 2)] if quick else [(LARGE, 1), (LARGE, 2), (HUGE, 2)]:
        done = run(cells, ranks)
        above = [peak - tiny[ranks] for peak in done["peaks"]]
        speed = [f"{done['stage'] * 1e3:.1f}", f"{done['updated'] / done['stage'] / 1e6:.0f}"]
        size = [f"{max(above) / 1e6:.0f}", f"{sum(above) / done['dofs']:.1f}", f"{done['halo'] / 1e6:.1f}"]
        rows.append([f"{done['dofs']:,}", str(ranks), *speed, *size])
    header = ["Unknowns", "Ranks", "Stage, ms", "Million updates/s", "MB a rank", "Bytes an unknown", "Halo, MB"]
    table("Large runs", header, rows)


def main():
    tables = {part.__name__: part for part in (threads, uneven, memory)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", metavar="TABLES", default=",".join(tables), help="some of %(default)s")
    parser.add_argument("--quick", action="store_true", help="small sizes, as a check")
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        return measure(*options.job)
    if unknown := set(options.only.split(",")) - set(tables):
        parser.error(f"--only has {', '.join(sorted(unknown))}. Choose from {','.join(tables)}.")
    for name in options.only.split(","):
        tables[name](options.quick)


if __name__ == "__main__":
    main()
