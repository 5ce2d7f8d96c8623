"""The one result type."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.passive.history import DriveHistory

if TYPE_CHECKING:
    import xarray

    from meanfield.model.problem import Problem
    from meanfield.results.frames import Frames
    from meanfield.results.passive import PassiveNeurons

MAX_SAMPLE = 10**8
DENSITY_TOLERANCE = 0.05  # the L¹ error up to which a mesh resolves the density, unless the problem gives its own
_SAME_TIME = 5e-6  # relative: half a unit in the sixth digit, which is how times are printed

type Status = Literal["ok", "unresolved", "diverged", "stopped"]


@dataclass(frozen=True, eq=False)
class Film:
    """Small pictures taken at F times during a run, for animations. Their size does not depend on the mesh.

    Images have n × n equal pixels over `box`, indexed [first coordinate, second coordinate].
    """

    time: Array  # (F,)
    value: Array  # (F, S)
    particles: Array | None = None  # (F, N, d): the same equally weighted neurons in every frame
    box: Array | None = None  # (d, 2)
    marginals: Array | None = None  # (F, pair, n, n): densities, over itertools.combinations(range(d), 2)
    signed_mass: Array | None = None  # (F, pair, n, n): ∫ a ν(da, ·), over combinations(range(1, d), 2)
    output: Array | None = field(default=None, metadata={"dimensions": ("time", "output")})  # (F, K), unless it is V


@dataclass(frozen=True, eq=False)
class CrossCheck:
    """How networks of growing width approach the PDE's solution. Gaps are root mean squares over seeds and times."""

    widths: list[int]
    value_gap: list[float]
    slope: float
    measure_gap: list[float]
    measure_slope: float
    passed: bool
    seeds: int
    failures: list[str]
    predicted_gap: list[float] | None = None  # what the theory of finite width expects of `value_gap`
    predicted_gap_error: list[float] | None = None


@dataclass(eq=False, repr=False)
class Result:
    """A solution at T saved times on S states. Every rank holds all of it; frames stay on disk until asked for.

    A run that diverged or blew up holds only the saved times that it reached.
    """

    method: str
    status: Status
    error_estimate: float  # in the tolerance's measure
    tolerance: float
    time: Array  # (T,)
    value: Array  # (T, S)
    true_value: Array  # (S,)
    mu: Array  # (S,)
    mass: Array  # (T,)
    second_moment: Array  # (T, d): E[θ_j²]
    states: tuple[str, ...]
    parameters: tuple[str, ...]
    actions: tuple[str, ...] = ()  # these three are for control only
    output: Array | None = None  # (T, S, A): Q or the logits, with NaN where a state lacks the action
    policy: Array | None = None  # (T, S, A)
    dofs: int = 0
    stages: int = 0
    seconds: float = 0.0
    valid_until: float | None = None  # the last saved time up to which the tolerance holds
    diverged_at: float | None = None
    message: str = ""  # why the status is not ok, and what to try
    series: dict[str, Array] = field(default_factory=dict)  # further diagnostics, each (T,)
    details: dict[str, Any] = field(default_factory=dict)  # the method's own facts, as in summary.json
    density_error: Array | None = None  # (T,): the L¹ error of the mesh's density, and NaN where ν_t has none
    density_tolerance: float | None = None
    drive_history: DriveHistory | None = None
    film: Film | None = None
    cross_check: CrossCheck | None = None
    frames: "Frames | None" = None
    problem: "Problem | None" = None  # a loaded result has one if the problem could be written as a file
    folder: Path | None = None

    @property
    def error(self) -> Array:
        """‖V_t − V*‖_μ at the saved times: how much is left to learn, not the numerical error."""
        return np.sqrt((self.value - self.true_value) ** 2 @ self.mu)

    @property
    def density_valid_until(self) -> float | None:
        """The last saved time up to which `density_error` is within `density_tolerance`, or within 0.05 without one."""
        if self.density_error is None:
            return None
        holds = np.logical_and.accumulate(self.density_error <= (self.density_tolerance or DENSITY_TOLERANCE))
        return float(self.time[holds][-1]) if holds.any() else None

    @property
    def entropy(self) -> Array:
        """H = −E[log ρ] at the saved times, and NaN where there is none. It is computed when first asked for."""
        return self._entropy[0]

    @property
    def entropy_error(self) -> Array:
        return self._entropy[1]

    @property
    def can_move_neurons(self) -> bool:
        """Whether passive neurons can be moved through the run."""
        return self.drive_history is not None and self.problem is not None

    def density(self, t: float, points: ArrayLike) -> Array:
        """ν_t at `points` (n, d), as (n,): the mesh's while that resolves it, and then by following each point back.

        Where only averages can be given, an `AverageWarning` says so.
        """
        from meanfield.results.density import density

        return density(self, self.time_index(t), self._points(points, "points"))

    def mesh_density(self, t: float, points: ArrayLike) -> Array:
        """The finite-element density at `points` (n, d). It is never negative, has mass one, and is 0 off the mesh."""
        from meanfield.results.sources import mesh_frames

        return mesh_frames(self).density(self.time_index(t), self._points(points, "points"))

    def marginal(
        self,
        t: float,
        axes: str | Sequence[str],
        bins: int | Sequence[int] = 256,
        box: ArrayLike | None = None,
        *,
        source: str | None = None,
        signed: bool = False,
    ) -> "xarray.DataArray":
        """Averages of ν_t over pixels of one or two parameters. `box` has a [low, high] for each.

        `attrs` holds its L¹ `error` and its `source`. Passive neurons, if asked for by name, also serve between the
        saved times. A `signed` marginal weighs each neuron by a.
        """
        from meanfield.results.marginal import marginal

        return marginal(self, t, axes, bins, box, source, signed)

    def sample(self, t: float, n: int, rng: int | np.random.Generator | None = 0) -> Array:
        """`n` independent neurons from ν_t, as (n, d)."""
        from meanfield.results.density import sample

        try:
            generator = np.random.default_rng(rng)
        except (TypeError, ValueError):
            raise checks.refusal(rng, "rng", "Give a seed from 0 up, or a numpy.random.Generator.") from None
        return sample(self, self.time_index(t), checks.whole(n, "n", 0, MAX_SAMPLE), generator)

    def even_samples(self, n: int) -> Array:
        """(T, n, d): neurons for averages over ν_t at all saved times, which cost less than a `sample` of one time."""
        from meanfield.results.sources import stored_frames

        if self.can_move_neurons:
            return self.passive_neurons(self.time, n).astype(float)
        frames, count = stored_frames(self), checks.whole(n, "n", 1, MAX_SAMPLE)
        return np.array([frames.sample(index, count, np.random.default_rng(0)) for index in range(len(self.time))])

    def trajectories(self, theta: ArrayLike) -> Array:
        """The paths (T, n, d), at the saved times, of neurons that start at `theta` (n, d)."""
        from meanfield.passive.paths import FOR_PATHS

        return np.ascontiguousarray(self.passive.paths.positions(self._points(theta, "theta"), self.time, FOR_PATHS))

    def passive_neurons(self, times: ArrayLike, n: int | None = None, axes: Sequence[str] | None = None) -> Array:
        """(times, n, axes) in single precision: neurons that cover ν_t evenly, at any increasing times of the run."""
        count = None if n is None else checks.whole(n, "n", 1, MAX_SAMPLE)
        return self.passive.even(self.reached(times), count, None if axes is None else self.axis_numbers(axes))

    def neurons(self, t: float) -> tuple[Array, Array]:
        """The particles (N, d) at a saved time, and their weights (N,), for the methods that have them."""
        from meanfield.results.sources import stored_frames

        return stored_frames(self).neurons(self.time_index(t))

    def variables(self) -> dict[str, tuple[tuple[str, ...], Array]]:
        """Name → (dimensions, values) for every series, coordinates first."""
        variables: dict[str, tuple[tuple[str, ...], Array]] = {
            "time": (("time",), self.time),
            "state": (("state",), np.array(self.states, dtype=object)),
            "parameter": (("parameter",), np.array(self.parameters, dtype=object)),
            "value": (("time", "state"), self.value),
            "true_value": (("state",), self.true_value),
            "mu": (("state",), self.mu),
            "mass": (("time",), self.mass),
            "second_moment": (("time", "parameter"), self.second_moment),
            "error": (("time",), self.error),
        }
        if self.output is not None and self.policy is not None:
            variables["action"] = ("action",), np.array(self.actions, dtype=object)
            variables["output"] = ("time", "state", "action"), self.output
            variables["policy"] = ("time", "state", "action"), self.policy
        if self.density_error is not None:
            variables["density_error"] = ("time",), self.density_error
        return variables | {name: (("time",), values) for name, values in self.series.items()}

    def to_xarray(self) -> "xarray.Dataset":
        """The series as result.nc holds them."""
        import xarray

        facts = {name: getattr(self, name) for name in ("method", "status", "error_estimate", "tolerance")}
        return xarray.Dataset(self.variables(), attrs=facts)

    def facts(self) -> dict[str, str]:
        """The headline figures, worded for people."""
        from meanfield.results.facts import facts

        return facts(self)

    def __repr__(self) -> str:
        return "\n".join(f"{name:<15} {text}" for name, text in self.facts().items())

    def _repr_html_(self) -> str:
        from html import escape

        cell = '<{0} style="text-align:left">{1}</{0}>'.format
        rows = (f"<tr>{cell('th', escape(name))}{cell('td', escape(text))}</tr>" for name, text in self.facts().items())
        return f"<table>{''.join(rows)}</table>"

    def time_index(self, t: float) -> int:
        """Which saved time `t` is. A time that matches one to six digits is that time."""
        given = finite_array(t, "t")
        if given.ndim:
            raise InputError(f"t has shape {given.shape}. Give one time.")
        gaps = np.abs(self.time - given)
        if not len(gaps):
            raise InputError(f"t = {t} was not saved: this run reached none of its times. Read its message.")
        nearest = int(gaps.argmin())
        if gaps[nearest] > _SAME_TIME * self.time[nearest]:
            raise InputError(
                f"t = {t} was not saved; the nearest is {self.time[nearest]}. "
                f"Use one of {self.time[:20].tolist()}, or add it to solve.times."
            )
        return nearest

    def reached(self, times: ArrayLike) -> Array:
        """`times`, if they increase and lie within the run. Those that match a saved time become that time."""
        given, end = np.atleast_1d(finite_array(times, "times")), self.time.max(initial=0.0)
        if given.ndim == 1 and len(self.time):
            nearest = self.time[np.abs(given[:, None] - self.time).argmin(axis=1)]
            given = np.where(np.abs(given - nearest) <= _SAME_TIME * nearest, nearest, given)
        if given.ndim != 1 or (np.diff(given, prepend=0.0, append=end) < 0).any():
            raise checks.refusal(given.tolist(), "times", f"Give increasing times from 0 to {end:g}.")
        return given

    def axis_numbers(self, axes: str | Sequence[str]) -> list[int]:
        names = list(axes) if isinstance(axes, Sequence | np.ndarray) and not isinstance(axes, str) else [axes]
        if not all(isinstance(name, str) and name in self.parameters and names.count(name) == 1 for name in names):
            raise checks.refusal(axes, "axes", f"Give different names from {', '.join(self.parameters)}.")
        return [self.parameters.index(name) for name in names]

    @cached_property
    def passive(self) -> "PassiveNeurons":
        from meanfield.compute.threads import thread_count
        from meanfield.passive.paths import Paths
        from meanfield.results.passive import PassiveNeurons
        from meanfield.results.sources import why_neurons_cannot_move

        if self.problem is None or self.drive_history is None:
            raise InputError(f"Neurons cannot be moved through this result. {why_neurons_cannot_move(self)}")
        return PassiveNeurons(Paths(self.problem, self.drive_history, thread_count()), self.time)

    def __getstate__(self) -> dict[str, Any]:
        """Without what is remembered, which is large and can be computed again."""
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @cached_property
    def _entropy(self) -> tuple[Array, Array]:
        from meanfield.results.entropy import entropy

        return entropy(self)

    def _points(self, points: ArrayLike, name: str) -> Array:
        rows = np.atleast_2d(finite_array(points, name))
        if rows.ndim != 2 or rows.shape[1] != len(self.parameters):
            columns = ", ".join(self.parameters)
            raise InputError(f"{name} has shape {rows.shape}. Give one row per point, with the columns {columns}.")
        return rows
