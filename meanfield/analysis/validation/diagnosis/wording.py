"""What each fault is called, and where in a script to look for it."""

import numpy as np

from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.model.processes.process import Process
from meanfield.readers.snapshots.run import Run

ATTACHED = "The gradient also flows through the target r + γV(s′): is a detach() or stop_gradient missing?"
UNLISTED = (
    "No listed fault explains it. Look for clipping, a schedule of the rate, noise, a replay buffer or another "
    "optimiser; another activation, reward or handling of terminal states; or two faults at once."
)
_FOLLOW_THE_POLICY = "Draw states by following the policy, or give your law as a mu column."
_NEAR = 0.15  # a fitted logarithm or power this near a telling value is taken for it


def clock(factor: float, problem: Problem, run: Run, miscounted: bool) -> str:
    terms = run.batch or problem.equation.size
    questions = [
        (2, "is the loss mean(δ²) where you declared ½ mean(δ²)?"),
        (1 / 2, "is the loss ½ mean(δ²) where you declared mean(δ²)?"),
        (run.width, "is the learning rate multiplied by N once more than you declared?"),
        (1 / run.width, "is a factor N missing from the learning rate?"),
        (terms, "is the loss a sum where you declared a mean?"),
        (1 / terms, "is the loss averaged once more than you declared?"),
        *((problem.network.alpha**p, "is the α² in t = 2κηkα²/N accounted for?") for p in (-2, -1, 1, 2)),
    ]
    likely = (question for value, question in questions if value != 1 and abs(np.log(factor / value)) < _NEAR)
    question = next(likely, "is the learning rate the one that you declared?")
    if miscounted and not run.batch:
        question = "each step has the declared length, so are the steps between frames counted rightly?"
    size = max(factor, 1 / factor)
    digits = 3 if size < 1.1 else 2 if size < 1.9 else 1
    return f"Your time runs {size:.{digits}f}× too {'fast' if factor > 1 else 'slow'}: {question}"


def momentum(found: float, nesterov: bool, declared: float) -> str:
    kind, option = ("Nesterov momentum", " --nesterov") if nesterov else ("momentum", "")
    remedy = f"You declared {declared:g}." if declared else f"Remove it, or give --momentum {found:.2g}{option}."
    return f"Your optimiser has {kind} {found:.3f}. {remedy}"


def adam(rate: float) -> str:
    return (
        f"Each weight's step is scaled by the size of its own gradient, as by Adam at a rate of about {rate:.2g}. "
        "The theory is of plain gradient steps: train with SGD."
    )


def decay(found: float, declared: float, of_the_bias: float | None) -> str:
    bias = "" if of_the_bias is None else f" and learning.output_bias_decay = {of_the_bias:.3g}"
    return (
        f"Your weights decay at ω = {found:.3g}, where the problem has {declared:g}: look at the optimiser's "
        f"weight_decay, and for a penalty in the loss. If it is meant, set learning.decay = {found:.3g}{bias}."
    )


def target(period: float, step: float | None, declared: float | None, late: int) -> str:
    steps = round(period / step) if step else None
    if steps == 1:
        return f"Your run bootstraps from the current network, where learning.target_period is {declared:g}."
    every = f"every {steps:,} steps" if steps else f"about every {period:.3g} on the mean-field clock"
    found = f"Your run bootstraps from a target network that is renewed {every}"
    remedy = f"If that is meant, set learning.target_period = {period:.6g}"
    if late:
        return f"{found}, after steps 0, {steps}, … are taken. {remedy}, and copy it before those steps."
    return f"{found}. {remedy}."


def tempered_law(power: float) -> str:
    law = "uniformly" if abs(power) < _NEAR else "unevenly"
    return (
        f"States are weighted {law}, as μ^{round(power, 2) + 0:g} and not as μ: is the loss a plain mean over all "
        f"states? {_FOLLOW_THE_POLICY}"
    )


def free_law(law: Array, process: Process) -> str:
    state = int(np.abs(law - process.mu).argmax())
    return (
        f"States are not weighted by μ: {process.names[state]} has weight {law[state]:.3g}, where μ gives it "
        f"{process.mu[state]:.3g}. {_FOLLOW_THE_POLICY}"
    )
