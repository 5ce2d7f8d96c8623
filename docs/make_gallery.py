"""Run the demos, and write docs/gallery.md, its images and the README's animation.

.conda/bin/python docs/make_gallery.py [--quick] [--out DIR] [NAME ...]
"""

import argparse
import contextlib
import io
import re
import runpy
import sys
import tempfile
from pathlib import Path

from PIL import Image

import meanfield as mf
from meanfield import plots, problems

DOCS = Path(__file__).parent
DEMOS = DOCS.parent / "demos"
ANIMATION = "animation"
IMAGE_WIDTH = 1500
ANIMATION_NEURONS = 1 << 20  # grain would both show and make the file large
MOST_GIF_BYTES = 3_000_000
INTRODUCTION = """# Gallery

Each entry is one script in `demos/`, with its figure and the lines that it prints. `meanfield demo NAME` runs one and
writes the figure as PNG and PDF. [Symbols](symbols.md) defines the letters, and the theorems' numbers are those of
[Agazzi and Lu's paper](theory.md).

`make gallery` remakes this page. `.conda/bin/python docs/make_gallery.py NAME ...` remakes only the named entries.
"""
PARTS = {
    "The density": ("density", "filaments", "convergence", "finite_size"),
    "The paper's claims": ("theorem_1a", "theorem_1b", "theorem_2", "figure_4", "spiral", "alpha_sweep"),
    "Long times and noise": ("long_horizon", "gibbs", "stability"),
    "Other algorithms and networks": ("q_learning", "policy_gradient", "baird", "depth", "tic_tac_toe"),
    "Checking a training script": ("validate_torch",),
}


def demo_names() -> list[str]:
    return sorted(path.stem for path in DEMOS.glob("*.py") if "\ndef main(" in path.read_text())


def markdown(text: str) -> str:
    """Two of V* in one paragraph would otherwise set what lies between them in italics."""
    return text.replace("*", r"\*")


def entry(name: str, images: Path, quick: bool) -> str:
    """Run one demo, keep a small copy of its figure, and return its section of the page."""
    demo = runpy.run_path(str(DEMOS / f"{name}.py"))
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()) as printed:
        demo["main"](Path(out), quick=quick)
        with Image.open(Path(out) / f"{name}.png") as figure:
            small = figure.convert("RGB")
    small.thumbnail((IMAGE_WIDTH, IMAGE_WIDTH), Image.Resampling.LANCZOS)
    small.save(images / f"{name}.png", optimize=True)
    title, _, words = (markdown(part).strip() for part in demo["__doc__"].strip().partition("\n"))
    claims = "\n".join(line for line in printed.getvalue().strip().splitlines() if out not in line)
    size = ", at its quick size," if quick else ""
    return (
        f"\n### {title.rstrip('.')}\n\n![{title}](images/{name}.png)\n\n{words}\n\n"
        f"[`demos/{name}.py`](../demos/{name}.py){size} prints:\n\n```text\n{claims}\n```\n"
    )


def earlier_entries(page: Path) -> dict[str, str]:
    """The sections of an existing page, so that one demo can be redone alone."""
    sections = re.findall(r"\n### .*?\n```\n", page.read_text(), re.DOTALL) if page.exists() else []
    return {name: text for text in sections for name in demo_names() if f"(images/{name}.png)" in text}


def gallery(entries: dict[str, str]) -> str:
    others = sorted(set(entries).difference(*PARTS.values()))
    parts = {
        heading: [entries[name] for name in names if name in entries]
        for heading, names in (PARTS | {"More": others}).items()
    }
    return INTRODUCTION + "".join(f"\n## {heading}\n" + "".join(texts) for heading, texts in parts.items() if texts)


def animation(path: Path) -> None:
    """Film the default demo."""
    result = mf.solve(mf.Problem.from_file(problems.path("ring")), "fem")
    if result.status != "ok":
        sys.exit(result.message)
    plots.animate(result, path, fps=10, dpi=110, neurons=ANIMATION_NEURONS)
    if path.stat().st_size > MOST_GIF_BYTES:
        sys.exit(f"{path} has more than {MOST_GIF_BYTES:,} bytes. Lower its dpi.")


def main() -> None:
    known = [*demo_names(), ANIMATION]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"redo only these, from: {', '.join(known)}")
    parser.add_argument("--quick", action="store_true", help="run the demos at their quick size")
    parser.add_argument("--out", type=Path, default=DOCS, help="write here instead of docs/")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    page, images = options.out / "gallery.md", options.out / "images"
    images.mkdir(parents=True, exist_ok=True)
    sys.path.insert(0, str(DEMOS))  # as when a demo runs as a script
    entries = earlier_entries(page)
    for name in options.names or known:
        print(name, file=sys.stderr)
        if name == ANIMATION:
            animation(images / "density.gif")
        else:
            entries[name] = entry(name, images, options.quick)
            page.write_text(gallery(entries))


if __name__ == "__main__":
    main()
