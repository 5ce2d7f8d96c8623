"""The inputs of states that lie on a grid."""

import numpy as np

from meanfield.arrays import Array


def grid_inputs(rows: int, columns: int) -> Array:
    """(x, y) in [−1, 1]² for each cell, row by row from the top left."""
    x, y = np.meshgrid(np.linspace(-1, 1, columns), np.linspace(1, -1, rows))
    return np.column_stack([x.ravel(), y.ravel()])
