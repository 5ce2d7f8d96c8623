"""The report of a validation, and its deciding charts as figures."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from meanfield.analysis.validation.limit import Comparison
from meanfield.analysis.validation.outcome import Validation
from meanfield.plots.charts import validation as charts
from meanfield.plots.charts.paper import draw
from meanfield.plots.page import plotly
from meanfield.plots.page.html import Page, Tone, Verdict
from meanfield.plots.report.description import description

_TABLE_ROWS = 40
_IN_THE_BANNER = ("verdict", "cause", "why")


def replay(found: Validation, ax: Axes | None = None) -> Axes:
    """Each segment's miss, in units of the most that correct runs show."""
    return draw(charts.replay(found), ax)


def stability(found: Validation, ax: Axes | None = None) -> Axes:
    """The step over time, in units of the longest stable one."""
    return draw(charts.stability(found), ax)


def write_report(found: Validation, comparison: Comparison, path: Path) -> Path:
    deciding = [charts.stability(found)] if found.cause == "unstable-steps" else []
    deciding.append(charts.replay(found))
    beside = []
    if np.isfinite(comparison.groups[-1].own.value_gap).any():
        beside += [charts.value(comparison), charts.neurons(found, comparison)]
        beside += [charts.gap(found, comparison, of_measure) for of_measure in (False, True)]
    if comparison.slope is not None:
        beside.append(charts.widths(comparison))
    facts = {name: text for name, text in found.facts().items() if name not in _IN_THE_BANNER}
    sensitivity = facts.pop("sensitivity", "")
    tone = Tone.GOOD if found.verdict == "pass" else Tone.BAD if found.verdict == "fail" else Tone.WARN
    page = Page(
        "Does this training follow the theory?",
        Verdict(tone, found.title, found.message),
        facts,
        {"deciding": [*map(plotly.figure, deciding)], "beside": [*map(plotly.figure, beside)]},
    )
    worst = sorted(found.segments, key=lambda segment: -segment.excess)[:_TABLE_ROWS]
    segments = sorted(worst, key=lambda segment: (segment.run, segment.begin))
    limit = {"pde": comparison.limit, "explained": description(comparison.limit)}
    return page.write(path, "validation.html", found=found, segments=segments, sensitivity=sensitivity, **limit)
