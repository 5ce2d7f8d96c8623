"""A grid spread over the ranks by DOLFINx: this rank's cells, their neighbours, and the exchange of ghosts."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import basix.ufl
import dolfinx
import numpy as np
import ufl
from mpi4py import MPI

from meanfield.arrays import Array
from meanfield.compute.ranks import Ranks
from meanfield.compute.shards import pieces
from meanfield.mesh.basis import lagrange
from meanfield.mesh.grid import Grid, positions
from meanfield.solvers.fem.balance import owners
from meanfield.solvers.fem.operator.tables import facets


def create_mesh(grid: Grid, comm: MPI.Comm, work: Array | None = None) -> dolfinx.mesh.Mesh:
    """The grid's cells as a DOLFINx mesh with a layer of ghosts. Ranks get equal shares of the `work` (cells,)."""
    size = grid.nodes.shape[1]
    given = slice(None if comm.rank == 0 else 0)

    def destinations(_: Any, ranks: int, neighbours: Any, __: bool) -> Any:
        """For each cell, its owner and then the ranks that have it as a ghost."""
        weights = np.ones(len(grid.cells)) if work is None else work
        owner = owners(grid.nodes[grid.cells[given]].mean(axis=1), weights[given], ranks)
        cells = np.arange(len(owner))
        cell, beside = np.repeat(cells, np.diff(neighbours.offsets)), owner[neighbours.array]
        ghosts = np.unique(np.column_stack([cell, beside])[owner[cell] != beside], axis=0)
        pairs = np.vstack([np.column_stack([cells, owner]), ghosts])
        pairs = pairs[np.argsort(pairs[:, 0], kind="stable")].astype(np.int32)
        offsets = np.searchsorted(pairs[:, 0], np.arange(len(owner) + 1)).astype(np.int32)
        return dolfinx.cpp.graph.AdjacencyList_int32(pairs[:, 1].copy(), offsets)

    partitioner = dolfinx.mesh.create_cell_partitioner(destinations, dolfinx.mesh.GhostMode.shared_facet, 2)
    geometry = ufl.Mesh(basix.ufl.element("Lagrange", grid.cell, 1, shape=(size,)))
    return dolfinx.mesh.create_mesh(comm, grid.cells[given].astype(np.int64), geometry, grid.nodes[given], partitioner)


class Partition:
    """Local cells are the `owned` ones, then the ghosts. A rank may own none."""

    def __init__(self, grid: Grid, ranks: Ranks, work: Array | None = None) -> None:
        self.grid, self.ranks = grid, ranks
        self.mesh = create_mesh(grid, ranks.comm or MPI.COMM_SELF, work)
        topology = self.mesh.topology
        index_map = topology.index_map(topology.dim)
        self.owned: int = index_map.size_local
        self.local: int = self.owned + index_map.num_ghosts
        self.keys: Array = np.array(topology.original_cell_index[: self.owned])
        self.vertices: Array = self.mesh.geometry.x[self.mesh.geometry.dofmaps[0], : topology.dim]
        self.neighbour, self.match = self._neighbours()

        holders, ghosts = np.array(index_map.owners), np.array(index_map.ghosts)
        wanted = self.mesh.comm.alltoall([ghosts[holders == rank] for rank in range(ranks.size)])
        self._sends = {rank: cells - index_map.local_range[0] for rank, cells in enumerate(wanted) if len(cells)}
        self._receives = {int(rank): self.owned + np.flatnonzero(holders == rank) for rank in np.unique(holders)}
        self.is_sent = np.zeros(self.owned, dtype=bool)  # whether another rank has the cell as a ghost
        for cells in self._sends.values():
            self.is_sent[cells] = True
        self._known_layouts: dict[int, list[dict[int, MPI.Datatype]]] = {}

    def exchange(self, rows: Array) -> Array:
        """Fill the ghosts' rows of an array with one row per local cell from their owners. Collective."""
        with self.exchanging(rows):
            return rows

    @contextmanager
    def exchanging(self, rows: Array) -> Iterator[None]:
        """`exchange`, while the block runs. It must leave the ghosts and the cells that are sent alone."""
        requests = []
        if self._sends or self._receives:
            # MPI reads and writes whole rows in place; DOLFINx's scatterer would index every number.
            comm, (sends, receives) = self.ranks.comm, self._layouts(rows[0].nbytes)
            requests += [comm.Irecv([rows, 1, layout], rank) for rank, layout in receives.items()]
            requests += [comm.Isend([rows, 1, layout], rank) for rank, layout in sends.items()]
        yield
        if requests:
            MPI.Request.Waitall(requests)

    def _layouts(self, row_bytes: int) -> list[dict[int, MPI.Datatype]]:
        if row_bytes not in self._known_layouts:
            row = MPI.BYTE.Create_contiguous(row_bytes)
            self._known_layouts[row_bytes] = [
                {rank: row.Create_indexed_block(1, cells.tolist()).Commit() for rank, cells in lists.items()}
                for lists in (self._sends, self._receives)
            ]
        return self._known_layouts[row_bytes]

    def continuous_nodes(self, degree: int) -> tuple[Array, Array]:
        """The continuous Lagrange nodes (nodes, D) of the local cells, and each cell's list of them."""
        element = basix.ufl.wrap_element(lagrange(self.grid.cell, degree))
        numbers = np.array(dolfinx.fem.functionspace(self.mesh, element).dofmap.list[: self.local])
        nodes = np.empty((numbers.max(initial=-1) + 1, self.vertices.shape[2]))
        nodes[numbers] = positions(self.grid.cell, self.vertices, lagrange(self.grid.cell, degree).points)
        return nodes, numbers

    def _neighbours(self) -> tuple[Array, Array]:
        topology, rule = self.mesh.topology, facets(self.grid.cell, self.grid.degree)
        topology.create_connectivity(topology.dim, topology.dim - 1)
        facet_of = topology.connectivity(topology.dim, topology.dim - 1).array
        order = np.argsort(facet_of, kind="stable")
        shared = np.flatnonzero(np.diff(facet_of[order]) == 0)
        opposite = np.full(len(facet_of), -1)  # for each (cell, side), the (cell, side) across it
        opposite[order[shared]], opposite[order[shared + 1]] = order[shared + 1], order[shared]
        opposite = opposite[: self.owned * rule.sides]

        # Points are matched by position, which holds for every permutation of a facet.
        per_side = len(rule.points) // rule.sides
        x = positions(self.grid.cell, self.vertices, rule.points).reshape(-1, per_side, rule.points.shape[1])
        match = np.empty((len(opposite), per_side), dtype=np.int16)
        for piece in pieces(len(opposite), 24 * per_side**2):
            distance = np.abs(x[piece, :, None] - x[opposite[piece], None]).sum(axis=3)
            match[piece] = distance.argmin(axis=2) + (opposite[piece, None] % rule.sides) * per_side
        return (opposite // rule.sides).reshape(-1, rule.sides), match.reshape(-1, len(rule.points))
