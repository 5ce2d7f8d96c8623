"""One table, as people and spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.model import checks
from meanfield.model.messages import listing, located, suggestion
from meanfield.model.processes.transitions import without_round_off
from meanfield.readers import headings
from meanfield.readers.files import read_text

_HEADER_WITHIN = 100  # lines
_TEXT_COLUMNS = ("state", "next_state", "action", "terminated")
_TOTALS = ("total", "totals", "sum", "grand total")
_FLAGS = {"true": True, "yes": True, "1": True, "1.0": True, "false": False, "no": False, "0": False, "0.0": False}
_WHOLE_AS_FLOAT = re.compile(r"(-?\d+)[.,]0{1,2}")  # three zeros may group thousands
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of text by heading, and the line of the file that each row came from."""

    source: str  # its path, or what to call a table that is no file
    columns: dict[str, list[str]]
    lines: list[int]
    delimiter: str
    input_columns: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()

    @property
    def short_name(self) -> str:
        return Path(self.source).name

    def place(self, rows: Sequence[int] | Array) -> str:
        """The file, and the lines of these rows."""
        lines = listing([str(self.lines[row]) for row in rows])
        return f"{self.source}, line{'s' * (len(rows) > 1)} {lines}" if len(rows) else self.source

    def refuse(self, column: str, row: int, remedy: str) -> NoReturn:
        cell = self.columns[column][row]
        raise InputError(f"{self.place([row])}: {column} is {repr(cell[:60]) if cell else 'empty'}. {remedy}")

    def labels(self, column: str) -> list[str]:
        if "" in self.columns[column]:
            self.refuse(column, self.columns[column].index(""), "Give a name on every row.")
        return self.columns[column]

    def names(self, column: str) -> tuple[str, ...]:
        """Labels that must be distinct."""
        rows: dict[str, int] = {}
        for row, name in enumerate(self.labels(column)):
            if rows.setdefault(name, row) != row:
                self.refuse(column, row, f"Line {self.lines[rows[name]]} has it too. List each {column} once.")
        return tuple(rows)

    def indices(self, column: str, names: Sequence[str], excused: Array | None = None, advice: str = "") -> Array:
        """Each cell's position in `names`. Only `excused` rows may hold something else, and they get −1."""
        position = {name: i for i, name in enumerate(names)}
        found = np.array([position.get(cell, -1) for cell in self.columns[column]])
        if (found < 0).any():
            spellings = Counter(map(plain_label, names))
            plain = {label: i for i, label in enumerate(map(plain_label, names)) if spellings[label] == 1}
            for row in np.flatnonzero(found < 0).tolist():
                found[row] = plain.get(plain_label(self.columns[column][row]), -1)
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

    def inputs(self) -> Array:
        """(rows, k): the columns that are inputs of the network."""
        if not self.input_columns:
            raise InputError(
                f"{self.source} has no input column. Add one for each input of the network, such as x. "
                "Row numbers, under a heading such as index, are not inputs."
            )
        inputs = np.column_stack([self.numbers(column) for column in self.input_columns])
        for column in self.columns.keys() & _TEXT_COLUMNS:
            if self.columns[column][-1].casefold() in _TOTALS and np.allclose(inputs[:-1].sum(axis=0), inputs[-1]):
                self.refuse(column, -1, "That row adds up the others. Remove it.")
        return inputs

    def weights(self, column: str) -> Array:
        numbers = without_round_off(self.numbers(column))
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


def is_table(source: Any) -> bool:
    """Whether `source` is a path or a pandas DataFrame."""
    return isinstance(source, str | PathLike) or (hasattr(source, "to_csv") and hasattr(source, "columns"))


def plain_label(label: str) -> str:
    """1 for 1.0, which is how pandas writes a column of whole numbers once it has a gap."""
    match = _WHOLE_AS_FLOAT.fullmatch(label)
    return match[1] if match else label


def read_table(
    source: Any, required: Sequence[str], optional: Sequence[str], inputs: bool = False, name: str = "table"
) -> Table:
    """The table under the row that holds the `required` headings. Other headings are `inputs`, or else refused."""
    if is_table(source) and not isinstance(source, str | PathLike):
        place, text = f"The DataFrame {name}", source.to_csv(index=any(source.index.names))
    else:
        place = str(path := checks.path(source, name))
        text = read_text(path)
    known = [*required, *optional]
    stream = io.StringIO(unicodedata.normalize("NFC", text), newline=None)
    try:
        above, delimiter = headings.find_header(list(islice(stream, _HEADER_WITHIN)), place, required, known)
        stream.seek(0)
        reader = csv.reader(islice(stream, above, None), delimiter=delimiter, skipinitialspace=True)
        header = [headings.heading(cell, known) for cell in next(reader)]
        rows = [(above + reader.line_num, tuple(row)) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise InputError(f"{place} is not a table ({error}). Look for a quotation mark that is not closed.") from None
    if not rows:
        raise InputError(f"{place} has no rows under its header. Add them.")
    for line, row in rows:
        if "".join(row[len(header) :]).strip() or "\n" in "".join(row[-1:]):
            raise InputError(
                f"{place}, line {line}: the row's {len(row)} cells do not fit the {len(header)} headings. "
                f"Put a cell that holds {delimiter!r} in quotation marks, and close each that is opened."
            )
    with located(f"{place}, line {above + 1}"):
        columns, indexes = _columns(header, [row for _, row in rows], known)
        others = _other_columns(columns, known, inputs)
    remarks = tuple(f"{place}: the column {index!r} numbers the rows, so it is not an input." for index in indexes)
    return Table(place, columns, [line for line, _ in rows], delimiter, others, remarks if inputs else ())


def _columns(
    header: list[str], rows: list[tuple[str, ...]], known: Sequence[str]
) -> tuple[dict[str, list[str]], list[str]]:
    """The columns that hold data, and the headings of those that number the rows."""
    columns: dict[str, list[str]] = {}
    indexes = []
    for j, name in enumerate(header):
        cells = [row[j].strip() if j < len(row) else "" for row in rows]
        if name in headings.COMMENTS or not (name or any(cells)):
            continue
        if name not in known and headings.holds_row_numbers(name, cells, first=not columns):
            indexes += [name] if name else []
        elif not name or name in columns:
            raise InputError(f"column {j + 1} needs a heading of its own. Give it one.")
        else:
            columns[name] = cells
    return columns, indexes


def _other_columns(columns: dict[str, list[str]], known: Sequence[str], inputs: bool) -> tuple[str, ...]:
    order = list(columns)
    others = tuple(name for name in order if name not in known)
    labelled = len(others) > 1 and any(name in _TEXT_COLUMNS for name in known if name in columns)
    for name in others:
        if not inputs:
            raise InputError(f"the column {name!r} is unknown. {suggestion(name, [*known, 'comment'])}")
        if doubt := headings.doubt_about_input(name, columns[name], known, leading=labelled and name == order[0]):
            raise InputError(f"the column {name!r} may not be meant as an input. {doubt}")
    return others


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        pass
    try:
        return float(Fraction(cell.replace("−", "-").removesuffix("%")) / (100 if cell.endswith("%") else 1))
    except (ValueError, ArithmeticError):
        return np.nan
