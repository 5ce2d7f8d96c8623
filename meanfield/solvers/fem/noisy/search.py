"""From mesh to mesh until one certifies itself. Each choice depends only on the trials so far, so a resume repeats it.

Surveys of the companion's degree come first. Once one is close enough to the final mesh to foretell it, checked
attempts follow. A mesh is sized by the `Detail` that it may leave unresolved.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.memory import memory_limit
from meanfield.mesh.grid import Grid
from meanfield.model.problem import Mesh, Problem
from meanfield.neurons.skeleton import skeleton
from meanfield.solvers.clouds.track import default_film_times
from meanfield.solvers.fem.adapt import cost
from meanfield.solvers.fem.adapt.attempt import Attempt, Log, Plan
from meanfield.solvers.fem.adapt.meshes.prescribed import file_grid, uniform_grid
from meanfield.solvers.fem.adapt.pilot import Pilot, run_pilot
from meanfield.solvers.fem.adapt.planning import SKELETON_SHARE
from meanfield.solvers.fem.adapt.policy import Obstacle, Stop
from meanfield.solvers.fem.noisy import aims, sizing
from meanfield.solvers.fem.noisy.checked import CheckedState, companion_degree
from meanfield.solvers.fem.noisy.detail import edges_of
from meanfield.solvers.fem.noisy.estimate import Estimate, estimate
from meanfield.solvers.fem.noisy.trial import Gaps, Trial, run
from meanfield.solvers.fem.operator.sigma import counted_states
from meanfield.solvers.fem.stepper import Controls
from meanfield.stepping.context import Context
from meanfield.stepping.ending import Ending

_DEGREES = {2: 5, 3: 5, 4: 4}  # by dimension. Lower ones need more work, and higher ones no less.
_MOST_TRIALS, _MOST_ATTEMPTS = 24, 6
_CLOSER = 0.8  # of the excess two attempts before: less than this is no progress
_FORESEEN = 2.0  # a survey foretells a mesh whose cells are up to this many times narrower on average
_SURVEYED = 1.5  # a further survey has cells this many times as wide as the final mesh is expected to
_PILOT_SHARE = 0.2  # of the work that is allowed
_SHORT_WAIT = 10.0  # nominal seconds, within which the density is made better than was asked for
_DIFFUSION_WORK = 2.0  # of a stage, over one without
_PAIR_WORK, _PAIR_MEMORY = 4.0, 2.0  # of a checked attempt, over its companion and over the first stepper alone
# A step's error, as a share of the tolerance in V, and in L¹ for the density.
_STEP_SHARE, _DENSITY_STEP, _DENSITY_STEP_SHARE, _TIGHTER = 0.05, 1e-4, 5e-3, 3.0
_SURVEY_STEP, _SURVEY_DENSITY_STEP = 2e-4, 2e-3


@dataclass(eq=False)
class SearchState:
    pilot: Pilot | None = None
    trials: list[Trial] = field(default_factory=list)


def noiseless_pilot(problem: Problem, seconds: float) -> Pilot:
    return run_pilot(problem.replace(dynamics=replace(problem.dynamics, noise=0.0), mesh=Mesh()), seconds)


class Search:
    """It may take these nominal `seconds`. All methods are collective."""

    def __init__(self, problem: Problem, context: Context, state: SearchState, seconds: float) -> None:
        self.problem, self.context, self.trials, self.seconds = problem, context, state.trials, seconds
        if state.pilot is None:
            context.display.progress("pilot", 0.0)
            state.pilot = context.ranks.first(lambda: noiseless_pilot(problem, _PILOT_SHARE * seconds))
        self.pilot, mesh = state.pilot, problem.mesh
        self._from_file = context.ranks.first(lambda: file_grid(problem))
        self._is_fixed = mesh.cells is not None or bool(self._from_file and not self._from_file.is_product)
        self._is_own = mesh.cells is None and mesh.file is None
        self._degree = max(mesh.degree, _DEGREES[problem.dimension]) if self._is_own else mesh.degree
        self._memory = memory_limit(context.ranks)
        # Noise reaches every cell, and slowing would upset its balance with the drift.
        self._scheme = replace(
            mesh.scheme,
            slowing=False,
            frozen_cells=False,
            filtering=False,
            damping=mesh.scheme.damping and self._is_own,
            soft_walls=mesh.scheme.soft_walls and mesh.box is None and mesh.file is None,
        )

    @property
    def attempts(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.gaps is not None]

    def estimate(self, trial: Trial) -> Estimate:
        return estimate(trial, self.problem, self.pilot.scale)

    def run(self) -> Stop:
        while True:
            if self.trials and self.trials[-1].attempt.ending is None:
                self._carry_out(self.trials[-1])
            if isinstance(step := self._next(), Stop):
                return step
            self.trials.append(step)

    def settle(self) -> None:
        """Where no mesh could be afforded, check the last that was surveyed, so that there is something to show."""
        self.trials.append(self._trial(replace(self.trials[-1].grid, degree=self._degree), checked=True))

    def _next(self) -> Trial | Stop:
        if not self.trials:
            mesh = self.problem.mesh
            box = sizing.first_box(self.problem, self.pilot) if mesh.box is None else np.array(mesh.box, dtype=float)
            return self._trial(self._grid(sizing.first_edges(self.problem, box), self._is_own), not self._is_own)
        last = self.trials[-1]
        errors = [self.estimate(trial) for trial in self.attempts]
        if errors and errors[-1].holds and (self._is_fixed or len(errors) > 1 or aims.is_sharp(errors[-1])):
            return Stop()
        step = self._obstacle(last, errors) or (
            self._after_attempt(last, errors[-1]) if errors else self._after_survey(last)
        )
        return Stop() if isinstance(step, Stop) and any(error.holds for error in errors) else step

    def _obstacle(self, last: Trial, errors: list[Estimate]) -> Stop | None:
        mesh = self.problem.mesh
        if last.attempt.ending is Ending.OVER_BUDGET:
            return Stop(Obstacle.BUDGET)
        if errors and aims.is_walled_in(self.problem, errors[-1]) and not self._may_widen(last):
            return Stop(Obstacle.WALLS)
        if self._is_fixed and not (self._may_widen(last) and self._leaks(last)):
            return Stop(Obstacle.GIVEN_MESH)
        is_stuck = len(errors) > 2 and not errors[-1].excess < _CLOSER * errors[-3].excess
        if is_stuck or len(errors) >= _MOST_ATTEMPTS or len(self.trials) >= _MOST_TRIALS:
            return Stop(Obstacle.NO_PROGRESS if mesh.file is None else Obstacle.GIVEN_MESH)
        return None

    def _after_survey(self, last: Trial) -> Trial | Stop:
        needed = aims.needed_detail(self.problem, self.trials, self.pilot.scale)
        sharp = min(needed, aims.SHARP_DETAIL)
        widths = self._widths(last, sharp)
        if self._seconds(last, widths) > _SHORT_WAIT:
            widths = self._widths(last, needed)
        if (seconds := self._seconds(last, widths)) > self._left():
            return Stop(Obstacle.BUDGET, seconds)
        if (
            last.attempt.ending is Ending.DONE
            and not self._leaks(last)
            and self._growth(last, widths).max() <= _FORESEEN
        ):
            return self._follow(last, widths, checked=True)
        return self._follow(last, [_SURVEYED * width for width in widths], checked=False)

    def _after_attempt(self, last: Trial, errors: Estimate) -> Trial | Stop:
        if self._is_fixed:
            return self._follow(last, [], checked=True)
        widths = self._widths(last, last.detail.total / aims.shortfall(errors))
        if (seconds := self._seconds(last, widths)) > (
            min(_SHORT_WAIT, self._left()) if errors.holds else self._left()
        ):
            return Stop(Obstacle.BUDGET, seconds)
        return self._follow(last, widths, checked=True)

    def _follow(self, last: Trial, widths: list[Array], checked: bool) -> Trial | Stop:
        box = sizing.widened(last.grid.box, last.detail) if self._leaks(last) else last.grid.box
        edges = sizing.divide(self.problem, self._edges(last), widths, box) if widths else list(box)
        grid = self._grid(edges, not checked)
        if (memory := _PAIR_MEMORY * cost.memory_of(grid, self._states)) > self._memory:
            return Stop(Obstacle.MEMORY, memory)
        return self._trial(grid, checked)

    def _widths(self, last: Trial, allowed: float) -> list[Array]:
        edges, degree = self._edges(last), min(self._degree, companion_degree(self._degree))
        if last.attempt.ending in (Ending.BLEW_UP, Ending.STALLED):  # its detail is that of the instability
            return [np.diff(axis) / _FORESEEN for axis in edges]
        return sizing.wanted_widths(edges, last.detail, degree, allowed)

    def _growth(self, last: Trial, widths: list[Array]) -> Array:
        """Of the number of cells along each axis."""
        return np.array([np.mean(np.diff(axis) / width) for axis, width in zip(self._edges(last), widths, strict=True)])

    def _seconds(self, last: Trial, widths: list[Array]) -> float:
        """Of a checked attempt with these widths. Its steps shorten with the cells of the most refined axis."""
        growth = self._growth(last, widths)
        return float(last.seconds * (_PAIR_WORK if last.gaps is None else 1.0) * growth.prod() * growth.max())

    def _leaks(self, last: Trial) -> bool:
        return self._may_widen(last) and aims.leaks(self.problem, last, self.pilot.scale)

    def _may_widen(self, last: Trial) -> bool:
        """A file's mesh of w cannot be widened, so there the mass must lie mostly at the walls of a."""
        walls = last.detail.walls
        if self._from_file is not None:
            return bool(len(walls)) and walls.max() > aims.WALL_SHARE * last.most_lost
        return self.problem.mesh.box is None

    def _edges(self, trial: Trial) -> list[Array]:
        return edges_of(trial.grid, self._from_file is None)

    def _grid(self, edges: list[Array], surveying: bool) -> Grid:
        if (cells := self.problem.mesh.cells) is not None:
            return uniform_grid(np.array([axis[[0, -1]] for axis in edges]), np.array(cells), self._degree)
        if self._from_file is not None:
            return replace(self._from_file, a_edges=edges[0]) if self._from_file.is_product else self._from_file
        return Grid.rectilinear(edges, companion_degree(self._degree) if surveying else self._degree)

    def _trial(self, grid: Grid, checked: bool) -> Trial:
        name = f"mesh-{len(self.attempts) + 1}" if checked else f"survey-{len(self.trials) + 1}"
        attempt = Attempt(Plan(name, grid, self._scheme, self._film_times), Log(drive=None))
        misses = sum(self.estimate(trial).value_excess > 1 for trial in self.attempts)
        return Trial(attempt, Gaps() if checked else None, _TIGHTER**misses)

    def _carry_out(self, trial: Trial) -> None:
        problem, grid, checked = self.problem, trial.grid, trial.gaps is not None
        forecast = cost.predict(grid, self.pilot, self._states, self._scheme.damping)
        stage_seconds = _DIFFUSION_WORK * forecast.stage_seconds
        density_step = min(_DENSITY_STEP, _DENSITY_STEP_SHARE * (problem.density_tolerance or 1.0)) / trial.tightening
        controls = Controls(
            self._scheme,
            self.pilot.scale * (_STEP_SHARE * problem.tolerance / trial.tightening if checked else _SURVEY_STEP),
            self.pilot.stiffness_near,
            # A mesh that is given is solved whatever it costs, as it is without noise.
            most_updates=np.inf
            if self._is_fixed
            else max(self._left(), _PILOT_SHARE * self.seconds) / stage_seconds * grid.dofs,
            skeleton=self._skeleton,
            density_accuracy=density_step if checked else _SURVEY_DENSITY_STEP,
            absorbing=not checked,
        )
        expected = _DIFFUSION_WORK * forecast.seconds()
        self.context.display.expect(expected, 0.0 if checked else _PAIR_WORK * expected)
        run(trial, problem, controls, self.context, forecast.effort)
        last = trial.attempt.last
        updates = last.updates + (last.companion.updates if isinstance(last, CheckedState) else 0.0)
        trial.seconds = stage_seconds * updates / grid.dofs

    def _left(self) -> float:
        return self.seconds - self.pilot.work - sum(trial.seconds for trial in self.trials)

    @cached_property
    def _film_times(self) -> Array:
        return default_film_times(self.problem)

    @property
    def _states(self) -> int:
        return counted_states(self.problem.features, len(self._skeleton[0]))

    @cached_property
    def _skeleton(self) -> tuple[Array, Array | None]:
        """Fitted on a box twice as wide as the first, so that it serves the wider ones too."""
        problem, visited = self.problem, self.pilot.theta.reshape(-1, self.problem.dimension)
        box = self.trials[0].grid.box
        box = box + np.diff(box) * [-0.5, 0.5]
        return self.context.ranks.first(
            lambda: skeleton(problem.features, box, visited, SKELETON_SHARE * problem.tolerance)
        )
