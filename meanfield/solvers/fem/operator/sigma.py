"""σ at the nodes of the mesh's continuous interpolant, as a linear map between the nodes and the states."""

import numpy as np

from meanfield.arrays import Array
from meanfield.compute.shards import pieces
from meanfield.neurons.features import Features
from meanfield.neurons.sectors import SEARCH_STATES, SectorResponses


class Table:
    """`nodes` (n, D) are inner weights if the mesh `is_product`, and otherwise whole neurons, whose a scales σ."""

    def __init__(self, features: Features, nodes: Array, is_product: bool) -> None:
        self._table = np.empty((len(features.inputs), len(nodes)))
        for piece in pieces(len(nodes), 16 * len(self._table)):
            x = nodes[piece].T
            self._table[:, piece] = features.evaluate(x)[0] if is_product else x[0] * features.evaluate(x[1:])[0]

    def over_nodes(self, weights: Array) -> Array:
        """Σ_i weights_i σ(s; node_i), for each state."""
        return np.dot(self._table, weights)  # for so short a result, @ would keep the interpreter's lock

    def over_states(self, c: Array) -> Array:
        """Σ_s c_s σ(s; node), for each node."""
        return c @ self._table


class RunningSums:
    """The same with no table, for the ReLU states that `SectorResponses` suit. Each node is a neuron."""

    def __init__(self, features: Features, nodes: Array, is_product: bool) -> None:
        self._theta = np.vstack([np.ones(len(nodes)), nodes.T]) if is_product else nodes.T.copy()
        self._sums, self._factor = SectorResponses(features, np.ones(len(nodes))), self._theta[0]

    def over_nodes(self, weights: Array) -> Array:
        self._sums.weights = weights
        return self._sums.output(self._theta)

    def over_states(self, c: Array) -> Array:
        return self._factor * self._sums.velocity(self._theta, c)[0]


def at_nodes(features: Features, nodes: Array, is_product: bool) -> Table | RunningSums:
    if SectorResponses.suit(features):
        return RunningSums(features, nodes, is_product)
    return Table(features, nodes, is_product)


def counted_states(features: Features, tabulated: int) -> int:
    """The rows of a table that would cost as much as `at_nodes` does on this many of the states."""
    return SEARCH_STATES if SectorResponses.suit(features) else tabulated
