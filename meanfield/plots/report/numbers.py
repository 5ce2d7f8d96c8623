"""The report's table, and the files of numbers that it offers."""

import csv
import io
from collections.abc import Iterable
from typing import Any

import numpy as np

from meanfield.arrays import Array
from meanfield.plots.film import evenly, film_of, known_entropy, value_at
from meanfield.plots.page.payload import Json, packed
from meanfield.results.result import Result

_MOST_ROWS = 500
_MOST_NUMBERS = 100_000  # in a file, which takes about a megabyte of the report


def listed_states(result: Result, most: int = _MOST_ROWS) -> Array:
    """All states, or those that end farthest from V*, in the problem's order."""
    return np.sort((-np.abs(film_of(result).value[-1] - result.true_value)).argsort(kind="stable")[:most])


def table(result: Result, policy: Array | None) -> Json:
    """The columns that change with the frame. `policy` is (F, S, A)."""
    listed = listed_states(result)
    value = film_of(result).value[:, listed]
    columns = {"value": packed(value), "gap": packed(value - result.true_value[listed])}
    if policy is not None:
        chances = np.nan_to_num(policy[:, listed], nan=-1)
        columns |= {"action": packed(chances.argmax(axis=2)), "chance": packed(chances.max(axis=2))}
    return columns


def files(result: Result) -> dict[str, str]:
    """Name → content. A name says so if the file is not complete."""
    times = np.union1d(result.time, film_of(result).time)
    listed = listed_states(result, max(_MOST_NUMBERS // len(times), 10))
    values = np.array([value_at(result, t)[listed] for t in times])
    rows = (
        [t, result.states[k], result.mu[k], result.true_value[k], value]
        for t, row in zip(times, values, strict=True)
        for k, value in zip(listed, row, strict=True)
    )
    name = "values" if len(listed) == len(result.states) else f"values-of-{len(listed)}-states"
    found = {f"{name}.csv": _csv(["time", "state", "mu", "true_value", "value"], rows), "series.csv": _series(result)}
    if result.output is not None and result.policy is not None:
        present = np.argwhere(np.isfinite(result.output))
        kept = present[evenly(len(present), _MOST_NUMBERS)]
        choices = (
            [result.time[t], result.states[s], result.actions[u], result.output[t, s, u], result.policy[t, s, u]]
            for t, s, u in kept
        )
        name = "actions" if len(kept) == len(present) else "some-actions"
        found[f"{name}.csv"] = _csv(["time", "state", "action", "output", "policy"], choices)
    return found


def _series(result: Result) -> str:
    columns = {name: values for name, (dimensions, values) in result.variables().items() if dimensions == ("time",)}
    columns |= {f"second_moment_{name}": result.second_moment[:, j] for j, name in enumerate(result.parameters)}
    entropy, doubt = known_entropy(result)
    if np.isfinite(entropy).any():
        columns |= {"entropy": entropy, "entropy_error": doubt}
    return _csv(list(columns), zip(*columns.values(), strict=True))


def _csv(header: list[str], rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue()
