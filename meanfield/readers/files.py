"""Users' files as bytes and as text."""

from pathlib import Path

from meanfield.errors import InputError

MAX_TEXT_BYTES = 100_000_000
_LARGE_PROCESS = "Give a large process as lists of transitions in an .npz."


def read_bytes(path: Path, limit: int, remedy: str = _LARGE_PROCESS) -> bytes:
    try:
        with path.open("rb") as file:  # a pipe has no size, so the reading is bounded too
            if path.stat().st_size > limit or len(data := file.read(limit + 1)) > limit:
                raise InputError(f"{path} is larger than the limit of {limit / 1e6:,.0f} MB. {remedy}")
        return data
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. Check the path; in a problem file it is relative to that file."
        ) from None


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
