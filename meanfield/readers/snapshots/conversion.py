"""From gradient steps and stored weights to the mean-field clock t = 2κηkα²/N and the theory's units.

A weight that is u times the stored one learns u² times as fast. That gives each layer's relative rate and decay.
"""

import math
from dataclasses import replace

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model.dynamics import Dynamics
from meanfield.model.initial import PyTorchDefault
from meanfield.model.problem import Problem
from meanfield.readers.snapshots.optimiser import Group
from meanfield.readers.snapshots.run import Run, Saved, rounding_of
from meanfield.readers.snapshots.training import Training

type Reading = tuple[Run, Problem]
"""A run, and the problem with what the run's width and optimiser add to it."""

SAME_RATE = 2e-4  # rates that were typed to four digits agree this closely
_RATES = {"w": "inner_rate", "a": "output_rate", "b0": "output_bias_rate"}


def on_the_clock(
    name: str, saved: Saved, time: Array, step: float | None, training: Training, problem: Problem
) -> Reading:
    """A run whose times and units are the theory's already."""
    problem = _for_network(problem, saved, name)
    return Run(name, saved, time, step, training, rounding_of(saved.weights.theta)), problem


def convert(name: str, saved: Saved, steps: Array, training: Training, problem: Problem) -> Reading:
    """The run whose weights were `saved` after `steps` (T,) gradient steps."""
    if training.loss is None:
        raise InputError(f"{name} counts gradient steps, not time. Give --lr and --loss, and --batch if sampled.")
    problem = _for_network(problem, saved, name)
    width, alpha, kappa = saved.weights.theta.shape[1], problem.network.alpha, training.loss_factor
    own_alpha = {"1/N": alpha, "1/sqrtN": math.sqrt(width), "none": width}[training.scaling]
    output_unit, bias_unit = own_alpha / alpha, own_alpha / width if training.scaled_bias else 1.0
    speeds = {"w": 1.0, "a": output_unit**2}  # of each layer on the clock, at one learning rate for all
    if problem.network.output_bias:
        speeds["b0"] = bias_unit**2 * width / alpha**2 / problem.initial.bias_rate_unit
    lr = training.lr or _base_rate(training, problem.dynamics, speeds)
    if training.groups is None:
        _check_output_rate(training, problem, lr, output_unit, own_alpha)
    rate = lr * (width if training.lr_times_width else 1)
    step = 2 * kappa * rate * alpha**2 / width
    notes = [
        f"{name}: t = 2κηkα²/N = 2 × {kappa:g} × {rate:g} × k × {alpha:g}² / {width} = {step:.6g} k, "
        f"so steps {steps[0]:g} to {steps[-1]:g} are t = {step * steps[0]:.6g} to {step * steps[-1]:.6g}."
    ]
    if output_unit != 1:
        notes.append(f"{name}: a is {output_unit:.6g} times the stored output weight.")
    found = _rates(training, problem, lr, speeds) | _decays(training, problem, rate / step, speeds, name)
    if added := _new_settings(problem.dynamics, found, name):
        problem = problem.replace(dynamics=replace(problem.dynamics, **added))
        listed = ", ".join(f"learning.{key} = {value:.6g}" for key, value in added.items())
        notes.append(f"{name}: the optimiser's settings are {listed}, and the run is held to those.")
    rounding = rounding_of(saved.weights.theta)
    return Run(
        name, saved.scaled(output_unit, bias_unit), step * steps, step, training, rounding, tuple(notes)
    ), problem


def _for_network(problem: Problem, saved: Saved, name: str) -> Problem:
    """The problem for this network's width, once their shapes are seen to agree."""
    theta, bias = saved.weights.theta, saved.weights.output_bias
    if theta.shape[2] != problem.dimension:
        raise InputError(
            f"{name} has shape (frames, neurons, parameters) = {theta.shape}, but the problem's neurons "
            f"have {problem.dimension} parameters ({', '.join(problem.parameter_names)}). "
            "Check the order of the axes, network.bias and the states' inputs."
        )
    if problem.network.output_bias and bias is None:
        raise InputError(
            f"network.output_bias is true, but {name} holds no output bias. Save it with the other weights (as "
            "output_bias in an .npz), name it with --tensors b0=NAME, or set network.output_bias = false."
        )
    if isinstance(problem.initial, PyTorchDefault):  # which says nothing of width or output bias
        problem = problem.replace(network=replace(problem.network, output_bias=bias is not None))
        return problem.at_width(theta.shape[1])
    if bias is not None and np.any(bias) and not problem.network.output_bias:
        raise InputError(
            f"{name} holds an output bias, and the problem has none. Declare it with --set network.output_bias=true, "
            "or train with bias=False in the last layer. If that tensor is something else, give --tensors with b0=none."
        )
    return problem


def _base_rate(training: Training, declared: Dynamics, speeds: dict[str, float]) -> float:
    """η, the learning rate of a hidden layer whose relative rate is 1."""
    for role, speed in speeds.items():
        group, relative = (training.groups or {}).get(role), getattr(declared, _RATES[role])
        if group and group.lr and relative:
            return float(group.lr * speed / relative)
    raise InputError("The optimizer trains no layer that the problem lets learn. Check its lr, and the learning rates.")


def _check_output_rate(training: Training, problem: Problem, lr: float, unit: float, own_alpha: float) -> None:
    """A declared rate stands for an `output_lr` that is left out. Otherwise the two must agree."""
    declared, found = problem.dynamics.output_rate, (training.output_lr or lr) * unit**2 / lr
    if (training.output_lr or declared == 1) and not math.isclose(found, declared, rel_tol=SAME_RATE):
        other = f"--set learning.output_rate={found:.8g}"
        if unit != 1 and not training.output_lr:
            other = f'--set network.alpha={own_alpha:.8g}, or for PyTorch\'s default start with initial.law = "pytorch"'
        raise InputError(
            f"With scaling {training.scaling} and α = {problem.network.alpha:g}, the output layer learns {found:.4g} "
            f"times as fast as lr says, and the problem has {declared:g}. Train it at {declared * lr / unit**2:.6g} "
            f"and give that as --output-lr, or describe this network with {other}."
        )


def _rates(training: Training, problem: Problem, lr: float, speeds: dict[str, float]) -> dict[str, float]:
    groups = training.groups or {}
    if training.groups is None and training.scaled_bias and problem.dynamics.output_bias_rate == 1:
        groups = {"b0": Group(training.output_lr or lr)}  # it is trained with its layer
    return {_RATES[role]: groups[role].lr * speed / lr for role, speed in speeds.items() if role in groups}


def _decays(training: Training, problem: Problem, unit: float, speeds: dict[str, float], name: str) -> dict[str, float]:
    """The optimiser's decay λ is ω = λη/h in a hidden layer. Without any, the loss may still hold a penalty."""
    if training.groups is None:
        strengths = dict.fromkeys(speeds, training.weight_decay)
    else:
        strengths = {role: group.weight_decay for role, group in training.groups.items() if group.lr and role in speeds}
    if not any(strengths.values()):
        return {}
    decays = {role: unit * strength / speeds[role] for role, strength in strengths.items()}
    found = {"output_bias_decay": decays.pop("b0") / problem.initial.bias_rate_unit} if "b0" in decays else {}
    if decays and not math.isclose(min(decays.values()), max(decays.values()), rel_tol=SAME_RATE):
        raise InputError(
            f"In {name} the two layers decay at ω = {decays['w']:.4g} and {decays['a']:.4g}, and the theory has one ω. "
            f"Give the output layer {speeds['a']:.6g} times the hidden layer's weight_decay."
        )
    return found | ({"decay": max(decays.values())} if decays else {})


def _new_settings(declared: Dynamics, found: dict[str, float], name: str) -> dict[str, float]:
    """What the optimiser says where the problem is silent. Where both speak, they must agree."""
    added = {k: value for k, value in found.items() if not math.isclose(value, getattr(declared, k), rel_tol=SAME_RATE)}
    for key, value in added.items():
        if getattr(declared, key) != getattr(Dynamics, key):
            raise InputError(
                f"learning.{key} is {getattr(declared, key):g}, but the optimiser of {name} makes it {value:.6g}. "
                "Correct one of them, or remove the key."
            )
    return added
