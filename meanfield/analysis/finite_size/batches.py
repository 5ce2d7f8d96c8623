"""What sampled batches leave: a variance in proportion to h/B, the time that one transition stands for.

Ensembles keep h/B, and so also how fast a trajectory forgets where it was, but take longer steps on larger batches.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from meanfield.analysis.finite_size.study import POINTS, Estimate, Study
from meanfield.arrays import Array
from meanfield.model.processes.sampling import Sampling
from meanfield.solvers.clouds.steppers import GradientStepper

# Steps raise the variance of a mode of rate λ by 1/(1 − hλ/2). Up to this hλ they all count as short.
_SHORT = 0.2
# From these batches on, the law holds. Larger ones would move V by less than single neurons of a quadrature do, when
# they turn towards another filament. A trajectory needs longer to forget where it was.
_LARGE_BATCH = {Sampling.INDEPENDENT: 32, Sampling.TRAJECTORY: 256}
_STEP_RUNGS = 4  # in an octave
_PACE_RUNGS = {Sampling.INDEPENDENT: 1, Sampling.TRAJECTORY: 6}  # a short trajectory is far from the law
_STEPS_SO_FAR = 12  # the least, by the time that is saved next
_RUNS, _LEAST_GROUPS = 12, 2  # runs of one quadrature; quadratures
_SAMPLING_WORK = 1.0  # drawing a batch, beside the rest of a step


@dataclass(frozen=True)
class Ensemble:
    """Settings that stand for all those near them."""

    pace: float  # h/B
    least_batch: int  # steps are longer only where that leaves them short beside 1/λ
    sampling: Sampling

    @classmethod
    def near(cls, study: Study, step: float, batch: int, sampling: Sampling) -> "Ensemble":
        short, large = _SHORT / study.fastest_rates[-1], _LARGE_BATCH[sampling]
        rungs = _PACE_RUNGS[sampling]
        if step <= short:
            return cls(short * _rung(max(step / batch / short, 1 / large), rungs), 1, sampling)
        size = round(_rung(min(batch, large), rungs))
        return cls(short * _rung(step / short, _STEP_RUNGS) / size, size, sampling)


def squared_scatter(study: Study, ensemble: Ensemble) -> Estimate:
    """E‖V_B − V‖²_μ / (h/B), where V takes the same steps on all transitions."""
    problem = study.problem

    def group(scramble: int) -> Array:
        cloud = study.cloud(scramble, POINTS // 2)

        def values(batch: int | None, seed: tuple[int, int]) -> Array:
            stepper = GradientStepper(problem, cloud, np.inf, batch, seed, sampling=ensemble.sampling)
            found = study.values(stepper, partial(_choose_step, study, ensemble))
            study.spent += _SAMPLING_WORK * stepper.state.seconds
            return found

        seeds = [(scramble, run) for run in range(_RUNS)]
        # With noise, each run is compared with one whose neurons get the same kicks.
        exact = np.array([values(None, seed) for seed in (seeds if problem.equation.is_noisy else seeds[:1])])
        sampled = np.array([values(1, seed) for seed in seeds])
        return (
            study.mean_over_states(np.subtract(sampled, exact, out=sampled, where=~np.isinf(sampled)) ** 2)
            / ensemble.pace
        )

    return study.until_precise(group, _LEAST_GROUPS)


def _choose_step(study: Study, ensemble: Ensemble, stepper: GradientStepper, until: float) -> None:
    room = min(until, study.problem.equation.next_renewal(stepper.time)) - stepper.time
    longest = min(_SHORT / study.fastest_rate(stepper.time), until / _STEPS_SO_FAR, room)
    batch = max(ensemble.least_batch, int(longest / ensemble.pace))
    # A step that is cut short gets a smaller batch, which keeps h/B.
    batch = min(batch, max(1, round(room / ensemble.pace)))
    stepper.step, stepper.batch = batch * ensemble.pace, stepper.batch and batch


def _rung(x: float, in_an_octave: float) -> float:
    """The nearest number on a ladder through 1."""
    return float(2 ** (np.round(np.log2(x) * in_an_octave) / in_an_octave))
