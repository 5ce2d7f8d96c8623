"""The neurons' drift on a plane of Θ, from the equation that the solvers use."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model.equation import Shared
from meanfield.plots.film import film_of, filmed_output, is_deep
from meanfield.plots.maps.planes import Plane, centres
from meanfield.results.result import Result
from meanfield.solvers.clouds.flow import Flow

_FEWEST_NEURONS = 2  # in a cell that gets an arrow
_PASSIVE_NEURONS = 2048  # that are averaged over, where no network was filmed
_LONGEST = 0.8  # of a cell's side
_FAST = 0.9  # the quantile of the speeds that gets the longest arrow
_SHORTEST = 0.2  # of the longest; a shorter arrow would be all head


@dataclass(frozen=True, eq=False)
class Arrows:
    """`velocity` (F, m, 2) at `points` (m, 2) of a plane whose window is `box` (2, 2). `meaning` is for readers."""

    points: Array
    velocity: Array
    box: Array
    meaning: str

    @property
    def drawn(self) -> Array:
        """The arrows (F, m, 2) to draw, or NaN. Speeds span decades, so lengths go with their root in each frame."""
        speed = np.linalg.norm(self.velocity / np.diff(self.box)[:, 0], axis=2, keepdims=True)
        fast = np.array([np.quantile(frame[frame > 0], _FAST) if frame.any() else 1.0 for frame in speed])
        share = np.sqrt(speed / fast[:, None, None]).clip(max=1)
        stretch = np.divide(share, speed, out=np.full_like(speed, np.nan), where=share >= _SHORTEST)
        return self.velocity * stretch * _LONGEST / np.sqrt(len(self.points))


def obstacle(result: Result) -> str:
    """Why this run has no arrows, or nothing."""
    if result.problem is None:
        return "this run lacks its problem"
    if is_deep(result):
        return "a neuron of a deep network has no velocity of its own"
    if result.drive_history is None and (result.problem.equation.target_period or filmed_output(result) is None):
        return "this run did not keep its drive"
    return ""


class Field:
    """The drift at known `times` of a run."""

    def __init__(self, result: Result, times: Array) -> None:
        if why := obstacle(result):
            remedy = "Set result.problem first." if result.problem is None else "Leave out `velocity`."
            raise InputError(f"The velocity cannot be drawn: {why}. {remedy}")
        assert result.problem is not None
        self.result, self.problem, self.times, self.film = result, result.problem, times, film_of(result)
        self.grid = 15 if self.problem.dimension == 2 else 11  # arrows along a side; several planes are drawn smaller
        self._filmed = self.film.particles is not None and np.isin(times, self.film.time).all()

    def cost(self, planes: list[Plane]) -> int:
        """The neuron-state pairs that arrows on these planes evaluate."""
        averaged = [self._is_averaged(plane) for plane in planes]
        neurons = self.film.particles.shape[1] if self.film.particles is not None else _PASSIVE_NEURONS
        points = neurons * any(averaged) + self.grid**2 * averaged.count(False)
        return points * len(self.times) * self.problem.equation.size

    def arrows(self, plane: Plane, box: Array) -> Arrows:
        mesh = np.meshgrid(*(centres(span, self.grid) for span in box), indexing="ij")
        points = np.stack(mesh, axis=2).reshape(-1, 2)
        velocity, meaning = self._average(plane, box) if self._is_averaged(plane) else self._slice(plane, points)
        meaning += ", without the noise" if self.problem.equation.is_noisy else ""
        return Arrows(points, np.nan_to_num(velocity, posinf=0, neginf=0), box, meaning)

    def _is_averaged(self, plane: Plane) -> bool:
        hides_parameters = self.problem.dimension > (3 if plane.signed else 2)
        return hides_parameters and bool(self._filmed or self.result.can_move_neurons)

    def _slice(self, plane: Plane, points: Array) -> tuple[Array, str]:
        names, pair = self.problem.parameter_names, plane.pair
        through = np.array([1.0, *self.problem.initial.mean[1:]])
        theta = np.repeat(through[:, None], len(points), axis=1)
        theta[pair] = points.T
        fixed = ", ".join(f"{name} = {through[j]:.3g}" for j, name in enumerate(names) if j not in pair)
        meaning = f"the velocity on the slice {fixed}" if fixed else "the velocity"
        if 0 not in pair and not self.problem.equation.motion.decay.any():
            meaning += ", which neurons with a < 0 move against"
        return self._drifts([theta] * len(self.times))[:, pair].swapaxes(1, 2), meaning

    def _average(self, plane: Plane, box: Array) -> tuple[Array, str]:
        """The mean of v given the two coordinates, which is the velocity that carries the marginal."""
        means = []
        for theta, velocity in zip(self._neurons, self._at_neurons, strict=True):
            shown = velocity[plane.pair] * (np.sign(theta[:, 0]) if plane.signed else 1)
            count, *sums = (
                np.histogramdd(theta[:, plane.pair], self.grid, box.tolist(), weights=weights)[0].ravel()
                for weights in (None, *shown)
            )
            means.append(np.transpose(sums * (count >= _FEWEST_NEURONS) / count.clip(1)))
        meaning = "the mean velocity of the neurons nearby"
        return np.array(means), meaning + (", reversed for those with a < 0" if plane.signed else "")

    @cached_property
    def _neurons(self) -> Array:
        if self._filmed and self.film.particles is not None:
            return self.film.particles[np.searchsorted(self.film.time, self.times)]
        return self.result.passive_neurons(self.times, _PASSIVE_NEURONS)

    @cached_property
    def _at_neurons(self) -> Array:
        return self._drifts([np.ascontiguousarray(theta.T, dtype=float) for theta in self._neurons])

    @cached_property
    def _drives(self) -> Array:
        """α c (F, K)."""
        result, equation = self.result, self.problem.equation
        if result.drive_history is not None and len(result.drive_history.edges) > 1:
            return equation.alpha * result.drive_history.at(self.times)
        filmed = filmed_output(result)
        assert filmed is not None
        saved, choices = result.value, self.problem.process.choices
        if result.output is not None and choices is not None:
            saved = result.output[:, choices.state, choices.action]
        outputs = dict(zip([*self.film.time, *result.time], [*filmed, *saved], strict=True))
        return np.array([equation.drive(Shared())(outputs[t]) for t in self.times])

    def _drifts(self, thetas: list[Array]) -> Array:
        """(F, d, n), at one array (d, n) for each time."""
        flow, drift = Flow(self.problem, np.ones(thetas[0].shape[1])), self.problem.equation.drift
        return np.array([drift(x, flow.velocity(x, drive)) for x, drive in zip(thetas, self._drives, strict=True)])
