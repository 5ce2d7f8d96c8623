"""Figures and the report. Each figure draws on the `ax` that it is given, or on new axes, and returns them."""

from meanfield.plots.animation import animate
from meanfield.plots.curves import compare, error, error_estimate, moments, values
from meanfield.plots.maps import density, filmstrip, signed_mass
from meanfield.plots.report import write_report
from meanfield.plots.widths import cross_check

__all__ = [
    "animate",
    "compare",
    "cross_check",
    "density",
    "error",
    "error_estimate",
    "filmstrip",
    "moments",
    "signed_mass",
    "values",
    "write_report",
]
