"""Steps of one block of passive neurons, with SciPy's Runge–Kutta tableaus."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model.problem import Problem
from meanfield.passive.field import Field
from meanfield.passive.history import DriveHistory
from meanfield.stepping.control import judge_step

_ROUND_OFF = 1e-15  # of a neuron's position: no error is asked to be smaller
_FIRST_STEP = 0.3  # of the drive's first piece
_MOST_STEPS = 200_000  # beyond those that the stops force


class Scheme(StrEnum):
    """The values are SciPy's names."""

    THIRD_ORDER = "RK23"
    FIFTH_ORDER = "RK45"
    EIGHTH_ORDER = "DOP853"


@dataclass(frozen=True)
class Accuracy:
    """The error allowed in one step, in units of a parameter's initial spread plus its distance from the mean."""

    tolerance: float
    scheme: Scheme = Scheme.FIFTH_ORDER
    of_each: bool = False  # it holds for each neuron, and not only for their root mean square


class Block:
    """Neurons that take their steps together. `state` is as for `Field`.

    A neuron that passes `limit` (d,) from the origin is dropped, and is NaN from then on.
    """

    def __init__(
        self, problem: Problem, history: DriveHistory, accuracy: Accuracy, state: Array, limit: Array | None = None
    ) -> None:
        from scipy import integrate

        self._history, self._accuracy, self._limit = history, accuracy, limit
        self._tableau = getattr(integrate, accuracy.scheme)
        self._is_dense = accuracy.scheme != Scheme.EIGHTH_ORDER  # whether the path within a step comes for free
        self.field, self._dimension = Field(problem, state.shape[1], accuracy.tolerance), problem.dimension
        spread = problem.initial.std
        self._mean, self._unit = (
            problem.initial.mean[:, None],
            np.where(spread > 0, spread, spread.max() or 1.0)[:, None],
        )
        self._stack = np.empty((self._tableau.n_stages + 2, *state.shape))  # the state, then the slope of each stage
        self._stack[0] = state
        self._dropped = np.zeros(state.shape[1], dtype=bool)

    def states(self, start: float, times: Array) -> Iterator[Array]:
        """The state at each of the `times`, which lead away from `start` in either direction."""
        yield from (self._stack[0].copy() for _ in times[times == start])
        waiting, time, steps = list(times[times != start][::-1]), start, 0
        wanted = _FIRST_STEP * np.diff(self._history.edges[:2]).sum()
        for stop in self._stops(start, times):
            has_slope = False
            while waiting and time != stop:
                count = np.ceil(abs(stop - time) / wanted)
                end = stop if count <= 1 else time + (stop - time) / count
                after, error = self._try(time, end, has_slope)
                order, has_slope = self._tableau.error_estimator_order + 1, True
                accepted, wanted = judge_step(error, order, abs(end - time), wanted, end == stop)
                if end == time or (steps := steps + (end != stop or not accepted)) > _MOST_STEPS:
                    raise InputError(
                        f"Neurons cannot be followed past t = {time:.4g}, where their steps become too short. "
                        "Give points nearer to the initial law, or an earlier time."
                    )
                while accepted and waiting and min(time, end) <= waiting[-1] <= max(time, end):
                    due = waiting.pop()
                    yield self._shown(after if due == end else self._within((due - time) / (end - time), end - time))
                if accepted:
                    time, self._stack[0], self._stack[1] = end, after, self._stack[-1]
                    self._drop_strays()
        assert not waiting, "the times lie within the history"

    def _stops(self, start: float, times: Array) -> Array:
        """Where steps must end. With dense output they do not depend on the `times`, and so nor do the paths."""
        history, backwards = self._history, times[-1] < start
        # High order is of use only within a piece, because the slope of c jumps a little at each edge.
        stops = np.append(history.jumps, history.edges[[0, -1]]) if self._is_dense else np.append(history.edges, times)
        stops = np.unique(stops)
        return stops[stops < start][::-1] if backwards else stops[stops > start]

    def _try(self, time: float, end: float, has_slope: bool) -> tuple[Array, float]:
        """The state at `end`, and its error over the allowed one."""
        tableau, stack, dt = self._tableau, self._stack, end - time
        drives = self._history.at(time + dt * np.append(tableau.C, 1.0), within=(time, end))
        with np.errstate(all="ignore"):  # a step that overflows is rejected
            for k, row in enumerate([*tableau.A, tableau.B]):
                if k or not has_slope:
                    stage = self._moved(dt * row[:k])
                    self.field(stage, drives[k], stack[1 + k])
            return stage, self._error(stage[: self._dimension], abs(dt))

    def _error(self, theta: Array, dt: float) -> float:
        tableau, accuracy = self._tableau, self._accuracy
        allowed = accuracy.tolerance * (self._unit + np.abs(theta - self._mean)) + _ROUND_OFF * np.abs(theta)

        def squared(weights: Array) -> Array:
            miss = (weights @ self._stack[1:].reshape(len(weights), -1))[: theta.size].reshape(theta.shape) / allowed
            return np.einsum("jn,jn->n", miss, miss)

        if self._is_dense:
            errors = squared(tableau.E)
        else:  # Hairer's blend of two estimates, which has the order of the scheme
            fifth = squared(tableau.E5)
            errors = fifth**2 / (fifth + 0.01 * squared(tableau.E3) + np.finfo(float).tiny)
        return dt * float(np.sqrt(errors.max() if accuracy.of_each else errors.mean()))

    def _within(self, fraction: float, dt: float) -> Array:
        polynomials = self._tableau.P
        return self._moved(dt * polynomials @ fraction ** np.arange(1, polynomials.shape[1] + 1))

    def _moved(self, weights: Array) -> Array:
        """The state plus these multiples of the first slopes."""
        rows = self._stack[: 1 + len(weights)]
        return (np.concatenate([[1.0], weights]) @ rows.reshape(len(rows), -1)).reshape(rows.shape[1:])

    def _drop_strays(self) -> None:
        """Far neurons would shorten the steps of all. Their columns follow a neuron that is still there."""
        if self._limit is not None:
            strays = (np.abs(self._stack[0, : self._dimension]) > self._limit[:, None]).any(axis=0)
            if strays.any():
                self._dropped |= strays
                self._stack[:2, :, strays] = 0.0 if strays.all() else self._stack[:2, :, [strays.argmin()]]

    def _shown(self, state: Array) -> Array:
        return np.where(self._dropped, np.nan, state) if self._dropped.any() else state
