"""The report's verdict and evidence, and the page that holds all its parts."""

from dataclasses import replace
from pathlib import Path

from meanfield.plots.charts import series, widths
from meanfield.plots.charts.chart import Chart
from meanfield.plots.charts.values import output_table, policy_table
from meanfield.plots.film import film_of
from meanfield.plots.page import plotly
from meanfield.plots.page.html import Page, Tone, Verdict
from meanfield.plots.report import numbers
from meanfield.plots.report.description import description, title
from meanfield.plots.report.film import player
from meanfield.results.result import Result

_TROUBLES = {"unresolved": "Unresolved", "diverged": "Learning diverges", "stopped": "Stopped before the end"}
_OWN_EQUATIONS = ("particles", "kernel")
_IN_THE_BANNER = ("status", "method", "error estimate", "note")


def write_report(result: Result, folder: Path | str) -> Path:
    """Write `folder`/report.html, one file that opens offline, and return its path."""
    film = player(result) if len(film_of(result).time) else None
    evidence = _evidence(result, shows_actions=bool(film and "action" in film.script["table"]))
    page = Page(
        title(result),
        verdict(result),
        {name: text for name, text in result.facts().items() if name not in _IN_THE_BANNER},
        {"film": film.figures if film else [], "evidence": [*map(plotly.figure, evidence)]},
        film.script if film else None,
        numbers.files(result) if film else {},
    )
    listed = numbers.listed_states(result).tolist() if film else None
    parts = {"result": result, "player": film, "listed": listed, "explained": description(result)}
    return page.write(Path(folder) / "report.html", "report.html", **parts)


def verdict(result: Result) -> Verdict:
    """What a reader must know before trusting any picture."""
    exact = "the solution of its own equations" if result.method in _OWN_EQUATIONS else "the limit of infinite width"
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
        return Verdict(Tone.BAD if failed or result.status == "diverged" else Tone.WARN, title, detail)
    if failed:
        return Verdict(Tone.BAD, "The cross-check failed", detail)
    return Verdict(Tone.GOOD, "Within tolerance" + (", and the cross-check passed" if check else ""), detail)


def _evidence(result: Result, shows_actions: bool) -> list[Chart]:
    """The charts that stand still. Actions are among them only if the film does not show them."""
    charts: list[Chart | None] = [widths.convergence(result.cross_check)] if result.cross_check else []
    if len(result.time):
        charts += [series.error_estimate(result), series.density_error(result), series.entropy(result)]
        charts += [series.feature_motion(result), series.moments(result)]
        if result.policy is not None and result.output is not None and not shows_actions:
            tables = policy_table(result, result.policy[-1]), output_table(result, result.output[-1])
            charts += [replace(chart, title=f"{chart.title} at $t$ = {result.time[-1]:g}") for chart in tables]
    return [chart for chart in charts if chart]
