"""Users' files as bytes and as text."""

from pathlib import Path

from meanfield.errors import InputError

MAX_TEXT_BYTES = 100_000_000


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if (size := path.stat().st_size) > limit:
            raise InputError(
                f"{path} holds {size / 1e6:,.0f} MB, and the limit is {limit / 1e6:,.0f} MB. "
                "Give a large process as lists of transitions in an .npz."
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. Check the path; in a problem file it is relative to that file."
        ) from None


def read_text(path: Path) -> str:
    from charset_normalizer import from_bytes

    # The first that fits wins: left to guess, two short files could spell the same name differently.
    pages = ["utf_8", "utf_16", "cp1252"]
    data = read_bytes(path, MAX_TEXT_BYTES)
    matches = from_bytes(data, cp_isolation=pages, threshold=100, preemptive_behaviour=False)
    match = min(matches, key=lambda match: pages.index(match.encoding), default=None)
    if match is None or "\0" in str(match):
        raise InputError(f"{path} is not a text file. Save it as text in UTF-8 (from a spreadsheet, as CSV).")
    return str(match)
