"""The mean-field limit of temporal-difference learning.

problem = mf.Problem.from_file("problem.toml")
result = mf.solve(problem)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from meanfield.errors import InputError as InputError
from meanfield.errors import Stopped as Stopped
from meanfield.version import __version__ as __version__

if TYPE_CHECKING:
    from meanfield import plots as plots
    from meanfield import problems as problems
    from meanfield.analysis.cross_check import cross_check as cross_check
    from meanfield.analysis.distances import distance as distance
    from meanfield.analysis.finite_size import FiniteSize as FiniteSize
    from meanfield.analysis.finite_size import finite_size as finite_size
    from meanfield.analysis.lazy import LazyLimit as LazyLimit
    from meanfield.analysis.lazy import kernel_along as kernel_along
    from meanfield.analysis.lazy import kernel_drift as kernel_drift
    from meanfield.analysis.lazy import tangent_kernel as tangent_kernel
    from meanfield.analysis.lazy import with_variance_n as with_variance_n
    from meanfield.analysis.validation import Validation as Validation
    from meanfield.analysis.validation import validate as validate
    from meanfield.model import builtins as builtins
    from meanfield.model.dynamics import Dynamics as Dynamics
    from meanfield.model.initial import Gaussian as Gaussian
    from meanfield.model.initial import Independent as Independent
    from meanfield.model.initial import Mixture as Mixture
    from meanfield.model.initial import PyTorchDefault as PyTorchDefault
    from meanfield.model.initial import Uniform as Uniform
    from meanfield.model.network import Network as Network
    from meanfield.model.parametric import ParametricModel as ParametricModel
    from meanfield.model.parametric import spiral as spiral
    from meanfield.model.problem import Problem as Problem
    from meanfield.model.processes.process import Process as Process
    from meanfield.model.rules.custom import CustomRule as CustomRule
    from meanfield.model.rules.policy_gradient import PolicyGradient as PolicyGradient
    from meanfield.model.rules.q_learning import QLearning as QLearning
    from meanfield.model.rules.residual import ResidualGradient as ResidualGradient
    from meanfield.model.rules.td import TD as TD
    from meanfield.model.settings import Mesh as Mesh
    from meanfield.model.settings import Particles as Particles
    from meanfield.model.settings import Scheme as Scheme
    from meanfield.neurons.activations import Activation as Activation
    from meanfield.readers.snapshots.recorder import Recorder as Recorder
    from meanfield.readers.snapshots.training import Training as Training
    from meanfield.results.density import AverageWarning as AverageWarning
    from meanfield.results.folder import load as load
    from meanfield.results.result import Result as Result
    from meanfield.runs.job import solve as solve
    from meanfield.solvers.parametric import parametric_td as parametric_td
    from meanfield.solvers.steady.state import NoSteadyState as NoSteadyState
    from meanfield.solvers.steady.state import SteadyState as SteadyState
    from meanfield.solvers.steady.state import steady_state as steady_state
    from meanfield.solvers.tabular import tabular_td as tabular_td

# Imported on first use, so that `meanfield --help` loads no numerical library.
_HOMES = {
    "FiniteSize": "analysis.finite_size",
    "finite_size": "analysis.finite_size",
    "AverageWarning": "results.density",
    "distance": "analysis.distances",
    "Scheme": "model.settings",
    "PyTorchDefault": "model.initial",
    "Activation": "neurons.activations",
    "Gaussian": "model.initial",
    "Independent": "model.initial",
    "Mixture": "model.initial",
    "Uniform": "model.initial",
    "Network": "model.network",
    "Mesh": "model.settings",
    "Particles": "model.settings",
    "Problem": "model.problem",
    "Process": "model.processes.process",
    "steady_state": "solvers.steady.state",
    "SteadyState": "solvers.steady.state",
    "NoSteadyState": "solvers.steady.state",
    "Dynamics": "model.dynamics",
    "QLearning": "model.rules.q_learning",
    "PolicyGradient": "model.rules.policy_gradient",
    "CustomRule": "model.rules.custom",
    "TD": "model.rules.td",
    "ResidualGradient": "model.rules.residual",
    "load": "results.folder",
    "Result": "results.result",
    "solve": "runs.job",
    "LazyLimit": "analysis.lazy",
    "kernel_along": "analysis.lazy",
    "kernel_drift": "analysis.lazy",
    "tangent_kernel": "analysis.lazy",
    "with_variance_n": "analysis.lazy",
    "ParametricModel": "model.parametric",
    "spiral": "model.parametric",
    "parametric_td": "solvers.parametric",
    "tabular_td": "solvers.tabular",
    "cross_check": "analysis.cross_check",
    "Validation": "analysis.validation",
    "validate": "analysis.validation",
    "Training": "readers.snapshots.training",
    "Recorder": "readers.snapshots.recorder",
}
_MODULES = {"builtins": "model.builtins", "plots": "plots", "problems": "problems"}
__all__ = ["InputError", "Stopped", *_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"meanfield.{_MODULES[name]}")
    if name not in _HOMES:
        raise AttributeError(f"module 'meanfield' has no attribute {name!r}")
    return getattr(import_module(f"meanfield.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
