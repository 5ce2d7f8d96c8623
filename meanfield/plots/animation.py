"""The film as a GIF or an MP4."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from PIL import Image

from meanfield.compute.shards import write_durably
from meanfield.errors import InputError
from meanfield.plots import style
from meanfield.plots.curves import values
from meanfield.plots.film import evenly, film_of, known_time, time_label
from meanfield.plots.maps import Map
from meanfield.plots.planes import padded, planes
from meanfield.plots.states import state_axis
from meanfield.results.result import Result

_LAST_FRAME_MS = 1500


def animate(
    result: Result,
    path: Path | str,
    *,
    plane: tuple[str, str] | None = None,
    particles: bool = True,
    velocity: bool = False,
    fps: float = 12,
    dpi: float = 100,
) -> Path:
    """Write ν_t and V_t side by side, to a .gif or, with ffmpeg, an .mp4.

    With several inner weights, the signed mass is between them.
    `particles` draws the finite network where the run has one.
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
    encode(list(_frames(result, plane, particles, velocity, dpi)), path, fps)
    return path


def _frames(
    result: Result, plane: tuple[str, str] | None, particles: bool, velocity: bool, dpi: float
) -> Iterator[Image.Image]:
    film = film_of(result)
    maps = [Map(result, plane, full_resolution=False)] if planes(film) else []
    if maps and len(result.parameters) > 2:
        maps.append(Map(result, signed=True))
    figure = Figure((4.1 * (len(maps) + 1), 3.4), dpi, layout=ConstrainedLayoutEngine(wspace=0.07), facecolor="white")
    canvas = FigureCanvasAgg(figure)
    *panels, curve = figure.subplots(1, len(maps) + 1, squeeze=False)[0]
    values(result, [film.time[0]], style.tidy(curve))
    line, shown = curve.lines[-1], state_axis(result).shown
    curve.legend(curve.lines, ["$V^*$", "$V_t$"], loc="upper center", ncols=2, frameon=False)
    every = np.vstack([film.value, result.true_value])[:, shown]
    curve.set_ylim(*padded(every.min(), every.max()))
    style.make_room_above(curve, 0.12)
    for k, t in enumerate(film.time):
        for view, ax in zip(maps, panels, strict=True):
            for artist in (*ax.images, *ax.collections):
                artist.remove()
            view.draw(t, ax, particles and film.particles is not None, velocity, colorbar=k == 0)
        line.set_ydata(film.value[k, shown])
        curve.set_title(time_label(result, t))
        canvas.draw()
        figure.set_layout_engine("none")  # or the axes would shift with their titles
        yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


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
