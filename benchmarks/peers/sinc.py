"""The sinc collocation of noise_spectral.py on the noisy problem."""

import sys
import time
from pathlib import Path

import numpy as np
from job import read_job, write_answer

sys.path.append(str(Path(__file__).parent.parent))
from noise_spectral import solve

job = read_job()
spec = {name: getattr(job, name) for name in ("P", "r", "mu", "gamma", "std", "noise", "decay", "times")}
spec |= {"states": job.x[:, None], "activation": "tanh", "bias": True, "alpha": 1.0}
spec |= {"mean": np.zeros(3), "rates": np.ones(3), "bias_rate": 0.0}
start = time.perf_counter()
value = solve(spec, job.box, tuple(job.points), job.accuracy)[0]
write_answer(value=value, seconds=time.perf_counter() - start, version=f"NumPy {np.__version__}")
