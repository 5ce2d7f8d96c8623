"""Passive neurons: they follow the drive of a finished run, and do not act on it."""
