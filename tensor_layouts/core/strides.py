"""Strides that are not integers: coordinate strides and XOR strides.

Both overload ``+``, ``*`` and ``==``, so the algorithms on flat modes serve them unchanged.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, Final

from tensor_layouts.core.limits import check_depth
from tensor_layouts.core.scalars import as_int, as_scalar, public
from tensor_layouts.errors import LayoutError

__all__ = ["ArithTuple", "E", "ScaledBasis", "XorStride", "carryless_product", "place"]

# What a layout's leaves hold, as bit flags. A layout of integers has none of them.
SYMBOLIC: Final = 1
BASIS: Final = 2
XOR: Final = 4

MAX_POSITION: Final = 1023


class ArithTuple(tuple[Any, ...]):
    """A coordinate that adds position by position: the value of a layout with ``k@d`` strides.

    >>> ArithTuple((1, 2)) + (10, 20)
    (11, 22)
    """

    __slots__ = ()

    def __add__(self, other: Any) -> ArithTuple:
        if not isinstance(other, tuple):
            return self if type(other) is int and other == 0 else NotImplemented
        pairs = itertools.zip_longest(self, other, fillvalue=0)
        return ArithTuple((ArithTuple(a) if isinstance(a, tuple) else a) + b for a, b in pairs)

    __radd__ = __add__


def place(value: Any, path: Sequence[int]) -> Any:
    """The coordinate that holds ``value`` at ``path``, and zeros before it."""
    for position in reversed(path):
        value = ArithTuple((0,) * position + (value,))
    return value


class ScaledBasis:
    """The stride ``k@d``: each step adds ``k`` to position ``d`` of the output coordinate.

    ``path`` lists nested positions outermost first; the text lists them innermost first.

    >>> print(4 * E(1), ScaledBasis(2, 0, 1))
    4@1 2@1@0
    """

    __slots__ = ("_path", "_value")

    def __init__(self, value: Any, *path: int) -> None:
        check_depth(len(path))
        self._value = as_scalar(value, "a coordinate stride")
        self._path = tuple(as_int(position, "a position") for position in path)
        if not path or not all(0 <= position <= MAX_POSITION for position in self._path):
            raise LayoutError(f"a coordinate stride needs positions from 0 to {MAX_POSITION}")

    @property
    def value(self) -> Any:
        """How much one step adds."""
        return public(self._value)

    @property
    def path(self) -> tuple[int, ...]:
        """The position that it adds to, outermost first."""
        return self._path

    def __mul__(self, factor: Any) -> Any:
        value = self._value * as_scalar(factor, "a factor")
        return 0 if value == 0 else ScaledBasis(value, *self._path)

    __rmul__ = __mul__

    def __add__(self, other: Any) -> Any:
        if isinstance(other, ScaledBasis) and other._path == self._path:
            return E(*self._path) * (self._value + other._value)
        if other == 0:
            return self
        raise LayoutError(f"{self} + {other} is no stride: a stride moves one output position")

    __radd__ = __add__

    def __neg__(self) -> Any:
        return self * -1

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ScaledBasis):
            return NotImplemented
        return self._path == other._path and bool(self._value == other._value)

    def __hash__(self) -> int:
        return hash((self._value, self._path))

    def __reduce__(self) -> tuple[Any, ...]:
        return ScaledBasis, (self.value, *self._path)

    def __str__(self) -> str:
        value = str(self._value)
        scale = value if type(self._value) is int or value.isidentifier() else f"({value})"
        return "@".join([scale, *map(str, reversed(self._path))])

    def __repr__(self) -> str:
        return f"ScaledBasis({self._value}, {', '.join(map(str, self._path))})"


def E(*path: int) -> ScaledBasis:
    """The unit coordinate stride ``1@d``."""
    return ScaledBasis(1, *path)


def carryless_product(coordinate: Any, mask: int) -> Any:
    """Multiplication with XOR for addition. ``coordinate`` may be a NumPy array."""
    product = coordinate * 0
    while mask:
        lowest = mask & -mask
        product = product ^ (coordinate * lowest)
        mask ^= lowest
    return product


class XorStride:
    """The stride ``^m``: coordinate bit ``j`` flips the offset bits ``m << j``.

    A layout with these strides is linear over F2, and can express any such map.

    >>> from tensor_layouts import Layout
    >>> layout = Layout((4, 4), (XorStride(5), XorStride(1)))
    >>> print(layout, [layout(1, column) for column in range(4)])
    (4, 4) : (^5, ^1) [5, 4, 7, 6]
    """

    __slots__ = ("_mask",)

    def __init__(self, mask: int) -> None:
        self._mask = as_int(mask, "an XOR stride")
        if self._mask < 0:
            raise LayoutError(f"an XOR stride cannot be negative: {mask}")

    @property
    def mask(self) -> int:
        """The offset bits that the lowest coordinate bit flips."""
        return self._mask

    def __mul__(self, factor: int) -> Any:
        factor = as_int(factor, "a factor")
        if factor < 0:
            raise LayoutError("an XOR stride has no negative multiple")
        return XorStride(carryless_product(factor, self._mask)) if factor else 0

    __rmul__ = __mul__

    def __add__(self, other: Any) -> Any:
        if isinstance(other, XorStride):
            return XorStride(self._mask ^ other._mask) if self != other else 0
        return self if other == 0 else NotImplemented

    __radd__ = __add__

    def __eq__(self, other: object) -> bool:
        return self._mask == other._mask if isinstance(other, XorStride) else NotImplemented

    def __hash__(self) -> int:
        return hash((XorStride, self._mask))

    def __reduce__(self) -> tuple[Any, ...]:
        return XorStride, (self._mask,)

    def __str__(self) -> str:
        return f"^{self._mask}"

    def __repr__(self) -> str:
        return f"XorStride({self._mask})"
