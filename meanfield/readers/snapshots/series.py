"""Runs that are stored as one checkpoint file per frame: which files go together, and their step numbers."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

type Series = dict[str, list[tuple[int, Path]]]  # a run's name → its files with their numbers, in order

# A decimal or a negative number is a measurement, such as Lightning's val_loss=0.12, and never a step.
_NUMBER = re.compile(r"((?:(?<=[=_])-)?\d+\.\d+(?:e[-+]?\d+)?|(?<==)-\d+|\d+)")
_DIGITS = re.compile(r"(\d+)")
_STEP = re.compile(r"(step|iter|iteration|update)s?[-_=]?$", re.IGNORECASE)
_EPOCH = re.compile(r"epochs?[-_=]?$", re.IGNORECASE)
_RUN = re.compile(r"(seed|width|trial|rank|(?<![a-z])v)[-_=]?$", re.IGNORECASE)
_STEP_FOLDER = re.compile(r"(step|iter|iteration|epoch)s?[-_=]?\d|checkpoint[-_]?\d+$", re.IGNORECASE)


class _Form(NamedTuple):
    """What paths that differ only in the numbers of one name have in common."""

    before: str
    words: tuple[str, ...]  # around the numbers
    after: str


def is_numbered(path: Path) -> bool:
    return _split(path) is not None


def series_of(files: Sequence[Path]) -> Series:
    """Files form one run if their names differ only in numbers that change from frame to frame."""
    alike: dict[_Form, list[tuple[list[str], Path]]] = defaultdict(list)
    for path in files:
        if split := _split(path):
            alike[split[0]].append((split[1], path))
    series: Series = defaultdict(list)
    for form, members in alike.items():
        columns = [Counter(column) for column in zip(*(numbers for numbers, _ in members), strict=True)]
        step = _step_place(form.words, columns)
        kept = [j != step and _tells_runs_apart(form.words[j], column) for j, column in enumerate(columns)]
        for numbers, path in members:
            shown = [number if keep else "*" for number, keep in zip(numbers, kept, strict=True)]
            name = "".join(word + number for word, number in zip(form.words, [*shown, ""], strict=True))
            series[form.before + name + form.after].append((int(numbers[step]), path))
    return {name: sorted(frames) for name, frames in series.items()}


def _split(path: Path) -> tuple[_Form, list[str]] | None:
    """The numbers of the file's name, or else of its folder's."""
    in_folder = _STEP_FOLDER.search(path.parent.name) and not _DIGITS.search(path.stem)
    name, after = (path.parent.name, f"/{path.name}") if in_folder else (path.stem, path.suffix)
    for pattern in (_NUMBER, _DIGITS):
        parts = pattern.split(name)
        if any(number.isdigit() for number in parts[1::2]):
            return _Form(str(path).removesuffix(name + after), tuple(parts[::2]), after), parts[1::2]
    return None


def _step_place(words: Sequence[str], columns: list[Counter[str]]) -> int:
    def likelihood(j: int) -> tuple[bool, ...]:
        whole, word = all(number.isdigit() for number in columns[j]), words[j]
        return whole, bool(_STEP.search(word)), bool(_EPOCH.search(word)), len(columns[j]) > 1, not _RUN.search(word)

    return max(reversed(range(len(columns))), key=likelihood)


def _tells_runs_apart(word: str, column: Counter[str]) -> bool:
    """A seed or a width recurs in each frame of its run. A loss or a time of day does not."""
    return bool(_RUN.search(word)) or (not _EPOCH.search(word) and min(column.values()) > 1)
