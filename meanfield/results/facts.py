"""A result's headline figures, worded for people."""

import numpy as np

from meanfield.arrays import Array
from meanfield.results.result import DENSITY_TOLERANCE, Result


def facts(result: Result) -> dict[str, str]:
    shown = {
        "status": result.status,
        "method": result.method,
        "error estimate": f"{result.error_estimate:.1e} (tolerance {result.tolerance:.1e})",
    }
    if len(result.time):
        shown["‖V − V*‖_μ"] = " → ".join(f"{result.error[k]:.3g} at t = {result.time[k]:g}" for k in (0, -1))
    if result.density_error is not None and len(result.time):
        shown["density"] = _of_density(result, result.density_error)
    shown["work"] = f"{result.dofs:,} unknowns, {result.stages:,} stages, {result.seconds:.1f} s"
    if check := result.cross_check:
        measure = f" and {check.measure_slope:.2f} for the measure" if np.isfinite(check.measure_slope) else ""
        shown["cross-check"] = (
            f"{'passed' if check.passed else 'FAILED'}: slope {check.slope:.2f} for V{measure}, "
            f"N = {check.widths[0]:,} to {check.widths[-1]:,}"
        )
    return shown | ({"note": result.message} if result.message else {})


def _of_density(result: Result, errors: Array) -> str:
    until, bound = result.density_valid_until, result.density_tolerance or DENSITY_TOLERANCE
    extent = "at no saved time" if until is None else f"up to t = {until:g}"
    later = "; passive neurons take over" if result.can_move_neurons and until != result.time[-1] else ""
    if np.isnan(errors[-1]):
        return f"the mesh resolves it {extent}, and later gives averages{later}"
    return f"the mesh resolves it {extent} (L¹ error within {bound:g}; {errors[-1]:.2g} at the end){later}"
