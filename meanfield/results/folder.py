"""The files of a result: summary.json, result.nc and film.nc. docs/run-folder.md gives the format."""

import io
import json
import os
import platform
import sys
import zlib
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.codec import decode, encode
from meanfield.compute.launch import launched_rank
from meanfield.compute.ledger import Ledger, damaged
from meanfield.compute.shards import write_durably
from meanfield.errors import InputError
from meanfield.passive.history import DriveHistory
from meanfield.results.frames import Frames
from meanfield.results.result import CrossCheck, Film, Result
from meanfield.version import __version__

FORMAT = 2
SUMMARY, RESULT, FILM = "summary.json", "result.nc", "film.nc"

_SUMMARISED = (
    *("method", "status", "error_estimate", "tolerance", "dofs", "stages", "seconds"),
    *("valid_until", "diverged_at", "message", "details", "density_tolerance"),
)
_COORDINATES = {"state": "states", "parameter": "parameters", "action": "actions"}
# Fields of a Result that are stored in a way of their own. Any other that is no variable goes in as plain data.
_APART = (*_SUMMARISED, *_COORDINATES.values(), "series", "film", "cross_check", "frames", "problem", "folder")
_INTERNAL = "internal"  # the group of result.nc for that data, which xarray passes over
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
    write_json(folder / SUMMARY, {"format": FORMAT, **content, "versions": versions})


def read_summary(folder: Path) -> dict[str, Any]:
    """summary.json, or an error if `folder` is not a run that this version can read."""
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        newer = summary["format"] > FORMAT
        written_by = summary["versions"]["meanfield"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        raise InputError(
            f"{folder} is not a run: it has no summary.json from meanfield. Give a run's folder."
        ) from None
    if newer:
        raise InputError(
            f"{folder} has format {summary['format']}, from meanfield {written_by}, and this version reads up to "
            f"format {FORMAT}. Upgrade meanfield."
        )
    return summary


def summarise(result: Result, root: Path) -> dict[str, Any]:
    """What summary.json says of a result whose frames lie in the run folder `root`."""
    summary = {name: getattr(result, name) for name in (*_SUMMARISED, "density_valid_until")}
    summary["frames"] = result.frames and result.frames.folder.relative_to(root).as_posix()
    return summary | ({"cross_check": asdict(result.cross_check)} if result.cross_check else {})


def write_result(result: Result, root: Path, home: Path) -> None:
    """Write result.nc and film.nc into `home`, the folder within `root` where their job keeps its problem."""
    if film := result.film:
        parts = {part: array for part in fields(film) if (array := getattr(film, part.name)) is not None}
        dimensions = {part: part.metadata.get("dimensions") or _FILM_DIMENSIONS[part.name] for part in parts}
        write_netcdf(home / FILM, {part.name: (dimensions[part], array) for part, array in parts.items()})
    variables = result.variables()
    rest = {part.name: getattr(result, part.name) for part in fields(result) if part.name not in (*_APART, *variables)}
    # result.nc repeats the summary, so that it stays whole while a later job runs in the folder.
    summary = summarise(result, root) | {"job": home.relative_to(root).as_posix(), "has_film": film is not None}
    text = json.dumps(summary, default=lambda array: array.tolist())
    write_netcdf(home / RESULT, variables, encode(rest, root), summary=text)


def load(folder: Path | str) -> Result:
    """Open a run folder. Frames are read when they are asked for."""
    if not isinstance(folder, str | os.PathLike):
        raise InputError(f"folder is a {type(folder).__name__}. Give the path of a run folder.")
    root = Path(folder).absolute()
    summary = read_summary(root)
    is_unfinished = summary.get("status") == "stopped"
    if is_unfinished and not (root / RESULT).exists():
        raise InputError(f"{root} has not finished. Run its command again with --resume.")
    if (root / "steady.nc").exists() and not (root / RESULT).exists():
        raise InputError(
            f"{root} holds a steady state, and no run. Open steady.nc with xarray, or call mf.steady_state."
        )
    if is_unfinished and launched_rank() == 0 and not Ledger.covering(root):
        print(f"note: the latest job in {root} has not finished. This is the result from before it.", file=sys.stderr)
    return read_result(root / RESULT, Ledger(root))


def read_result(path: Path, ledger: Ledger) -> Result:
    """The result in the file `path`, within the ledger's run folder."""
    root = ledger.root
    arrays, attributes, internal = _read_netcdf(path)
    try:
        summary = json.loads(attributes["summary"])
        parts = decode(internal, DriveHistory, root) if internal else {}
        parts |= {name: summary[name] for name in _SUMMARISED if name in summary}
        for name in _COORDINATES.keys() & arrays.keys():
            parts[_COORDINATES[name]] = tuple(label.decode() for label in arrays.pop(name))
        parts |= {part.name: arrays.pop(part.name) for part in fields(Result) if part.name in arrays}
        series = {name: values for name, values in arrays.items() if not hasattr(Result, name)}
        check = CrossCheck(**summary["cross_check"]) if "cross_check" in summary else None
        result = Result(**parts, series=series, cross_check=check, folder=root)
    except (KeyError, TypeError, ValueError, BadZipFile) as error:
        raise _unreadable(path, error) from None
    home = root / summary.get("job", "")
    # The film leaves its job's folder just after the result does.
    if summary.get("has_film", True) and (films := [at / FILM for at in (home, root) if (at / FILM).exists()]):
        result.film = Film(**_read_netcdf(films[0])[0])
    if summary["frames"]:
        result.frames = _open_frames(root / summary["frames"], ledger)
    if not damaged(ledger.checksums(home / "inputs").items() | ledger.checksums(home / "problem.toml").items()):
        from meanfield.readers.problem_store import stored_problem

        with suppress(InputError):  # an earlier release may have taken a problem that this one refuses
            result.problem = stored_problem(home)
    return result


def _open_frames(folder: Path, ledger: Ledger) -> Frames:
    checksums, kind = ledger.checksums(folder), Frames
    if (mesh := folder / "mesh.npz") in checksums or mesh.exists():
        from meanfield.results.mesh.frames import MeshFrames

        kind = MeshFrames
    frames = kind(folder)
    frames.expect(checksums)
    return frames


def write_netcdf(
    path: Path, variables: dict[str, tuple[tuple[str, ...], Array]], internal: bytes = b"", **attributes: str
) -> None:
    import h5netcdf
    import h5py

    # HDF5 writes to memory, because it does not fail cleanly on a full disk.
    buffer = io.BytesIO()
    with h5netcdf.File(buffer, "w") as file:
        file.dimensions = {d: n for dims, data in variables.values() for d, n in zip(dims, data.shape, strict=True)}
        for name, (dimensions, data) in variables.items():
            if data.dtype == object:
                file.create_variable(name, dimensions, h5py.string_dtype(), data)
            else:  # HDF5 checks its own structure, but not the data
                file.create_variable(name, dimensions, data.dtype, data).attrs["crc32"] = zlib.crc32(data.tobytes())
        if internal:
            group = file.create_group(_INTERNAL)
            group.dimensions = {"byte": len(internal)}
            group.create_variable("data", ("byte",), np.uint8, np.frombuffer(internal, np.uint8))
        file.attrs.update(attributes)
    write_durably(path, lambda file: file.write(buffer.getbuffer()))


def _read_netcdf(path: Path) -> tuple[dict[str, Array], dict[str, Any], bytes]:
    import h5netcdf

    try:
        with path.open("rb") as stream, h5netcdf.File(stream, "r") as file:
            internal = file[_INTERNAL]["data"][:].tobytes() if _INTERNAL in file.groups else b""
            arrays = {name: np.asarray(data[...]) for name, data in file.variables.items()}
            for name, data in file.variables.items():
                if "crc32" in data.attrs and data.attrs["crc32"] != zlib.crc32(arrays[name].tobytes()):
                    raise ValueError(f"its {name} is damaged")
            return arrays, dict(file.attrs), internal
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise _unreadable(path, error) from None


def _unreadable(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path} cannot be read as a solve's result ({error}). Copy the whole run folder, or solve again."
    )
