"""The faults that can be named, each as a family of trainings with a few numbers to fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from meanfield.analysis.validation.diagnosis import wording
from meanfield.analysis.validation.outcome import Cause
from meanfield.analysis.validation.replay import variants
from meanfield.analysis.validation.replay.optimisers import SGD, Adam
from meanfield.analysis.validation.replay.replayer import Replayer
from meanfield.analysis.validation.replay.segments import mean_length
from meanfield.analysis.validation.trials.exact import Trial
from meanfield.arrays import Array

_MOST_FREE_STATES = 64
_USUAL_MOMENTA = (0.5, 0.9)
_FASTEST_MOMENTUM = 1e3  # 1/(1 − m)
_MOST_RENEWALS = 2000  # a period that is a smaller share of the run has no effect to speak of
_ADAM_FLOOR = 1e-8  # PyTorch's ε
_MOST_ADAM_STEPS = 1e5  # each of some forty replays takes them all


@dataclass(frozen=True, eq=False)
class Fault:
    """`replayer` and `wording` take the fitted numbers x, which lie within `bounds` and begin at the best of `starts`.

    A `whole` fault has one whole number. An unknown `cause` is fitted only to keep a listed one from taking its blame.
    """

    cause: Cause
    replayer: Callable[[Array], Replayer]
    wording: Callable[[Array], str]
    starts: Sequence[Sequence[float]] = ((),)
    bounds: tuple[float, float] = (-np.inf, np.inf)
    number: Callable[[Array], float | None] = lambda x: None
    whole: bool = False


def suspects(trial: Trial, speeds: Sequence[float]) -> list[Fault]:
    """The faults to fit, cheapest first. `speeds` are guesses at the clock's factor."""
    declared, stepped = trial.replayer, trial.segments[0].run.step is not None
    faults = [] if stepped else [_step(trial)]
    faults += [_attached(replayer) for replayer in variants.attached(declared)]
    faults += [_tempered_law(declared)] if variants.is_uneven(declared) else []
    faults.append(_clock(trial, speeds, miscounted=False))
    faults += [_gamma(declared)] if variants.discounts(declared) else []
    faults += [*_momenta(trial, speeds), _clock(trial, speeds, miscounted=True)] if stepped else []
    faults += [_rewards(declared)] if variants.heeds_the_process(declared) else []
    faults += [*_decays(trial), *_layer_rates(declared)]
    return faults + (
        _targets(trial) if variants.bootstraps(declared) or declared.problem.dynamics.target_period else []
    )


def adam(trial: Trial) -> Fault | None:
    """Its numbers are the logarithms of the rate and of ε, each over a guess."""
    declared, first = trial.replayer, trial.segments[0]
    steps = [(one.end - one.begin) / one.run.step if one.run.step else np.inf for one in trial.segments]
    if sum(steps) > _MOST_ADAM_STEPS or not first.motion:
        return None
    alpha, has_bias = declared.problem.network.alpha, declared.problem.network.output_bias
    units = np.array([1.0] * declared.problem.dimension + [1 / alpha] * has_bias)
    least = np.abs(first.finish - first.start).mean() / steps[0]  # no step is much longer than the rate
    floor = _ADAM_FLOOR * first.run.width / alpha**2  # the drift is N/α² times the gradient of ½ mean(δ²)
    return Fault(
        Cause.ADAM,
        lambda x: declared.altered(optimiser=Adam(least * np.exp(x[0]) * units, floor * np.exp(x[1]))),
        lambda x: wording.adam(least * np.exp(x[0])),
        [[guess, 0.0] for guess in (0.0, 0.3, 0.6, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0)],
        (-6, 6),
        lambda x: least * np.exp(x[0]),
    )


def any_sampling_law(declared: Replayer) -> Fault | None:
    """A free weight for each state. It fits too much to be trusted on sampled runs."""
    process = declared.process
    if process.size > _MOST_FREE_STATES or not variants.weighs_by_mu(declared):
        return None
    # The drive is linear in the weights, so they are far easier to fit than their logarithms.
    return Fault(
        Cause.SAMPLING_LAW,
        lambda x: variants.with_mu(declared, x / x.sum()),
        lambda x: wording.free_law(x / x.sum(), process),
        [(process.size * process.mu).tolist(), [1.0] * process.size],
        (1e-9, np.inf),
    )


def _step(trial: Trial) -> Fault:
    shortest = min(segment.end - segment.begin for segment in trial.segments)
    return Fault(
        Cause.STEP,
        lambda x: trial.replayer.altered(step=np.exp(x[0])),
        lambda x: f"Gradient steps of about {np.exp(x[0]):.2g} on the mean-field clock would explain it.",
        [[np.log(shortest / count)] for count in (1, 2, 4, 10, 20, 50, 100, 200)],
        (np.log(shortest / 500), np.log(shortest)),
    )


def _attached(replayer: Replayer) -> Fault:
    return Fault(Cause.ATTACHED_TARGET, lambda x: replayer, lambda x: wording.ATTACHED)


def _tempered_law(declared: Replayer) -> Fault:
    log_mu = np.log(declared.process.mu.clip(1e-9))
    return Fault(
        Cause.SAMPLING_LAW,
        lambda x: variants.with_mu(declared, softmax(x[0] * log_mu)),
        lambda x: wording.tempered_law(x[0]),
        [[0.0]],
        (-2, 4),
        lambda x: x[0],
    )


def _clock(trial: Trial, speeds: Sequence[float], miscounted: bool) -> Fault:
    declared, (field, reach) = trial.replayer, ("more", 100) if miscounted else ("longer", 1e9)
    return Fault(
        Cause.CLOCK,
        lambda x: declared.altered(**{field: np.exp(x[0])}),
        lambda x: wording.clock(np.exp(x[0]), declared.problem, trial.segments[0].run, miscounted),
        [[np.log(speed)] for speed in speeds],
        (-np.log(reach), np.log(reach)),
        lambda x: np.exp(x[0]),
    )


def _gamma(declared: Replayer) -> Fault:
    gamma = declared.process.gamma
    return Fault(
        Cause.GAMMA,
        lambda x: variants.with_gamma(declared, x[0]),
        lambda x: f"Your run discounts with γ = {x[0]:.3f}, where the problem has {gamma:g}.",
        [[gamma], [gamma / 2]],
        (0, 1),
        lambda x: x[0],
    )


def _rewards(declared: Replayer) -> Fault:
    return Fault(
        Cause.UNKNOWN,
        lambda x: declared.with_process(declared.process.with_rewards_scaled(x[0])),
        lambda x: f"Rewards that are {x[0]:.3g} times the problem's would fit.",
        [[1.0]],
    )


def _momenta(trial: Trial, speeds: Sequence[float]) -> list[Fault]:
    """The number is the logarithm of 1/(1 − m), the factor on the clock."""
    own = trial.segments[0].run.training.momentum
    starts = [[np.log(speed / (1 - own))] for speed in speeds] + [[-np.log1p(-m)] for m in _USUAL_MOMENTA]

    def fault(nesterov: bool) -> Fault:
        return Fault(
            Cause.MOMENTUM,
            lambda x: trial.replayer.altered(optimiser=SGD(-np.expm1(-x[0]), nesterov)),
            lambda x: wording.momentum(abs(np.expm1(-x[0])), nesterov and not trial.segments[0].run.batch, own),
            starts,
            (0, np.log(_FASTEST_MOMENTUM)),
            lambda x: abs(np.expm1(-x[0])),
        )

    return [fault(False), fault(True)]


def _decays(trial: Trial) -> list[Fault]:
    """The number is ω, in units of the decay that would by itself make the whole miss."""
    declared, problem, run = trial.replayer, trial.replayer.problem, trial.segments[0].run
    own, shrunk = problem.dynamics.decay, sum(mean_length(s.start) * (s.end - s.begin) for s in trial.segments)
    missed = sum(min(mean_length(r), s.motion) for r, s in zip(trial.residuals, trial.segments, strict=True))
    unit = own + missed / max(shrunk, 1e-100)

    def fault(on_the_bias: float | None) -> Fault:
        def replayer(x: Array) -> Replayer:
            bias = {} if on_the_bias is None else {"output_bias_decay": on_the_bias * unit * x[0]}
            return declared.with_dynamics(decay=unit * x[0], **bias)

        return Fault(
            Cause.WEIGHT_DECAY,
            replayer,
            lambda x: wording.decay(unit * x[0], own, None if on_the_bias is None else on_the_bias * unit * x[0]),
            [[1.0], [own / max(unit, 1e-100)]],
            (0, np.inf),
            lambda x: unit * x[0],
        )

    # One weight_decay for all of an optimiser's groups gives the output bias this many times ω.
    return [fault(None), *[fault(problem.network.alpha**2 / run.width)] * problem.network.output_bias]


def _layer_rates(declared: Replayer) -> list[Fault]:
    def fault(key: str) -> Fault:
        own = getattr(declared.problem.dynamics, key) or 1.0
        return Fault(
            Cause.UNKNOWN,
            lambda x: declared.with_dynamics(**{key: own * np.exp(x[0])}),
            lambda x: f"A layer has a rate of its own: learning.{key} = {own * np.exp(x[0]):.3g} would fit.",
            [[0.0]],
            (-20, 20),
        )

    return [fault(key) for key in ("output_rate", *["output_bias_rate"] * declared.problem.network.output_bias)]


def _targets(trial: Trial) -> list[Fault]:
    """The number is the period in steps. A script that copies after the step at each multiple renews one step late."""
    declared, run, end = trial.replayer, trial.segments[0].run, max(segment.end for segment in trial.segments)
    unit, own = run.step or 10 * end / _MOST_RENEWALS, declared.problem.dynamics.target_period
    most = max(2, round(end / unit))
    fewest = max(1 if own else 2, most // _MOST_RENEWALS)

    def fault(late: int) -> Fault:
        return Fault(
            Cause.TARGET_NETWORK,
            lambda x: replace(declared.with_dynamics(target_period=unit * x[0]), late=late),
            lambda x: wording.target(unit * x[0], run.step, own, late),
            [[np.clip(round(own / unit), fewest, most)]] if own else [[fewest]],
            (fewest, most),
            lambda x: unit * x[0],
            whole=True,
        )

    return [fault(0), *[fault(1)] * bool(run.step and not run.batch)]
