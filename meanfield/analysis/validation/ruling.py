"""From the trials of one kind of run to a finding."""

from meanfield.analysis.validation.diagnosis.naming import Diagnosis, diagnose
from meanfield.analysis.validation.outcome import Cause, Finding
from meanfield.analysis.validation.trials.exact import Trial
from meanfield.analysis.validation.trials.noisy import trials_of
from meanfield.analysis.validation.trials.sensitivity import is_blind
from meanfield.model.processes.sampling import Sampling

_DECLARE = "If the run took gradient steps or sampled batches, declare its step and batch."
_SAMPLINGS = {Sampling.INDEPENDENT: "independent draws", Sampling.TRAJECTORY: "consecutive transitions of a trajectory"}


def rule_on(trials: list[Trial], several: bool) -> Finding:
    """`trials` are of the same segments, the best fit first. `several` says that there is more than one run."""
    trial = trials[0]
    if trial.own_excess <= 1:
        return _within_limits(trials)
    run, by_segment = trial.segments[0].run, trial.segment_excess(trial.residuals)
    worst = trial.segments[int(by_segment.argmax())]
    outside = [segment for segment, excess in zip(trial.segments, by_segment, strict=True) if excess > 1]
    diagnosis, culprit = diagnose(trial), ""
    own = [segment for segment in trial.segments if segment.run is worst.run]
    if several and diagnosis.cause == Cause.UNKNOWN and len(own) < len(trial.segments):  # one run may be at fault alone
        alone = trials_of(trial.replayer, own)[0]
        if alone.own_excess > 1:
            diagnosis, culprit = diagnose(alone), f"{worst.run.name}: "
    named = diagnosis.cause not in (Cause.UNKNOWN, Cause.STEP)
    if diagnosis.cause == Cause.STEP or (trial.own_excess <= trial.borderline and not (named and run.step)):
        hint = f" {diagnosis.wording}" if diagnosis.cause != Cause.UNKNOWN else ""
        remedy = "Save the frames in float64, or closer together." if run.step else _DECLARE
        return Finding("inconclusive", f"The replay misses, but by too little to be sure of a fault.{hint} {remedy}")
    message = " ".join([culprit + diagnosis.wording, *_left_undeclared(trial, diagnosis)])
    parts_at = min(segment.end for segment in outside or [worst])
    return Finding("fail", message, diagnosis.cause, diagnosis.number, parts_at, diagnosis.alternative)


def _within_limits(trials: list[Trial]) -> Finding:
    fitting = [trial for trial in trials if trial.own_excess <= 1]
    if all(map(is_blind, fitting)):
        return Finding(
            "inconclusive",
            "The neurons move too little, against noise and round-off, for a fault to show. "
            "Train for longer, with a larger batch, or save more digits.",
        )
    message, run = (
        "The start fits the initial law, and each frame is where its replay puts it.",
        trials[0].segments[0].run,
    )
    if run.batch and not run.training.sampling:
        kinds = [wording for kind, wording in _SAMPLINGS.items() if any(t.replayer.sampling == kind for t in fitting)]
        message += f" Its batches fit {' as well as '.join(kinds)}."
    return Finding("pass", message)


def _left_undeclared(trial: Trial, diagnosis: Diagnosis) -> list[str]:
    """What the user may have forgotten to say, where no fault is named."""
    if diagnosis.cause != Cause.UNKNOWN:
        return []
    run, network, hints = trial.segments[0].run, trial.replayer.problem.network, []
    if not run.batch:
        hints.append("If the run sampled its transitions, declare its batch." if run.step else _DECLARE)
    if run.training.sampling == Sampling.INDEPENDENT:
        hints.append("If a batch is consecutive transitions, give --sampling trajectory.")
    if network.output_bias and network.alpha != run.width and not run.training.scaled_bias:
        hints.append("If the forward pass scales the output bias too, as net(x) / N does, give --scaled-bias.")
    return hints
