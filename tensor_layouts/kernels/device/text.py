"""The pieces of C that the generated functions share."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from tensor_layouts.algebra.queries import as_layout_expr
from tensor_layouts.core.composed import LayoutHolder
from tensor_layouts.errors import LayoutError, describe
from tensor_layouts.kernels import ir
from tensor_layouts.kernels.expressions import c_expression, c_type
from tensor_layouts.kernels.indexing import Value, split_constant, variable

__all__ = ["INLINE", "Locals", "call", "checked_name", "comment", "described", "is_less"]

INLINE = "__device__ __forceinline__"

_LINE = 100
_ALSO_RESERVED = ("Count", "Element", "Map", "Register", "restrict")


def checked_name(name: str) -> str:
    if not ir.is_c_name(name) or name in _ALSO_RESERVED:
        raise ValueError(
            f"name must be a C identifier that is not reserved, not {describe(name)!r}"
        )
    return name


def comment(*paragraphs: str) -> str:
    wrapper = textwrap.TextWrapper(_LINE, "// ", "//   ", break_on_hyphens=False)
    return "\n".join(wrapper.fill(paragraph) for paragraph in paragraphs if paragraph)


def described(subject: Any) -> str:
    """A layout, or a tensor without its storage."""
    offset = subject.offset if isinstance(subject, LayoutHolder) else 0  # type: ignore[attr-defined]
    return f"{as_layout_expr(subject)}" + (f", from {offset}" if offset != 0 else "")


def call(start: str, items: Iterable[str], end: str, indent: str = "") -> str:
    """``start(items)end``, on as many lines as it takes."""
    lines = [f"{indent}{start}("]
    for item in items:
        gap = "" if lines[-1].endswith("(") else " "
        if len(lines[-1]) + len(item) + len(end) + 2 > _LINE:
            lines.append(f"{indent}    {item},")
        else:
            lines[-1] += f"{gap}{item},"
    return "\n".join(lines).removesuffix(",") + f"){end}"


def is_less(condition: ir.Condition) -> str:
    def operand(value: Value) -> str:
        text = c_expression(value)
        return f"({text})" if re.search(r"[&^]", text) else text

    return " && ".join(f"{operand(a)} < {operand(b)}" for a, b in condition) or "true"


class Locals:
    """The constants at the top of a function. Equal values get one name."""

    def __init__(self, code: ir.Builder | None = None) -> None:
        self._code = code or ir.Builder()
        self._named: dict[Value, Value] = {}
        self._count = 0

    def name(self, value: Value) -> Value:
        if value not in self._named:
            self._named[value] = self._code.let(f"t{self._count}", value)
            self._count += self._named[value] is not value
        return self._named[value]

    def base(self, value: Value) -> Value:
        """A named part plus a constant."""
        varying, constant = split_constant(value)
        return self.name(varying) + constant

    @property
    def statements(self) -> list[ir.Let]:
        return [let for let in self._code.body if isinstance(let, ir.Let)]

    def followed_by(self, lines: Sequence[str]) -> str:
        """A function's body: the constants that these lines need, and then the lines."""
        body = "\n".join(lines)
        for let in reversed(self.statements):
            if re.search(rf"\b{let.name}\b", body):
                kind = c_type(variable(let.name, let.low, let.high))
                body = f"  const {kind} {let.name} = {c_expression(let.value)};\n{body}"
        if any(int(literal) >> 63 for literal in re.findall(r"\b[0-9]+", body)):
            raise LayoutError("the offsets do not fit 64 bits")
        return body
