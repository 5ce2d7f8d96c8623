"""Where passive neurons start, and the density there."""

import numpy as np
from scipy.special import logsumexp, ndtri

from meanfield.arrays import Array
from meanfield.model.initial import InitialLaw

_BITS = 30  # of a Sobol point, which is moved to the middle of its last one to keep it off the cube's faces
_IN_A_CELL = 4  # neurons: with fewer, cells that matter are missed
_LEAST_SIDE, _MOST_MARKED = 6, 0.4  # cells along the cube, and the share of all cells, at which focusing pays


def even_draw(law: InitialLaw, count: int, scramble: int = 0) -> Array:
    """Neurons (count, d) from scrambled Sobol points: each follows `law`, and together they cover it evenly."""
    return _from_cube(law, _even_cube(law, count, scramble))


def focused_draw(law: InitialLaw, wanted: Array) -> tuple[Array, Array] | None:
    """Neurons and their weights that stand for `law`, and crowd around those of `even_draw` that are `wanted`.

    The unit cube that the draw comes from is cut into cells. Those at or beside a wanted neuron share as many neurons
    as the whole had. The others keep their share, so that nothing is lost which the first draw missed. It is None
    where that would gain little.
    """
    from scipy.ndimage import maximum_filter

    count = len(wanted)
    cube = _even_cube(law, count, 0)
    side = int((count / _IN_A_CELL) ** (1 / cube.shape[1]) + 1e-9)
    if side < _LEAST_SIDE:
        return None
    marked = np.zeros([side] * cube.shape[1], dtype=bool)
    marked[*(side * cube[wanted]).astype(int).T] = True
    marked = maximum_filter(marked, size=3)
    if not 0 < marked.mean() < _MOST_MARKED:
        return None
    outside, corners = _even_cube(law, count, 1), np.argwhere(marked)
    outside, each = outside[~marked[*(side * outside).astype(int).T]], count // len(corners)
    inside = (np.repeat(corners, each, axis=0) + _even_cube(law, each * len(corners), 2)) / side
    weights = np.repeat([1 / (marked.size * each), 1 / count], [len(inside), len(outside)])
    return _from_cube(law, np.vstack([inside, outside])), weights


def log_density(law: InitialLaw, theta: Array) -> Array:
    """log ρ₀ (n,) at `theta` (n, d). Summing logarithms keeps it from underflowing in many dimensions."""
    with np.errstate(divide="ignore", over="ignore"):
        parts = [
            np.log(part.weight) + sum(np.log(one.pdf(x)) for one, x in zip(part.marginals, theta.T, strict=True))
            for part in law.components
        ]
        return logsumexp(parts, axis=0)


def _even_cube(law: InitialLaw, count: int, scramble: int) -> Array:
    """For a mixture, an extra first coordinate chooses the component."""
    from scipy.stats import qmc

    sequence = qmc.Sobol(law.dimension + (len(law.components) > 1), bits=_BITS, seed=scramble)
    return sequence.random_base2(max(count - 1, 0).bit_length())[:count] + 0.5 ** (_BITS + 1)


def _from_cube(law: InitialLaw, cube: Array) -> Array:
    theta = ndtri(cube[:, -law.dimension :])
    chosen = np.searchsorted(np.cumsum([part.weight for part in law.components])[:-1], cube[:, 0])
    for k, part in enumerate(law.components):
        theta[chosen == k] = part.from_normal(theta[chosen == k])
    return theta
