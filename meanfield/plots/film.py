"""The frames that figures are drawn from, and how far in time they can be trusted."""

import warnings
from dataclasses import replace
from itertools import combinations

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.results.result import Film, Result

_MOST_SAVED_FRAMES = 96
_DOTS = 1024
_BINNED_SAMPLES = 400_000


def evenly(count: int, most: int) -> Array:
    """At most `most` indices spread over range(`count`), with both ends."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def film_of(result: Result) -> Film:
    """The run's film or, where it has none, one of V alone at the saved times."""
    if result.film is not None and len(result.film.time):
        return result.film
    kept = evenly(len(result.time), _MOST_SAVED_FRAMES)
    return Film(result.time[kept], result.value[kept])


def history(result: Result) -> tuple[Array, Array]:
    """Every time (K,) at which V is known, filmed or saved, and ‖V − V*‖_μ there."""
    film = film_of(result)
    filmed = replace(result, time=film.time, value=film.value)
    times, first = np.unique(np.concatenate([result.time, film.time]), return_index=True)
    return times, np.concatenate([result.error, filmed.error])[first]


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
    if t is None:
        return float(times[-1])
    nearest = float(times[np.abs(times - t).argmin()])
    if not np.isclose(nearest, t, rtol=1e-9, atol=0):
        raise InputError(
            f"t = {t} was neither saved nor filmed; the nearest is {nearest!r}. "
            "Use a time in result.time or result.film.time, or add it to solve.times."
        )
    return nearest


def value_at(result: Result, t: float) -> Array:
    """V (S,) at a known time."""
    source = result if t in result.time else film_of(result)
    return source.value[source.time == t][0]


def still(result: Result, t: float) -> Film:
    """A film of one frame, at a known time. One that was saved but not filmed comes from the stored measure."""
    film, time, value = film_of(result), np.array([t]), value_at(result, t)[None]
    if t in film.time and (film.particles is not None or film.marginals is not None):
        parts = {name: getattr(film, name) for name in ("particles", "marginals", "signed_mass")}
        frame = {name: part[film.time == t] for name, part in parts.items() if part is not None}
        return replace(film, time=time, value=value, **frame)
    if film.marginals is not None and film.box is not None:
        note = f"t = {t:g} was not filmed, so its picture is a histogram of {_BINNED_SAMPLES:,} samples from ν_t."
        warnings.warn(note, stacklevel=2)
        return binned(time, value, result.sample(t, _BINNED_SAMPLES)[None], film.box, film.marginals.shape[-1])
    neurons = result.neurons(t)[0] if result.method == "particles" else result.sample(t, _DOTS)
    return Film(time, value, neurons[None])


def binned(time: Array, value: Array, neurons: Array, box: Array, pixels: int) -> Film:
    """A film whose images are histograms of equally weighted `neurons` (F, N, d)."""

    def images(first: int, weights: Array) -> Array:
        def image(k: int, pair: list[int]) -> Array:
            counts = np.histogramdd(neurons[k][:, pair], pixels, box[pair].tolist(), weights=weights[k])[0]
            return counts / (neurons.shape[1] * np.prod(np.diff(box[pair]) / pixels))

        pairs = [list(pair) for pair in combinations(range(first, len(box)), 2)]
        return np.array([[image(k, pair) for pair in pairs] for k in range(len(time))])

    signed = images(1, neurons[..., 0]) if len(box) > 2 else None
    return Film(time, value, None, box, images(0, np.ones(neurons.shape[:2])), signed)
