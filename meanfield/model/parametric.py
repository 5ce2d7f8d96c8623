"""Models V_w that are not networks: any differentiable map from weights to one value per state."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError
from meanfield.model.processes.process import Process


class ParametricModel:
    """`value` maps weights (p,) to V_w (S,), and `jacobian` maps them to DV_w (S, p). Training begins at `start`."""

    def __init__(self, value: Callable[[Array], Array], jacobian: Callable[[Array], Array], start: ArrayLike) -> None:
        self.value, self.jacobian = value, jacobian
        self.start = np.atleast_1d(finite_array(start, "start"))
        if self.start.ndim != 1 or not self.start.size:
            raise InputError(f"start has shape {self.start.shape}. Give the weights as one flat list.")
        shape = finite_array(value(self.start), "The model's value at start").shape
        given = finite_array(jacobian(self.start), "The model's Jacobian at start").shape
        if len(shape) != 1 or given != (*shape, self.start.size):
            raise InputError(
                f"The model's value has shape {shape} and its Jacobian {given}. "
                f"Return (S,) and (S, {self.start.size}), for S states."
            )
        self.size: int = shape[0]
        self._check_jacobian()

    def _check_jacobian(self) -> None:
        # A wrong Jacobian would give a smooth and wrong answer. Look beside the start, where symmetry hides no term.
        offset, direction = np.random.default_rng(0).standard_normal((2, self.start.size))
        size = np.where(self.start == 0, 1.0, np.abs(self.start))
        at, direction, step = self.start + 0.02 * size * offset, size * direction, 1e-6
        above, below = self.value(at + step * direction), self.value(at - step * direction)
        quotient, claimed = (above - below) / (2 * step), self.jacobian(at) @ direction
        wrong = ~(np.abs(claimed - quotient) <= 1e-4 * np.abs(quotient).max() + 1e-8 * np.abs(above))
        if wrong.any():
            state = int(np.argmax(wrong))
            raise InputError(
                f"The model's Jacobian gives a slope of {claimed[state]:.6g} at state {state}, "
                f"where its value has the slope {quotient[state]:.6g}. Correct one of them."
            )


def spiral() -> tuple[Process, ParametricModel]:
    """The counterexample of Tsitsiklis and Van Roy: three states, and one weight θ that winds V_θ around V* = −A."""
    a, b = np.array([10.0, -7.0, -3.0]), np.array([2.3094, -9.815, 7.5056])
    axes, exponent = a + 1j * b, 0.01 + 0.866j  # Re(axes·e^(exponent·θ)) = e^(0.01θ)(A cos 0.866θ − B sin 0.866θ)
    chain = np.array([[0.5, 0.0, 0.5], [0.5, 0.5, 0.0], [0.0, 0.5, 0.5]])
    process = Process.from_arrays(chain, np.array([-6.85, 8.35, -1.5]), np.arange(3.0), gamma=0.9)
    return process, ParametricModel(
        value=lambda theta: (axes * np.exp(exponent * theta)).real - a,
        jacobian=lambda theta: (exponent * axes * np.exp(exponent * theta)).real[:, None],
        start=[0.0],
    )
