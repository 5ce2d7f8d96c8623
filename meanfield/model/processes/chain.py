"""The structure of a Markov chain: its closed classes, their periods, and its long-run law."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from meanfield.arrays import Array
from meanfield.model.processes import linear

TRANSIENT = -1
_DENSE_STATES = 400


def closed_classes(P: sparse.csr_array) -> Array:
    """Each state's closed class, numbered from 0, or TRANSIENT."""
    count, label = csgraph.connected_components(P, connection="strong")
    source, target = P.nonzero()
    closed = np.ones(count, bool)
    closed[label[source[label[source] != label[target]]]] = False
    return np.where(closed, closed.cumsum() - 1, TRANSIENT)[label]


def reachable(P: sparse.sparray, origins: Array) -> Array:
    """Whether each state can be reached from one of the states `origins`."""
    return np.isfinite(csgraph.dijkstra(P, indices=origins, unweighted=True, min_only=True))


def period(P: sparse.csr_array, members: Array) -> int:
    """The period of the closed class `members`."""
    within = P[members][:, members]
    depth = csgraph.dijkstra(within, indices=0, unweighted=True).astype(int)
    source, target = within.nonzero()
    return int(np.gcd.reduce(depth[source] + 1 - depth[target]))


def long_run_law(P: sparse.csr_array, label: Array, start: Array) -> Array:
    """The share of time spent in each state, from the law `start`. `label` is from `closed_classes`."""
    recurrent, transient = np.flatnonzero(label != TRANSIENT), np.flatnonzero(label == TRANSIENT)
    share = np.ones(1)
    if label.max() > 0:
        visits = linear.solve(P[transient][:, transient], start[transient], transposed=True)
        share = np.bincount(label[recurrent], (start + visits @ P[transient])[recurrent]).clip(0)
    kept = recurrent[share[label[recurrent]] > 0]
    weight = _invariant_weights(P[kept][:, kept], label[kept])
    law = np.zeros(len(label))
    law[kept] = weight * share[label[kept]] / np.bincount(label[kept], weight)[label[kept]]
    return law


def _invariant_weights(P: sparse.csr_array, label: Array) -> Array:
    """An invariant measure of a chain that has only closed classes, with some mass in each."""
    weight = np.ones(len(label))
    if len(label) <= _DENSE_STATES:
        for members in (np.flatnonzero(label == k) for k in np.unique(label)):
            weight[members] = _by_elimination(P[members][:, members].toarray())
        return weight
    # Without its self-loops the chain is better conditioned, and 1 − P_ss is never formed.
    jumps = P - sparse.diags_array(P.diagonal())
    leaving = jumps.sum(axis=1)
    leaving[leaving == 0] = 1
    jumps = sparse.diags_array(1 / leaving) @ jumps
    # Count the visits between returns to one state of each class. A much-visited state keeps the wait short.
    guess = weight
    for _ in range(50):
        guess = (guess + guess @ jumps) / 2
    order = np.argsort(-guess, kind="stable")
    free = np.ones(len(label), bool)
    free[order[np.unique(label[order], return_index=True)[1]]] = False
    weight[free] = linear.solve(jumps[free][:, free], (~free @ jumps)[free], transposed=True).clip(0)
    return weight / leaving


def _by_elimination(P: Array) -> Array:
    """Grassmann, Taksar and Heyman's method. It never subtracts, so it keeps its digits across high barriers."""
    for k in range(len(P) - 1, 0, -1):
        if not (leaving := P[k, :k].sum()) > 1e-300:
            raise linear.IllConditioned
        P[:k, k] /= leaving
        P[:k, :k] += np.outer(P[:k, k], P[k, :k])
    law = np.ones(len(P))
    for k in range(1, len(P)):
        law[k] = law[:k] @ P[:k, k]
        law[: k + 1] /= law[: k + 1].sum()
    return law
