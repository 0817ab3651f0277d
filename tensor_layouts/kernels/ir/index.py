"""Integer expressions that know their range and a divisor, and simplify as they are built.

An `Index` is a sum of terms with coefficients. Constants stay plain ints, so code that mixes
compile-time and run-time sizes is written once. Division rounds down, as in Python.

>>> thread, step = variable("thread", 0, 255), variable("step", 0, 3)
>>> item = thread + 256 * step
>>> item % 16 == thread % 16, (8 * item + 3) % 8, bounds(item // 16)
(True, 3, (0, 63))
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensor_layouts.core.scalars import is_power_of_two

__all__ = [
    "Condition",
    "Index",
    "Term",
    "Value",
    "bounds",
    "digits",
    "divisor",
    "dot",
    "evaluate",
    "less",
    "maximum",
    "minimum",
    "moved_bits",
    "names",
    "narrowed",
    "possible_bits",
    "product",
    "split_constant",
    "terms_in",
    "variable",
    "xor",
]

Value: TypeAlias = "int | Index"
Condition: TypeAlias = "list[tuple[Value, Value]]"
"""True when ``a < b`` for every pair."""


class Term(NamedTuple):
    """A variable (no operands) or an operation, whose values are multiples of ``step``."""

    name: str
    operands: tuple[Value, ...]
    low: int
    high: int
    step: int


class Index:
    """``constant + sum(coefficient * term)``, with at least one term."""

    __slots__ = ("_hash", "constant", "high", "low", "terms")

    def __init__(self, terms: dict[Term, int], constant: int) -> None:
        self.terms, self.constant = terms, constant
        low = high = constant
        for (_, _, least, most, _), coefficient in terms.items():
            low += coefficient * (least if coefficient > 0 else most)
            high += coefficient * (most if coefficient > 0 else least)
        self.low, self.high, self._hash = low, high, 0

    def __hash__(self) -> int:
        if not self._hash:
            self._hash = hash((frozenset(self.terms.items()), self.constant))
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Index):
            return False
        return self.constant == other.constant and self.terms == other.terms

    def __reduce__(self) -> tuple[Any, ...]:
        return Index, (self.terms, self.constant)

    def __add__(self, other: Value) -> Value:
        if isinstance(other, int):
            return self._moved(other) if other else self
        terms = dict(self.terms)
        for term, coefficient in other.terms.items():
            terms[term] = terms.get(term, 0) + coefficient
        return _sum(terms, self.constant + other.constant)

    __radd__ = __add__

    def _moved(self, by: int) -> Index:
        """The commonest sum, whose range needs no working out."""
        moved = object.__new__(Index)
        moved.terms, moved.constant, moved._hash = self.terms, self.constant + by, 0
        moved.low, moved.high = self.low + by, self.high + by
        return moved

    def __neg__(self) -> Value:
        return self * -1

    def __sub__(self, other: Value) -> Value:
        if isinstance(other, Index) and other.terms == self.terms:
            return self.constant - other.constant
        return self + -other

    def __rsub__(self, other: Value) -> Value:
        return -self + other

    def __mul__(self, other: Value) -> Value:
        if other == 1:
            return self
        if isinstance(other, int):
            return _sum({a: c * other for a, c in self.terms.items()}, self.constant * other)
        # Multiplied out and with sorted factors, so that equal polynomials compare equal.
        total = self * other.constant + (other - other.constant) * self.constant
        for a, c in self.terms.items():
            for b, d in other.terms.items():
                total = total + _multiplied([*_factors(a), *_factors(b)]) * (c * d)
        return total

    __rmul__ = __mul__

    def __floordiv__(self, other: Value) -> Value:
        if not isinstance(other, int):
            return _term("/", (self, other), 0, self.high // max(other.low, 1), 1)
        whole: Value = self.constant // other
        rest: Value = self.constant % other
        for term, coefficient in self.terms.items():
            common = math.gcd(coefficient, other)
            if coefficient * term.step % other:
                rest = rest + Index({term: coefficient}, 0)
            else:
                whole = whole + _quotient(Index({term: 1}, 0), other // common) * (
                    coefficient // common
                )
        return whole + _quotient(rest - _below_grain(rest, other), other)

    def __rfloordiv__(self, other: int) -> Value:
        return _term("/", (other, self), 0, other // max(self.low, 1), 1)

    def __mod__(self, other: Value) -> Value:
        if not isinstance(other, int):
            return _term("%", (self, other), 0, min(self.high, other.high - 1), 1)
        rest = _sum(
            {a: c for a, c in self.terms.items() if c * a.step % other}, self.constant % other
        )
        low, high = bounds(rest)
        if low // other == high // other:
            return rest - low // other * other
        spare = _below_grain(rest, other)
        step = math.gcd(divisor(rest - spare), other)
        rest = rest + _lift(rest - spare, other) * other
        return _term("%", (rest - spare, other), 0, other - step, step) + spare

    def __rmod__(self, other: int) -> Value:
        return _term("%", (other, self), 0, other, 1)

    def __repr__(self) -> str:
        return f"Index({self.terms}, {self.constant})"


def _sum(terms: dict[Term, int], constant: int) -> Value:
    terms = {term: coefficient for term, coefficient in terms.items() if coefficient}
    return Index(terms, constant) if terms else constant


def _term(name: str, operands: tuple[Value, ...], low: int, high: int, step: int) -> Value:
    return low if low == high else Index({Term(name, operands, low, high, step or 1): 1}, 0)


def _factors(term: Term) -> tuple[Value, ...]:
    return term.operands if term.name == "*" else (Index({term: 1}, 0),)


def _multiplied(factors: list[Value]) -> Value:
    low = high = 1
    for factor in factors:
        corners = [a * b for a in (low, high) for b in bounds(factor)]
        low, high = min(corners), max(corners)
    ordered = tuple(sorted(factors, key=repr))
    return _term("*", ordered, low, high, math.prod(map(divisor, factors)))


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
    (term, coefficient), *others = value.terms.items()
    if term.name == "/" and coefficient == 1 and not others:
        top, bottom = term.operands
        if isinstance(bottom, int):
            return _quotient(top + value.constant * bottom, bottom * by)
    if lift := _lift(value, by):
        return _quotient(value + lift * by, by) - lift
    step = divisor(value) // by if divisor(value) % by == 0 else 1
    return _term("/", (value, by), value.low // by, value.high // by, step)


def variable(name: str, low: int, high: int, step: int = 1) -> Value:
    """A named value in ``low..high`` that is a multiple of ``step``."""
    step = step or 1
    return _term(name, (), -(-low // step) * step, high // step * step, step)


def bounds(value: Value) -> tuple[int, int]:
    return (value, value) if isinstance(value, int) else (value.low, value.high)


def divisor(value: Value) -> int:
    """A number that divides every value. It is 0 for the constant 0."""
    if isinstance(value, int):
        return abs(value)
    return math.gcd(value.constant, *[term.step * c for term, c in value.terms.items()])


def split_constant(value: Value) -> tuple[Value, int]:
    return (0, value) if isinstance(value, int) else (value - value.constant, value.constant)


def _extreme(pick: Callable[[int, int], int], a: Value, b: Value) -> Value:
    low, high = bounds(a - b)
    if high <= 0 or low >= 0:
        return a if (high <= 0) == (pick is min) else b
    ends = [pick(x, y) for x, y in zip(bounds(a), bounds(b), strict=True)]
    return _term(pick.__name__, (a, b), ends[0], ends[1], math.gcd(divisor(a), divisor(b)))


def minimum(a: Value, b: Value) -> Value:
    return _extreme(min, a, b)


def maximum(a: Value, b: Value) -> Value:
    return _extreme(max, a, b)


def _lowest_bit(*values: Value) -> int:
    common = math.gcd(*map(divisor, values))
    return common & -common


def possible_bits(value: Value) -> int:
    """A mask outside which every bit is zero."""
    if isinstance(value, int):
        return value
    mask = value.constant
    for term, coefficient in value.terms.items():
        if min(term.low, coefficient, mask) < 0:
            return -_lowest_bit(value)
        own = (1 << (coefficient * term.high).bit_length()) - _lowest_bit(coefficient * term.step)
        # From the first bit that both may have, a carry can run to the top.
        both = mask & own
        mask |= own | ((1 << (mask + own).bit_length()) - (both & -both) if both else 0)
    return mask & (1 << value.high.bit_length()) - 1


def xor(a: Value, b: Value) -> Value:
    if isinstance(a, int) and isinstance(b, int):
        return a ^ b
    if a == 0 or b == 0:
        return a + b
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    if min(a_low, b_low) < 0:
        top = 1 << max(-a_low, -b_low, a_high, b_high).bit_length()
        return _term("^", (a, b), -top, top - 1, _lowest_bit(a, b))
    high = max(a_high, b_high) | (1 << min(a_high, b_high).bit_length()) - 1
    return _term("^", (a, b), 0, high, _lowest_bit(a, b))


def moved_bits(value: Value, mask: int, shift: int) -> Value:
    """``(value & mask) >> shift``, where a negative shift goes left."""
    low, high = bounds(value)
    if low >= 0:
        mask &= (1 << high.bit_length()) - 1
    if isinstance(value, int) or not mask:
        picked = value & mask if isinstance(value, int) else 0
        return picked >> shift if shift >= 0 else picked << -shift
    if shift > 0:
        value, mask = _term("/", (value, 1 << shift), low >> shift, high >> shift, 1), mask >> shift
    picked_bits = _term("&", (value, mask), 0, mask, mask & -mask)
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


def product(values: Iterable[Value]) -> Value:
    total: Value = 1
    for value in values:
        total = total * value
    return total


def less(a: Value, b: Value) -> Condition:
    """``a < b``, which is empty if it always holds."""
    return [] if bounds(a - b)[1] < 0 else [(a, b)]


def narrowed(value: Value, low: int, high: int) -> Value:
    """A variable, inside a branch that has tested it to lie in ``low..high``."""
    if isinstance(value, int):
        return value
    (term,) = value.terms
    return variable(term.name, max(low, term.low), min(high, term.high), term.step)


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
    for term, coefficient in value.terms.items():
        if term.operands:
            number, *others = (evaluate(operand, variables) for operand in term.operands)
            for other in others:
                number = _OPERATIONS[term.name](number, other)
        else:
            number = variables[term.name]
        total = total + (number if coefficient == 1 else number * coefficient)
    return total


def terms_in(value: Value) -> Iterator[Term]:
    """Every variable and operation in a value, as often as its text holds it."""
    for term in () if isinstance(value, int) else value.terms:
        yield term
        for operand in term.operands:
            yield from terms_in(operand)


def names(value: Value) -> set[str]:
    """The variables that a value depends on."""
    return {term.name for term in terms_in(value) if not term.operands}
