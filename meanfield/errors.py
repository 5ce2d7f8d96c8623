"""The exceptions that users are meant to see."""


class InputError(ValueError):
    """Input that cannot be used. The message names the place, the cause and the remedy."""


class Stopped(Exception):
    """The run ended early on request, and can be resumed."""
