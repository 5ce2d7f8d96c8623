"""Name the fault that explains a failure. A name is given only if that fault fits and no other does."""

from dataclasses import dataclass

import numpy as np

from meanfield.analysis.validation.diagnosis import wording
from meanfield.analysis.validation.diagnosis.faults import adam, any_sampling_law, suspects
from meanfield.analysis.validation.diagnosis.fit import Fit, fit, misfit, polished
from meanfield.analysis.validation.outcome import Cause
from meanfield.analysis.validation.replay.segments import column_names, mean_length
from meanfield.analysis.validation.trials.exact import Trial
from meanfield.analysis.validation.trials.noisy import NoisyTrial, Unstable, trials_of

_DECISIVE = 0.05  # an excess so small that no other fault need be tried
_GAIN, _FREE_GAIN = 5.0, 20.0  # how much of the excess a fault must remove; more if it has a number for each state
_RIVAL_FACTOR = 4.0  # in the misfit of full-batch runs
_RIVAL_MARGIN = 6.0  # in the misfit of sampled runs, where it is a likelihood ratio of 20
# Adam magnifies round-off wherever a gradient nears 0, so its replay is seldom exact. It must beat all others by far.
_ADAM_FACTOR = 16.0
_ALIKE = {Cause.CLOCK, Cause.MOMENTUM}
_CANDIDATES = 2  # that get simulations of their own
_OTHER_NOISE = 0.1  # the relative error in the size of the noise from which it is mentioned


@dataclass(frozen=True)
class Diagnosis:
    cause: Cause
    wording: str
    number: float | None = None
    alternative: Cause | None = None


_UNKNOWN = Diagnosis(Cause.UNKNOWN, wording.UNLISTED)


def diagnose(trial: Trial) -> Diagnosis:
    return _frozen(trial) or (_with_noise(trial) if isinstance(trial, NoisyTrial) else _without_noise(trial))


def _without_noise(trial: Trial) -> Diagnosis:
    before, fits = trial.own_excess, []
    faults = suspects(trial, _speeds(trial))
    while faults:
        fits.append(fit(faults.pop(0), trial))
        if trial.excess(fits[-1].residuals) < _DECISIVE:  # at short steps, momentum still rivals a clock
            faults = [one for one in faults if (fits[-1].fault.cause, one.cause) == (Cause.CLOCK, Cause.MOMENTUM)]
    if trial.replayer.problem.features.has_kinks and min(trial.excess(one.residuals) for one in fits) > 1:
        fits = [polished(one, trial) for one in fits]
    best = min(fits, key=lambda one: one.misfit)
    after, stepless = trial.excess(best.residuals), trial.segments[0].run.step is None
    # The error of an undeclared step stays after the right fault is fitted, and may be borderline in size.
    explained = after <= before / (2 * _GAIN) or best.fault.cause == Cause.STEP
    if after <= min(1, before / _GAIN) or (stepless and after <= trial.borderline and explained):
        return _named(best, [one for one in fits if one.misfit < _RIVAL_FACTOR * best.misfit], stepless)
    if before <= trial.borderline:
        return _UNKNOWN
    if (fault := adam(trial)) and _ADAM_FACTOR * (found := fit(fault, trial)).misfit < best.misfit:
        return _named(found, [])
    if fault := any_sampling_law(trial.replayer):
        found = fit(fault, trial)
        if trial.excess(found.residuals) <= min(1, before / _FREE_GAIN):
            return _named(found, [])
    return _UNKNOWN


def _with_noise(trial: NoisyTrial) -> Diagnosis:
    fits = sorted((fit(fault, trial) for fault in suspects(trial, _speeds(trial))), key=lambda one: one.misfit)
    best_by_cause = {one.fault.cause: one for one in reversed(fits)}
    for candidate in [one for one in fits if one in best_by_cause.values()][:_CANDIDATES]:
        if named := _confirmed(candidate, fits, trial):
            return named
    if (fault := adam(trial)) and (found := fit(fault, trial)).misfit < fits[0].misfit:
        return _confirmed(found, [], trial) or _UNKNOWN
    noise = trial.replayer.problem.dynamics.noise
    if noise and abs(trial.loudness - 1) > _OTHER_NOISE:
        hint = f"The neurons stray from their replay {trial.loudness:.2g} times as far as learning.noise explains."
        return Diagnosis(Cause.UNKNOWN, f"{hint} Each step h should add √(2kτh) ξ to a weight. {wording.UNLISTED}")
    return _UNKNOWN


def _confirmed(candidate: Fit, fits: list[Fit], trial: Trial) -> Diagnosis | None:
    """`fits` are in order of merit."""
    if (own := _own_trial(candidate, trial)) is None:
        return None
    reach = misfit(own, candidate.residuals) + _RIVAL_MARGIN
    close = [one for one in fits if misfit(own, one.residuals) < reach]
    # Momentum smooths the noise, so neither of these two can be ruled out in the other's covariance.
    if candidate.fault.cause in _ALIKE and (others := _ALIKE - {one.fault.cause for one in (candidate, *close)}):
        twin = next((one for one in fits if one.fault.cause in others), None)
        close += [twin] if twin and _own_trial(twin, trial) else []
    return _named(candidate, close, trial.segments[0].run.step is None)


def _own_trial(candidate: Fit, trial: Trial) -> Trial | None:
    """A fault changes the noise too, so it must pass against simulations of its own."""
    try:
        own = trials_of(candidate.replayer, trial.segments, rounds=1)[0]
    except Unstable:
        return None
    return own if own.own_excess <= 1 else None


def _named(best: Fit, close: list[Fit], stepless: bool = False) -> Diagnosis:
    by_cause: dict[Cause, Fit] = {}
    for one in (best, *sorted(close, key=lambda one: one.misfit)):
        by_cause.setdefault(one.fault.cause, one)
    if by_cause.keys() == _ALIKE:
        clock, momentum = by_cause[Cause.CLOCK], by_cause[Cause.MOMENTUM]
        both = f"{clock.wording} Or else it is momentum, which looks the same in these frames. {momentum.wording}"
        return Diagnosis(Cause.CLOCK, both, clock.number, Cause.MOMENTUM)
    if len(by_cause) > 1:
        either = " Or: ".join(one.wording for one in by_cause.values())
        cause = Cause.STEP if Cause.STEP in by_cause else Cause.UNKNOWN
        return Diagnosis(cause, f"These frames cannot tell several explanations apart. Either: {either}")
    if stepless and best.fault.cause == Cause.CLOCK and (factor := best.number or 0) > 1:
        both = f"{best.wording} Or else it is momentum {1 - 1 / factor:.2g}, which looks the same without the step."
        return Diagnosis(Cause.CLOCK, both, factor, Cause.MOMENTUM)
    return Diagnosis(best.fault.cause, best.wording, best.number)


def _frozen(trial: Trial) -> Diagnosis | None:
    """Parameters that keep every bit, although their replay moves them by more than round-off."""
    still = np.all([(segment.finish == segment.start).all(axis=0) for segment in trial.segments], axis=0)
    missed = [np.abs(residual).mean(axis=0) for residual in trial.residuals] / trial.allowed[:, None]
    frozen = still & ~(missed.max(axis=0) <= 1)
    if not frozen.any():
        return None
    if still.all():
        return Diagnosis(Cause.FROZEN_LAYER, "No weight changes: is optimizer.step() called, and is each frame a copy?")
    problem = trial.replayer.problem
    names = ", ".join(np.array(column_names(problem))[frozen][:8])
    layer = "hidden" if 0 < frozen.argmax() < problem.dimension else "output"
    return Diagnosis(
        Cause.FROZEN_LAYER,
        f"In the {layer} layer, {names} moved by exactly 0: does the optimiser get every parameter, "
        "with requires_grad set?",
    )


def _speeds(trial: Trial) -> list[float]:
    """Guesses at the clock's factor: from how far the first segment went, and from where relaxation would set in."""
    first, declared = trial.segments[0], trial.replayer
    replayed = mean_length(first.finish - trial.residuals[0] - first.start)
    if 0 < replayed < np.inf and first.motion > 0:
        # Motion grows with the factor, so matching it has none of the false minima that matching positions has.
        factor, gap, power = 1.0, np.log(first.motion / replayed), 1.0
        for _ in range(4):
            move = np.clip(gap / power, -abs(gap) - 1, abs(gap) + 1)
            moved = mean_length(declared.altered(longer=factor * np.exp(move)).follow([first])[0] - first.start)
            if not (0 < moved < np.inf and move):
                break
            left = np.log(first.motion / moved)
            factor, gap, power = factor * np.exp(move), left, np.clip((gap - left) / move, 0.1, 10)
        return [1.0, factor]
    stable = 1 / max(declared.rate(first.start) * (first.run.step or first.end - first.begin), 1e-9)
    return [stable, stable / 30]
