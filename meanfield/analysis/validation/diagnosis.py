"""Name the fault that explains a failure. A name is given only if that fault fits and no other does."""

from dataclasses import dataclass

import numpy as np

from meanfield.analysis.validation.faults import any_sampling_law, suspects
from meanfield.analysis.validation.fit import Fit, fit, misfit
from meanfield.analysis.validation.legs import mean_length
from meanfield.analysis.validation.noise import NoisyTrial, Unstable
from meanfield.analysis.validation.trial import Trial

_DECISIVE = 0.05  # an excess so small that no other fault need be tried
_GAIN, _FREE_GAIN = 5.0, 20.0  # how much of the excess a fault must remove; more if it has a number for each state
_RIVAL_FACTOR = 4.0  # in the misfit of full-batch runs
_RIVAL_MARGIN = 6.0  # in the misfit of sampled runs, where it is a likelihood ratio of 20


@dataclass(frozen=True)
class Diagnosis:
    cause: str
    wording: str
    number: float | None = None


_UNKNOWN = Diagnosis(
    "unknown",
    "No listed fault explains it. Look for momentum, Adam, weight decay, clipping or a target network; "
    "another activation, reward or handling of terminal states; or two faults at once.",
)


def diagnose(trial: Trial) -> Diagnosis:
    if frozen := _frozen(trial):
        return frozen
    faults = suspects(trial.dynamics, trial.legs, _speeds(trial))
    if trial.legs[0].run.batch:
        return _among_noisy([fit(fault, trial) for fault in faults], trial)
    before, fits = trial.excess(trial.residuals), []
    for fault in faults:
        fits.append(fit(fault, trial))
        if trial.excess(fits[-1].residuals) < _DECISIVE:
            break
    best = min(fits, key=lambda one: one.misfit)
    after = trial.excess(best.residuals)
    # The error of an undeclared step stays after the right fault is fitted, and may be borderline in size.
    stepless = trial.legs[0].run.step is None and after <= trial.borderline
    if after <= min(1, before / _GAIN) or (stepless and (after <= before / (2 * _GAIN) or best.fault.cause == "step")):
        return _named(best, [one for one in fits if one.misfit < _RIVAL_FACTOR * best.misfit])
    if before > trial.borderline and (free := any_sampling_law(trial.dynamics)):
        best = fit(free, trial)
        if trial.excess(best.residuals) <= min(1, before / _FREE_GAIN):
            return _named(best, [])
    return _UNKNOWN


def _among_noisy(fits: list[Fit], trial: Trial) -> Diagnosis:
    for candidate in sorted(fits, key=lambda one: one.misfit)[:2]:
        try:  # a fault changes the noise too, so it is judged by simulations of its own
            own = NoisyTrial(candidate.dynamics, trial.legs, rounds=1)
        except Unstable:
            continue
        if own.excess(own.residuals) <= 1:
            reach = misfit(own, candidate.residuals) + _RIVAL_MARGIN
            return _named(candidate, [one for one in fits if misfit(own, one.residuals) < reach])
    return _UNKNOWN


def _named(best: Fit, close: list[Fit]) -> Diagnosis:
    rivals = {one.fault.cause: one.wording for one in close if one.fault.cause != best.fault.cause}
    if not rivals:
        number = best.fault.number(best.x)
        return Diagnosis(best.fault.cause, best.wording, None if number is None else float(number))
    either = " Or: ".join([best.wording, *rivals.values()])
    cause = "step" if "step" in (best.fault.cause, *rivals) else "unknown"
    return Diagnosis(cause, f"These frames cannot tell several explanations apart. Either: {either}")


def _frozen(trial: Trial) -> Diagnosis | None:
    """Parameters that keep every bit, although their replay moves them by more than round-off."""
    still = np.all([(leg.finish == leg.start).all(axis=0) for leg in trial.legs], axis=0)
    missed = [np.abs(residual).mean(axis=0) for residual in trial.residuals] / trial.allowed[:, None]
    frozen = still & ~(missed.max(axis=0) <= 1)
    if not frozen.any():
        return None
    if still.all():
        return Diagnosis("frozen-layer", "No weight changes: is optimizer.step() called, and is each frame a copy?")
    names = ", ".join(np.array(trial.dynamics.problem.parameter_names)[frozen][:8])
    layer = "output" if frozen[0] else "hidden"
    return Diagnosis(
        "frozen-layer",
        f"In the {layer} layer, {names} moved by exactly 0: does the optimiser get every parameter, "
        "with requires_grad set?",
    )


def _speeds(trial: Trial) -> list[float]:
    """Guesses at the clock's factor: from how far the first leg went, and from where relaxation would set in."""
    leg = trial.legs[0]
    replayed = mean_length(leg.finish - trial.residuals[0] - leg.start)
    if 0 < replayed < np.inf and leg.motion > 0:
        # Motion grows with the factor, so matching it has none of the false minima that matching positions has.
        factor, gap, power = 1.0, np.log(leg.motion / replayed), 1.0
        for _ in range(4):
            move = np.clip(gap / power, -abs(gap) - 1, abs(gap) + 1)
            moved = mean_length(trial.dynamics.timed(longer=factor * np.exp(move)).follow(leg) - leg.start)
            if not (0 < moved < np.inf and move):
                break
            left = np.log(leg.motion / moved)
            factor, gap, power = factor * np.exp(move), left, np.clip((gap - left) / move, 0.1, 10)
        return [1.0, factor]
    stable = 1 / max(trial.dynamics.rate(leg.start) * (leg.run.step or leg.end - leg.begin), 1e-9)
    return [stable, stable / 30]
