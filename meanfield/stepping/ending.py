"""Why a march ended."""

from enum import StrEnum


class Ending(StrEnum):
    DONE = "done"
    DIVERGED = "diverged"  # learning itself does
    BLEW_UP = "blew up"  # the scheme did, though learning may not
    STALLED = "stalled"  # the step shrank to nothing
    OVER_BUDGET = "over budget"
    MISSED = "doomed"  # stopped early, having missed the tolerance; the value is what summaries store


class Breakdown(Exception):
    """A march cannot usefully go on."""

    def __init__(self, ending: Ending) -> None:
        super().__init__(ending)
        self.ending = ending
