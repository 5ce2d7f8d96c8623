"""The solvers. Each takes a problem and returns a result."""
