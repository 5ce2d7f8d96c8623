"""What can be validated. Anything else is refused before the replays begin."""

import numpy as np

from meanfield.analysis.validation.replay.replayer import Replayer
from meanfield.analysis.validation.replay.segments import Segment
from meanfield.analysis.validation.replay.steps import Schedule
from meanfield.analysis.validation.trials.noisy import can_follow_a_path
from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.model.processes.sampling import Sampler, Sampling
from meanfield.readers.snapshots.run import Run

MAX_STEPS = 1e6  # in one replay of all runs, once short steps are merged
MAX_PAIRS = 1e11  # those steps, times neurons, times outputs


def require_one_hidden_layer(problem: Problem) -> None:
    if (layers := problem.network.layers) > 1:
        raise InputError(
            f"network.layers is {layers}, and validate replays networks with one hidden layer. Compare your run's V "
            "with the limit from `meanfield run --method ensemble`, or with one network from `--method particles`."
        )


def require_replayable(declared: Replayer, run: Run) -> None:
    begin, period = float(run.time[0]), declared.period(run)
    if begin and run.training.momentum and not run.saved.update:
        raise InputError(_late_start(run, "momentum", "give mf.Recorder your optimizer"))
    if (
        period
        and not run.saved.target
        and not Schedule(0, begin, run.step or 1e-4 * period, period=period).renews_at(begin)
    ):
        raise InputError(_late_start(run, "target network", "give the recorder's add your target"))
    if run.training.sampling == Sampling.TRAJECTORY and not can_follow_a_path(declared):
        raise InputError(
            f"{run.name} is sampled along a trajectory, but a path does not visit the states as the problem's mu "
            "weighs them. Remove mu, or give --sampling independent."
        )
    if run.batch:
        try:
            declared.problem.drive.sampled(
                np.zeros(declared.problem.equation.size), Sampler(1), np.random.default_rng(0)
            )
        except InputError:
            raise InputError(
                f"{run.name} is trained on batches, and the problem's rule cannot draw one. Give the rule a sampler, "
                "or validate a full-batch run."
            ) from None


def require_affordable(declared: Replayer, segments: list[Segment]) -> None:
    steps = np.array([declared.cost(segment) for segment in segments])
    pairs = steps @ [segment.run.width for segment in segments] * declared.problem.equation.size
    if steps.sum() > MAX_STEPS or pairs > MAX_PAIRS:
        raise InputError(
            f"One replay takes {steps.sum():.2g} steps and {pairs:.2g} neuron-state pairs; the limits are "
            f"{MAX_STEPS:.0e} and {MAX_PAIRS:.0e}. Give fewer runs, or only their early frames."
        )


def _late_start(run: Run, state: str, remedy: str) -> str:
    return (
        f"{run.name} begins at t = {run.time[0]:g}, where the frames do not show its {state}. "
        f"Save step 0 too, or {remedy}."
    )
