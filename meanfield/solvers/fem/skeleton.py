"""A few states whose σ spans that of all the others, so that tables of σ do not grow with the number of states."""

import numpy as np

from meanfield.arrays import Array
from meanfield.model.problem import Problem

_WORTH_TRYING = 40  # states
_SAMPLE_ENTRIES = 2e7


def skeleton(problem: Problem, box: Array, visited: Array, accuracy: float) -> tuple[Array, Array | None]:
    """`states` (R,) and `spread` (S, R) with σ ≈ spread @ σ[states] to `accuracy`, relative to σ's own size.

    It is fitted on inner weights from the `box` (d, 2) and from `visited` (n, d), and checked on others. Where
    few states would not do, they are all kept and `spread` is None.
    """
    size = problem.process.size
    if size > _WORTH_TRYING:
        rng, count = np.random.default_rng(0), 128
        while count <= min(4 * size, _SAMPLE_ENTRIES / size):
            fitted, unseen = (_sample(problem, box, visited, count, rng) for _ in range(2))
            states, spread = _interpolative(fitted, accuracy / 4)
            misfit = np.linalg.norm(unseen - spread @ unseen[states], axis=1).max()
            if len(states) > size / 2:
                break
            if misfit <= accuracy * np.linalg.norm(unseen, axis=1).max():
                return states, spread
            count *= 2
    return np.arange(size), None


def _sample(problem: Problem, box: Array, visited: Array, count: int, rng: np.random.Generator) -> Array:
    theta = np.vstack([rng.uniform(box[:, 0], box[:, 1], (count, len(box))), rng.choice(visited, count)])
    return problem.features.evaluate(theta[:, 1:].T)[0]


def _interpolative(sigma: Array, accuracy: float) -> tuple[Array, Array]:
    from scipy.linalg import qr, solve_triangular

    triangle, order = qr(sigma.T, mode="r", pivoting=True)
    sizes = np.abs(np.diag(triangle))
    rank = max(1, int((sizes > accuracy * sizes[0]).sum()))
    spread = np.zeros((len(sigma), rank))
    if sizes[0] > 0:
        spread[order] = solve_triangular(triangle[:rank, :rank], triangle[:rank]).T
    return order[:rank], spread
