"""Integer arithmetic on sympy expressions, so that the integer algorithms run on symbols.

Every symbol stands for a positive integer and is known by its name. A comparison is true
only when it is *provable*: with ``M`` and ``N`` unrelated, ``M <= N`` and ``M > N`` are both
false. The algorithms therefore test for what they need, and refuse when the test fails.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import sympy

from tensor_layouts.core.scalars import Scalar, Wrapped, as_scalar, public
from tensor_layouts.errors import LayoutError

__all__ = ["Symbolic", "checked", "substitute"]

_LONGEST_PROOF = 512


@functools.lru_cache(maxsize=4096)
def _assumed(expr: Any) -> Any:
    facts = {"integer": True, "positive": True}
    return expr.xreplace(
        {s: sympy.Symbol(s.name, even=s.is_even, **facts) for s in expr.free_symbols}
    )


@functools.lru_cache(maxsize=4096)
def _is_nonnegative(expr: Any) -> bool:
    expr = sympy.expand(_assumed(expr))
    least = expr.xreplace({s: sympy.Integer(2 if s.is_even else 1) for s in expr.free_symbols})
    if sympy.sympify(least).is_negative:
        return False
    if expr.is_nonnegative:
        return True
    # sympy cannot see that M*N - M >= 0, but sees it once each factor is 1 + something.
    atoms = expr.atoms(sympy.Symbol, sympy.floor, sympy.ceiling)
    if sum(map(_expanded_terms, sympy.Add.make_args(expr))) > _LONGEST_PROOF:
        return False
    shifted = {a: 1 + sympy.Dummy(nonnegative=True) for a in atoms if a.is_positive}
    return bool(sympy.expand(expr.xreplace(shifted)).is_nonnegative)


def _expanded_terms(term: Any) -> int:
    """How many terms a product becomes when each factor is a sum of two."""
    powers = term.as_coeff_Mul()[1].as_powers_dict().values()
    return math.prod(abs(int(power)) + 1 for power in powers if power.is_Integer)


def _wrap(expr: Any) -> Scalar:
    expr = sympy.expand(expr)
    return int(expr) if expr.is_Integer else Symbolic(expr)


@functools.lru_cache(maxsize=4096)
def _floor_divide(dividend: Any, divisor: Any) -> Scalar:
    quotient = sympy.cancel(sympy.sympify(dividend) / divisor)
    if _assumed(quotient).is_integer:
        return _wrap(quotient)
    for answer in (0, -1):
        remainder = sympy.sympify(dividend - answer * divisor)
        if _is_nonnegative(remainder) and _is_nonnegative(divisor - 1 - remainder):
            return answer
    if quotient.could_extract_minus_sign():
        return _wrap(-sympy.ceiling(-quotient))
    return _wrap(sympy.floor(quotient))


def _binary(function: Callable[[Any, Any], Any]) -> Callable[[Symbolic, Any], Any]:
    def method(self: Symbolic, other: Any) -> Any:
        if not isinstance(other, int | Symbolic):
            return NotImplemented
        return function(self.expr, public(other))

    return method


class Symbolic(Wrapped):
    """An integer-valued sympy expression that behaves like an ``int``."""

    __slots__ = ()

    def __init__(self, expr: Any) -> None:
        self.expr = expr

    __add__ = __radd__ = _binary(lambda a, b: _wrap(a + b))
    __mul__ = __rmul__ = _binary(lambda a, b: _wrap(a * b))
    __sub__ = _binary(lambda a, b: _wrap(a - b))
    __rsub__ = _binary(lambda a, b: _wrap(b - a))
    __floordiv__ = _binary(_floor_divide)
    __rfloordiv__ = _binary(lambda a, b: _floor_divide(b, a))
    __mod__ = _binary(lambda a, b: _wrap(a - b * public(_floor_divide(a, b))))
    __rmod__ = _binary(lambda a, b: _wrap(b - a * public(_floor_divide(b, a))))
    __le__ = _binary(lambda a, b: _is_nonnegative(b - a))
    __lt__ = _binary(lambda a, b: _is_nonnegative(b - a - 1))
    __ge__ = _binary(lambda a, b: _is_nonnegative(a - b))
    __gt__ = _binary(lambda a, b: _is_nonnegative(a - b - 1))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Symbolic):
            return False
        return bool(_assumed(self.expr) == _assumed(other.expr))

    def __hash__(self) -> int:
        return hash(_assumed(self.expr))

    def __neg__(self) -> Scalar:
        return _wrap(-self.expr)

    def __abs__(self) -> Scalar:
        if self >= 0:
            return self
        return -self if self <= 0 else _wrap(sympy.Abs(self.expr))

    def __repr__(self) -> str:
        return str(self.expr)


def checked(expr: Any, role: str) -> Scalar:
    """A user's sympy expression as a scalar, if it is an integer for all its symbols."""
    if not isinstance(expr, sympy.Expr) or expr.has(sympy.Float, sympy.Dummy):
        raise TypeError(f"{role} must be an integer expression of named symbols, not {expr}")
    for symbol in expr.free_symbols:
        if symbol.is_positive is False or symbol.is_integer is False:
            raise LayoutError(f"a symbol stands for a positive integer, and {symbol} cannot be one")
    if not _assumed(expr).is_integer:
        raise LayoutError(
            f"{role} {expr} is not always an integer; write a multiple of 4 as 4*k, "
            "or round with sympy.floor or sympy.ceiling"
        )
    return _wrap(expr)


def substitute(value: Any, bindings: Mapping[Any, Any]) -> Any:
    """``value`` with symbols, given as themselves or by name, replaced all at once."""
    if not isinstance(value, sympy.Basic):
        return value
    by_name = {str(symbol): bound for symbol, bound in bindings.items()}
    replacements = {}
    for symbol in value.free_symbols:
        if symbol.name in by_name:
            bound = as_scalar(by_name[symbol.name], f"the value of {symbol}")
            if not bound >= 1:
                raise LayoutError(f"{symbol} stands for a positive integer, not for {bound}")
            if type(bound) is int and symbol.is_even not in (None, bound % 2 == 0):
                raise LayoutError(f"{bound} does not have the parity that {symbol} assumes")
            replacements[symbol] = sympy.sympify(public(bound))
    return public(_wrap(value.xreplace(replacements)))
