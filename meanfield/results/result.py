"""The one result type."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from meanfield.arrays import Array, finite_array
from meanfield.errors import InputError

if TYPE_CHECKING:
    import xarray

    from meanfield.model.problem import Problem
    from meanfield.passive.history import DriveHistory
    from meanfield.results.frames import Frames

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
    drive_history: "DriveHistory | None" = None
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

    def density(self, t: float, points: ArrayLike) -> Array:
        """ν_t at `points` (n, d), as (n,). It is never negative, has mass one, and is 0 outside the mesh."""
        where = np.atleast_2d(finite_array(points, "points"))
        if where.ndim != 2 or where.shape[1] != len(self.parameters):
            names = ", ".join(self.parameters)
            raise InputError(f"points has shape {where.shape}. Give one row per point, with the columns {names}.")
        return self._stored().density(self.time_index(t), where)

    def sample(self, t: float, n: int, rng: int | np.random.Generator | None = 0) -> Array:
        """`n` independent neurons from ν_t, as (n, d)."""
        if n < 0 or n != int(n):
            raise InputError(f"n is {n}. Give the number of samples as a whole number from 0 up.")
        return self._stored().sample(self.time_index(t), int(n), np.random.default_rng(rng))

    def neurons(self, t: float) -> tuple[Array, Array]:
        """The particles (N, d) at a saved time, and their weights (N,), for `particles` and `characteristics`."""
        return self._stored().neurons(self.time_index(t))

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
        facts = {
            "status": self.status,
            "method": self.method,
            "error estimate": f"{self.error_estimate:.1e} (tolerance {self.tolerance:.1e})",
        }
        if len(self.time):
            facts["‖V − V*‖_μ"] = " → ".join(f"{self.error[k]:.3g} at t = {self.time[k]:g}" for k in (0, -1))
        facts["work"] = f"{self.dofs:,} unknowns, {self.stages:,} stages, {self.seconds:.1f} s"
        if check := self.cross_check:
            facts["cross-check"] = (
                f"{'passed' if check.passed else 'FAILED'}: slope {check.slope:.2f} for V and "
                f"{check.measure_slope:.2f} for the measure, N = {check.widths[0]:,} to {check.widths[-1]:,}"
            )
        return facts | ({"note": self.message} if self.message else {})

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

    def _stored(self) -> "Frames":
        if self.frames is None:
            raise InputError(f"The {self.method} method has no density and no neurons. Solve with fem to get one.")
        return self.frames
