"""Figures and the report. Each figure draws on the `ax` that it is given, or on new axes, and returns them."""

from meanfield.plots.animation import animate
from meanfield.plots.curves import (
    compare,
    cross_check,
    density_error,
    entropy,
    error,
    error_estimate,
    feature_motion,
    moments,
    output,
    policy,
    values,
)
from meanfield.plots.maps.figures import density, filmstrip, signed_mass
from meanfield.plots.report import write_report

__all__ = [
    "animate",
    "compare",
    "cross_check",
    "density",
    "density_error",
    "entropy",
    "error",
    "error_estimate",
    "feature_motion",
    "filmstrip",
    "moments",
    "output",
    "policy",
    "signed_mass",
    "values",
    "write_report",
]
