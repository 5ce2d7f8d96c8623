"""meanfield finite-size: which width and batch keep a network near the PDE."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from meanfield.analysis.finite_size import FiniteSize

_DEFAULT_GAP = 0.01  # of the size of V
_ROWS = 12  # saved times that are shown


def finite_size(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")],
    within: Annotated[
        float | None,
        typer.Option(metavar="ε", help="The largest gap that you accept.  [default: 1 % of the size of V]"),
    ] = None,
    since: Annotated[float, typer.Option(metavar="T", help="Leave out the saved times before this one.")] = 0.0,
    width: Annotated[int | None, typer.Option(metavar="N", help="Print the gap of this width at each time.")] = None,
    step: Annotated[float | None, typer.Option(metavar="H", help="The gradient step, on the mean-field clock.")] = None,
    batch: Annotated[int | None, typer.Option(metavar="B", help="Transitions in a step; goes with --width.")] = None,
    sampling: Annotated[
        str | None, typer.Option(metavar="independent|trajectory", help="Left out, it is the problem's.")
    ] = None,
    seconds: Annotated[float | None, typer.Option(metavar="S", help="The work allowed for each measurement.")] = None,
) -> None:
    """Say which width and batch keep a network within ε of a run, or how far from it a given network will be."""
    from meanfield.analysis.finite_size import finite_size as predict
    from meanfield.errors import InputError
    from meanfield.results.folder import load

    if width is None and batch is not None:
        raise InputError("--batch goes with --width. Give both for that network's gap, or neither to have both chosen.")
    if width is not None and (within is not None or since):
        raise InputError("--within and --since ask which width is enough. Leave out either them or --width.")
    result = load(folder)
    prediction = predict(result, seconds)
    print("The gap is the root mean square of ‖V^(N) − V‖_μ over networks, where V is the limit.")
    if width is not None:
        _print_gaps(prediction, width, step, batch, sampling)
    else:
        size = max(abs(result.true_value).max(), abs(result.value[0]).max()) or 1.0
        _print_advice(
            prediction, float(f"{_DEFAULT_GAP * size:.1e}") if within is None else within, step, sampling, since
        )


def _print_advice(
    prediction: "FiniteSize", within: float, step: float | None, sampling: str | None, since: float
) -> None:
    from meanfield.analysis.finite_size.advice import sizes_within

    rows = sizes_within(prediction, within, step, sampling, since)
    print(f"Each row keeps it within {within:g} at the saved times from t = {since:g} on, allowing for uncertainty.\n")
    print(f"{'width':>15} {'step':>11} {'batch':>15} {'gap':>10}")
    for row in rows:
        taken, batch = "exact flow" if row.step is None else f"{row.step:g}", f"{row.batch:,}" if row.batch else "all"
        print(f"{row.width:>15,} {taken:>11} {batch:>15} {row.gap:>10.3g}")
    print(f"\nSteps are stable below about {prediction.longest_step:.2g}. Half the step needs about half the batch.")


def _print_gaps(
    prediction: "FiniteSize", width: int, step: float | None, batch: int | None, sampling: str | None
) -> None:
    import numpy as np

    gap, error = prediction.gap(width, step, batch, sampling), prediction.gap_error(width, step, batch, sampling)
    columns = {"t": prediction.time, "gap": gap, "±": error, "from width": prediction.gap(width)}
    if step is not None:
        columns["from step"] = bias = prediction.gap(None, step)
    if batch is not None:
        both = prediction.gap(None, step, batch, sampling)
        columns["from batch"] = np.sqrt(both**2 - np.where(np.isinf(bias), 0.0, bias) ** 2)
    print("\n" + "".join(f"{name:>12}" for name in columns))
    for index in np.unique(np.linspace(0, len(gap) - 1, _ROWS).round().astype(int)):
        print("".join(f"{column[index]:>12.{6 if name == 't' else 2}g}" for name, column in columns.items()))
    if np.isinf(gap).any():
        print(f"\ninf: training is unstable by then. Steps are stable below about {prediction.longest_step:.2g}.")
    if np.isnan(gap).any():
        print("\nnan: the work allowed does not reach that time. Give more with --seconds.")
