"""Grids of Θ and polynomials on their cells, as plain arrays."""
