"""`meanfield init`: write a packaged problem out, to edit."""

import os
import shlex
from contextlib import ExitStack
from pathlib import Path

from meanfield import problems
from meanfield.errors import InputError


def init(name: str, out: Path | None = None) -> None:
    """Write into the folder `out` (by default `name`), or to the file `out` if it ends in .toml."""
    packaged = problems.path(name)
    out = Path(name) if out is None else out
    target = out if out.suffix == ".toml" else out / packaged.name
    copies = {target: packaged} | {target.parent / table.name: table for table in sorted(packaged.parent.glob("*.csv"))}
    for copy in copies:
        if os.path.lexists(copy):
            raise InputError(f"{copy} already exists. Move it, or choose another place with --out.")
    try:
        with ExitStack() as undo:
            for folder in [folder for folder in target.parents if not folder.exists()][::-1]:
                folder.mkdir(exist_ok=True)
                undo.callback(folder.rmdir)
            for copy, original in copies.items():
                with copy.open("xb") as file:
                    undo.callback(copy.unlink)
                    file.write(original.read_bytes())
            undo.pop_all()
    except OSError as error:
        raise InputError(f"{target} cannot be written: {error.strerror}. Choose another --out.") from None
    print(f"Wrote {', '.join(map(str, copies))}")
    print(f"Next: meanfield inspect {shlex.quote(str(target))}")
