"""Users' files as bytes and as text."""

from pathlib import Path

from meanfield.errors import InputError

MAX_TEXT_BYTES = 100_000_000
MAX_MESH_BYTES = 2_000_000_000
_PIECE_BYTES = 2**20  # a single read would reserve the whole limit
_LARGE_PROCESS = "Give a large process as lists of transitions in an .npz."


def read_bytes(path: Path, limit: int, remedy: str = _LARGE_PROCESS) -> bytes:
    try:
        data = bytearray()
        with path.open("rb") as file:  # a pipe has no size, so the reading is bounded too
            while max(len(data), path.stat().st_size) <= limit:
                if not (piece := file.read(_PIECE_BYTES)):
                    return bytes(data)
                data += piece
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. Check the path; in a problem file it is relative to that file."
        ) from None
    raise InputError(f"{path} is larger than the limit of {limit / 1e6:,.0f} MB. {remedy}")


def mesh_bytes(path: Path | str) -> bytes:
    return read_bytes(Path(path), MAX_MESH_BYTES, "Mesh only w, or use mesh.cells.")


def read_text(path: Path, limit: int = MAX_TEXT_BYTES, remedy: str = _LARGE_PROCESS) -> str:
    from charset_normalizer import from_bytes

    # The first that fits wins: left to guess, two short files could spell the same name differently.
    pages = ["utf_8", "utf_16", "cp1252"]
    data = read_bytes(path, limit, remedy)
    matches = from_bytes(data, cp_isolation=pages, threshold=100, preemptive_behaviour=False)
    match = min(matches, key=lambda match: pages.index(match.encoding), default=None)
    if match is None or "\0" in str(match):
        raise InputError(f"{path} is not a text file. Save it as text in UTF-8 (from a spreadsheet, as CSV).")
    return str(match)
