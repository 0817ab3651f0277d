"""Integer expressions that know their range and a divisor, and simplify as they are built.

An `Index` is a sum of atoms with coefficients. Constants stay plain ints, so code that mixes
compile-time and run-time sizes is written once. Division rounds down, as in Python.

>>> thread, step = variable("thread", 0, 255), variable("step", 0, 3)
>>> item = thread + 256 * step
>>> item % 16 == thread % 16, (8 * item + 3) % 8, bounds(item // 16)
(True, 3, (0, 63))
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensor_layouts.algebra.queries import xor_columns
from tensor_layouts.core import modes as flat
from tensor_layouts.core.composed import ComposedLayout
from tensor_layouts.core.layout import Layout, from_modes
from tensor_layouts.core.scalars import is_power_of_two, log2
from tensor_layouts.core.strides import XOR
from tensor_layouts.core.swizzle import Swizzle
from tensor_layouts.errors import LayoutError

__all__ = [
    "Atom",
    "Index",
    "Value",
    "apply",
    "bounds",
    "coordinates",
    "digits",
    "divisor",
    "dot",
    "evaluate",
    "maximum",
    "minimum",
    "names",
    "offset_at",
    "offset_steps",
    "running_on",
    "split_constant",
    "variable",
]

Value: TypeAlias = "int | Index"

_ADDRESS_BITS = 60
_LARGEST_LIFT = 1 << 24


class Atom(NamedTuple):
    """A variable (no operands) or an operation, whose values are multiples of ``step``."""

    name: str
    operands: tuple[Value, ...]
    low: int
    high: int
    step: int


class Index:
    """``constant + sum(coefficient * atom)``, with at least one atom."""

    __slots__ = ("_hash", "constant", "high", "low", "terms")

    def __init__(self, terms: dict[Atom, int], constant: int) -> None:
        self.terms, self.constant = terms, constant
        self.low = self.high = constant
        for atom, coefficient in terms.items():
            ends = atom.low * coefficient, atom.high * coefficient
            self.low += min(ends)
            self.high += max(ends)
        self._hash = hash((frozenset(terms.items()), constant))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Index):
            return False
        return self.constant == other.constant and self.terms == other.terms

    def __reduce__(self) -> tuple[Any, ...]:
        return Index, (self.terms, self.constant)

    def __add__(self, other: Value) -> Value:
        if isinstance(other, int):
            return Index(self.terms, self.constant + other) if other else self
        terms = dict(self.terms)
        for atom, coefficient in other.terms.items():
            terms[atom] = terms.get(atom, 0) + coefficient
        return _sum(terms, self.constant + other.constant)

    __radd__ = __add__

    def __neg__(self) -> Value:
        return self * -1

    def __sub__(self, other: Value) -> Value:
        return self + -other

    def __rsub__(self, other: Value) -> Value:
        return -self + other

    def __mul__(self, other: Value) -> Value:
        if isinstance(other, int):
            return _sum({a: c * other for a, c in self.terms.items()}, self.constant * other)
        # Multiplied out and with sorted factors, so that equal polynomials compare equal.
        total = self * other.constant + (other - other.constant) * self.constant
        for a, c in self.terms.items():
            for b, d in other.terms.items():
                total = total + _product([*_factors(a), *_factors(b)]) * (c * d)
        return total

    __rmul__ = __mul__

    def __floordiv__(self, other: Value) -> Value:
        if not isinstance(other, int):
            return _atom("/", (self, other), 0, self.high // max(other.low, 1), 1)
        whole: Value = self.constant // other
        rest: Value = self.constant % other
        for atom, coefficient in self.terms.items():
            common = math.gcd(coefficient, other)
            if coefficient * atom.step % other:
                rest = rest + Index({atom: coefficient}, 0)
            else:
                whole = whole + _quotient(Index({atom: 1}, 0), other // common) * (
                    coefficient // common
                )
        return whole + _quotient(rest - _below_grain(rest, other), other)

    def __rfloordiv__(self, other: int) -> Value:
        return _atom("/", (other, self), 0, other // max(self.low, 1), 1)

    def __mod__(self, other: Value) -> Value:
        if not isinstance(other, int):
            return _atom("%", (self, other), 0, min(self.high, other.high - 1), 1)
        rest = _sum(
            {a: c for a, c in self.terms.items() if c * a.step % other}, self.constant % other
        )
        low, high = bounds(rest)
        if low // other == high // other:
            return rest - low // other * other
        spare = _below_grain(rest, other)
        step = math.gcd(divisor(rest - spare), other)
        rest = rest + _lift(rest - spare, other) * other
        return _atom("%", (rest - spare, other), 0, other - step, step) + spare

    def __rmod__(self, other: int) -> Value:
        return _atom("%", (other, self), 0, other, 1)

    def __repr__(self) -> str:
        return f"Index({self.terms}, {self.constant})"


def _sum(terms: dict[Atom, int], constant: int) -> Value:
    terms = {atom: coefficient for atom, coefficient in terms.items() if coefficient}
    return Index(terms, constant) if terms else constant


def _atom(name: str, operands: tuple[Value, ...], low: int, high: int, step: int) -> Value:
    return low if low == high else Index({Atom(name, operands, low, high, step or 1): 1}, 0)


def _factors(atom: Atom) -> tuple[Value, ...]:
    return atom.operands if atom.name == "*" else (Index({atom: 1}, 0),)


def _product(factors: list[Value]) -> Value:
    low = high = 1
    for factor in factors:
        corners = [a * b for a in (low, high) for b in bounds(factor)]
        low, high = min(corners), max(corners)
    ordered = tuple(sorted(factors, key=repr))
    return _atom("*", ordered, low, high, math.prod(map(divisor, factors)))


def _below_grain(value: Value, modulus: int) -> int:
    """The part of the constant that can never take the value past a multiple of ``modulus``."""
    varying, constant = split_constant(value)
    return constant % math.gcd(divisor(varying), modulus)


def _lift(value: Value, by: int) -> int:
    """The multiples of ``by`` to add so that C's division, which truncates, rounds down."""
    return 0 if is_power_of_two(by) else max(-(bounds(value)[0] // by), 0)


def _quotient(value: Value, by: int) -> Value:
    if isinstance(value, int):
        return value // by
    common = math.gcd(by, value.constant, *value.terms.values())
    value = Index({a: c // common for a, c in value.terms.items()}, value.constant // common)
    by //= common
    if by == 1:
        return value
    (atom, coefficient), *others = value.terms.items()
    if atom.name == "/" and coefficient == 1 and not others:
        top, bottom = atom.operands
        if isinstance(bottom, int):
            return _quotient(top + value.constant * bottom, bottom * by)
    if lift := _lift(value, by):
        return _quotient(value + lift * by, by) - lift
    step = divisor(value) // by if divisor(value) % by == 0 else 1
    return _atom("/", (value, by), value.low // by, value.high // by, step)


def variable(name: str, low: int, high: int, step: int = 1) -> Value:
    """A named value in ``low..high`` that is a multiple of ``step``."""
    step = step or 1
    return _atom(name, (), -(-low // step) * step, high // step * step, step)


def bounds(value: Value) -> tuple[int, int]:
    return (value, value) if isinstance(value, int) else (value.low, value.high)


def divisor(value: Value) -> int:
    """A number that divides every value. It is 0 for the constant 0."""
    if isinstance(value, int):
        return abs(value)
    return math.gcd(value.constant, *(atom.step * c for atom, c in value.terms.items()))


def split_constant(value: Value) -> tuple[Value, int]:
    return (0, value) if isinstance(value, int) else (value - value.constant, value.constant)


def _extreme(pick: Callable[[int, int], int], a: Value, b: Value) -> Value:
    low, high = bounds(a - b)
    if high <= 0 or low >= 0:
        return a if (high <= 0) == (pick is min) else b
    ends = [pick(x, y) for x, y in zip(bounds(a), bounds(b), strict=True)]
    return _atom(pick.__name__, (a, b), ends[0], ends[1], math.gcd(divisor(a), divisor(b)))


def minimum(a: Value, b: Value) -> Value:
    return _extreme(min, a, b)


def maximum(a: Value, b: Value) -> Value:
    return _extreme(max, a, b)


def _lowest_bit(*values: Value) -> int:
    common = math.gcd(*map(divisor, values))
    return common & -common


def _xor(a: Value, b: Value) -> Value:
    if isinstance(a, int) and isinstance(b, int):
        return a ^ b
    if a == 0 or b == 0:
        return a + b
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    if min(a_low, b_low) < 0:
        top = 1 << max(-a_low, -b_low, a_high, b_high).bit_length()
        return _atom("^", (a, b), -top, top - 1, _lowest_bit(a, b))
    high = max(a_high, b_high) | (1 << min(a_high, b_high).bit_length()) - 1
    return _atom("^", (a, b), 0, high, _lowest_bit(a, b))


def _moved_bits(value: Value, mask: int, shift: int) -> Value:
    """``(value & mask) >> shift``, where a negative shift goes left."""
    low, high = bounds(value)
    if low >= 0:
        mask &= (1 << high.bit_length()) - 1
    if isinstance(value, int) or not mask:
        picked = value & mask if isinstance(value, int) else 0
        return picked >> shift if shift >= 0 else picked << -shift
    if shift > 0:
        value, mask = _atom("/", (value, 1 << shift), low >> shift, high >> shift, 1), mask >> shift
    picked_bits = _atom("&", (value, mask), 0, mask, mask & -mask)
    return picked_bits * (1 << max(-shift, 0))


def digits(index: Value, radices: Sequence[Value]) -> list[Value]:
    """An index in a mixed radix, first digit fastest. The last digit runs on."""
    result = []
    for radix in radices[:-1]:
        result.append(index % radix)
        index = index // radix
    return [*result, index] if radices else []


def dot(values: Iterable[Value], strides: Iterable[Value]) -> Value:
    total: Value = 0
    for value, stride in zip(values, strides, strict=True):
        total = total + value * stride
    return total


def running_on(function: Any, last_index: int) -> Any:
    """A layout with XOR strides, its last mode lengthened to hold an index. Others need none."""
    if isinstance(function, ComposedLayout):
        inner = running_on(function.inner, last_index)
        return ComposedLayout(function.outer, inner, offset=function.offset)
    if not isinstance(function, Layout) or not function._kind & XOR:
        return function
    *first, (extent, stride) = function._modes
    missing = last_index.bit_length() - log2(flat.size(function._modes))
    # No address has more bits than this, however loose the bound on the index is.
    missing = min(missing, _ADDRESS_BITS - (stride.mask * extent if stride else 0).bit_length())
    return from_modes([*first, (extent << missing, stride)], XOR) if missing > 0 else function


def apply(function: Any, index: Value) -> Value:
    """A layout of offsets or a swizzle, at a non-negative 1-D index.

    Under XOR strides, the index must lie in the layout: see `running_on`.
    """
    if isinstance(function, ComposedLayout):
        inner = function.offset + apply(function.inner, index)
        return apply(running_on(function.outer, bounds(inner)[1]), inner)
    if isinstance(function, Swizzle):
        return _xor(index, _moved_bits(index, function.yyy_msk, function.shift))
    if not isinstance(function, Layout):
        raise LayoutError(f"{function!r} is no layout or Swizzle, so it has no index expression")
    if function._kind & XOR:
        # Each diagonal of the bit matrix is one mask and one shift.
        diagonals: dict[int, int] = {}
        for source, column in enumerate(xor_columns(function)):
            for target in (bit for bit in range(column.bit_length()) if column >> bit & 1):
                diagonals[source - target] = diagonals.get(source - target, 0) | 1 << source
        total: Value = 0
        for shift, mask in diagonals.items():
            total = _xor(total, _moved_bits(index, mask, shift))
        return total
    if bounds(index)[0] < -_LARGEST_LIFT:
        # With run-time sizes the bound is loose, and a lift to match it would overflow.
        index = maximum(index, 0)
    return offset_at(flat.coalesce_open(function._modes), index)


def offset_at(modes: Sequence[tuple[int, Value]], index: Value) -> Value:
    """The value of flat modes at a non-negative 1-D index."""
    total: Value = 0
    for position, (extent, stride) in enumerate(modes):
        if position == len(modes) - 1:
            return total + index * stride
        # Unless a mask will do, the quotient is needed anyway and the remainder is not.
        quotient = index // extent
        wraps = isinstance(index % extent, int) or is_power_of_two(extent)
        total = total + (index % extent if wraps else index - quotient * extent) * stride
        index = quotient
    return total


def offset_steps(
    modes: Sequence[tuple[int, Value]],
    index: Value,
    count: int,
    name: Callable[[str, Value], Value],
) -> list[Value]:
    """``offset_at(modes, index + k) - offset_at(modes, index)``, for each k below ``count``.

    Each boundary between two modes takes one remainder, which ``name`` may abbreviate. Whether
    k more steps cross it is then a clamp, which sm_90 does in one instruction.
    """
    steps = [k * modes[0][1] if modes else 0 for k in range(count)]
    period = 1
    for level, ((extent, stride), (_, following)) in enumerate(itertools.pairwise(modes)):
        period *= extent
        phase = name(f"phase{level}", index % period)
        # Neighbours that can never lie on either side of a boundary get the same expression.
        grain = math.gcd(divisor(phase), period)
        for k in range(count):
            crossed = maximum(minimum(phase + (k % period - k % grain + 1 - period), 1), 0)
            steps[k] += (crossed + k // period) * (following - extent * stride)
    return steps


def coordinates(layout: Layout, index: Value, rank: int) -> list[Value]:
    """The coordinate that a layout with ``k@d`` strides gives at a 1-D index."""
    result: list[Value] = [0] * rank
    modes = flat.coalesce(layout._modes)
    for digit, (_, stride) in zip(digits(index, [n for n, _ in modes]), modes, strict=True):
        if stride != 0:
            result[stride.path[0]] += digit * stride.value
    return result


_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "^": operator.xor,
    "&": operator.and_,
    "min": np.minimum,
    "max": np.maximum,
}


def evaluate(value: Value, variables: Mapping[str, Any]) -> Any:
    """The number, or the array of numbers, for these values of the variables."""
    if isinstance(value, int):
        return value
    total = value.constant
    for atom, coefficient in value.terms.items():
        if atom.operands:
            term, *others = (evaluate(operand, variables) for operand in atom.operands)
            for other in others:
                term = _OPERATIONS[atom.name](term, other)
        else:
            term = variables[atom.name]
        total = total + (term if coefficient == 1 else term * coefficient)
    return total


def names(value: Value) -> set[str]:
    """The variables that a value depends on."""
    found: set[str] = set()
    for atom in () if isinstance(value, int) else value.terms:
        found.update(*map(names, atom.operands) if atom.operands else [[atom.name]])
    return found
