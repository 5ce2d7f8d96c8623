"""One Brownian path for each parameter, which is the same however finely it is stepped."""

from collections.abc import Callable

from meanfield.arrays import Array


class BrownianPath:
    """A path on [0, 1], built by halving. `draw(depth, index)` gives independent normals of the path's variance."""

    def __init__(self, draw: Callable[[int, int], Array]) -> None:
        self._draw = draw
        self._latest: dict[int, tuple[int, Array]] = {}  # by depth; it only saves drawing again

    def increment(self, depth: int, index: int) -> Array:
        """Over the interval `index` of 2^`depth` equal ones."""
        if depth in self._latest and self._latest[depth][0] == index:
            return self._latest[depth][1]
        if depth == 0:
            found = self._draw(0, 0)
        elif index % 2:
            found = self.increment(depth - 1, index // 2) - self.increment(depth, index - 1)
        else:  # given the whole, its first half is normal about half of it
            found = 0.5 * self.increment(depth - 1, index // 2) + 0.5 ** ((depth + 1) / 2) * self._draw(depth, index)
        self._latest[depth] = index, found
        return found
