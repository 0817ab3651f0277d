"""A dense layout as a permutation of its own indices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensor_layouts.algebra.queries import as_layout_expr
from tensor_layouts.core.tables import table
from tensor_layouts.errors import LayoutError, operation

__all__ = ["cycles", "fixed_points", "is_even_permutation", "order", "permutation_parity"]


@operation
def cycles(layout: Any) -> list[list[int]]:
    """The cycles of ``i -> layout(i) - least offset``, those of length 1 included.

    The offsets must be distinct and leave no hole.

    >>> from tensor_layouts import Layout
    >>> cycles(Layout((2, 3), (3, 1)))
    [[0], [1, 3, 4, 2], [5]]
    """
    values = table(as_layout_expr(layout))
    if len(values):
        values = values - values.min()
    if not np.array_equal(np.sort(values), np.arange(len(values))):
        raise LayoutError("this is no permutation: its offsets repeat or leave holes")
    successors, visited, found = values.tolist(), bytearray(len(values)), []
    for index in range(len(values)):
        cycle = []
        while not visited[index]:
            visited[index] = True
            cycle.append(index)
            index = successors[index]
        if cycle:
            found.append(cycle)
    return found


@operation
def order(layout: Any) -> int:
    """How many applications of the permutation bring every index back."""
    return math.lcm(*set(map(len, cycles(layout))))


@operation
def permutation_parity(layout: Any) -> int:
    """+1 if the permutation takes an even number of swaps, and -1 if an odd number."""
    return -1 if sum(len(cycle) - 1 for cycle in cycles(layout)) % 2 else 1


@operation
def is_even_permutation(layout: Any) -> bool:
    """Whether `permutation_parity` is +1."""
    return permutation_parity(layout) == 1


@operation
def fixed_points(layout: Any) -> list[int]:
    """The indices with ``layout(i) == i``. The layout need not be a permutation."""
    values = table(as_layout_expr(layout))
    return list(np.flatnonzero(values == np.arange(len(values))).tolist())
