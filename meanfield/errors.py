"""The exceptions that users are meant to see."""

from typing import Any


class InputError(ValueError):
    """Input that cannot be used. The message names the place, the cause and the remedy."""


class Stopped(Exception):
    """The run ended early on request, and can be resumed.

    `result` is a Result with the status "stopped" and the saved times that the run had reached. Nothing has judged its
    numbers yet.
    """

    result: Any = None
