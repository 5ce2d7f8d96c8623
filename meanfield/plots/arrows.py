"""The velocity field on a plane of Θ, from the solvers' own definition of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from meanfield.arrays import Array
from meanfield.model.problem import Problem
from meanfield.plots.planes import Plane, centres
from meanfield.results.result import Film
from meanfield.solvers.clouds.flow import Flow

_FEWEST_NEURONS = 2  # in a cell that gets an arrow


@dataclass(frozen=True, eq=False)
class Arrows:
    """`velocity` (F, m, 2) at `points` (m, 2) of a plane whose window is `spans` (2, 2). `meaning` is for readers."""

    points: Array
    velocity: Array
    spans: Array
    meaning: str

    @property
    def drawn(self) -> Array:
        """The arrows (F, m, 2) to draw. Speeds span decades, so lengths go with their root, rescaled in each frame."""
        speed = np.linalg.norm(self.velocity / np.diff(self.spans)[:, 0], axis=2, keepdims=True)
        fast = np.array([np.quantile(frame[frame > 0], 0.9) if frame.any() else 1.0 for frame in speed])
        length = 0.85 / np.sqrt(len(self.points)) * np.sqrt(speed / fast[:, None, None]).clip(max=1)
        return self.velocity * np.divide(length, speed, out=np.zeros_like(speed), where=speed > 0)


class Field:
    """v(θ) in each frame of a film, driven by the film's V."""

    def __init__(self, problem: Problem, film: Film) -> None:
        self.problem, self.film = problem, film
        self.grid = 17 if problem.dimension == 2 else 13  # arrows along a side; several planes are drawn smaller

    def cost(self, planes: list[Plane]) -> int:
        """The neuron-state pairs that arrows on these planes evaluate."""
        averaged = [self._is_averaged(plane) for plane in planes]
        neurons = self.film.particles.shape[1] if self.film.particles is not None and any(averaged) else 0
        return (neurons + self.grid**2 * averaged.count(False)) * self.film.value.size

    def arrows(self, plane: Plane, spans: Array) -> Arrows:
        points = np.stack(np.meshgrid(*(centres(span, self.grid) for span in spans), indexing="ij"), axis=2).reshape(
            -1, 2
        )
        velocity, meaning = self._average(plane, spans) if self._is_averaged(plane) else self._slice(plane, points)
        return Arrows(points, np.nan_to_num(velocity, posinf=0, neginf=0), spans, meaning)

    def _is_averaged(self, plane: Plane) -> bool:
        hides_inner_weights = self.problem.dimension > (3 if plane.signed else 2)
        return hides_inner_weights and self.film.particles is not None

    def _slice(self, plane: Plane, points: Array) -> tuple[Array, str]:
        names, pair = self.problem.parameter_names, [plane.x, plane.y]
        through = np.array([1.0, *self.problem.initial.mean[1:]])
        theta = np.repeat(through[:, None], len(points), axis=1)
        theta[pair] = points.T
        fixed = ", ".join(f"{name} = {through[j]:.3g}" for j, name in enumerate(names) if j not in pair)
        meaning = f"the velocity on the slice {fixed}" if fixed else "the velocity"
        meaning += "" if 0 in pair else ", which neurons with a < 0 move against"
        return self._velocities([theta] * len(self.film.time))[:, pair].swapaxes(1, 2), meaning

    def _average(self, plane: Plane, spans: Array) -> tuple[Array, str]:
        """The mean of v given the two coordinates, which is the velocity that carries the marginal."""
        assert self.film.particles is not None
        pair, means = [plane.x, plane.y], []
        for theta, velocity in zip(self.film.particles, self._at_neurons, strict=True):
            shown = velocity[pair] * (np.sign(theta[:, 0]) if plane.signed else 1)
            count, *sums = (
                np.histogramdd(theta[:, pair], self.grid, spans.tolist(), weights=w)[0].ravel() for w in (None, *shown)
            )
            means.append(np.transpose(sums * (count >= _FEWEST_NEURONS) / count.clip(1)))
        meaning = "the mean velocity of the neurons nearby"
        return np.array(means), meaning + (", reversed for those with a < 0" if plane.signed else "")

    @cached_property
    def _at_neurons(self) -> Array:
        assert self.film.particles is not None
        return self._velocities([np.ascontiguousarray(theta.T, dtype=float) for theta in self.film.particles])

    def _velocities(self, thetas: list[Array]) -> Array:
        """v (F, d, n) at one array (d, n) for each frame."""
        flow = Flow(self.problem, np.ones(thetas[0].shape[1]))
        return np.array([flow.velocity(x, flow.drive(v)) for x, v in zip(thetas, self.film.value, strict=True)])
