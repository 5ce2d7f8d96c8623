"""`validate`: from snapshots to a verdict."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from meanfield.analysis.validation import demands, health
from meanfield.analysis.validation.outcome import Cause, Finding, Replayed, Validation
from meanfield.analysis.validation.regime import regime
from meanfield.analysis.validation.replay.replayer import Replayer
from meanfield.analysis.validation.replay.segments import MAX_FRAMES, Segment, mean_length, segments_of
from meanfield.analysis.validation.ruling import rule_on
from meanfield.analysis.validation.start import LEVEL, examine_start, visible_spread
from meanfield.analysis.validation.trials.exact import Trial
from meanfield.analysis.validation.trials.noisy import Unstable, trials_of
from meanfield.analysis.validation.trials.sensitivity import detectable
from meanfield.model import checks
from meanfield.model.problem import Problem
from meanfield.readers.snapshots.reader import Source, read_runs
from meanfield.readers.snapshots.run import Run
from meanfield.readers.snapshots.training import Training

_CERTAIN = 1e-5  # a start this unlikely takes the blame even if the training fails too


def validate(problem: Problem, snapshots: Source | Sequence[Source], training: Training | None = None) -> Validation:
    """Judge whether `snapshots` follow the particle equations of `problem`, from a draw of its initial law.

    `snapshots` are files, folders, or dictionaries in the plain form; several are seeds or widths of one experiment.
    `training` converts step counts to the mean-field clock. The problem's own times are not used.
    """
    training = Training() if training is None else training
    checks.instance(problem, "problem", Problem, 'mf.Problem.from_file("problem.toml")')
    checks.instance(training, "training", Training, 'mf.Training(lr=0.1, loss="mean")')
    demands.require_one_hidden_layer(problem)
    with threadpool_limits(1), np.errstate(all="ignore"):  # overflow is a finding here, not an accident
        return _judge(*read_runs(problem, snapshots, training))


def _judge(problem: Problem, runs: list[Run]) -> Validation:
    declared = Replayer.declared(problem, runs[0], max(health.starting_scale(problem, run) for run in runs))
    healthy = [health.healthy_frames(problem, run) for run in runs]
    kinds: dict[tuple[bool, bool, str | None], list[Segment]] = defaultdict(list)
    for run, frames in zip(runs, healthy, strict=True):
        demands.require_replayable(declared, run)
        for segment in segments_of(problem, run, frames):
            kinds[bool(run.step), bool(run.batch), run.training.sampling].append(segment)
    demands.require_affordable(declared, [segment for segments in kinds.values() for segment in segments])
    findings, trials = [], []  # for each kind, a trial for each way in which it may be sampled
    for segments in kinds.values():
        try:
            trials.append(trials_of(declared, segments))
            findings.append(rule_on(trials[-1], several=len(runs) > 1))
        except Unstable:
            findings.append(Finding("inconclusive", "Correct runs with this step and batch blow up. Lower the rate."))
        if findings[-1].cause in (None, Cause.UNKNOWN):
            findings[-1] = health.unstable_steps(declared, segments) or findings[-1]
    best = [ways[0] for ways in trials]
    replayers = dict.fromkeys(runs, declared) | {one.run: trial.replayer for trial in best for one in trial.segments}
    findings.sort(key=lambda finding: ("fail", "inconclusive", "pass").index(finding.verdict))
    failure = findings[0] if findings and findings[0].verdict == "fail" else None
    failure = _with_blow_up(declared, runs, healthy, _with_start(replayers, failure))
    stability = health.step_sizes(declared, runs, healthy)
    return Validation(
        **vars(failure or health.with_stability(findings[0], stability)),
        problem=problem,
        runs=runs,
        healthy=healthy,
        replayers=replayers,
        segments=[segment for trial in best for segment in _replayed(trial, runs)],
        stability=stability,
        detectable=_detectable(problem, runs, trials),
        regime=regime(problem, runs[0], healthy[0]),
        notes=[note for run in runs for note in _notes(declared, run)],
    )


def _with_start(replayers: dict[Run, Replayer], failure: Finding | None) -> Finding | None:
    starts = ((examine_start(replayer, run), run) for run, replayer in replayers.items())
    start, run = min(starts, key=lambda pair: pair[0].p)
    p = start.p * len(replayers)
    # A late first frame already carries any fault of the training.
    if p >= LEVEL or (failure and (p > _CERTAIN or run.time[0] > 0)):
        return failure
    message = f"{run.name}: " * (len(replayers) > 1) + start.wording
    message += ' Is each layer initialised as declared? PyTorch\'s default is initial.law = "pytorch".'
    also = f" The training is at fault too. {failure.message}" if failure else ""
    return Finding("fail", message + also, Cause.INITIAL_LAW, None, float(run.time[0]))


def _with_blow_up(declared: Replayer, runs: list[Run], healthy: list[int], failure: Finding | None) -> Finding | None:
    blown = [(run, k) for run, k in zip(runs, healthy, strict=True) if k < len(run.time)]
    if not blown:
        return failure
    run, k = min(blown, key=lambda pair: pair[0].time[pair[1]])
    found = health.blow_up(declared, run, k)
    message = f"{run.name}: " * (len(runs) > 1) + found.message
    if failure is None:
        return replace(found, message=message)
    named = found if failure.cause == Cause.UNKNOWN else failure
    return replace(named, message=f"{message} Before that: {failure.message}", parts_at=failure.parts_at)


def _replayed(trial: Trial, runs: list[Run]) -> list[Replayed]:
    rows = zip(trial.segments, trial.residuals, trial.segment_excess(trial.residuals), strict=True)
    return [
        Replayed(
            runs.index(one.run), one.begin, one.end, mean_length(residual) / max(one.motion, 1e-300), float(excess)
        )
        for one, residual, excess in rows
    ]


def _detectable(problem: Problem, runs: list[Run], trials: list[list[Trial]]) -> dict[str, float | None]:
    """A fault is seen if any kind of run shows it, and in each way that still fits those runs."""
    sizes: dict[str, list[float | None]] = defaultdict(list)
    sizes["initial-law"] = [visible_spread(problem, run) for run in runs if run.time[0] == 0]
    for ways in trials:
        fitting = [trial for trial in ways if trial.own_excess <= 1] or ways[:1]
        found = [detectable(trial) for trial in fitting if trial.own_excess < np.inf]
        for fault in found[0] if found else ():
            each = [one[fault] for one in found]
            sizes[fault].append(max(filter(None, each)) if all(each) else None)
    return {fault: min(filter(None, found), default=None) for fault, found in sizes.items()}


def _notes(declared: Replayer, run: Run) -> list[str]:
    notes = list(run.notes)
    if len(run.time) > MAX_FRAMES:
        notes.append(f"{run.name}: {MAX_FRAMES} of its {len(run.time):,} frames were replayed, evenly spaced.")
    if run.time[0] > 0:
        notes.append(f"{run.name} begins at t = {run.time[0]:g}, so its start is tested only roughly. Save step 0.")
    if run.step and (period := declared.period(run)):
        notes.append(f"{run.name}: the target is taken to be copied before steps 0, {round(period / run.step):,}, ….")
    return notes
