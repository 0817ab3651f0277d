"""The table of instructions: how each is spelled in C++, and which helpers that needs.

``arithmetic`` and ``memory`` fill it. A spelling is a `Code`, which carries its definitions.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensor_layouts.kernels.ir.program import Address, Expression, Instruction
from tensor_layouts.kernels.numerics.code import Code, code

__all__ = [
    "INLINE",
    "Arguments",
    "assembly",
    "called",
    "helper",
    "registers",
    "shared_address",
    "spell",
    "words_of_v",
]

INLINE = "__device__ __forceinline__"


class Arguments(NamedTuple):
    given: tuple[Expression, ...]
    printed: Callable[[Expression], Code]
    predicate: str = ""
    """That of the `If` around the call, if it has one."""

    @property
    def texts(self) -> list[Code]:
        return [*map(self.printed, self.given)]

    @property
    def address(self) -> Address:
        """The first, which for an access says where."""
        assert isinstance(self.given[0], Address)
        return self.given[0]


@functools.singledispatch
def spell(instruction: Instruction, arguments: Arguments) -> Code:
    raise NotImplementedError(f"{instruction} has no spelling")


def helper(name: str, *definitions: str) -> Code:
    return Code(name, definitions)


def called(function: Code | str, *arguments: Code) -> Code:
    name = Code(function) if isinstance(function, str) else function
    return code(f"{{}}({', '.join('{}' for _ in arguments)})", name, *arguments)


def shared_address(pointer: str, name: str = "address") -> str:
    return f"const unsigned {name} = static_cast<unsigned>(__cvta_generic_to_shared({pointer}));"


def registers(first: int, count: int) -> str:
    names = ", ".join(f"%{first + k}" for k in range(count))
    return f"{{{names}}}"


def words_of_v(constraint: str, count: int) -> list[str]:
    """Of a variable ``v``, as operands."""
    return [f'"{constraint}"(v{f".{field}" * (count > 1)})' for field in "xyzw"[:count]]


def assembly(
    text: str, outputs: Sequence[str] = (), inputs: Sequence[str] = (), *, fenced: bool = True
) -> str:
    """A statement of a helper. The compiler moves no access across one that is ``fenced``."""
    parts = outputs, inputs, *[['"memory"']] * fenced
    operands = " ".join(f": {', '.join(part)}".strip() for part in parts)
    line = f'asm volatile("{text}" {operands});'
    return line if len(line) < 96 else f'asm volatile("{text}"\n      {operands});'
