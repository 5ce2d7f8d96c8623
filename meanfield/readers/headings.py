"""The header of a table: where it is, and what each column is."""

import csv
import re
from collections.abc import Sequence
from difflib import get_close_matches

from meanfield.errors import InputError
from meanfield.model.messages import listing

COMMENTS = ("comment", "comments", "note", "notes", "remark", "remarks", "description")
_DELIMITERS = ",;\t|"
# What pandas, polars, R, databases and people call their row numbers, less case, spaces and punctuation.
_ROW_NUMBERS = re.compile(r"|unnamed\d+|level0|index(level\d)?|idx|\d|row(s|id|nr|no|num|number|names|index)?|id|nr|no")
_LABEL_NUMBERS = re.compile(r"(state|action|point|sample)(id|index|idx|nr|no|number)")
# Columns that describe a process. Taken for inputs, they would give the network what it is meant to learn.
_NEVER_INPUTS = ("terminal", "isterminal", "terminated", "done", "reward", "probability", "sampleweight")
_MISSPELT = 0.85  # "weights" is this like "weight", and "height" is not


def find_header(lines: list[str], source: str, required: Sequence[str], known: Sequence[str]) -> tuple[int, str]:
    """The number of lines above the header, and the delimiter that splits it into the `required` headings."""
    closest: list[str] = []
    alone = None
    for above, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            headings = [heading(cell, known) for cell in cells if cell.strip()]
            if set(required) <= set(headings):
                if len(headings) > 1:
                    return above, delimiter
                alone = above, delimiter  # a title, unless nothing better follows
            closest = max(closest, headings, key=lambda found: len(set(required) & set(found)))
    if alone:
        return alone
    found = f" The closest has {listing(closest, most=12)}." if closest else ""
    raise InputError(
        f"{source}: no row has the headings {', '.join(required)}{' and an input' * (len(required) == 1)}.{found} "
        "Add or correct the header, with commas, semicolons or tabs between the columns."
    )


def heading(cell: str, known: Sequence[str]) -> str:
    """The `known` heading that `cell` spells, or else its own text."""
    spellings = {name.replace("_", ""): name for name in (*known, *COMMENTS)} | {"μ": "mu"}
    return spellings.get(re.sub(r"[\s_#-]", "", cell.casefold()), cell.strip())


def holds_row_numbers(name: str, cells: list[str], first: bool) -> bool:
    """Whether the column is an index that a program or a person added. Only the `first` may have no heading."""
    bare = _bare(name)
    if not all(re.fullmatch(r"\d+(\.0+)?", cell) for cell in cells):
        return False
    if not bare or bare.isdigit():  # pandas also heads real columns 0, 1, …
        return (first and not name) or name.startswith(("#", "...", "№"))
    by_program = bare.startswith(("unnamed", "level", "index"))  # which repeats after tables are joined
    counts = len(set(cells)) == len(cells) and (first or bare != "row")  # a grid has rows too
    by_name = _ROW_NUMBERS.fullmatch(bare) or _LABEL_NUMBERS.fullmatch(bare)
    return bool(by_name) and (counts or by_program)


def doubt_about_input(name: str, cells: list[str], known: Sequence[str], leading: bool) -> str:
    """Why a column may not be meant as an input, or nothing. It is `leading` if it comes before the labels."""
    if near := get_close_matches(_bare(name), known, n=1, cutoff=_MISSPELT):
        return f"Did you mean {near[0]!r}? If it is an input, give it another heading."
    if _bare(name) in _NEVER_INPUTS:
        return "It would become an input of the network. Remove it, or give it another heading if it is one."
    if leading and len(cells) > 1 and any(cells == [str(i + first) for i in range(len(cells))] for first in (0, 1)):
        return "It counts the rows. Remove it or, if it is an input, move it behind the column of names."
    return ""


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
