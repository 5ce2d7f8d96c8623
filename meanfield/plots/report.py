"""report.html: the verdict, the film and the evidence of one run."""

from pathlib import Path

import matplotlib.style

from meanfield.plots import curves
from meanfield.plots.page import Picture, Verdict, embed, write_page
from meanfield.plots.player import player
from meanfield.plots.style import panel
from meanfield.plots.widths import cross_check
from meanfield.results.result import Result

_SUBJECTS = {
    "fem": "the PDE on a finite-element mesh",
    "characteristics": "the PDE along its characteristics",
    "particles": "one network of finite width",
    "kernel": "the lazy limit",
}
_TROUBLES = {"unresolved": "Unresolved", "diverged": "Learning diverges", "stopped": "Stopped before the end"}
_LISTED_STATES = 50


def write_report(result: Result, folder: Path | str) -> Path:
    """Write `folder`/report.html, one file that opens offline, and return its path."""
    with matplotlib.style.context("default"):  # a user's settings, such as LaTeX or a dark theme, are for their figures
        evidence = _evidence(result)
    facts = result.facts()
    work = facts.pop("work", "")
    # The title and the banner already give these.
    facts = {name: text for name, text in facts.items() if name not in ("status", "method", "error estimate", "note")}
    return write_page(
        Path(folder) / "report.html",
        "report.html",
        f"Mean-field TD learning: {_SUBJECTS.get(result.method, result.method)}",
        verdict(result),
        _problem_facts(result) | facts,
        result=result,
        work=work,
        player=player(result),
        evidence=evidence,
        worst_states=_worst_states(result),
    )


def verdict(result: Result) -> Verdict:
    """What a reader must know before trusting any picture."""
    exact = "the PDE's solution" if result.method in ("fem", "characteristics") else "the solution of its own equations"
    reached = "" if result.status == "ok" else " that it reached"
    estimate = (
        f"Error estimate {result.error_estimate:.1e}, tolerance {result.tolerance:.1e}: "
        f"the relative distance of V from {exact}, at the saved times{reached}."
        if result.error_estimate < float("inf")
        else f"The error could not be estimated (tolerance {result.tolerance:.1e})."
    )
    check = result.cross_check
    failed = check is not None and not check.passed
    detail = " ".join(filter(None, [estimate, result.message, *(check.failures if check else [])]))
    if result.status != "ok":
        title = _TROUBLES[result.status] + (", and the cross-check failed" if failed else "")
        return Verdict("bad" if failed or result.status == "diverged" else "warn", title, detail)
    if failed:
        return Verdict("bad", "The cross-check failed", detail)
    return Verdict("good", "Within tolerance" + (", and the cross-check passed" if check else ""), detail)


def _problem_facts(result: Result) -> dict[str, str]:
    text = f"{len(result.states):,} states, {len(result.parameters)} parameters a neuron"
    if problem := result.problem:
        activation = problem.network.activation
        text += f", {activation if isinstance(activation, str) else 'custom activation'}"
        text += f", γ = {problem.process.gamma:g}, α = {problem.network.alpha:g}"
    return {"problem": text}


def _evidence(result: Result) -> list[Picture]:
    pictures = []
    if check := result.cross_check:
        caption = (
            f"Root mean square over {check.seeds} independent networks at each width and over the saved times after 0. "
            "If they converge to this solution, both gaps fall along the dashed lines until they reach its own error."
        )
        pictures.append(embed(cross_check(result, panel()), "Finite networks against the PDE", caption))
    if not len(result.time):
        return pictures
    return [
        *pictures,
        embed(
            curves.error_estimate(result, panel()),
            "Numerical error",
            "At the saved times, relative to the larger of max |V*| and max |V₀|. It is an estimate, not a bound.",
        ),
        embed(
            curves.error(result, panel()),
            "Left to learn",
            "The distance from the true value. It belongs to the learning, not to the solver. Dots are saved times.",
        ),
        embed(curves.values(result, ax=panel()), "Value at the saved times", "The grey band is the true value V*."),
        embed(curves.moments(result, panel()), "Size of the parameters", "In the lazy regime these hardly change."),
    ]


def _worst_states(result: Result) -> list[tuple[str, float, float, float]]:
    """Name, μ, V* and the last V of the states farthest from V*, in the problem's order."""
    if not len(result.time):
        return []
    last = result.value[-1]
    worst = sorted((-abs(last - result.true_value)).argsort()[:_LISTED_STATES])
    return [(result.states[k], result.mu[k], result.true_value[k], last[k]) for k in worst]
