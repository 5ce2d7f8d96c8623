"""What was solved, in words and formulas, for a reader who has only the report."""

from dataclasses import dataclass
from pathlib import PurePath

from meanfield.model.initial import Gaussian, InitialLaw, Mixture, Uniform
from meanfield.model.problem import Problem
from meanfield.model.processes.process import Process
from meanfield.model.rules.policy_gradient import PolicyGradient
from meanfield.model.rules.q_learning import QLearning
from meanfield.model.rules.residual import AttachedTarget, ResidualGradient
from meanfield.model.rules.td import TD
from meanfield.plots.film import is_deep
from meanfield.results.result import Result

_LISTED_PARAMETERS = 6
_RESIDUAL = "δ = r + γPV − V"

_METHODS = {
    "fem": (
        "infinite width, on a finite-element mesh",
        "The equation for ν is solved on a mesh of the neurons' parameters, with a polynomial in each cell.",
    ),
    "characteristics": (
        "infinite width, along characteristics",
        "The equation for ν is solved by moving weighted points along the neurons' paths, which are its "
        "characteristics. Independent sets of points give the error estimate.",
    ),
    "particles": (
        "one network of finite width",
        "One network is trained. Its error estimate covers the time steps, not its distance from infinite width.",
    ),
    "kernel": ("the lazy limit", "The limit α → ∞, in which the neurons stay where they start and V alone changes."),
    "ensemble": (
        "infinite width, from ensembles of networks",
        "Many independent networks are trained at growing widths, and the limit is estimated from their means.",
    ),
}


@dataclass(frozen=True)
class Entry:
    name: str
    words: str
    formula: str = ""


@dataclass(frozen=True)
class Description:
    summary: str
    entries: list[Entry]
    symbols: dict[str, str]


def description(result: Result) -> Description:
    return Description(_summary(result), _entries(result), _symbols(result))


def title(result: Result) -> str:
    method = _METHODS.get(result.method, (result.method,))[0]
    if (problem := result.problem) is None:
        return f"Learning a value function: {method}"
    rule = _rule(problem).words
    return f"{rule[0].upper()}{rule[1:]} on {_name(problem.process) or _count(problem.process.size)}: {method}"


def _summary(result: Result) -> str:
    names = result.parameters if len(result.parameters) <= _LISTED_PARAMETERS else (*result.parameters[:2], "…")
    goal = "to act in" if result.actions else "the value V of"
    neurons = f"Each neuron has the parameters ({', '.join(names)}), and ν is their distribution."
    if is_deep(result):
        neurons = f"Each neuron of its first layer has the parameters ({', '.join(names[1:])})."
    return f"A neural network learns {goal} {_count(len(result.states))} over the training time t. {neurons}"


def _entries(result: Result) -> list[Entry]:
    method = Entry("Method", _METHODS.get(result.method, ("", result.method))[1])
    if (problem := result.problem) is None:
        words = (
            f"{len(result.states):,} states, and neurons of {len(result.parameters)} parameters. The rest is unknown: "
            "the problem was given in Python, and the run's folder cannot hold it. Set result.problem to show it."
        )
        return [Entry("Problem", words), method]
    return [_process(problem), _network(problem), _initial(problem), _rule(problem), _motion(problem), method]


def _symbols(result: Result) -> dict[str, str]:
    optimal = "the optimal value" if result.actions else "the true value"
    inner = ", its input weights w and its bias b" if "b" in result.parameters else " and its input weights w"
    if result.problem and result.problem.network.width:
        inner = " and its centre w"
    defined = {
        "V, V*": f"The value that the network gives each state s, and {optimal}, which it should learn.",
        "a, w, b" if "b" in result.parameters else "a, w": f"One neuron's parameters θ: its output weight a{inner}.",
        "ν": "The distribution of the neurons over their parameters. A wide network is a sample from it.",
        "α": "The scale of the output. At 1 the neurons move far (mean field); far above 1 they hardly move (lazy).",
        "μ": "How often training visits each state. ‖·‖μ is the root mean square with these weights.",
        "r, P, γ": "The mean reward of a step, the matrix of transition probabilities, and the discount.",
        "c": "The drive: how strongly the rule pushes the output up at each input.",
        "t": "Training time. A network of N neurons needs N times as many gradient steps of a given size to reach it.",
    }
    if result.actions:
        defined["u, f, π"] = "An action, the network's output for a state and an action, and the policy that f gives."
    return defined


def _name(process: Process) -> str:
    """Of a process that has one."""
    section = process.origin.section if process.origin else {}
    return f"the {section['builtin']} process" if "builtin" in section else section.get("gymnasium", "")


def _source(process: Process) -> str:
    section = process.origin.section if process.origin else {}
    files = (PurePath(section[key]).name for key in ("data", "transitions", "arrays") if section.get(key))
    return _name(process) or next(files, "")


def _count(states: int) -> str:
    return f"{states:,} state" + "s" * (states != 1)


def _process(problem: Problem) -> Entry:
    process, inputs = problem.process, problem.process.inputs.shape[1]
    source = _source(process)
    words = f"{_count(process.size)} with {inputs} input{'s' * (inputs != 1)} each" + (
        f", from {source}" if source else ""
    )
    if problem.equation.size != process.size and process.choices:
        words += f", and {len(process.choices.action_names)} actions"
    words += f". The discount is γ = {process.gamma:g}. "
    if process.given_mu is None:
        return Entry("Process", words + "μ is how often the process visits each state in the long run.")
    off_policy = "" if process.is_on_policy or not process.gamma else ", and is off-policy"
    return Entry("Process", words + f"μ was given{off_policy}.")


def _network(problem: Problem) -> Entry:
    network = problem.network
    name = network.activation if isinstance(network.activation, str) else "φ"
    neuron = f"{name}(w·s{' + b' * bool(network.bias)})"
    if network.width:
        neuron = f"exp(−|s − w|² / (2 × {network.width:g}²))"
    words = f"{name} neurons" if isinstance(network.activation, str) else "neurons with your own activation φ"
    if network.layers > 1:
        words = f"{network.layers} hidden layers of {words}, in the {network.parametrisation} scaling"
        return Entry("Network", f"{words}, with α = {network.alpha:g}.", f"first layer: σ(s) = {neuron}")
    output, bias = "f" if problem.equation.size != problem.process.size else "V", " + b₀" * network.output_bias
    words = f"One hidden layer of {words}, with α = {network.alpha:g}"
    words += f" and an output bias b₀ that starts at {problem.initial_output_bias:g}." if bias else "."
    words += " Its input s is a state's and an action's together." if output == "f" else ""
    return Entry("Network", words, f"{output}(s) = α ∫ a σ(s) dν{bias},   σ(s) = {neuron}")


def _initial(problem: Problem) -> Entry:
    law, names = problem.initial, problem.parameter_names
    listed = [_coordinate(law, j, name) for j, name in enumerate(names[:_LISTED_PARAMETERS])]
    listed += ["…"] * (len(names) > _LISTED_PARAMETERS)
    if isinstance(law, Mixture):
        words = f"A mixture of {len(law.laws)} laws, with these means and standard deviations."
    elif isinstance(law, Gaussian):
        words = "Independent Gaussians, with these means and standard deviations."
    elif isinstance(law, Uniform):
        words = "Uniform on a box."
    else:
        words = "Independent parameters, with these means and standard deviations."
    return Entry("Initial law", words, ",   ".join(listed))


def _coordinate(law: InitialLaw, j: int, name: str) -> str:
    if isinstance(law, Uniform):
        return f"{law.low[j]:.4g} ≤ {name} ≤ {law.high[j]:.4g}".replace("-", "−")
    return f"{name} = {law.mean[j]:.4g} ± {law.std[j]:.4g}".replace("-", "−")


def _rule(problem: Problem) -> Entry:
    """Its words are its name."""
    match problem.rule:
        case TD() if not problem.process.gamma:
            return Entry("Rule", "regression", "α c = μ (V* − V)")
        case TD(lambda_=0):
            return Entry("Rule", "temporal-difference learning", f"α c = μ δ,   {_RESIDUAL}")
        case TD(lambda_=trace):
            return Entry("Rule", f"TD(λ = {trace:g})", f"α c = μ (I − λγP)⁻¹ δ,   {_RESIDUAL}")
        case ResidualGradient():
            return Entry("Rule", "residual gradient", f"α c = (I − γP)ᵀ (μ δ),   {_RESIDUAL}")
        case AttachedTarget():
            formula = "α c = −∂/∂V of the mean over transitions s → s′ of ½ (r + γV(s′) − V(s))²"
            return Entry("Rule", "TD with the target attached", formula)
        case QLearning(entropy=bonus):
            best = f"β log meanᵤ exp(f/β),   β = {bonus:g}" if bonus else "maxᵤ f"
            formula = f"α c = μ × (the share of action u in training) × (r + γPV − f),   V = {best}"
            return Entry("Rule", "soft Q-learning" if bonus else "Q-learning", formula)
        case PolicyGradient(entropy=bonus):
            formula = "α c = ∂/∂f of the mean V of the first state,   π ∝ exp f,   V is the value of π"
            return Entry(
                "Rule", "policy gradient", formula + (f" with the entropy bonus β = {bonus:g}" if bonus else "")
            )
    return Entry("Rule", "a user's own rule", "α c is a function of the output, given in Python")


def _motion(problem: Problem) -> Entry:
    dynamics = problem.dynamics
    terms = {
        f"Weight decay ω = {dynamics.decay:g}.": dynamics.decay,
        f"Noise τ = {dynamics.noise:g}.": dynamics.noise,
        f"The relative rate k is {dynamics.output_rate:g} for a, and {dynamics.inner_rate:g} for the rest.": (
            has_rates := (dynamics.output_rate, dynamics.inner_rate) != (1, 1)
        ),
        f"A target network is renewed every {dynamics.target_period or 0:g} in t.": dynamics.target_period,
    }
    extras = [words for words, applies in terms.items() if applies]
    if problem.network.layers > 1:
        return Entry("Dynamics", " ".join(["Every weight climbs Σₛ c(s) V(s), with c held fixed.", *extras]))
    rate, velocity = "k " * has_rates, "∇(a Σₛ c(s) σ(s))" + " − ωθ" * bool(dynamics.decay)
    formula = f"∂ν/∂t + div({rate}F ν) = " + (f"τ div({rate}∇ν)" if dynamics.noise else "0")
    words = f"Each neuron moves its parameters θ with the velocity {rate}F, and ν moves with them."
    return Entry("Dynamics", " ".join([words, *extras]), f"{formula},   F = {velocity}")
