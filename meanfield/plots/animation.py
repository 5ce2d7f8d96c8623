"""The film as a GIF or an MP4."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from PIL import Image

from meanfield.compute.shards import write_durably
from meanfield.errors import InputError
from meanfield.plots import style
from meanfield.plots.charts.chart import limits
from meanfield.plots.charts.paper import draw
from meanfield.plots.charts.states import state_plane
from meanfield.plots.charts.values import value_curves, value_maps
from meanfield.plots.film import evenly, film_of, is_deep, known_time, time_label
from meanfield.plots.maps.figures import Look, Map
from meanfield.plots.maps.footage import Footage
from meanfield.plots.maps.planes import Plane
from meanfield.results.result import Result

_LAST_FRAME_MS = 1500


def animate(
    result: Result,
    path: Path | str,
    *,
    particles: bool = True,
    fps: float = 12,
    dpi: float = 100,
    **look: Any,
) -> Path:
    """Write ν_t and V_t side by side, to a .gif or, with ffmpeg, an .mp4.

    With several inner weights, the signed mass is between them.
    `particles` draws the finite network where the run has one. The other options are those of `density`.
    """
    path = Path(path)
    encode = {".gif": _write_gif, ".mp4": _write_mp4}.get(path.suffix.lower())
    if encode is None:
        raise InputError(f"{path} names no format of animation. End it in .gif or .mp4.")
    if encode is _write_mp4 and not shutil.which("ffmpeg"):
        raise InputError("An MP4 needs ffmpeg, which is not on PATH. Install it, or write a .gif.")
    if not (0 < fps <= 50 and dpi >= 20):
        raise InputError(f"fps is {fps} and dpi is {dpi}. Give up to 50 frames a second, and at least 20 dots an inch.")
    known_time(result, None)
    path.parent.mkdir(parents=True, exist_ok=True)
    chosen = Look(particles=particles and film_of(result).particles is not None, **look)
    encode(list(_frames(result, chosen, dpi)), path, fps)
    return path


def _frames(result: Result, look: Look, dpi: float) -> Iterator[Image.Image]:
    film, maps = film_of(result), _maps(result, look)
    plane = state_plane(result)
    columns = len(maps) + (2 if plane else 1)
    figure = Figure((4.1 * columns, 3.7), dpi, layout=ConstrainedLayoutEngine(wspace=0.07), facecolor="white")
    canvas, panels = FigureCanvasAgg(figure), figure.subplots(1, columns, squeeze=False)[0]
    every = limits(film.value, result.true_value)
    for k, t in enumerate(film.time):
        for view, ax in zip(maps, panels, strict=False):
            for artist in (*ax.images, *ax.collections, *ax.texts):
                artist.remove()
            view.draw(t, ax, with_key=k == 0)
            ax.set_title("the weight of each feature" if view.plane.signed else "where the neurons are")
        curves = value_curves(result, {"$V_t$": film.value[k]})
        charts = (
            value_maps(result, plane, film.value[k]) if plane else [replace(curves, y=replace(curves.y, limits=every))]
        )
        for chart, ax in zip(charts, panels[len(maps) :], strict=True):
            ax.clear()
            draw(replace(chart, heading=f"the value at {time_label(result, t)}"), ax if plane else style.tidy(ax))
        canvas.draw()
        figure.set_layout_engine("none")  # or the axes would shift with their titles
        yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _maps(result: Result, look: Look) -> list[Map]:
    """The density, and the signed mass where that is a map."""
    if not Footage(result).planes:
        return []
    density = Map.of(result, look, as_filmed=True)
    _, first, *others = density.footage.coordinates
    if not others or is_deep(result):
        return [density]
    return [density, Map(density.footage, Plane(first, others[0], True), replace(look, box=None), as_filmed=True)]


def _write_gif(frames: list[Image.Image], path: Path, fps: float) -> None:
    # One palette and no dithering: colours then keep their meaning, and pixels that do not change cost nothing.
    sample = np.vstack([frames[k] for k in evenly(len(frames), 5)])
    palette = Image.fromarray(sample).quantize(255, Image.Quantize.MAXCOVERAGE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [1000 / fps] * len(rest) + [_LAST_FRAME_MS]
    write_durably(
        path, lambda file: first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    )


def _write_mp4(frames: list[Image.Image], path: Path, fps: float) -> None:
    source = f"-f rawvideo -pix_fmt rgb24 -s {frames[0].width}x{frames[0].height} -r {fps} -i -"
    # Players want yuv420p, which wants even sides.
    target = "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2:color=white -pix_fmt yuv420p -crf 16"
    with tempfile.TemporaryDirectory() as folder:
        movie = Path(folder) / "film.mp4"
        line = ["ffmpeg", "-loglevel", "error", *source.split(), *target.split(), str(movie)]
        done = subprocess.run(line, input=b"".join(frame.tobytes() for frame in frames), capture_output=True)
        if done.returncode:
            raise InputError(f"ffmpeg failed: {done.stderr.decode(errors='replace').strip()} Write a .gif instead.")
        write_durably(path, lambda file: file.write(movie.read_bytes()))
