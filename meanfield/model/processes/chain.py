"""The structure of a Markov chain: its closed classes, their periods, and its long-run law."""

from contextlib import suppress

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from meanfield.arrays import Array
from meanfield.model.processes import linear

TRANSIENT = -1
_DENSE_STATES = 400  # elimination is as quick as anything up to here
_ELIMINATED_STATES, _ELIMINATION_WORK = 3000, 1e8  # and it is the last resort up to 72 MB and a few seconds
_UNEVEN_STAYS = 1e6  # beyond this ratio of the longest stay to the mean one, counted visits lose too many digits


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
    if len(label) > _DENSE_STATES:
        with suppress(linear.IllConditioned):
            return _by_visits(P, label)
    weight = np.ones(len(label))
    for members in (np.flatnonzero(label == k) for k in np.flatnonzero(np.bincount(label) > 1)):
        weight[members] = _by_elimination(P[members][:, members])
    return weight


def _by_visits(P: sparse.csr_array, label: Array) -> Array:
    # Without its self-loops the chain is better conditioned, and 1 − P_ss is never formed.
    jumps = P - sparse.diags_array(P.diagonal())
    leaving = jumps.sum(axis=1)
    leaving[leaving == 0] = 1
    jumps = sparse.diags_array(1 / leaving) @ jumps
    # Count the visits between returns to one state of each class. A much-visited state keeps the wait short.
    guess = weight = np.ones(len(label))
    for _ in range(50):
        guess = (guess + guess @ jumps) / 2
    order = np.argsort(-guess, kind="stable")
    free = np.ones(len(label), bool)
    free[order[np.unique(label[order], return_index=True)[1]]] = False
    weight[free] = linear.solve(jumps[free][:, free], (~free @ jumps)[free], transposed=True).clip(0)
    mean_stay = np.bincount(label, weight / leaving)[label] / np.bincount(label, weight)[label]
    if (leaving * mean_stay < 1 / _UNEVEN_STAYS).any():
        raise linear.IllConditioned
    return weight / leaving


def _by_elimination(P: sparse.csr_array) -> Array:
    """Grassmann, Taksar and Heyman's method, in logarithms.

    It never subtracts, so it keeps its digits across high barriers, and in logarithms their top cannot underflow.
    """
    size, work = P.shape[0], 0
    if size > _ELIMINATED_STATES:
        raise linear.IllConditioned
    with np.errstate(divide="ignore"):
        logs = np.log(P.toarray())
    for k in range(size - 1, 0, -1):
        into, out_of = np.flatnonzero(logs[:k, k] > -np.inf), np.flatnonzero(logs[k, :k] > -np.inf)
        if (work := work + len(into) * len(out_of)) > _ELIMINATION_WORK:
            raise linear.IllConditioned
        logs[into, k] -= np.logaddexp.reduce(logs[k, out_of])
        block = np.ix_(into, out_of)
        logs[block] = np.logaddexp(logs[block], logs[into, k][:, None] + logs[k, out_of])
    law = np.zeros(size)
    for k in range(1, size):
        law[k] = np.logaddexp.reduce(law[:k] + logs[:k, k])
    return np.exp(law - law.max())
