"""The printer: statements as lines of C++."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tensor_layouts.kernels.ir import program as ir
from tensor_layouts.kernels.ir.index import Index, Value, terms_in, variable
from tensor_layouts.kernels.numerics.code import Code, code
from tensor_layouts.kernels.render import memory  # noqa: F401  (it fills the table)
from tensor_layouts.kernels.render.arithmetic import OPAQUE, QUICK_DIVISIONS
from tensor_layouts.kernels.render.expressions import (
    c_expression,
    c_less,
    c_type,
    with_quick_division,
)
from tensor_layouts.kernels.render.spelling import Arguments, called, spell
from tensor_layouts.kernels.render.wrapping import comment, folded

__all__ = ["Printer"]


class Printer:
    """It collects the ``definitions`` that its lines need, each after those that it needs itself.

    ``views`` gives the name under which an array is indexed, where that is not its own. With
    ``quick``, divisions rely on the ranges of their variables.
    """

    def __init__(self, *, quick: bool = False, views: dict[str, str] | None = None) -> None:
        self._quick, self._views = quick, views or {}
        self.definitions: dict[str, None] = {}
        self._notes, self._initialised, self._predicate = {""}, set[ir.Buffer](), ""

    def text(self, expression: ir.Expression) -> str:
        return self._kept(self._code(expression))

    def _kept(self, printed: Code) -> str:
        self.definitions.update(dict.fromkeys(printed.definitions))
        return printed.text

    def _prepared(self, value: Value) -> Value:
        quick = with_quick_division(value) if self._quick else value
        for term in terms_in(quick) if quick is not value else ():
            needed = QUICK_DIVISIONS.get(term.name, ()) if term.operands else ()
            self.definitions.update(dict.fromkeys(needed))
        return quick

    def _code(self, expression: ir.Expression) -> Code:
        match expression:
            case int() | Index():
                return Code(c_expression(self._prepared(expression)))
            case ir.Register(name):
                return Code(name)
            case ir.Slot(array, index):
                return code(f"{self._views.get(array.name, array.name)}[{{}}]", self._code(index))
            case ir.Address(buffer, offset):
                index = offset // (8 // buffer.bits) if buffer.bits < 8 else offset
                return code(f"&{buffer.name}[{{}}]", self._code(index))
            case ir.Constant(bits, kind, text):
                return Code(text or f"{bits:#x}u{'ll' * (kind == ir.DOUBLE_WORD)}")
            case ir.Test(pairs):
                tests = (c_less(*map(self._prepared, pair)) for pair in pairs)
                return Code(" && ".join(tests) or "true")
            case ir.Call(instruction, arguments):
                return spell(instruction, Arguments(arguments, self._code, self._predicate))

    def lines(self, body: Sequence[ir.Statement], indent: str = "  ") -> Iterator[str]:
        for position, statement in enumerate(body):
            follows_code = position and not isinstance(body[position - 1], ir.Comment)
            if isinstance(statement, ir.Comment) and follows_code:
                yield ""
            lines = self._statement(statement, indent)
            yield from lines if isinstance(statement, ir.For | ir.If) else map(folded, lines)

    def _block(self, start: str, body: Sequence[ir.Statement], indent: str) -> Iterator[str]:
        yield folded(f"{indent}{start}{{")
        yield from self.lines(body, indent + "  ")

    def _statement(self, statement: ir.Statement, indent: str) -> Iterator[str]:
        if isinstance(statement, ir.Let | ir.Define) and statement.note not in self._notes:
            self._notes.add(statement.note)
            yield comment(statement.note, indent)
        match statement:
            case ir.Comment(text):
                yield comment(text, indent)
            case ir.Let(name, value, low, high, opaque):
                kind, printed = c_type(variable(name, low, high)), self._code(value)
                printed = called(OPAQUE, printed) if opaque and kind == "int" else printed
                yield f"{indent}const {kind} {name} = {self._kept(printed)};"
            case ir.Define(ir.Register(name, kind), value):
                yield f"{indent}const {kind} {name} = {self.text(value)};"
            case ir.Declare(array, initial):
                self._initialised.update([array] * (initial is not None))
                values = "" if initial is None else ", ".join([str(initial)] * array.size)
                start = f"{indent}{array.kind} {array.name}[{array.size}]"
                yield f"{start} = {{{values}}};" if values else f"{start};"
            case ir.Assign(slot, value):
                is_kept = self._predicate and slot.array in self._initialised
                guard = f"if ({self._predicate}) " if is_kept else ""
                yield f"{indent}{guard}{self.text(slot)} = {self.text(value)};"
            case ir.Call():
                yield f"{indent}{self.text(statement)};"
            case ir.For(name, count, body, unroll):
                yield f"{indent}#pragma unroll{'' if unroll is True else f' {max(unroll, 1)}'}"
                start = f"for ({c_type(count)} {name} = 0; {name} < {self.text(count)}; ++{name}) "
                yield from self._block(start, body, indent)
                yield f"{indent}}}"
            case ir.If(test, body, _, predicate) if predicate:
                outer, self._predicate = self._predicate, predicate
                both = f"{outer} && " * bool(outer) + self.text(test)
                yield folded(f"{indent}const bool {predicate} = {both};")
                yield from self.lines(body, indent)
                self._predicate = outer
            case ir.If(test, body, otherwise):
                start = f"if ({self.text(test)}) " if test.pairs else ""
                yield from self._block(start, body, indent)
                if otherwise:
                    yield from self._block("} else ", otherwise, indent)
                yield f"{indent}}}"
