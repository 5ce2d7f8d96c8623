"""What a validation found."""

from dataclasses import dataclass, field
from typing import Any, Literal

from meanfield.model.problem import Problem
from meanfield.readers.snapshots.run import Run

type Verdict = Literal["pass", "fail", "inconclusive"]


@dataclass(frozen=True)
class Replayed:
    """One leg of run number `run`. `miss` is D, the replay's miss over the motion; an `excess` above 1 is too much."""

    run: int
    begin: float
    end: float
    miss: float
    excess: float


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    message: str
    cause: str | None = None
    fitted: float | None = None  # the clock's factor, γ, or the power of μ
    parts_at: float | None = None  # the first saved time at which a run has left the theory


@dataclass(frozen=True, repr=False, kw_only=True)
class Validation(Finding):
    """The verdict on all runs. `detectable` gives the smallest faults that would have been seen, or None."""

    problem: Problem
    runs: list[Run]
    healthy: list[int]  # for each run, its frames before any blow-up
    legs: list[Replayed]
    detectable: dict[str, float | None]
    notes: list[str] = field(default_factory=list)

    @property
    def blew_up_at(self) -> float | None:
        ends = zip(self.runs, self.healthy, strict=True)
        return min((float(run.time[k]) for run, k in ends if k < len(run.time)), default=None)

    def summary(self) -> dict[str, Any]:
        """The entries that summary.json gains."""
        details = {name: getattr(self, name) for name in ("message", "fitted", "parts_at", "blew_up_at", "detectable")}
        runs = [{"name": r.name, "width": r.width, "step": r.step, "batch": r.batch} for r in self.runs]
        details |= {"runs": runs, "legs": [vars(leg) for leg in self.legs], "notes": self.notes}
        return {"verdict": self.verdict, "cause": self.cause, "validation": details}

    def facts(self) -> dict[str, str]:
        """The headline findings, worded for people."""
        widths = ", ".join(f"{width:,}" for width in sorted({run.width for run in self.runs}))
        facts = {"verdict": self.verdict} | ({"cause": self.cause} if self.cause else {}) | {"why": self.message}
        if self.parts_at is not None:
            facts["parts at"] = f"t = {self.parts_at:g}"
        facts["runs"] = f"{len(self.runs)} of width {widths}"
        if self.legs:
            facts["replay"] = f"misses by up to {100 * max(leg.miss for leg in self.legs):.2g} % of the motion"
        return facts | {"would see": self._power()}

    def _power(self) -> str:
        clock, gamma, spread = (self.detectable.get(key) for key in ("clock", "gamma", "initial-law"))
        seen = [
            f"a clock off by {100 * (clock - 1):.3g} %" if clock else "no fault in the clock",
            f"γ off by {gamma:.2g}" if gamma else "no fault in γ",
            *([f"an initial spread off by {100 * spread:.0f} %"] if spread else []),
        ]
        return ", ".join(seen) if self.detectable.keys() > {"initial-law"} else "not measured: no leg was replayed"

    def __repr__(self) -> str:
        return "\n".join([*self.notes, *(f"{name:<10} {text}" for name, text in self.facts().items())])
