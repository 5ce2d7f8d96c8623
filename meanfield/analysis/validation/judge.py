"""`validate`: from snapshots to a verdict."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from meanfield.analysis.validation.diagnosis import diagnose
from meanfield.analysis.validation.dynamics import Dynamics
from meanfield.analysis.validation.health import blow_up_wording, healthy_frames, thrashing
from meanfield.analysis.validation.legs import MAX_FRAMES, Leg, legs_of, mean_length
from meanfield.analysis.validation.noise import Unstable, try_legs
from meanfield.analysis.validation.outcome import Finding, Replayed, Validation
from meanfield.analysis.validation.power import detectable, is_blind
from meanfield.analysis.validation.start import LEVEL, examine_start, visible_spread
from meanfield.analysis.validation.trial import Trial
from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.readers.snapshots.reader import Source, read_runs
from meanfield.readers.snapshots.run import Run
from meanfield.readers.snapshots.training import Training

MAX_STEPS = 1e6  # in one replay of all runs, once short steps are merged
MAX_PAIRS = 1e11  # those steps, times neurons, times states
_CERTAIN = 1e-5  # a start this unlikely takes the blame even if the dynamics fail too
_DECLARE = "If the run took gradient steps or sampled batches, declare its step and batch."


def validate(problem: Problem, snapshots: Source | Sequence[Source], training: Training | None = None) -> Validation:
    """Judge whether `snapshots` follow the particle equations of `problem`, from a draw of its initial law.

    `snapshots` are files, folders, or dictionaries in the plain form; several are seeds or widths of one experiment.
    `training` converts step counts to the mean-field clock. The problem's own times are not used.
    """
    runs = read_runs(problem, snapshots, training or Training())
    with threadpool_limits(1), np.errstate(all="ignore"):  # overflow is a finding here, not an accident
        return _judge(Dynamics(problem), runs)


def _judge(declared: Dynamics, runs: list[Run]) -> Validation:
    problem = declared.problem
    healthy = [healthy_frames(problem, run) for run in runs]
    kinds: dict[tuple[bool, bool], list[Leg]] = defaultdict(list)
    for run, frames in zip(runs, healthy, strict=True):
        for leg in legs_of(run, frames):
            kinds[bool(run.step), bool(run.batch)].append(leg)
    _require_affordable(declared, [leg for legs in kinds.values() for leg in legs])
    findings, trials = [], []
    for legs in kinds.values():
        try:
            trials.append(try_legs(declared, legs))
            findings.append(_rule_on(trials[-1], several=len(runs) > 1))
        except Unstable:
            findings.append(Finding("inconclusive", "Honest runs with this step and batch blow up. Lower the rate."))
        if findings[-1].cause in (None, "unknown"):
            findings[-1] = _thrashing(declared, legs) or findings[-1]
    findings.sort(key=lambda finding: ("fail", "inconclusive", "pass").index(finding.verdict))
    failure = findings[0] if findings and findings[0].verdict == "fail" else None
    failure = _with_blow_up(declared, runs, healthy, _with_start(declared, runs, failure))
    return Validation(
        **vars(failure or findings[0]),
        problem=problem,
        runs=runs,
        healthy=healthy,
        legs=[leg for trial in trials for leg in _replayed(trial, runs)],
        detectable=_detectable(problem, runs, trials),
        notes=[note for run in runs for note in _notes(run)],
    )


def _rule_on(trial: Trial, several: bool) -> Finding:
    excess, stepped = trial.excess(trial.residuals), bool(trial.legs[0].run.step)
    if excess <= 1:
        if is_blind(trial):
            return Finding(
                "inconclusive",
                "The neurons move too little, against noise and round-off, for a fault to show. "
                "Train for longer, with a larger batch, or save more digits.",
            )
        return Finding("pass", "The start fits the initial law, and each frame is where its replay puts it.")
    by_leg = trial.leg_excess(trial.residuals)
    outside = [leg for leg, one in zip(trial.legs, by_leg, strict=True) if one > 1]
    first = min(outside or [trial.legs[int(by_leg.argmax())]], key=lambda leg: leg.end)
    diagnosis, culprit = diagnose(trial), ""
    if several and diagnosis.cause == "unknown" and any(leg.run is not first.run for leg in trial.legs):
        # One run may be at fault alone.
        worst = trial.legs[int(by_leg.argmax())].run
        alone = try_legs(trial.dynamics, [leg for leg in trial.legs if leg.run is worst])
        if alone.excess(alone.residuals) > 1:
            diagnosis, culprit = diagnose(alone), f"{worst.name}: "
    named = diagnosis.cause not in ("unknown", "step")
    if diagnosis.cause == "step" or (excess <= trial.borderline and not (named and stepped)):
        hint = f" {diagnosis.wording}" if diagnosis.cause != "unknown" else ""
        remedy = "Save the frames in float64, or closer together." if stepped else _DECLARE
        return Finding("inconclusive", f"The replay misses, but by too little to be sure of a fault.{hint} {remedy}")
    message = culprit + diagnosis.wording
    if not named and not trial.legs[0].run.batch:
        message += f" {'If the run sampled its transitions, declare its batch.' if stepped else _DECLARE}"
    return Finding("fail", message, diagnosis.cause, diagnosis.number, float(first.end))


def _thrashing(declared: Dynamics, legs: list[Leg]) -> Finding | None:
    for leg in sorted(legs, key=lambda leg: leg.end):
        if message := thrashing(declared, leg):
            return Finding("fail", message, "unknown", None, float(leg.end))
    return None


def _with_start(declared: Dynamics, runs: list[Run], failure: Finding | None) -> Finding | None:
    start, run = min(((examine_start(declared, run), run) for run in runs), key=lambda pair: pair[0].p)
    p = start.p * len(runs)
    # A late first frame already carries any fault of the dynamics.
    if p >= LEVEL or (failure and (p > _CERTAIN or run.time[0] > 0)):
        return failure
    message = f"{run.name}: " * (len(runs) > 1) + f"{start.wording} Is a layer left with its default initialisation?"
    also = f" The training is at fault too. {failure.message}" if failure else ""
    return Finding("fail", message + also, "initial-law", None, float(run.time[0]))


def _with_blow_up(declared: Dynamics, runs: list[Run], healthy: list[int], failure: Finding | None) -> Finding | None:
    blown = [(run, k) for run, k in zip(runs, healthy, strict=True) if k < len(run.time)]
    if not blown:
        return failure
    run, k = min(blown, key=lambda pair: pair[0].time[pair[1]])
    leg = Leg(run, run.time[k - 1], run.time[k], run.theta[k - 1], run.theta[k - 1])
    diverges = not np.isfinite(replace(declared, suspect=True).sketch(leg, declared.pace(leg))).all()
    message = f"{run.name}: " * (len(runs) > 1) + blow_up_wording(declared, run, k, diverges)
    if failure:
        return replace(failure, message=f"{message} Before that: {failure.message}")
    return Finding("fail", message, "unknown", None, float(run.time[k]))


def _require_affordable(declared: Dynamics, legs: list[Leg]) -> None:
    steps = np.array([declared.cost(leg) for leg in legs])
    pairs = steps @ [leg.run.width for leg in legs] * declared.problem.process.size
    if steps.sum() > MAX_STEPS or pairs > MAX_PAIRS:
        raise InputError(
            f"One replay takes {steps.sum():.2g} steps and {pairs:.2g} neuron-state pairs; the limits are "
            f"{MAX_STEPS:.0e} and {MAX_PAIRS:.0e}. Give fewer runs, or only their early frames."
        )


def _replayed(trial: Trial, runs: list[Run]) -> list[Replayed]:
    rows = zip(trial.legs, trial.residuals, trial.leg_excess(trial.residuals), strict=True)
    return [
        Replayed(
            runs.index(leg.run), float(leg.begin), float(leg.end), mean_length(r) / max(leg.motion, 1e-300), float(e)
        )
        for leg, r, e in rows
    ]


def _detectable(problem: Problem, runs: list[Run], trials: list[Trial]) -> dict[str, float | None]:
    sizes: dict[str, list[float | None]] = defaultdict(list)
    sizes["initial-law"] = [visible_spread(problem, run) for run in runs if run.time[0] == 0]
    for trial in trials:
        if trial.excess(trial.residuals) < np.inf:
            for fault, size in detectable(trial).items():
                sizes[fault].append(size)
    return {fault: min(filter(None, found), default=None) for fault, found in sizes.items()}


def _notes(run: Run) -> list[str]:
    notes = list(run.notes)
    if len(run.time) > MAX_FRAMES:
        notes.append(f"{run.name}: {MAX_FRAMES} of its {len(run.time):,} frames were replayed, evenly spaced.")
    if run.time[0] > 0:
        notes.append(f"{run.name} begins at t = {run.time[0]:g}, so its start is tested only roughly. Save step 0.")
    return notes
