"""Linear algebra over F2, on integers as bit vectors.

A matrix is the sequence of its columns: column ``j`` is the image of ``1 << j``.

>>> columns = [0b01, 0b11]
>>> apply(columns, 0b11), rank(columns), inverse(columns)
(2, 2, [1, 3])
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

__all__ = [
    "Span",
    "apply",
    "are_disjoint",
    "extend",
    "intersect",
    "inverse",
    "null_space",
    "rank",
    "union",
]


class Span:
    """A subspace in echelon form, which remembers how the vectors it was given combine."""

    def __init__(self, vectors: Iterable[int] = ()) -> None:
        self._by_top_bit: dict[int, tuple[int, int]] = {}
        self._given = 0
        self.relations: list[int] = []
        """Sets of given vectors, as bit masks, that XOR to zero."""
        for vector in vectors:
            self.add(vector)

    def _reduce(self, vector: int) -> tuple[int, int]:
        used = 0
        while (entry := self._by_top_bit.get(vector.bit_length())) is not None:
            vector ^= entry[0]
            used ^= entry[1]
        return vector, used

    def add(self, vector: int) -> bool:
        """Take a vector in, and say whether it was a new direction."""
        rest, used = self._reduce(vector)
        used |= 1 << self._given
        self._given += 1
        if rest:
            self._by_top_bit[rest.bit_length()] = (rest, used)
        else:
            self.relations.append(used)
        return rest != 0

    def solve(self, vector: int) -> int | None:
        """A set of given vectors, as a bit mask, that XOR to ``vector``."""
        rest, used = self._reduce(vector)
        return None if rest else used

    def extremes(self, origin: int = 0) -> tuple[int, int]:
        """The least and the greatest of ``origin ^ v`` over the subspace."""
        low = high = origin
        for _, (vector, _) in sorted(self._by_top_bit.items(), reverse=True):
            low, high = min(low, low ^ vector), max(high, high ^ vector)
        return low, high

    def __contains__(self, vector: int) -> bool:
        return self._reduce(vector)[0] == 0

    def __len__(self) -> int:
        return len(self._by_top_bit)


def apply(columns: Sequence[int], vector: int) -> int:
    image = 0
    for bit, column in enumerate(columns):
        if vector >> bit & 1:
            image ^= column
    return image


def rank(columns: Iterable[int]) -> int:
    return len(Span(columns))


def null_space(columns: Iterable[int]) -> list[int]:
    """A basis of the vectors that the matrix sends to zero."""
    return Span(columns).relations


def inverse(columns: Sequence[int]) -> list[int] | None:
    """The inverse of a square matrix, if it has one."""
    span = Span(columns)
    solved = [span.solve(1 << bit) for bit in range(len(columns))]
    return None if None in solved else [column or 0 for column in solved]


def extend(basis: Iterable[int], candidates: Iterable[int]) -> list[int]:
    """The candidates, in order, that each add a direction to ``basis``."""
    span = Span(basis)
    return [candidate for candidate in candidates if span.add(candidate)]


def intersect(first: Sequence[int], second: Sequence[int]) -> list[int]:
    """A basis of the intersection of two spans."""
    return extend((), (apply(first, relation) for relation in null_space([*first, *second])))


def union(masks: Iterable[int]) -> int:
    """Every bit that some mask sets."""
    bits = 0
    for mask in masks:
        bits |= mask
    return bits


def are_disjoint(masks: Sequence[int]) -> bool:
    """Whether no two masks share a bit, so that adding any of them equals XORing them."""
    return all(mask >= 0 for mask in masks) and sum(masks) == union(masks)
