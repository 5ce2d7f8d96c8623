"""The times that figures are drawn at, and how far each can be trusted."""

import warnings
from dataclasses import replace

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.results.result import Film, Result

_MOST_SAVED_FRAMES = 96


def evenly(count: int, most: int) -> Array:
    """At most `most` indices spread over range(`count`), with both ends."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def film_of(result: Result) -> Film:
    """The run's film or, where it has none, one of V alone at the saved times."""
    if result.film is not None and len(result.film.time):
        return result.film
    kept = evenly(len(result.time), _MOST_SAVED_FRAMES)
    return Film(result.time[kept], result.value[kept])


def filmed_output(result: Result) -> Array | None:
    """The network's output (F, K) in each frame, if the film holds it."""
    film = film_of(result)
    return film.output if result.actions or film.output is not None else film.value


def is_deep(result: Result) -> bool:
    """If so, a filmed neuron is one of the first layer, and the a beside it is another neuron's."""
    return result.problem is not None and result.problem.network.layers > 1


def history(result: Result) -> tuple[Array, Array]:
    """Every time (K,) at which V is known, filmed or saved, and ‖V − V*‖_μ there."""
    film = film_of(result)
    filmed = replace(result, time=film.time, value=film.value)
    times, first = np.unique(np.concatenate([result.time, film.time]), return_index=True)
    return times, np.concatenate([result.error, filmed.error])[first]


def value_error_estimates(result: Result) -> Array:
    """At the saved times, in the tolerance's measure."""
    return result.series.get("value_error_estimate", np.full(len(result.time), result.error_estimate))


def own_error(result: Result, times: Array) -> Array:
    """The numerical error of V in its own units: between two saved times, the larger of their estimates."""
    if not len(result.time):
        return np.full(len(times), np.inf)
    estimates, last = value_error_estimates(result), len(result.time) - 1
    before = (np.searchsorted(result.time, times, "right") - 1).clip(0)
    after = np.searchsorted(result.time, times).clip(max=last)
    unit = max(np.abs(result.true_value).max(), np.abs(film_of(result).value[0]).max())
    if result.problem is not None and (output := filmed_output(result)) is not None:
        unit = result.problem.scale(output[0])  # the same, but where both are round-off
    return np.maximum(estimates[before], estimates[after]) * (unit or 1.0)


def known_entropy(result: Result) -> tuple[Array, Array]:
    """H and its error at the saved times. Figures show NaN as a gap, so nobody needs a warning of it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The entropy is not known")
        return result.entropy, result.entropy_error


def trusted_until(result: Result) -> float:
    """The time after which the tolerance is not known to hold."""
    if result.status == "ok":
        return np.inf
    return -np.inf if result.valid_until is None else result.valid_until


def time_label(result: Result, t: float) -> str:
    """A figure travels without its report, so it carries the warning itself."""
    return f"$t$ = {t:g}" + ("" if t <= trusted_until(result) else " (unresolved)")


def known_time(result: Result, t: float | None) -> float:
    """The filmed or saved time that `t` names; None is the last. No neighbour stands in for it."""
    times = np.union1d(result.time, film_of(result).time)
    if not len(times):
        raise InputError(f"This run reached no time that can be drawn. {result.message}")
    return float(times[-1 if t is None else replace(result, time=times).time_index(t)])


def value_at(result: Result, t: float) -> Array:
    """V (S,) at a known time."""
    source = result if t in result.time else film_of(result)
    return source.value[source.time == t][0]
