"""Speed and memory of large runs on one and two ranks.

    python benchmarks/scaling.py

Memory is each rank's peak in a whole solve, with its frames and film, above that of a tiny run. The initial law
is uniform over the box, so that every cell is updated.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BIN = Path(sys.executable).parent
RUNS = [((4, 4, 4), 1), ((4, 4, 4), 2), ((56, 53, 53), 1), ((56, 53, 53), 2), ((116, 116, 117), 2)]


def measure(cells, out):
    import numpy as np

    import meanfield as mf
    from meanfield.compute.ranks import Ranks
    from meanfield.solvers.fem.stepper import DensityStepper

    steps, advance = [], DensityStepper.advance

    def timed(self, until):
        started = time.perf_counter()
        advance(self, until)
        halo = (self.space.partition.local - self.space.owned) * self.u[0].nbytes
        steps.append((time.perf_counter() - started, self.updated, halo))

    DensityStepper.advance = timed
    mesh = mf.Mesh(box=[[-4, 4]] * 3, cells=cells)
    problem = mf.Problem(mf.builtins.ring(), mf.Network(), mf.Uniform([-4] * 3, [4] * 3), [0, 1e-3], 1e-2, mesh=mesh)
    result, ranks = mf.solve(problem, out=out), Ranks.world()
    peaks = ranks.gather(1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    seconds, updated, halo = np.median(steps, axis=0)
    if ranks.rank == 0:
        print(json.dumps({"dofs": result.dofs, "stage": seconds / 4, "updated": updated, "halo": halo, "peaks": peaks}))


def main():
    tiny, alone = {}, {}
    print("| Unknowns | Ranks | Stage, ms | Million updates/s | Speed-up | MB a rank | Bytes an unknown | Halo, MB |")
    print("|---|---|---|---|---|---|---|---|")
    for cells, ranks in RUNS:
        with tempfile.TemporaryDirectory() as out:
            line = [BIN / "mpiexec", "-n", str(ranks), sys.executable, __file__, json.dumps(cells), out]
            run = json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)
        if ranks not in tiny:
            tiny[ranks] = max(run["peaks"])
            continue
        above = [peak - tiny[ranks] for peak in run["peaks"]]
        serial = alone.setdefault(cells, run["stage"] if ranks == 1 else None)
        print(
            f"| {run['dofs']:,} | {ranks} | {run['stage'] * 1e3:.1f} | {run['updated'] / run['stage'] / 1e6:.0f} | "
            f"{f'{serial / run["stage"]:.2f}' if serial else ''} | {max(above) / 1e6:.0f} | "
            f"{sum(above) / run['dofs']:.1f} | {run['halo'] / 1e6:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    measure(json.loads(sys.argv[1]), sys.argv[2]) if len(sys.argv) > 1 else main()
