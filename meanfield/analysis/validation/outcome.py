"""What a validation found."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

from meanfield.analysis.validation.replay.replayer import Replayer
from meanfield.model.problem import Problem
from meanfield.readers.snapshots.run import Run

type Verdict = Literal["pass", "fail", "inconclusive"]


class Cause(StrEnum):
    CLOCK = "clock"
    GAMMA = "gamma"
    ATTACHED_TARGET = "attached-target"
    SAMPLING_LAW = "sampling-law"
    FROZEN_LAYER = "frozen-layer"
    INITIAL_LAW = "initial-law"
    MOMENTUM = "momentum"
    ADAM = "adam"
    WEIGHT_DECAY = "weight-decay"
    TARGET_NETWORK = "target-network"
    UNSTABLE_STEPS = "unstable-steps"
    BLOW_UP = "blow-up"
    STEP = "step"  # an undeclared one, which makes a run inconclusive and is never the cause of a failure
    UNKNOWN = "unknown"

    def __repr__(self) -> str:
        return repr(self.value)


_TITLES = {
    Cause.UNSTABLE_STEPS: "the steps are unstable",
    Cause.BLOW_UP: "the run blew up",
    Cause.UNKNOWN: "cause not identified",
}


@dataclass(frozen=True)
class Replayed:
    """One segment of run number `run`. `miss` is the replay's miss over the motion; an `excess` above 1 is too much."""

    run: int
    begin: float
    end: float
    miss: float
    excess: float


@dataclass(frozen=True)
class StepSize:
    """The step of run number `run`, over the longest that is stable at its frame at `time`."""

    run: int
    time: float
    ratio: float


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    message: str
    cause: Cause | None = None
    fitted: float | None = None  # the number that goes with the cause
    parts_at: float | None = None  # the first saved time at which a run has left the theory
    alternative: Cause | None = None  # a second cause, which these frames cannot tell from the first


@dataclass(frozen=True, repr=False, kw_only=True)
class Validation(Finding):
    """The verdict on all runs. `detectable` gives the smallest faults that would have been seen, or None.

    `problem` is the one that the runs were held to, with all that their width and optimiser add.
    """

    problem: Problem
    runs: list[Run]
    healthy: list[int]  # for each run, its frames before any blow-up
    replayers: dict[Run, Replayer]  # the declared training, with the sampling that fits best
    segments: list[Replayed]
    stability: list[StepSize]
    detectable: dict[str, float | None]
    regime: str
    notes: list[str] = field(default_factory=list)

    @property
    def blew_up_at(self) -> float | None:
        ends = zip(self.runs, self.healthy, strict=True)
        return min((float(run.time[k]) for run, k in ends if k < len(run.time)), default=None)

    @property
    def title(self) -> str:
        return self.verdict.capitalize() + (f": {_TITLES.get(self.cause, self._causes)}" if self.cause else "")

    def summary(self) -> dict[str, Any]:
        """The entries that summary.json gains."""
        names = ("message", "fitted", "alternative", "parts_at", "blew_up_at", "detectable", "regime", "notes")
        runs = [{"name": r.name, "width": r.width, "step": r.step, "batch": r.batch} for r in self.runs]
        details = {name: getattr(self, name) for name in names} | {"runs": runs}
        details |= {"legs": list(map(vars, self.segments)), "stability": list(map(vars, self.stability))}
        return {"verdict": self.verdict, "cause": self.cause, "validation": details}

    def facts(self) -> dict[str, str]:
        """The headline findings, worded for people."""
        widths = ", ".join(f"{width:,}" for width in sorted({run.width for run in self.runs}))
        facts = {"verdict": self.verdict} | ({"cause": self._causes} if self.cause else {}) | {"why": self.message}
        if self.parts_at is not None:
            facts["parts at"] = f"t = {self.parts_at:g}"
        facts |= {"runs": f"{len(self.runs)} of width {widths}", "regime": self.regime}
        if self.segments:
            facts["replay"] = f"misses by up to {100 * max(one.miss for one in self.segments):.2g} % of the motion"
        return facts | {"sensitivity": self._sensitivity()}

    @property
    def _causes(self) -> str:
        return " or ".join(filter(None, (self.cause, self.alternative)))

    def _sensitivity(self) -> str:
        if "clock" not in self.detectable:
            return "Not measured, as no segment was replayed."
        clock, gamma, spread = (self.detectable.get(key) for key in ("clock", "gamma", "initial-law"))
        seen = [f"{100 * (clock - 1):.3g} % in the clock"] if clock else []
        seen += [f"{gamma:.2g} in γ"] if gamma else []
        seen += [f"{100 * spread:.0f} % in an initial spread"] if spread else []
        unseen = [name for key, name in (("clock", "the clock"), ("gamma", "γ")) if not self.detectable.get(key, 1)]
        sentences = ["Not a finding."]
        sentences += [f"The smallest errors that these frames can reveal: {', '.join(seen)}."] if seen else []
        sentences += [f"They are too few or too noisy to test {' or '.join(unseen)} at all."] if unseen else []
        return " ".join(sentences)

    def __repr__(self) -> str:
        return "\n".join([*self.notes, *(f"{name:<11} {text}" for name, text in self.facts().items())])
