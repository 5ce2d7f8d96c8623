"""The equation that every method solves. It knows no mesh and no solver.

    f(s) = α ∫ a σ(s; w) ν(da, dw) + b₀                  the network's output
    α c  = drive(f)                                      the rule
    v    = ∇_θ (a g(w)),   g = Σ_s c_s σ(s; ·)           a neuron's velocity
    ∂_t ν + Σ_j ∂_j (ν (gain_j v_j − decay_j θ_j) − diffusion_j ∂_j ν) = 0

The coefficients are the `Motion` that the terms of the dynamics add up to.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from meanfield.arrays import Array
from meanfield.model.dynamics import Motion
from meanfield.model.rules.drive import Drive
from meanfield.neurons.features import Features

# Learning has diverged once max |f| passes both of these. The second keeps a bounded excursion from counting where V*
# and V_0 are tiny, since neurons of ordinary size put out a few α.
DIVERGENCE, DIVERGENCE_IN_ALPHAS = 1e3, 1e2


@dataclass(frozen=True, eq=False)
class Shared:
    """The state that all neurons share."""

    bias: float = 0.0  # b₀, which moves with them
    target: Array | None = None  # (K,): the output at the last renewal of the target network


class Equation:
    """K outputs, and neurons of d parameters."""

    def __init__(
        self,
        features: Features,
        alpha: float,
        drive: Drive,
        motion: Motion,
        initial_bias: float = 0.0,
        target_period: float | None = None,
    ) -> None:
        self.features, self.alpha, self.motion = features, alpha, motion
        self.initial_bias, self.target_period = initial_bias, target_period
        self.size = len(drive.inputs)
        self._drive = drive
        self._held: tuple[Array | None, Drive] = None, drive

    def start(self, neurons_output: Array) -> Shared:
        """At t = 0, given α ∫ a σ dν₀."""
        return self.renewed(Shared(self.initial_bias), neurons_output + self.initial_bias)

    def drive(self, shared: Shared) -> Drive:
        """f ↦ α c, for as long as the target stays the same."""
        target, drive = self._held
        if shared.target is not target:
            drive = self._drive if shared.target is None else self._drive.with_target(shared.target)
            self._held = shared.target, drive
        return drive

    def drift(self, theta: Array, velocity: Array) -> Array:
        """gain × v − decay × θ, for neurons and their v as columns (d, n)."""
        if self.only_learns:
            return velocity
        return self.motion.gain[:, None] * velocity - self.motion.decay[:, None] * theta

    def bias_velocity(self, drive: Array, bias: float) -> float:
        """db₀/dt under the `drive` α c."""
        return self.motion.bias_gain * float(drive.sum()) - self.motion.bias_decay * bias

    def next_renewal(self, time: float) -> float:
        """The first time after `time` at which the target is renewed. A step must land on it."""
        if self.target_period is None:
            return np.inf
        count = np.floor(time / self.target_period)
        return float(min(t for t in self.target_period * (count + np.arange(3)) if t > time))

    def renewed(self, shared: Shared, output: Array) -> Shared:
        """Just after a renewal at which the output is `output`."""
        return shared if self.target_period is None else replace(shared, target=output.copy())

    @cached_property
    def only_learns(self) -> bool:
        """Whether the drift is v itself."""
        return bool((self.motion.gain == 1).all() and not self.motion.decay.any())

    @cached_property
    def is_noisy(self) -> bool:
        return bool(self.motion.diffusion.any())

    def scale(self, initial_output: Array, round_off: float = 0.0) -> float:
        """max(‖V*‖∞, ‖V_0‖∞), the tolerance's unit. Where V* = 0 and V_0 is within `round_off` of it, the unit is 1."""
        true_value = self._drive.true_value
        size = max(np.abs(true_value).max(), np.abs(self._drive.value(initial_output)).max())
        return float(size) if size > round_off or true_value.any() else 1.0

    def gap(self, output: Array, other: Array) -> Array:
        """How far outputs (..., K) are apart in all that the tolerance covers, as (...), in the units of V."""
        return np.abs(self._drive.judged(output) - self._drive.judged(other)).max(axis=-1)

    def divergence_limit(self, scale: float) -> float:
        return max(DIVERGENCE * scale, DIVERGENCE_IN_ALPHAS * self.alpha)
