"""Syntax trees to values: layouts, swizzles, tuples, numbers and symbols."""

from __future__ import annotations

import difflib
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from tensor_layouts.algebra.queries import is_layout
from tensor_layouts.core.layout import Layout, Tile
from tensor_layouts.core.scalars import is_symbolic
from tensor_layouts.core.swizzle import Swizzle
from tensor_layouts.core.tuples import leaves
from tensor_layouts.errors import LayoutError, UnsupportedComposedLayoutError, describe
from tensor_layouts.notation import arithmetic
from tensor_layouts.notation.errors import ParseError, error_at
from tensor_layouts.notation.grammar import Node, statements
from tensor_layouts.notation.pointers import Offset, Pointer, chain, element_bits, printed_pointer
from tensor_layouts.notation.triton import Encoding, Placed, place
from tensor_layouts.notation.vocabulary import CONSTANTS, CONSTRUCTORS, OPERATIONS
from tensor_layouts.tensor import Tensor

__all__ = ["Reader", "Step"]

Step: TypeAlias = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any], Any]
"""An operation of the algebra, its arguments, its keywords and its result."""

_TENSORS = {"tensor", "Tensor", "memref", "coord_tensor", "memdesc"}
_POINTER = re.compile(r"(?:\w+_)?ptr|(?:View|ConstView|Array)Engine|\w+_iterator|\w+Iterator")
_SWIZZLES = {"S", "Sw", "Swizzle"}
_RUN_TIME_INTEGER = re.compile(r"(?:unsigned +|long +)*(?:int|long|unsigned)|u?int\d+_t|size_t")
_TEMPLATE_FUNCTIONS = {"upcast", "downcast", "group"}
_REFUSALS = (LayoutError, UnsupportedComposedLayoutError, TypeError, IndexError, ArithmeticError)
_MOST_PARTS = 4096
_MOST_SYMBOLIC = 1024


class Reader:
    """Reads one text. Each ``?`` in it becomes a new symbol, listed in ``unknowns``.

    With ``offsets``, a `Tensor` that has one stays a tensor. Otherwise it gives its layout.
    """

    def __init__(
        self, text: str, *, shape: Sequence[int] | None = None, offsets: bool = False
    ) -> None:
        if not isinstance(text, str):
            raise TypeError(f"expected text, not {type(text).__name__} {describe(text)}")
        if not isinstance(shape, tuple | list | None):
            raise TypeError(f"shape must be a tuple of integers, not {describe(shape)}")
        self.steps: list[Step] = []
        self.placed: dict[Any, Placed] = {}
        """For each layout that came from Triton, what else its encoding said."""
        self._text, self._given_shape = text, shape
        self._defined: dict[str, Node] = {}
        self._values: dict[str, Any] = {}
        self._pending: set[str] = set()
        self._symbolic = 0
        self._keeps_offsets = offsets
        self._fractions: set[int] = set()
        """Where in the text a ``/`` is exact, because a function rounds it later."""
        taken = set(re.findall(r"\w+", text))
        self._unused = (name for n in itertools.count() if (name := f"n{n}") not in taken)
        self.unknowns: list[str] = []

    def values(self) -> list[Any]:
        """The value of each expression; failing that, of each definition that no other uses."""
        return [value for _, value in self._results()]

    def layouts(self, *, count: int | None = None) -> list[Any]:
        """`values`, which must be layouts, swizzles or tiles, and ``count`` if that is given."""
        results = self._results()
        for node, value in results:
            if not is_layout(value) and not isinstance(value, Swizzle | Tile | Tensor):
                problem = f"expected a layout such as (4,8):(1,4), found {describe(value)}"
                raise self._error(node, problem)
        if count is not None and len(results) != count:
            problem = f"expected {count} layout{'s' * (count != 1)}, found {len(results)}"
            raise self._error(results[min(count, len(results) - 1)][0], problem)
        return [value for _, value in results]

    def _results(self) -> list[tuple[Node, Any]]:
        try:
            nodes = statements(self._text)
            for node in nodes:
                if node.kind == "keyword" and self._defined.setdefault(node.text, node) is not node:
                    raise self._error(node, f"{node.text} is defined twice")
            wanted = [node for node in nodes if node.kind != "keyword"]
            if not wanted:
                used = {n.text for node in nodes for n in _walk(node) if n.kind == "name"}
                wanted = [node for node in nodes if node.text not in used] or nodes
            return [(node, self._value(node)) for node in wanted]
        except RecursionError:
            raise ParseError("the text is nested too deeply") from None

    def _error(self, node: Node, problem: str) -> ParseError:
        return error_at(self._text, node.at, problem)

    def _apply(self, node: Node, function: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
        """Call ``function``, and blame ``node`` if it refuses."""
        try:
            result = function(*args, **named)
            # Definitions can double a value at each line.
            if len(leaves(getattr(result, "shape", result))) > _MOST_PARTS:
                raise LayoutError(f"this has more parts than the limit of {_MOST_PARTS}")
            self._symbolic += is_symbolic(result)
            if self._symbolic > _MOST_SYMBOLIC:
                raise LayoutError(f"the limit is {_MOST_SYMBOLIC} symbols and operations on them")
            return result
        except _REFUSALS as refusal:
            # Python's own complaints about arguments name our function, not the user's.
            problem = re.sub(r"^[\w.<>]+\(\)(?= )", lambda _: node.text, str(refusal))
            raise self._error(node, problem) from None

    def _value(self, node: Node) -> Any:
        value = self._raw(node)
        return self._place(node, value, self._given_shape) if isinstance(value, Encoding) else value

    def _place(self, node: Node, encoding: Encoding, shape: Sequence[int] | None) -> Any:
        placed = self._apply(node, place, encoding, shape)
        self.placed[placed.layout] = placed
        return placed.layout

    def _raw(self, node: Node) -> Any:
        """A value, or a Triton encoding that has not met its shape yet."""
        match node.kind:
            case "number":
                return self._apply(node, arithmetic.literal, node.text)
            case "unknown":
                multiple = re.search(r"= *(\d+)", node.text)
                factor = self._apply(node, arithmetic.literal, multiple[1]) if multiple else 1
                return max(factor, 1) * self._unknown(node)
            case "pointer":
                return printed_pointer(node.text)
            case "sign":
                return self._apply(node, arithmetic.signed, node.text, self._value(*node.children))
            case "run":
                return self._run(node)
            case "name":
                return self._call(node) if node.children else self._name(node)
            case "keyword" if self._defined.get(node.text) is node:
                return self._definition(node)
            case "(" | "[":
                items = [self._value(child) for child in node.children]
                grouping = node.kind == "(" and len(items) == 1 and not node.text
                if grouping and (is_layout(items[0]) or isinstance(items[0], Swizzle)):
                    return items[0]
                return self._apply(node, tuple, items)
            case "{" if len(node.children) == 1:
                return Offset(self._value(*node.children))
        spelled = {"keyword": f"{node.text} =", "dimensions": node.text}
        found = spelled.get(node.kind, self._text[node.at])
        raise self._error(node, f"expected a value, found {found!r}")

    def _unknown(self, node: Node) -> Any:
        self.unknowns.append(next(self._unused))
        return self._apply(node, arithmetic.symbol, self.unknowns[-1])

    def _run(self, node: Node) -> Any:
        operators = node.children[1::2]
        if node.text in (":", "**") and len(operators) > 1:
            raise self._error(operators[1], f"expected brackets round one {node.text!r} of two")
        if node.text == ":":
            # In `8:2 // stride`, neither reading is safe.
            for part in _walk(node.children[-1], lambda outer: outer.kind in ("run", "sign")):
                if part.text == "//":
                    problem = "expected brackets round a division, or '#' before a comment"
                    raise self._error(part, problem)
        operands = [self._value(child) for child in node.children[::2]]
        if node.text == "o":
            start = operands[0].value if isinstance(operands[0], Offset) else 0
            return self._starting_at(node, self._apply(node, chain, operands), start)
        if node.text == ":":
            return self._apply(operators[0], _shape_and_stride, *operands)
        value = operands[0]
        for operator, operand in zip(operators, operands[1:], strict=True):
            exact = operator.text == "/" and operator.at in self._fractions
            binary = arithmetic.binary if exact else arithmetic.integer_binary
            value = self._apply(operator, binary, operator.text, value, operand)
        return value

    def _starting_at(self, node: Node, layout: Any, offset: Any) -> Any:
        keeps = self._keeps_offsets and offset != 0
        return self._apply(node, Tensor, layout, offset) if keeps else layout

    def _definition(self, node: Node) -> Any:
        if node.text not in self._values:
            if node.text in self._pending:
                raise self._error(node, f"{node.text} is defined by itself")
            self._pending.add(node.text)
            self._values[node.text] = self._raw(*node.children)
        return self._values[node.text]

    def _name(self, node: Node) -> Any:
        name = _unqualified(node)
        if node.text in self._defined:
            return self._definition(self._defined[node.text])
        if name in CONSTANTS:
            return CONSTANTS[name]
        if _RUN_TIME_INTEGER.fullmatch(name):
            return self._unknown(node)
        if not node.text.isidentifier():
            raise self._error(node, f"{node.text} is not defined; paste its definition too")
        return self._apply(node, arithmetic.symbol, name)

    def _call(self, node: Node) -> Any:
        name, (first, *rest) = _unqualified(node), node.children
        if first.kind != "<" and not first.children and self._is_instance(node):
            return self._name(node)
        if node.text in self._defined:
            callee, arguments = self._name(node), [self._value(c) for c in first.children]
            if not callable(callee) or rest:
                raise self._error(node, f"{node.text} is no layout, so it cannot be called")
            return self._apply(node, callee, *arguments)
        if node.text.startswith("#"):
            return self._encoding(node)
        if name in _TENSORS:
            return self._tensor(node)
        if _POINTER.fullmatch(name):
            return self._pointer([node])
        if name in ("integral_constant", "constant") and len(first.children) == 2:
            return self._value(first.children[1])
        function = CONSTRUCTORS.get(name) or OPERATIONS.get(name)
        if function is None:
            close = difflib.get_close_matches(name, [*CONSTRUCTORS, *OPERATIONS, *CONSTANTS], n=1)
            hint = f"; did you mean {close[0]}?" if close else ""
            raise self._error(node, f"expected a known type or function, found {name!r}{hint}")
        items = first.children
        if name in ("floor", "ceiling"):
            self._fractions.update(part.at for part in _walk(first, _is_arithmetic))
        if first.kind == "<" and (name in OPERATIONS or (rest and rest[0].children)):
            if name not in _TEMPLATE_FUNCTIONS or not rest:
                raise self._error(first, f"expected {name} to have one list of arguments")
            items = rest[0].children + items
        args = tuple([self._value(item) for item in items if item.kind != "keyword"])
        named = {key: self._value(child) for key, child in self._keywords(items).items()}
        result = self._apply(node, function, *args, **named)
        if name in OPERATIONS:
            self.steps.append((function, args, named, result))
        return result

    def _is_instance(self, node: Node) -> bool:
        """Whether ``Name{}`` makes an object of a C++ type that we know."""
        return node.text in self._defined or _unqualified(node) in CONSTANTS

    def _keywords(self, items: Sequence[Node]) -> dict[str, Node]:
        found: dict[str, Node] = {}
        for item in items:
            if item.kind == "keyword":
                if item.text in found:
                    raise self._error(item, f"{item.text} is given twice")
                (found[item.text],) = item.children
        return found

    def _encoding(self, node: Node) -> Encoding:
        """``#ttg.kind<{field = value, ...}>``."""
        outer = node.children[0].children
        items = [i for item in outer for i in (item.children if item.kind == "{" else [item])]
        for item in items:
            if item.kind != "keyword":
                raise self._error(item, "expected a field such as order = [1, 0]")
        fields = {
            key: child.text == "true" if child.text in ("true", "false") else self._raw(child)
            for key, child in self._keywords(items).items()
        }
        return Encoding(_unqualified(node), fields)

    def _tensor(self, node: Node) -> Any:
        """The layout in a tensor type: Triton's, the DSL's, C++'s or our own."""
        items = [item for item in node.children[0].children if item.kind != "keyword"]
        if len(items) > 1 and items[0].kind == "dimensions":
            shape = self._dimensions(items[0])
            encoding = self._raw(items[1])
            if not isinstance(encoding, Encoding):
                raise self._error(items[1], "expected a Triton encoding such as #ttg.blocked<...>")
            if self._given_shape is not None and tuple(self._given_shape) != shape:
                raise self._error(items[0], f"this is not the given shape {self._given_shape}")
            for whole in (item for item in items[2:] if item.kind == "dimensions"):
                if self._dimensions(whole)[-len(shape) :] != shape:
                    raise self._error(whole, "expected a whole buffer, found a view of a part")
            return self._place(items[1], encoding, shape)
        if not items or items[0].kind == "dimensions":
            raise self._error(node, "expected a tensor with a layout")
        if node.children[0].kind == "(":
            given = [self._keywords(node.children[0].children).get("offset"), *items[1:2]]
            offset = next((self._value(item) for item in given if item is not None), 0)
            return self._starting_at(
                node, self._apply(node, chain, [self._value(items[0])]), offset
            )
        return self._apply(node, chain, [self._pointer(items[:-1]), self._value(items[-1])])

    def _dimensions(self, node: Node) -> tuple[int, ...]:
        sizes = itertools.takewhile(str.isdecimal, node.text.split("x"))
        return tuple(self._apply(node, arithmetic.literal, size) for size in sizes)

    def _pointer(self, description: Sequence[Node]) -> Pointer:
        """The element width, address and swizzle, wherever they stand in a pointer's type."""
        nodes = [node for part in description for node in _walk(part, _leads_to_elements)]
        names = [node for node in nodes if node.kind == "name"]
        widths = (element_bits(_unqualified(node).removeprefix("unsigned ")) for node in names)
        addresses = (printed_pointer(n.text).address for n in nodes if n.text.startswith("0x"))
        known = (n for n in names if _unqualified(n) in _SWIZZLES or n.text in self._defined)
        swizzles = (value for value in map(self._value, known) if isinstance(value, Swizzle))
        return Pointer(next(filter(None, widths), None), next(addresses, 0), next(swizzles, None))


def _is_arithmetic(node: Node) -> bool:
    return node.kind != "name"


def _leads_to_elements(node: Node) -> bool:
    """Not into any other type: the elements of a ``complex<float>`` are no floats."""
    return node.kind != "name" or bool(_POINTER.fullmatch(_unqualified(node)))


def _shape_and_stride(shape: Any, stride: Any) -> Layout:
    if is_layout(shape):
        raise LayoutError(f"expected a shape before ':', found the layout {describe(shape)}")
    return Layout(shape, stride)


def _unqualified(node: Node) -> str:
    return re.split(r"::|\.", node.text)[-1]


def _walk(node: Node, enters: Callable[[Node], bool] = lambda _: True) -> Iterator[Node]:
    yield node
    if enters(node):
        for child in node.children:
            yield from _walk(child, enters)
