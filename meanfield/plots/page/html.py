"""One offline HTML file from a template. Every value is escaped, so users' text stays text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from meanfield.compute.shards import write_durably
from meanfield.plots.page import plotly
from meanfield.plots.page.payload import Json, compressed, encode
from meanfield.version import __version__


class Tone(StrEnum):
    GOOD = "good"
    WARN = "warn"
    BAD = "bad"


@dataclass(frozen=True)
class Verdict:
    """The banner that leads a page."""

    tone: Tone
    title: str
    detail: str = ""


@dataclass(frozen=True)
class Page:
    """`figures` are by section of the template. The script gets the `film`, and offers the `files` for download."""

    title: str
    verdict: Verdict
    facts: Mapping[str, str]
    figures: Mapping[str, Sequence[plotly.Figure]]
    film: Json | None = None
    files: Mapping[str, str] = field(default_factory=dict)

    def write(self, path: Path, template: str, **context: Any) -> Path:
        """Fill `template`, which extends base.html, and replace `path` with it atomically."""
        figures = {
            f"{section}-{k}": {name: getattr(figure, name) for name in ("title", "traces", "layout", "knees", "is_map")}
            for section, listed in self.figures.items()
            for k, figure in enumerate(listed)
        }
        parts = {"library": _library(), **encode({"figures": figures, "film": self.film, "files": self.files})}
        loader = jinja2.PackageLoader("meanfield.plots.page")
        engine = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
        html = engine.get_template(template).render(page=self, parts=parts, version=__version__, **context)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_durably(path, lambda file: file.write(html.encode(errors="replace")))
        return path


@cache
def _library() -> str:
    return compressed(plotly.library())
