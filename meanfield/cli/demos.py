"""The demo scripts, which lie in demos/ in a clone and inside the package in a wheel."""

import ast
import os
import runpy
from pathlib import Path

from meanfield.errors import InputError

_PACKAGE = Path(__file__).parent.parent


def scripts() -> dict[str, Path]:
    folder = _PACKAGE / "demos" if (_PACKAGE / "demos").is_dir() else _PACKAGE.parent / "demos"
    return {path.stem.replace("_", "-"): path for path in sorted(folder.glob("[a-z]*.py"))}


def titles() -> dict[str, str]:
    docstrings = {name: ast.get_docstring(ast.parse(path.read_bytes())) for name, path in scripts().items()}
    return {name: (text or "").partition("\n")[0] for name, text in docstrings.items()}


def run_script(name: str, out: Path, threads: int | None = None) -> None:
    if threads:
        os.environ["OMP_NUM_THREADS"] = str(threads)  # the script's solves take their default from it
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}. Give --out another folder.") from None
    script = scripts()[name]
    runpy.run_path(str(script))["main"](out)
    print(f"figure: {(out / script.stem).with_suffix('.png').absolute()}")
