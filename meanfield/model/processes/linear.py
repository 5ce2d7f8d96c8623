"""Linear systems I − Q, with Q substochastic, solved to round-off in about linear time.

Rings and grids mix slowly but factorise cheaply. Random chains fill an LU in, but Krylov methods converge fast on them.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import LinearOperator, gcrotmk, splu

from meanfield.arrays import Array

WORST_ERROR = 1e-5  # the relative error that conditioning may cause at worst
_ROUND_OFF = 1e-12
_CHEAP_LU, _BEARABLE_LU = 1e9, 2e12  # floating-point operations
_ROUNDS = 40

type _Inverse = Callable[[Array, bool], Array]
"""Takes a residual and whether the system is transposed. Returns a correction."""


class IllConditioned(ArithmeticError):
    """No solution could be certified."""


def solve(Q: sparse.sparray, b: Array, transposed: bool = False) -> Array:
    """x with (I − Q) x = b, or the transpose, certified by its residual in the ∞-norm (transposed, the 1-norm)."""
    if not b.any():
        return np.zeros(len(b))
    A = sparse.csr_array(sparse.eye_array(len(b)) - Q)
    x, steps = np.zeros(len(b)), np.zeros(len(b))
    with np.errstate(all="ignore"):
        for inverse, progress in _methods(A):
            x, residual = _refined(A, b, x, inverse, progress, transposed)
            if not residual <= _ROUND_OFF:
                continue
            # (I − Q)⁻¹ has no negative entry, so its norm is the longest expected number of steps.
            steps, _ = _refined(A, np.ones(len(b)), steps, inverse, progress, False)
            slack = (A @ steps).min()
            if slack > 0.5 and steps.min() > 0 and steps.max() / slack * (residual + np.spacing(1)) <= WORST_ERROR:
                return x
    raise IllConditioned


def inverse(Q: sparse.sparray) -> Callable[..., Array]:
    """(b, transposed=False) ↦ (I − Q)⁻¹ b for many b, each of shape (S,) or (S, n)."""
    A = sparse.csc_array(sparse.eye_array(Q.shape[0]) - Q)
    return inverter(A)(A)


def inverter(like: sparse.csc_array) -> Callable[[sparse.csc_array], Callable[..., Array]]:
    """A = I − Q ↦ `inverse`, for any number of A with entries where `like` has them."""

    def iterated(A: sparse.csc_array) -> Callable[..., Array]:
        krylov = _krylov(rows := A.tocsr())
        return lambda b, transposed=False: np.apply_along_axis(
            lambda column: _refined(rows, column, 0 * column, krylov, np.inf, transposed)[0], 0, b
        )

    return _factorised if _lu_work(like.tocsr()) <= 100 * _CHEAP_LU else iterated


def _refined(
    A: sparse.csr_array, b: Array, x: Array, inverse: _Inverse, progress: float, transposed: bool
) -> tuple[Array, float]:
    """Correct x for as long as the residual shrinks by the factor `progress`. Returns it with its relative residual."""
    matrix, order = (A.T, 1) if transposed else (A, np.inf)

    def size(vector: Array) -> float:
        return float(np.linalg.norm(vector, order))

    residual = b - matrix @ x
    for round_ in range(_ROUNDS):
        better = x + inverse(residual, transposed)
        if not np.isfinite(better).all():
            break
        x, before, residual = better, size(residual), b - matrix @ better
        if size(residual) <= 4 * np.spacing(size(x)) or (round_ and size(residual) > progress * before):
            break
    return x, size(residual) / size(x) if x.any() else np.inf


def _methods(A: sparse.csr_array) -> Iterator[tuple[_Inverse, float]]:
    """Ways to invert A, the likeliest to be quick first, each with the progress that it must keep up."""
    work = _lu_work(A)
    if work > _CHEAP_LU:
        krylov = _krylov(A)
        yield krylov, 0.1
    yield (_factorised(A), 0.5) if work <= _BEARABLE_LU else (krylov, np.inf)


def _lu_work(A: sparse.csr_array) -> float:
    """The cost of a banded LU, which a sparse one seldom exceeds. Hubs are left out: they are eliminated last."""
    size = A.shape[0]
    if size**3 <= _CHEAP_LU:
        return float(size**3)
    links = abs(A) + abs(A.T)
    plain = np.flatnonzero(np.diff(links.indptr) <= 10 * np.sqrt(size))
    if not len(plain):
        return float(size**3)
    links = links[plain][:, plain] + sparse.eye_array(len(plain), format="csr")
    rank = np.argsort(csgraph.reverse_cuthill_mckee(links, symmetric_mode=True))
    reach = rank - np.minimum.reduceat(rank[links.indices], links.indptr[:-1])
    return float(np.square(reach + size - len(plain), dtype=float).sum())


def _factorised(A: sparse.sparray) -> Callable[..., Array]:
    try:
        lu = splu(A.tocsc(), diag_pivot_thresh=0, options={"SymmetricMode": True})  # an M-matrix needs no pivoting
    except RuntimeError:
        raise IllConditioned from None
    return lambda residual, transposed=False: lu.solve(residual, "T" if transposed else "N")


def _krylov(A: sparse.csr_array) -> _Inverse:
    """GCROT, preconditioned by the spanning tree of the likeliest transitions, whose LU has no fill."""
    diagonal = sparse.diags_array(A.diagonal())
    tree = csgraph.minimum_spanning_tree(A - diagonal)
    along_tree = _factorised(diagonal + (A - diagonal) * ((tree + tree.T) != 0))
    recycled: dict[bool, list[Any]] = {False: [], True: []}

    def inverse(residual: Array, transposed: bool) -> Array:
        M = LinearOperator(A.shape, lambda vector: along_tree(vector, transposed), dtype=float)
        matrix = A.T if transposed else A
        return gcrotmk(matrix, residual, rtol=1e-8, maxiter=5, M=M, m=20, k=10, CU=recycled[transposed])[0]

    return inverse
