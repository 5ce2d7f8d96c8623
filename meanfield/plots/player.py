"""What the report's player draws, as JSON. The script only paints: windows, ticks and colours are chosen here."""

import base64
from typing import Any

import numpy as np

from meanfield.arrays import Array
from meanfield.plots import style
from meanfield.plots.arrows import Field
from meanfield.plots.colour import NEGATIVE, POSITIVE, colours, profile_scale, scale_of
from meanfield.plots.film import film_of, history, trusted_until
from meanfield.plots.planes import Plane, images, padded, planes, signed_profile, window
from meanfield.plots.states import state_axis
from meanfield.plots.ticks import Clock, log_ticks, round_ticks
from meanfield.results.result import Film, Result

type Json = dict[str, Any]

_MOST_PAIRS = 3e8  # neuron-state pairs spent on arrows, which keeps a report to a few seconds
_LEVELS = 255  # odd, so that a signed scale has a level for zero
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def player(result: Result) -> Json | None:
    """The panels of every frame, or None for a run that reached no time."""
    film = film_of(result)
    if not len(film.time):
        return None
    shown = planes(film)
    field = Field(result.problem, film) if result.problem and shown else None
    notes = []
    if shown and (field is None or field.cost(shown) > _MOST_PAIRS):
        why = "there are too many states to evaluate it in every frame" if field else "this run lacks its problem"
        notes.append(f"The velocity is not drawn: {why}.")
        field = None
    windows = {j: window(film, j) for plane in shown for j in (plane.x, plane.y)}
    if shown and len(windows) < len(result.parameters):
        notes.append(f"Of {len(result.parameters)} parameters, the planes show a and the inner weights that move most.")
    maps = [_map(result, film, plane, windows, field) for plane in shown]
    curves = [_values(result, film), _error(result, film)]
    if len(maps) == 1:
        curves.insert(1, _profile(film, np.array([windows[1], windows[0]])))
    neurons = film.particles
    return {
        "times": [f"{t:g}" for t in film.time],
        "trusted": (film.time <= trusted_until(result)).tolist(),
        "neurons": None if neurons is None else {j: _packed(neurons[..., j]) for j in windows},
        "width": 0 if neurons is None else neurons.shape[1],
        "maps": maps,
        "curves": curves,
        "notes": notes,
        "colours": {"positive": style.VERMILION, "negative": style.BLUE, "above": POSITIVE, "below": NEGATIVE},
    }


def _map(result: Result, film: Film, plane: Plane, windows: dict[int, Array], field: Field | None) -> Json:
    pair = [plane.x, plane.y]
    names = [name.translate(_SUBSCRIPTS) for name in result.parameters]
    both = ", ".join(names[j] for j in sorted(pair))
    panel = {"pair": pair, "x": _axis(windows[plane.x], names[plane.x]), "y": _axis(windows[plane.y], names[plane.y])}
    extra: Json = {"kind": "Neurons in", "name": f"({both})", "image": None, "arrows": None}
    stack, scale = images(film, plane), scale_of(film, plane)
    if stack is not None and scale and film.box is not None:
        kind = "Signed mass" if plane.signed else "Density" if len(names) == 2 else "Marginal"
        extra |= {"kind": kind, "name": f"∫ a ν(da, {both})" if plane.signed else f"ν({both})"}
        levels = np.asarray(scale.norm(np.nan_to_num(stack).ravel())).clip(0, 1) * (_LEVELS - 1)
        extra["image"] = {
            "levels": _packed(levels.round(), "u1"),
            "size": stack.shape[:0:-1],
            "box": film.box[pair].tolist(),
            "palette": colours(plane)(np.linspace(0, 1, _LEVELS), bytes=True).tolist(),
            "ticks": _ticks(np.asarray(scale.norm(scale.ticks)), np.array(scale.ticks)),
        }
    if field:
        arrows = field.arrows(plane, np.array([windows[j] for j in pair]))
        extra["arrows"] = {"points": _packed(arrows.points), "steps": _packed(arrows.drawn), "meaning": arrows.meaning}
    return panel | extra


def _values(result: Result, film: Film) -> Json:
    axis = state_axis(result)
    value, target = film.value[:, axis.shown], result.true_value[axis.shown]
    x = _axis(_range(axis.x), axis.label.replace("$", "").replace("^", ""))
    if axis.names:
        x["ticks"] = list(zip(axis.x.tolist(), axis.names, strict=True))
    return {
        "kind": "values",
        "title": "Value V, and V* in grey",
        "x": x,
        "y": _axis(_range(value, target), ""),
        "at": _packed(axis.x, "<f8"),
        "frames": _packed(value, "<f8"),
        "target": _packed(target, "<f8"),
        "joined": axis.continuous,
        "marked": axis.marked,
    }


def _profile(film: Film, spans: Array) -> Json:
    w, mass = signed_profile(film, spans[0])
    scale = profile_scale(mass, spans)
    heights, places = (np.asarray(scale.norm(np.ravel(x))) - 0.5 for x in (mass, scale.ticks))
    return {
        "kind": "profile",
        "title": "Signed mass ∫ a ν(da, w)",
        "x": _axis(spans[0], "w"),
        "y": _axis(padded(-0.5, 0.5), "", places, np.array(scale.ticks)),
        "at": _packed(w, "<f8"),
        "frames": _packed(heights, "<f8"),
    }


def _error(result: Result, film: Film) -> Json:
    times, errors = history(result)
    errors, clock = errors[np.isin(times, film.time)], Clock.of(film.time)
    heights = np.log10(style.loggable(errors))
    span = _range(heights)
    ticks = log_ticks(*10**span)
    return {
        "kind": "error",
        "title": "Left to learn: ‖V − V*‖ in L²(μ)",
        "x": _axis(clock.span, "t", clock.place(clock.ticks), clock.ticks),
        "y": _axis(span, "", np.log10(ticks), ticks),
        "at": _packed(clock.place(film.time), "<f8"),
        "heights": _packed(heights, "<f8"),
        "readings": [f"{size:.3g}" for size in errors],
    }


def _range(*arrays: Array) -> Array:
    finite = np.concatenate([array[np.isfinite(array)] for array in arrays])
    return padded(finite.min(), finite.max()) if len(finite) else padded(0, 0)


def _axis(span: Array, label: str, places: Array | None = None, numbers: Array | None = None) -> Json:
    if places is None or numbers is None:
        places = numbers = round_ticks(*span)
    return {"span": span.tolist(), "label": label, "ticks": _ticks(places, numbers)}


def _ticks(places: Array, numbers: Array) -> list[tuple[float, str]]:
    return list(zip(places.tolist(), style.numbers(numbers, tex=False), strict=True))


def _packed(array: Array, dtype: str = "<f4") -> str:
    return base64.b64encode(np.ascontiguousarray(array, dtype).tobytes()).decode()
