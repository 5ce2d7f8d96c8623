"""Phrases that the messages about bad input share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import islice

from meanfield.arrays import Array
from meanfield.errors import InputError


def listing(names: Sequence[str], chosen: Array | None = None, most: int = 6) -> str:
    """The first few of `names`, or of those whose indices are `chosen`."""
    indices = range(len(names)) if chosen is None else chosen
    rest = f" and {len(indices) - most:,} more" if len(indices) > most else ""
    return ", ".join(names[i] for i in indices[:most]) + rest


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence with the nearest of the `known` words or, where none is near, with the choices."""
    choices = list(known)
    lowered = {choice.lower(): choice for choice in islice(choices, 5000)}
    near = get_close_matches(word.lower(), lowered, n=1)
    return f"Did you mean {lowered[near[0]]!r}?" if near else f"Choose from {listing(choices, most=12)}."


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` in front of the message of any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
