"""Collects a program's statements, with ``with`` blocks for nesting."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from tensor_layouts.kernels.ir.index import (
    Condition,
    Index,
    Value,
    bounds,
    divisor,
    split_constant,
    variable,
)
from tensor_layouts.kernels.ir.program import (
    Assign,
    Buffer,
    Call,
    Comment,
    Declare,
    Define,
    Expression,
    For,
    If,
    Instruction,
    Let,
    Register,
    Slot,
    Statement,
    Test,
    kind_of,
    pruned,
)

__all__ = ["Builder"]

_Result = TypeVar("_Result")


@dataclass
class _Scope:
    statements: list[Statement] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    known: dict[Hashable, Any] = field(default_factory=dict)
    is_tested: bool = False


class Builder:
    """No name hides another: one that is ``taken``, or in sight already, gets a number."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._scopes = [_Scope(names=set(taken))]

    @property
    def statements(self) -> tuple[Statement, ...]:
        return tuple(self._scopes[0].statements)

    @property
    def body(self) -> tuple[Statement, ...]:
        """The statements that have an effect."""
        return pruned(self.statements)[0]

    @property
    def tests_around(self) -> int:
        return sum(scope.is_tested for scope in self._scopes)

    def add(self, statement: Statement) -> None:
        self._scopes[-1].statements.append(statement)

    def comment(self, text: str) -> None:
        self.add(Comment(text))

    def do(self, instruction: Instruction, *arguments: Expression) -> None:
        self.add(Call(instruction, arguments))

    def _fresh(self, stem: str, *, numbered: bool = False) -> str:
        # Starting from the count of names keeps a long run of one stem from being quadratic.
        start = sum(len(scope.names) for scope in self._scopes) // 64 * 64
        joint = "_" * stem[-1].isdigit()
        numbers = (f"{stem}{joint}{k}" for k in itertools.count(start + (not numbered)))
        name = next(
            name
            for name in itertools.chain([stem] * (not numbered), numbers)
            if not any(name in scope.names for scope in self._scopes)
        )
        self._scopes[-1].names.add(name)
        return name

    def let(
        self,
        name: str | None,
        value: Value,
        *,
        low: int | None = None,
        wide: bool = False,
        opaque: bool = False,
        note: str = "",
    ) -> Value:
        """Name a value, unless it is as short as a name. ``low`` tightens its known range."""
        if isinstance(value, int):
            return value
        (term, coefficient), *others = value.terms.items()
        if not (term.operands or others or value.constant or coefficient != 1 or wide):
            return value
        low = value.low if low is None else max(low, value.low)
        high = max(value.high, 1 << 32) if wide else value.high
        name = self._fresh(name or "t", numbered=name is None)
        named = variable(name, low, high, divisor(value))
        if isinstance(named, Index):
            self.add(Let(name, value, named.low, named.high, opaque, note))
        return named

    def once(self, key: Hashable, compute: Callable[[], _Result]) -> _Result:
        """What was computed under this key, while the names in it are in sight."""
        for scope in self._scopes:
            if scope.known and key in scope.known:
                return scope.known[key]  # type: ignore[no-any-return]
        found = self._scopes[-1].known[key] = compute()
        return found

    def name(self, value: Value, note: str = "") -> Value:
        """A short name for a value. Equal values get the same."""
        return self.once(value, lambda: self.let(None, value, note=note))

    def base(self, value: Value) -> Value:
        """A named part plus a constant, which can become an instruction's immediate offset."""
        varying, constant = split_constant(value)
        return self.name(varying) + constant

    def integer(self, name: str, data: Expression, low: int, high: int, note: str = "") -> Value:
        """An integer that comes from data or from the hardware, and is the same in all a scope."""

        def named() -> Value:
            fresh = self._fresh(name)
            self.add(Let(fresh, data, low, high, note=note))
            return variable(fresh, low, high)

        return self.once(data, named)

    def define(self, stem: str, value: Expression, note: str = "") -> Register:
        """Name some data. A stem that ends in ``#`` always gets a number."""
        name = self._fresh(stem.removesuffix("#"), numbered=stem.endswith("#"))
        register = Register(name, kind_of(value))
        self.add(Define(register, value, note))
        return register

    def declare(
        self, stem: str, kind: str, bits: int, count: int, initial: int | None = None
    ) -> Buffer:
        array = Buffer(self._fresh(stem), "registers", bits, kind, count)
        self.add(Declare(array, initial))
        return array

    def assign(self, array: Buffer, index: Value, value: Expression) -> None:
        self.add(Assign(Slot(array, index), value))

    @contextlib.contextmanager
    def _nested(self) -> Iterator[list[Statement]]:
        self._scopes.append(_Scope())
        yield self._scopes[-1].statements
        self._scopes.pop()

    @contextlib.contextmanager
    def loop(self, name: str, count: Value, *, unroll: bool | int = True) -> Iterator[Value]:
        if count == 1:
            yield 0
            return
        with self._nested() as body:
            name = self._fresh(name)
            yield variable(name, 0, max(bounds(count)[1] - 1, 0))
        self.add(For(name, count, tuple(body), unroll))

    @contextlib.contextmanager
    def when(self, condition: Condition, *, predicated: bool = False) -> Iterator[None]:
        """See `If` for what a ``predicated`` body may do."""
        if not condition:
            yield
            return
        outer, name = self._scopes[-1], self._fresh("inside", numbered=True) if predicated else ""
        with self._nested() as body:
            self._scopes[-1].is_tested = True
            yield
            if predicated:  # It has no braces, so its names stay taken.
                outer.names |= self._scopes[-1].names
        self.add(If(Test(tuple(dict.fromkeys(condition))), tuple(body), predicate=name))

    @contextlib.contextmanager
    def otherwise(self) -> Iterator[None]:
        """The ``else`` of the `when` just closed, whose condition was not empty."""
        with self._nested() as body:
            yield
        branch = self._scopes[-1].statements.pop()
        assert isinstance(branch, If)
        self.add(replace(branch, otherwise=tuple(body)))
