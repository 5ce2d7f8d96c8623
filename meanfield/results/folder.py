"""The files of a finished run: summary.json, result.nc and film.nc. docs/run-folder.md gives the format."""

import json
import platform
import sys
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.shards import write_durably
from meanfield.errors import InputError
from meanfield.results.frames import Frames
from meanfield.results.result import CrossCheck, Film, Result
from meanfield.version import __version__

FORMAT = 1
_SCALARS = (
    *("method", "status", "error_estimate", "tolerance", "dofs", "stages", "seconds"),
    *("valid_until", "diverged_at", "message", "details"),
)
_FILM_DIMENSIONS = {
    "time": ("time",),
    "value": ("time", "state"),
    "particles": ("time", "neuron", "parameter"),
    "box": ("parameter", "side"),
    "marginals": ("time", "pair", "first", "second"),
    "signed_mass": ("time", "inner_pair", "first", "second"),
}


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Strict JSON, in which a number that is not finite becomes null."""
    plain = json.loads(json.dumps(content, default=lambda array: array.tolist()), parse_constant=lambda _: None)
    write_durably(path, lambda file: file.write(json.dumps(plain, indent=1).encode() + b"\n"))


def write_summary(folder: Path, content: dict[str, Any]) -> None:
    """Write summary.json, with the format and the versions added."""
    used = (name for name in ("numpy", "scipy", "numba", "dolfinx", "basix", "mpi4py") if name in sys.modules)
    versions = {"meanfield": __version__, "python": platform.python_version()}
    versions |= {name: sys.modules[name].__version__ for name in used}
    write_json(folder / "summary.json", {"format": FORMAT, **content, "versions": versions})


def read_summary(folder: Path) -> dict[str, Any]:
    """summary.json, or an error if `folder` is not a run that this version can read."""
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
        newer = summary["format"] > FORMAT
        written_by = summary["versions"]["meanfield"]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder} is not a run: it has no summary.json from meanfield. Give a run's folder."
        ) from None
    if newer:
        raise InputError(
            f"{folder} has format {summary['format']}, from meanfield {written_by}, and this version reads up to "
            f"format {FORMAT}. Upgrade meanfield."
        )
    return summary


def save(result: Result, folder: Path, **extra: Any) -> None:
    """Write a result whose frames already lie in `folder`. The summary comes last, so it vouches for the rest."""
    summary = {name: getattr(result, name) for name in _SCALARS}
    summary["frames"] = result.frames and result.frames.folder.relative_to(folder).as_posix()
    if result.cross_check:
        summary["cross_check"] = asdict(result.cross_check)
    if film := result.film:
        arrays = {part.name: getattr(film, part.name) for part in fields(film)}
        _write_netcdf(folder / "film.nc", {k: (_FILM_DIMENSIONS[k], v) for k, v in arrays.items() if v is not None})
    # result.nc repeats the summary, so that it stays readable while a later job extends the run.
    _write_netcdf(folder / "result.nc", result.variables(), summary=json.dumps(summary, default=lambda a: a.tolist()))
    write_summary(folder, summary | extra)


def load(folder: Path | str) -> Result:
    """Open a run folder. Frames are read when they are asked for."""
    from meanfield.readers.problem_store import stored_problem

    folder = Path(folder).absolute()
    if read_summary(folder)["status"] == "stopped" and not (folder / "result.nc").exists():
        raise InputError(f"{folder} has not finished. Run its command again with --resume.")
    arrays, attributes = _read_netcdf(folder / "result.nc")
    summary = json.loads(attributes["summary"])
    del arrays["error"]
    states, parameters = (tuple(name.decode() for name in arrays.pop(key)) for key in ("state", "parameter"))
    return Result(
        **{name: summary[name] for name in _SCALARS},
        **{name: arrays.pop(name) for name in ("time", "value", "true_value", "mu", "mass", "second_moment")},  # type: ignore[arg-type]
        states=states,
        parameters=parameters,
        series=arrays,
        film=Film(**_read_netcdf(folder / "film.nc")[0]) if (folder / "film.nc").exists() else None,
        cross_check=CrossCheck(**summary["cross_check"]) if "cross_check" in summary else None,
        frames=_open_frames(summary["method"], folder / summary["frames"]) if summary["frames"] else None,
        problem=stored_problem(folder),
        folder=folder,
    )


def _open_frames(method: str, folder: Path) -> Frames:
    if method != "fem":
        return Frames(folder)
    from meanfield.results.density import MeshFrames

    return MeshFrames(folder)


def _write_netcdf(path: Path, variables: dict[str, tuple[tuple[str, ...], Array]], **attributes: str) -> None:
    import io

    import h5netcdf
    import h5py

    # HDF5 writes to memory, because it does not fail cleanly on a full disk.
    buffer = io.BytesIO()
    with h5netcdf.File(buffer, "w") as file:
        file.dimensions = {d: n for dims, data in variables.values() for d, n in zip(dims, data.shape, strict=True)}
        for name, (dimensions, data) in variables.items():
            file.create_variable(name, dimensions, h5py.string_dtype() if data.dtype == object else data.dtype, data)
        file.attrs.update(attributes)
    write_durably(path, lambda file: file.write(buffer.getbuffer()))


def _read_netcdf(path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    import h5netcdf

    try:
        with h5netcdf.File(path, "r") as file:
            return {name: np.asarray(data[:]) for name, data in file.variables.items()}, dict(file.attrs)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error}). Copy the whole run folder, or solve again.") from None
