"""A user's own training runs: their files, their clock, and a recorder. Needs NumPy only, until a file needs more."""
