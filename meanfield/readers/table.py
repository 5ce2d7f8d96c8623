"""One table, as people and spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NoReturn

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model.messages import listing, suggestion
from meanfield.readers.files import read_text

_HEADER_WITHIN = 100  # lines
_TEXT_COLUMNS = ("state", "next_state", "action", "terminated")
_IGNORED_COLUMNS = ("comment", "comments", "note", "notes", "remark", "remarks", "description")
_FLAGS = {"true": True, "yes": True, "1": True, "1.0": True, "false": False, "no": False, "0": False, "0.0": False}
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of text by heading, and the line of the file that each row came from."""

    path: Path
    columns: dict[str, list[str]]
    lines: list[int]
    delimiter: str

    def place(self, rows: Sequence[int] | Array) -> str:
        """The file, and the lines of these rows."""
        lines = listing([str(self.lines[row]) for row in rows])
        return f"{self.path}, line{'s' * (len(rows) > 1)} {lines}" if len(rows) else str(self.path)

    def refuse(self, column: str, row: int, remedy: str) -> NoReturn:
        cell = self.columns[column][row]
        raise InputError(f"{self.place([row])}: {column} is {repr(cell[:60]) if cell else 'empty'}. {remedy}")

    def labels(self, column: str) -> list[str]:
        if "" in self.columns[column]:
            self.refuse(column, self.columns[column].index(""), "Give a name on every row.")
        return self.columns[column]

    def indices(self, column: str, names: Sequence[str], excused: Array | None = None, advice: str = "") -> Array:
        """Each cell's position in `names`. Only `excused` rows may hold something else, and they get −1."""
        position = {name: i for i, name in enumerate(names)}
        found = np.array([position.get(cell, -1) for cell in self.columns[column]])
        unknown = (found < 0) if excused is None else (found < 0) & ~excused
        if unknown.any():
            row = int(unknown.argmax())
            self.refuse(column, row, f"That is not listed. {suggestion(self.columns[column][row], names)}{advice}")
        return found

    def flags(self, column: str) -> Array:
        """An empty cell is false."""
        flags = [_FLAGS.get(cell.lower()) if cell else False for cell in self.columns[column]]
        if None in flags:
            self.refuse(column, flags.index(None), "Write true or false.")
        return np.array(flags)

    def numbers(self, column: str) -> Array:
        cells = (
            [cell.replace(",", ".") for cell in self.columns[column]] if self._decimal_comma else self.columns[column]
        )
        numbers = np.array([_number(cell) for cell in cells])
        if not np.isfinite(numbers).all():
            self.refuse(column, int(np.isfinite(numbers).argmin()), "Give a finite number, without units or grouping.")
        return numbers

    def weights(self, column: str) -> Array:
        numbers = self.numbers(column)
        if numbers.min() < 0:
            self.refuse(column, int(numbers.argmin()), "Give a number from 0 up.")
        return numbers

    @cached_property
    def _decimal_comma(self) -> bool:
        """Whether the table writes 0,5. A mark that might group thousands is refused, never guessed."""
        numeric = {name: cells for name, cells in self.columns.items() if name not in _TEXT_COLUMNS}

        def first(mark: str, certain: bool = False) -> tuple[str, int] | None:
            for name, cells in numeric.items():
                for row, cell in enumerate(cells):
                    if mark in cell and not (certain and _THOUSANDS.fullmatch(cell)):
                        return name, row
            return None

        comma, point = first(","), first(".")
        if comma and point:
            other = f"Line {self.lines[point[1]]} has {self.columns[point[0]][point[1]]!r}."
            self.refuse(*comma, f"{other} Use one decimal mark throughout, and no thousands separator.")
        doubtful = comma or (point if self.delimiter == ";" else None)
        if doubtful and not first("," if comma else ".", certain=True):
            self.refuse(*doubtful, "The mark may be decimal or group thousands. Add a decimal 0, or remove the mark.")
        return comma is not None


def read_table(path: Path, required: Sequence[str], optional: Sequence[str], others: bool = False) -> Table:
    """The table under the row that holds the `required` headings. Unknown headings are refused unless `others`."""
    stream = io.StringIO(unicodedata.normalize("NFC", read_text(path)), newline=None)
    try:
        above, delimiter = _find_header(list(islice(stream, _HEADER_WITHIN)), path, required, optional)
        stream.seek(0)
        reader = csv.reader(islice(stream, above, None), delimiter=delimiter, skipinitialspace=True)
        header = [_heading(cell, [*required, *optional]) for cell in next(reader)]
        rows = [(above + reader.line_num, tuple(row)) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Look for a quotation mark that is not closed.") from None
    if not rows:
        raise InputError(f"{path} has no rows under its header. Add them.")
    for line, row in rows:
        if "".join(row[len(header) :]).strip() or "\n" in "".join(row[-1:]):
            raise InputError(
                f"{path}, line {line}: the row's {len(row)} cells do not fit the {len(header)} headings. "
                f"Put a cell that holds {delimiter!r} in quotation marks, and close each that is opened."
            )
    columns: dict[str, list[str]] = {}
    for j, name in enumerate(header):
        cells = [row[j].strip() if j < len(row) else "" for _, row in rows]
        if name in _IGNORED_COLUMNS or (not name and (not any(cells) or (j == 0 and _counts_rows(cells)))):
            continue
        if not name or name in columns:
            raise InputError(f"{path}, line {above + 1}: column {j + 1} needs a heading of its own. Give it one.")
        if not others and name not in (*required, *optional):
            hint = suggestion(name, [*required, *optional, "comment"])
            raise InputError(f"{path}, line {above + 1}: the column {name!r} is unknown. {hint}")
        columns[name] = cells
    return Table(path, columns, [line for line, _ in rows], delimiter)


def _find_header(lines: list[str], path: Path, required: Sequence[str], optional: Sequence[str]) -> tuple[int, str]:
    """The number of lines above the header, and the delimiter that splits it into known headings."""
    closest: list[str] = []
    for above, line in enumerate(lines):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            headings = [_heading(cell, [*required, *optional]) for cell in cells if cell.strip()]
            if len(headings) > 1 and set(required) <= set(headings):
                return above, delimiter
            closest = max(closest, headings, key=lambda found: len(set(required) & set(found)))
    found = f" The closest has {listing(closest, most=12)}." if closest else ""
    raise InputError(
        f"{path}: no row has the headings {', '.join(required)}{' and an input' * (len(required) == 1)}.{found} "
        "Add or correct the header, with commas, semicolons or tabs between the columns."
    )


def _heading(cell: str, known: Sequence[str]) -> str:
    spellings = {name.replace("_", ""): name for name in (*known, *_IGNORED_COLUMNS)} | {"μ": "mu"}
    return spellings.get(re.sub(r"[\s_#-]", "", cell.casefold()), cell.strip())


def _counts_rows(cells: list[str]) -> bool:
    """pandas and R write the row numbers as a first column with no heading."""
    return all(cell.isdigit() for cell in cells) and len(set(cells)) == len(cells)


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        pass
    try:
        return float(Fraction(cell.replace("−", "-").removesuffix("%")) / (100 if cell.endswith("%") else 1))
    except (ValueError, ArithmeticError):
        return np.nan
