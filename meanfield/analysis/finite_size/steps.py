"""What gradient steps of length h leave: a bias in proportion to h.

To first order they follow dθ/dt = v − (h/2) dv/dt. A midpoint step of any length H does so too, if it looks (H − h)/2
ahead in place of H/2. The bias is the difference that h makes to such steps, so its cost does not depend on h.
"""

from functools import partial

import numpy as np

from meanfield.analysis.finite_size.study import Estimate, Study
from meanfield.arrays import Array
from meanfield.solvers.clouds.steppers import Cloud, GradientStepper

_REACH = 0.25  # H λ
_STEPS_SO_FAR = 8  # the least, by the time that is saved next
_LAG = 0.1  # h λ: small enough for the first order, and large beside the chatter of neurons on kinks
_POINTS, _LEAST_GROUPS, _WANTED_ERROR = 1024, 4, 0.05
_NOISE = 4  # a random stream that the steppers themselves do not use


class _LaggingStepper(GradientStepper):
    lag = 0.0  # h

    @np.errstate(all="ignore")  # an overflow is divergence
    def advance(self, until: float) -> None:
        state, stop = self.state, self._next_stop(until)
        steps = np.ceil((stop - state.time) / self.step)
        end = stop if steps <= 1 else state.time + (stop - state.time) / steps
        dt, drive = end - state.time, self.equation.drive(self.shared)
        kick = np.sqrt(dt) * self.learner.noise((*self.seed, _NOISE, state.stages)) if self.equation.is_noisy else 0.0
        ahead = self.y + (dt - self.lag) / 2 * (self._drift(self.y, self.drive, np.empty_like(self.y)) + kick / dt)
        self.move(self.y + dt * self._drift(ahead, drive(self.learner.output(ahead)), np.empty_like(ahead)) + kick)
        state.stages += 2
        state.seconds += 2 * self.learner.stage_seconds
        self._arrive(end)


def squared_bias(study: Study) -> Estimate:
    """‖V_h − V‖²_μ / h² for short steps h."""
    lag = _LAG / study.fastest_rates[-1]

    def values(cloud: Cloud, seed: int, lag: float, share: float) -> Array:
        stepper = _LaggingStepper(study.problem, cloud, np.inf, None, seed)
        stepper.lag = lag
        return study.values(stepper, partial(_choose_step, study, share))

    def group(scramble: int) -> Array:
        run = partial(values, study.cloud(scramble, _POINTS), scramble)
        with np.errstate(invalid="ignore"):
            coarse, fine = ((run(lag / 2, share) - run(-lag / 2, share)) / lag for share in (1.0, 0.5))
            return (2 * fine - coarse)[None]  # their errors are in proportion to H

    return study.until_precise(group, _LEAST_GROUPS, _WANTED_ERROR, partial(_square_of_mean, study))


def _square_of_mean(study: Study, biases: Array) -> Estimate:
    """The mean comes first, because it is the limit's bias that is wanted, and not that of single quadratures."""
    with np.errstate(invalid="ignore"):
        mean = Estimate.of(biases)
        along = Estimate.of(study.mean_over_states(biases * mean.value))
        return Estimate(along.value, 2 * along.error + study.mean_over_states(mean.error**2))


def _choose_step(study: Study, share: float, stepper: GradientStepper, until: float) -> None:
    stepper.step = share * min(_REACH / study.fastest_rate(stepper.time), until / _STEPS_SO_FAR)
