"""The packaged problem files."""

from pathlib import Path

from meanfield.errors import InputError

_FOLDER = Path(__file__).parent


def names() -> list[str]:
    return sorted(file.parent.name for file in _FOLDER.glob("*/problem.toml"))


def path(name: str) -> Path:
    """The problem file of that name. Any tables that it reads lie beside it."""
    if name not in names():
        raise InputError(f"There is no packaged problem {name!r}. Choose from {', '.join(names())}.")
    return _FOLDER / name / "problem.toml"
