"""A program: declared buffers, and statements that call instructions on them.

Addresses are `Value`s, integer expressions that know their range. Data lies in registers, whose
*kind* is their C type. An `Instruction` says only what it is: ``render`` holds the table that
prints each one, and ``simulator`` the table that runs it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

from tensor_layouts.hardware.targets import STATIC_SHARED_BYTES
from tensor_layouts.kernels.ir.index import Index, Value, names

__all__ = [
    "ANY_ELEMENT",
    "BLOCK",
    "DOUBLE_WORD",
    "TENSOR_MAP",
    "THREAD",
    "TURN",
    "WORD",
    "Address",
    "Assign",
    "Buffer",
    "Call",
    "Comment",
    "Constant",
    "Declare",
    "Define",
    "Expression",
    "For",
    "Grid",
    "If",
    "Instruction",
    "Let",
    "Program",
    "Register",
    "Slot",
    "Space",
    "Statement",
    "Test",
    "calls_in",
    "kind_of",
    "pruned",
    "register_kind",
    "storage_kind",
    "walk",
]

THREAD, BLOCK, TURN = "thread", "block", "turn"
WORD, DOUBLE_WORD = "unsigned", "unsigned long long"
ANY_ELEMENT, TENSOR_MAP = "Element", "Map"
"""Kinds that the caller of a function chooses."""

Space: TypeAlias = Literal["global", "shared", "registers"]

_STORAGE = {8: "unsigned char", 16: "unsigned short", 32: WORD, 64: "uint2", 128: "uint4"}


def storage_kind(bits: int) -> str:
    """The C type with which memory holds this many bits."""
    return _STORAGE[max(bits, 8)]


def register_kind(bits: int) -> str:
    """The C type with which registers hold them, zero-extended to a word."""
    return _STORAGE[max(bits, 32)]


class Buffer(NamedTuple):
    """An array of elements of ``bits`` bits, which C sees as an array of ``kind``."""

    name: str
    space: Space
    bits: int
    kind: str
    size: int = 0
    """Its elements, if the program declares it and does not take it as a parameter."""
    writable: bool = True
    alignment: int = 1
    """The bytes that its address is a multiple of."""

    @property
    def allocated_bytes(self) -> int:
        """Whole rows of the banks."""
        return -(-self.size * self.bits // 1024) * 128


@dataclass(frozen=True)
class Register:
    """A parameter, or what a `Define` has named."""

    name: str
    kind: str


@dataclass(frozen=True)
class Slot:
    """One element of a thread's array of registers."""

    array: Buffer
    index: Value


@dataclass(frozen=True)
class Address:
    """``offset`` elements into global or shared memory."""

    buffer: Buffer
    offset: Value = 0


@dataclass(frozen=True)
class Constant:
    bits: int
    kind: str = WORD
    text: str = ""
    """How to spell it, if not in hexadecimal."""


@dataclass(frozen=True)
class Test:
    """Whether ``a < b`` for every pair."""

    pairs: tuple[tuple[Value, Value], ...]


@dataclass(frozen=True)
class Instruction:
    @property
    def kind(self) -> str:
        """The C type of the result."""
        return "void"


@dataclass(frozen=True)
class Call:
    """An expression, or if its result is not used a statement."""

    instruction: Instruction
    arguments: tuple[Expression, ...] = ()


Expression: TypeAlias = "Value | Register | Slot | Address | Constant | Test | Call"


@dataclass(frozen=True)
class Comment:
    text: str


@dataclass(frozen=True)
class Let:
    """Name an integer, which must lie in ``low..high``."""

    name: str
    value: Expression
    low: int
    high: int
    opaque: bool = False
    """Keep the optimiser from taking the value apart where it is used."""
    note: str = ""


@dataclass(frozen=True)
class Define:
    """Name some data."""

    register: Register
    value: Expression
    note: str = ""


@dataclass(frozen=True)
class Declare:
    """Give each thread an array of registers."""

    array: Buffer
    initial: int | None = None


@dataclass(frozen=True)
class Assign:
    slot: Slot
    value: Expression


@dataclass(frozen=True)
class For:
    name: str
    count: Value
    body: tuple[Statement, ...]
    unroll: bool | int
    """Wholly, not at all, or this many passes at a time."""


@dataclass(frozen=True)
class If:
    test: Test
    body: tuple[Statement, ...]
    otherwise: tuple[Statement, ...] = ()
    predicate: str = ""
    """A name for the test, to print no branch: all run the body, and its accesses take the test.

    The body may name values, load, store and assign. Where the test fails, a register that it
    assigns holds anything, unless that has an initial value.
    """


Statement: TypeAlias = Comment | Let | Define | Declare | Assign | Call | For | If


class Grid(NamedTuple):
    """How a kernel is launched."""

    blocks: Value
    threads: int
    resident_blocks: int = 0
    """Blocks that the compiler must leave room for on a multiprocessor; 0 leaves it free."""
    arch: int = 0
    """The ``__CUDA_ARCH__`` for which that number holds."""
    at_most: tuple[tuple[Value, Value], ...] = ()
    """The run-time sizes must make ``a <= b`` for every pair."""


@dataclass(frozen=True)
class Program:
    """A kernel, or without a ``grid`` a function for someone else's kernel."""

    name: str
    header: str
    parameters: tuple[Buffer | Register, ...]
    body: tuple[Statement, ...]
    shared: tuple[Buffer, ...] = ()
    grid: Grid | None = None
    callers: int = 1
    """The threads that call a function together."""

    @property
    def shared_bytes(self) -> int:
        return sum(buffer.allocated_bytes for buffer in self.shared)

    @property
    def dynamic_shared_bytes(self) -> int:
        return self.shared_bytes if self.shared_bytes > STATIC_SHARED_BYTES else 0


def kind_of(expression: Expression) -> str:
    match expression:
        case Register(kind=kind) | Constant(kind=kind) | Slot(array=Buffer(kind=kind)):
            return kind
        case Call(instruction):
            return instruction.kind
    return "int"


def walk(body: tuple[Statement, ...]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, For | If):
            yield from walk(statement.body)
        if isinstance(statement, If):
            yield from walk(statement.otherwise)


def calls_in(node: Statement | Expression) -> Iterator[Call]:
    """Those of one statement or expression, but not of the statements that it encloses."""
    if isinstance(node, Let | Define | Assign):
        yield from calls_in(node.value)
    elif isinstance(node, Call):
        yield node
        for argument in node.arguments:
            yield from calls_in(argument)


def _uses(expression: Expression) -> set[str]:
    match expression:
        case Index():
            return names(expression)
        case Register(name):
            return {name}
        case Slot(buffer, offset) | Address(buffer, offset):
            return {buffer.name, *names(offset)}
        case Test(pairs):
            return {name for pair in pairs for side in pair for name in names(side)}
        case Call(_, arguments):
            return {name for argument in arguments for name in _uses(argument)}
    return set()


def pruned(
    body: tuple[Statement, ...], results: Iterable[Expression] = ()
) -> tuple[tuple[Statement, ...], set[str]]:
    """Without what neither it nor some results use; and the names that it takes from outside."""
    kept: list[Statement] = []
    needed = {name for result in results for name in _uses(result)}
    for statement in reversed(body):
        match statement:
            case Let(name, value) | Define(Register(name), value):
                if name not in needed:
                    continue
                needed.remove(name)
                needed |= _uses(value)
            case Declare(array):
                if array.name not in needed:
                    continue
                needed.remove(array.name)
            case Assign(slot, value):
                needed |= _uses(slot) | _uses(value)
            case Call():
                needed |= _uses(statement)
            case For(name, count, inner):
                inner, used = pruned(inner)
                if _is_idle(inner):
                    continue
                statement = replace(statement, body=inner)
                needed |= used - {name} | names(count)
            case If(test, inner, otherwise):
                (inner, used), (otherwise, also_used) = pruned(inner), pruned(otherwise)
                if _is_idle(inner + otherwise):
                    continue
                statement = replace(statement, body=inner, otherwise=otherwise)
                needed |= used | also_used | _uses(test)
        kept.append(statement)
    return tuple(reversed(kept)), needed


def _is_idle(body: tuple[Statement, ...]) -> bool:
    return all(isinstance(statement, Comment) for statement in body)
