"""The faults that can be named, each as a family of dynamics, and their wording."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from meanfield.analysis.validation.dynamics import Dynamics
from meanfield.analysis.validation.legs import Leg
from meanfield.arrays import Array
from meanfield.model.rules.residual import AttachedTarget, ResidualGradient

_MOST_FREE_STATES = 64
_TOP_GAMMA = 1 - 1e-9


@dataclass(frozen=True, eq=False)
class Fault:
    """`dynamics` and `wording` take the fitted numbers x, which lie within `bounds` and begin at the best of `starts`.

    A `cause` of "unknown" is a rival that is fitted only to keep a listed cause from taking its blame.
    """

    cause: str
    dynamics: Callable[[Array], Dynamics]
    wording: Callable[[Array], str]
    starts: Sequence[Sequence[float]] = ((),)
    bounds: tuple[float, float] = (-np.inf, np.inf)
    number: Callable[[Array], float | None] = lambda x: None


def with_gamma(declared: Dynamics, gamma: float) -> Dynamics:
    return declared.learning(gamma=float(np.clip(gamma, 0, _TOP_GAMMA)))


def probes(declared: Dynamics) -> list[Dynamics]:
    """One example of each common fault, which gives its direction."""
    process = declared.problem.process
    examples = [
        declared.timed(longer=0.9),
        with_gamma(declared, process.gamma + (0.02 if process.gamma < 0.5 else -0.02)),
        declared.learning(AttachedTarget()),
    ]
    uneven = np.ptp(process.mu) > 1e-6 * process.mu.max()
    return examples + ([declared.learning(given_mu=np.full(process.size, 1 / process.size))] if uneven else [])


def suspects(declared: Dynamics, legs: Sequence[Leg], speeds: Sequence[float]) -> list[Fault]:
    """The faults to fit, cheapest first. `speeds` are guesses at the clock's factor."""
    process, run = declared.problem.process, legs[0].run
    log_mu, clock_starts = np.log(process.mu.clip(1e-9)), [[np.log(speed)] for speed in speeds]
    attached = "The gradient also flows through the target r + γV(s′): is a detach() or stop_gradient missing?"

    def clock(field: str, reach: float) -> Fault:
        return Fault(
            "clock",
            lambda x: declared.timed(**{field: np.exp(x[0])}),
            lambda x: _clock_wording(np.exp(x[0]), declared, legs[0], field == "more"),
            clock_starts,
            (-np.log(reach), np.log(reach)),
            lambda x: np.exp(x[0]),
        )

    def rewarded(x: Array) -> Dynamics:
        return declared.learning(transitions=replace(process.transitions, reward=x[0] * process.transitions.reward))

    faults = [
        Fault("attached-target", lambda x: declared.learning(AttachedTarget()), lambda x: attached),
        Fault("attached-target", lambda x: declared.learning(ResidualGradient()), lambda x: attached),
        Fault(
            "sampling-law",
            lambda x: declared.learning(given_mu=softmax(x[0] * log_mu)),
            lambda x: _tempered_wording(x[0]),
            [[0.0]],
            (-2, 4),
            lambda x: x[0],
        ),
        clock("longer", 1e9),
        Fault(
            "gamma",
            lambda x: with_gamma(declared, x[0]),
            lambda x: f"Your run discounts with γ = {x[0]:.3f}, where the problem has {process.gamma:g}.",
            [[process.gamma], [process.gamma / 2]],
            (0, 1),
            lambda x: x[0],
        ),
        *([clock("more", 100)] if run.step else []),
        Fault("unknown", rewarded, lambda x: f"Rewards that are {x[0]:.3g} times the problem's would fit.", [[1.0]]),
    ]
    if run.step is None:
        shortest = min(leg.end - leg.begin for leg in legs)
        faults.insert(
            0,
            Fault(
                "step",
                lambda x: declared.timed(step=np.exp(x[0])),
                lambda x: f"Gradient steps of about {np.exp(x[0]):.2g} on the mean-field clock would explain it.",
                [[np.log(shortest / count)] for count in (1, 2, 4, 10, 20, 50, 100, 200)],
                (np.log(shortest / 500), np.log(shortest)),
            ),
        )
    return faults


def any_sampling_law(declared: Dynamics) -> Fault | None:
    """A free weight for each state. It fits too much to be trusted on sampled runs."""
    process = declared.problem.process

    def wording(x: Array) -> str:
        law = x / x.sum()
        state = int(np.abs(law - process.mu).argmax())
        return (
            f"States are not weighted by μ: {process.names[state]} has weight {law[state]:.3g}, where μ gives it "
            f"{process.mu[state]:.3g}. Draw states by following the policy, or give your law as a mu column."
        )

    # The drive is linear in the weights, so they are far easier to fit than their logarithms.
    starts = [(process.size * process.mu).tolist(), [1.0] * process.size]
    fault = Fault("sampling-law", lambda x: declared.learning(given_mu=x / x.sum()), wording, starts, (1e-9, np.inf))
    return fault if process.size <= _MOST_FREE_STATES else None


def _tempered_wording(power: float) -> str:
    law = "uniformly" if abs(power) < 0.15 else "unevenly"
    return (
        f"States are weighted {law}, as μ^{round(power, 2) + 0:g} and not as μ: is the loss a plain mean over all "
        "states? Draw states by following the policy, or give your law as a mu column."
    )


def _clock_wording(factor: float, declared: Dynamics, leg: Leg, miscounted: bool) -> str:
    problem, width = declared.problem, leg.run.width
    questions = [
        (2, "is the loss mean(δ²) where you declared ½ mean(δ²)?"),
        (1 / 2, "is the loss ½ mean(δ²) where you declared mean(δ²)?"),
        (width, "is the learning rate multiplied by N once more than you declared?"),
        (1 / width, "is a factor N missing from the learning rate?"),
        (leg.run.batch or problem.process.size, "is the loss a sum where you declared a mean?"),
        (1 / (leg.run.batch or problem.process.size), "is the loss averaged once more than you declared?"),
        *((problem.network.alpha**p, "is the α² in t = 2κηkα²/N accounted for?") for p in (-2, -1, 1, 2)),
    ]
    likely = (question for value, question in questions if value != 1 and abs(np.log(factor / value)) < 0.15)
    question = next(likely, "is the learning rate the one that you declared, with no momentum?")
    if miscounted and not leg.run.batch:
        question = "each step has the declared length, so are the steps between frames counted rightly?"
    if leg.run.batch and factor > 1:
        question += f" In this noise, momentum {1 - 1 / factor:.2g} may look the same."
    size = max(factor, 1 / factor)
    digits = 3 if size < 1.1 else 2 if size < 1.9 else 1
    return f"Your time runs {size:.{digits}f}× too {'fast' if factor > 1 else 'slow'}: {question}"
