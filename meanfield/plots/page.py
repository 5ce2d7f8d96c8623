"""One offline HTML file from a template. Every value is escaped, so users' text stays text."""

import base64
import io
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from meanfield.compute.shards import write_durably
from meanfield.version import __version__


@dataclass(frozen=True)
class Verdict:
    """The banner that leads a page."""

    tone: Literal["good", "warn", "bad"]
    title: str
    detail: str = ""


@dataclass(frozen=True)
class Picture:
    """A figure for the `pictures` macro of base.html."""

    source: str
    title: str
    caption: str


def data_uri(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def embed(drawn: Figure | Axes, title: str, caption: str = "") -> Picture:
    """A figure, or the figure of some axes, as SVG. Artists marked `rasterized` keep a large one small."""
    figure = drawn.get_figure(root=True)
    assert figure is not None
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph .* missing")
        try:
            svg = _svg(figure, "path")
        except UserWarning:  # a name in a script that matplotlib's font lacks, and the browser's may have
            warnings.filterwarnings("ignore", "Glyph .* missing")
            svg = _svg(figure, "none")
    return Picture(data_uri(svg, "image/svg+xml"), title, caption)


def _svg(figure: Figure, fonttype: str) -> bytes:
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": fonttype, "svg.image_inline": True, "svg.hashsalt": "meanfield"}):
        figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None})
    return svg.getvalue()


def write_page(path: Path, template: str, title: str, verdict: Verdict, facts: dict[str, str], **context: Any) -> Path:
    """Fill `template`, which extends base.html, and replace `path` with it atomically."""
    loader = jinja2.PackageLoader("meanfield.plots")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    html = environment.get_template(template).render(
        title=title, verdict=verdict, facts=facts, version=__version__, **context
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    write_durably(path, lambda file: file.write(html.encode(errors="replace")))
    return path
