"""Tell a run that blew up, which fails, from a file with bad numbers in it, which is refused."""

import numpy as np

from meanfield.analysis.validation.dynamics import Dynamics
from meanfield.analysis.validation.legs import Leg, mean_length
from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model.equation import DIVERGENCE
from meanfield.model.problem import Problem
from meanfield.readers.snapshots.run import Run
from meanfield.solvers.clouds.flow import Flow
from meanfield.solvers.clouds.steppers import Cloud

_LARGEST_START = 1e30
_FAR = 0.25  # from the flow, as a share of the motion


def value_of(problem: Problem, theta: Array) -> Array:
    """V (S,) of the network `theta` (N, d)."""
    return Flow(problem, Cloud.of(theta).weights).value(np.ascontiguousarray(theta.T))


def healthy_frames(problem: Problem, run: Run) -> int:
    """The number of frames before the run blew up.

    A blow-up passes through V to every neuron that is active, and never heals. Other NaNs are damage.
    """
    broken = ~np.isfinite(run.theta).all(axis=2)
    size = np.where(np.isfinite(run.theta), np.abs(run.theta), 0).max(axis=(1, 2))
    if size[0] > _LARGEST_START:
        raise InputError(f"{run.name}: the first frame holds {size[0]:.3g}. Give a run from before it blew up.")
    scale = problem.scale(value_of(problem, np.nan_to_num(run.theta[0], posinf=0, neginf=0)))
    for k, theta in enumerate(run.theta):
        if k and (size[k] > DIVERGENCE * max(size[0], scale) or (broken[k:].mean(axis=1) > 0.25).all()):
            return k
        if broken[k].any():
            neuron, j = np.argwhere(~np.isfinite(theta))[0]
            found = "NaN" if np.isnan(theta[neuron, j]) else "infinity"
            raise InputError(
                f"{run.name}: frame {k} (t = {run.time[k]:g}) holds {found} in {problem.parameter_names[j]} of neuron "
                f"{neuron}, and not as a blow-up would leave it. Check how the frames were saved."
            )
        if np.abs(value_of(problem, theta)).max() > DIVERGENCE * scale:
            return k
    return len(run.theta)


def blow_up_wording(declared: Dynamics, run: Run, frame: int, replay_diverges: bool) -> str:
    """What is known about a run whose `frame` is the first that blew up."""
    when = f"The run blew up between t = {run.time[frame - 1]:g} and t = {run.time[frame]:g}."
    if unstable := _instability(declared, run, run.theta[frame - 1]):
        return f"{when} {unstable}"
    if replay_diverges:
        return f"{when} So does its replay: try a lower learning rate, and check whether the PDE itself diverges."
    return f"{when} Its full-batch replay does not."


def thrashing(declared: Dynamics, leg: Leg) -> str:
    """Why a leg is not the theory's even if it replays: a bounded activation can keep unstable steps finite."""
    unstable = _instability(declared, leg.run, leg.start) or _instability(declared, leg.run, leg.finish)
    if unstable and mean_length(leg.finish - declared.flow(leg)) > _FAR * leg.motion:
        return f"The run has left the exact flow by t = {leg.end:g}. {unstable}"
    return ""


def _instability(declared: Dynamics, run: Run, theta: Array) -> str:
    reach = run.step * declared.rate(theta) if run.step else 0.0
    return f"Its steps are unstable: divide the learning rate by {reach:.2g} or more." if reach > 2 else ""
