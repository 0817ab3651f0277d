"""An order of tiles that keeps all of the memory's stacks busy.

A hash deals addresses to the stacks, and it seems to favour the same ones again after each
*period*. If an array's rows are whole periods long, a few columns of many rows are slow to read or
write. So consecutive blocks take their columns from several parts of a period.
"""

from __future__ import annotations

from typing import NamedTuple

from tensor_layouts.core.layout import Layout
from tensor_layouts.kernels.ir.index import Value

__all__ = ["Spread"]

_STREAMS = 5
_TURN_BYTES = 2048
"""What consecutive blocks take of a row before the next stream's turn."""


class Spread(NamedTuple):
    axis: int
    """The one along the rows."""
    itemsize: int
    period: int
    """In bytes."""

    def order(self, tile: tuple[int, ...], grid: tuple[Value, ...]) -> Layout | None:
        """A permutation of the tiles along the axis, if they fill whole periods."""
        step, count = tile[self.axis] * self.itemsize, grid[self.axis]
        turn = max(_TURN_BYTES // step, 1)
        turns, rest = divmod(self.period, _STREAMS * turn * step)
        tiles = turn * _STREAMS * turns
        if rest or not isinstance(count, int) or count % tiles:
            return None
        return Layout((turn, _STREAMS, turns, count // tiles), (1, turn * turns, turn, tiles))
