"""All that a run can show of ν_t: the mesh's images, passive neurons, and the neurons that it filmed."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import combinations

import numpy as np

from meanfield.arrays import Array
from meanfield.errors import InputError
from meanfield.plots.charts.chart import limits
from meanfield.plots.film import evenly, film_of, is_deep, known_time
from meanfield.plots.maps.colour import Scale
from meanfield.plots.maps.planes import Image, Plane, filmed_images
from meanfield.results.passive import PassiveNeurons
from meanfield.results.pixels import pixel_masses
from meanfield.results.result import Result
from meanfield.results.sources import Source

_MOST_COORDINATES = 4
_TAIL = 5e-4  # the mass that a window may leave out on each side, in any frame
_ENOUGH_FOR_A_WINDOW = 1 << 14  # neurons
_SCALE_FRAMES, _SCALE_PIXELS = 12, 160  # the same for every resolution, so that colours are too
_COARSER_FOR_SCALE = 3  # or the top of a scale would be a pixel's noise
_LEAST_SIGNED = 1e-3  # of its natural size, so that a symmetric law's round-off is not drawn as a pattern
_DOTS = 1024


class Footage:
    """Of the coordinates `wanted`; by default a, and the inner weights that move most.

    There are `count` passive neurons, or as many as the run affords.
    """

    def __init__(self, result: Result, wanted: Sequence[int] | None = None, count: int | None = None) -> None:
        self.result, self.film, self._count = result, film_of(result), count
        self._spans: dict[int, Array] = {}
        available = {Source.MESH: self.film.marginals is not None, Source.PASSIVE: result.can_move_neurons}
        self.sources = [source for source, is_there in available.items() if is_there]
        everything = range(len(result.parameters))
        if len(everything) <= _MOST_COORDINATES:
            self.coordinates = list(everything)
        else:
            self.coordinates = sorted({0, *(wanted or self._moving_most())})

    @property
    def planes(self) -> list[Plane]:
        """Every picture worth showing, with a upright."""
        if not self.sources and self.film.particles is None:
            return []
        inner = self.coordinates[1:]
        # Dots are coloured by the sign of a, so their two pictures of an inner plane would be the same.
        kinds = (False, True) if self.sources else (True,)
        among_inner = [Plane(i, j, signed) for signed in kinds for i, j in combinations(inner, 2)]
        return among_inner if among_inner and is_deep(self.result) else among_inner + [Plane(j, 0) for j in inner]

    def resolves(self, t: float) -> bool:
        """Whether the mesh's density is known to be accurate at `t`."""
        until = self.result.density_valid_until
        return until is not None and t <= until

    def source(self, t: float, asked: str | None = None) -> Source:
        """The mesh while it resolves the density, and passive neurons after that."""
        if asked is None:
            return self.sources[0] if self.resolves(t) else self.sources[-1]
        if asked not in self.sources:
            choices = " or ".join(f'"{source}"' for source in self.sources) or "neither, as it has only neurons"
            raise InputError(f"source is {asked!r}, but this run offers {choices}. Leave it out for the best.")
        return Source(asked)

    def origin(self, t: float, source: Source, count: int | None = None) -> str:
        """Where an image comes from, for its reader."""
        if source is Source.PASSIVE:
            return f"{count or self.passive.shape[1]:,} passive neurons"
        if self.resolves(t):
            return "the mesh"
        return "the mesh, " + ("error not measured" if self.result.density_error is None else "not resolved")

    @cached_property
    def passive(self) -> Array:
        """(F, n, len(`coordinates`))."""
        neurons = self.result.passive
        count = self._count or neurons.count
        return _filmed_passive(neurons, tuple(self.film.time), count, tuple(self.coordinates))

    @property
    def natural_bins(self) -> int:
        """As many pixels as passive neurons, beyond which a picture gains only noise."""
        return int(np.sqrt(self.passive.shape[1]))

    def images(self, plane: Plane, source: Source, box: Array, bins: int, frames: Array | None = None) -> Image:
        """(F, y, x), or the chosen `frames`. The mesh's come as they were filmed, whatever the `box` and `bins`."""
        frames = np.arange(len(self.film.time)) if frames is None else frames
        if source is Source.MESH:
            return filmed_images(self.film, plane).frames(frames)
        return Image(np.array([self._binned(self.passive[k], plane, box, bins) for k in frames]), box)

    def still(
        self,
        plane: Plane,
        t: float,
        source: Source,
        box: Array,
        bins: int,
        count: int | None = None,
        as_filmed: bool = False,
    ) -> Image:
        """(y, x) at a known time, from `count` passive neurons or from the mesh.

        The mesh is stored whole only at the saved times. At others, or if `as_filmed`, this is the film's small image.
        """
        result, filmed = self.result, np.flatnonzero(self.film.time == t)
        if source is Source.MESH:
            is_sharper = t in result.time and result.frames is not None
        else:  # a close-up gets neurons of its own
            is_sharper = count is None and not np.array_equal(box, self.window(plane))
        if is_sharper and not as_filmed:
            names = [result.parameters[j] for j in plane.pair]
            return Image(result.marginal(t, names, bins, box, source=source, signed=plane.signed).values.T, box)
        if source is Source.MESH or (len(filmed) and count in (None, self._count)):
            return self.images(plane, source, box, bins, filmed).frames(0)
        moved = result.passive_neurons([t], count, [result.parameters[j] for j in self.coordinates])[0]
        return Image(self._binned(moved, plane, box, bins), box)

    def dots(self, t: float) -> Array:
        """Neurons (N, d) to draw one by one."""
        result, film = self.result, self.film
        if film.particles is not None and t in film.time:
            return film.particles[film.time == t][0]
        if self.sources:
            raise InputError(
                f"This run filmed no network at t = {t:g}. Leave out `particles`, "
                "or use a time in result.film.time of a run made by `meanfield run`."
            )
        return result.neurons(t)[0] if result.method == "particles" else result.sample(t, _DOTS)

    def window(self, plane: Plane) -> Array:
        """The box (2, 2) that holds nearly all the mass in every frame. A mesh's own is far larger."""
        return np.array([self._span(j) for j in plane.pair])

    def scale(self, plane: Plane, box: Array) -> Scale:
        """One for all times and both sources."""
        frames = evenly(len(self.film.time), _SCALE_FRAMES)
        best = self.sources[0] if self.resolves(self.film.time[-1]) else self.sources[-1]
        bins = 0
        if best is Source.PASSIVE:
            inside = self.images(Plane(plane.x, plane.y), best, box, 1, frames).values.max() * np.prod(np.diff(box))
            bins = int(np.clip(self.natural_bins * np.sqrt(inside) / _COARSER_FOR_SCALE, 1, _SCALE_PIXELS))
        least = _LEAST_SIGNED * np.ptp(self._span(0)) / np.prod(np.diff(self.window(plane))) if plane.signed else 0.0
        return Scale.of(self.images(plane, best, box, bins, frames).values, plane.signed, least)

    def _binned(self, theta: Array, plane: Plane, box: Array, bins: int) -> Array:
        columns = [self.coordinates.index(j) for j in plane.pair]
        masses = pixel_masses(theta[:, columns], box, bins, theta[:, 0] / len(theta) if plane.signed else None)
        return (masses.T / np.prod(np.diff(box) / bins)).astype(np.float32)

    def _span(self, j: int) -> Array:
        if j not in self._spans:
            self._spans[j] = self._mesh_span(j) if self.sources == [Source.MESH] else self._neurons_span(j)
        return self._spans[j]

    def _neurons_span(self, j: int) -> Array:
        if self.sources:
            places = self.passive[:, :_ENOUGH_FOR_A_WINDOW, self.coordinates.index(j)]
        else:
            places = self._filmed_neurons[..., j]
        return np.array(limits(np.quantile(places, [_TAIL, 1 - _TAIL], axis=1)))

    def _mesh_span(self, j: int) -> Array:
        images = filmed_images(self.film, Plane(j, 0 if j else 1))
        below = images.values.sum(axis=1, dtype=float).cumsum(axis=1)
        edges = np.linspace(images.box[0, 0], images.box[0, 1], below.shape[1] + 1)
        first = (below > _TAIL * below[:, -1:]).any(axis=0).argmax()
        last = (below >= (1 - _TAIL) * below[:, -1:]).all(axis=0).argmax()
        return np.clip(limits(edges[[first, last + 1]]), *images.box[0])

    @property
    def _filmed_neurons(self) -> Array:
        if self.film.particles is not None:
            return self.film.particles
        return self.dots(known_time(self.result, None))[None]

    def _moving_most(self) -> list[int]:
        neurons = self.film.particles
        inner = len(self.result.parameters) - 1
        moved = np.zeros(inner) if neurons is None else np.abs(neurons[-1, :, 1:] - neurons[0, :, 1:]).mean(axis=0)
        return [1 + int(j) for j in np.argsort(-moved, kind="stable")[: _MOST_COORDINATES - 1]]


@lru_cache(maxsize=1)  # figures come in series of one run, and these are too large to keep for every run
def _filmed_passive(neurons: PassiveNeurons, times: tuple[float, ...], count: int, axes: tuple[int, ...]) -> Array:
    return neurons.even(np.array(times), count, list(axes))
