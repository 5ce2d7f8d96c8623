"""Run the demos, and write docs/gallery.md, its images and the README's animation.

.conda/bin/python docs/make_gallery.py [--quick] [--out DIR] [NAME ...]
"""

import argparse
import contextlib
import io
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

import meanfield as mf
from meanfield import plots, problems

DOCS = Path(__file__).parent
DEMOS = DOCS.parent / "demos"
ANIMATION = "animation"
IMAGE_WIDTH = 1100
MOST_GIF_BYTES = 1_500_000
INTRODUCTION = """# Gallery

Each entry is one script in `demos/`, with the figure that it draws and the lines that it prints.
`.conda/bin/python docs/make_gallery.py` runs them all and rewrites this page.
"""


def demo_names() -> list[str]:
    return sorted(path.stem for path in DEMOS.glob("*.py") if "\ndef main(" in path.read_text())


def entry(name: str, images: Path, quick: bool) -> str:
    """Run one demo, keep a small copy of its figure, and return its section of the page."""
    demo = runpy.run_path(str(DEMOS / f"{name}.py"))
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()) as printed:
        demo["main"](Path(out), quick=quick)
        with Image.open(Path(out) / f"{name}.png") as figure:
            small = figure.convert("RGB")
    small.thumbnail((IMAGE_WIDTH, IMAGE_WIDTH), Image.Resampling.LANCZOS)
    small.quantize(method=Image.Quantize.MAXCOVERAGE).save(images / f"{name}.png", optimize=True)
    title = demo["__doc__"].strip().splitlines()[0].rstrip(".")
    claims = "\n".join(line for line in printed.getvalue().strip().splitlines() if out not in line)
    size = ", at its quick size," if quick else ""
    return (
        f"\n## {title}\n\n![{title}](images/{name}.png)\n\n"
        f"[`demos/{name}.py`](../demos/{name}.py){size} prints:\n\n```text\n{claims}\n```\n"
    )


def earlier_entries(page: Path) -> dict[str, str]:
    """The sections of an existing page, so that one demo can be redone alone."""
    sections = page.read_text().split("\n## ")[1:] if page.exists() else []
    return {name: f"\n## {text}" for text in sections for name in demo_names() if f"(images/{name}.png)" in text}


def animation(path: Path) -> None:
    """Film the default demo. The command adds the finite network, and fails unless the run is sound."""
    with tempfile.TemporaryDirectory() as folder:
        run, command = Path(folder) / "run", Path(sys.executable).with_name("meanfield")
        subprocess.run([command, "run", problems.path("ring"), "--out", run], check=True)
        plots.animate(mf.load(run), path, dpi=84)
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
            page.write_text(INTRODUCTION + "".join(entries[key] for key in sorted(entries)))


if __name__ == "__main__":
    main()
