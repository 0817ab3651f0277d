"""Fragments: elements that lie in registers, and the words that are made of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensor_layouts.kernels.ir.builder import Builder
from tensor_layouts.kernels.ir.index import Value, divisor, split_constant
from tensor_layouts.kernels.ir.instructions import (
    Convert,
    Field,
    Interleave,
    Join,
    Pack,
    Pick,
    WordOf,
)
from tensor_layouts.kernels.ir.program import Call, Expression
from tensor_layouts.kernels.numerics import Elementwise

__all__ = ["Held", "converted", "gather", "packed", "words_of"]


class Held(NamedTuple):
    """An element of ``bits`` bits, from bit ``start`` of a register that holds ``filled`` bits."""

    register: Expression
    start: int
    bits: int
    filled: int

    def word(self, index: int = 0) -> Expression:
        """The word that holds the element, or one of its several."""
        return words_of(self.register, self.filled)[self.start // 32 + index]

    @property
    def value(self) -> Expression:
        """The element alone, zero-extended."""
        if self.bits == 64:
            return Call(Join(), (self.word(0), self.word(1)))
        shift = self.start % 32
        is_topmost = shift + self.bits == min(self.filled, 32)
        mask = None if is_topmost else (1 << self.bits) - 1
        return Call(Field(shift, mask), (self.word(),)) if shift or mask else self.word()


def words_of(register: Expression, bits: int) -> list[Expression]:
    return [register] if bits <= 32 else [Call(WordOf(k), (register,)) for k in range(bits // 32)]


def gather(
    code: Builder,
    offsets: Sequence[Value],
    read: Callable[[Value, int], Expression],
    bits: int,
    widest: int,
    lead: Value = 0,
    *,
    named: bool = True,
) -> list[Held]:
    """The elements at ``offsets``, read in vectors wherever some are adjacent and aligned."""
    groups: dict[Value, set[int]] = {}
    for base, constant in map(split_constant, offsets):
        groups.setdefault(base, set()).add(constant)
    held: dict[Value, Held] = {}
    for base, constants in groups.items():
        at = code.let("at", base) if named else base
        for constant in sorted(constants):
            if base + constant in held:
                continue
            count = math.gcd(widest, divisor(base + constant + lead))
            while not constants.issuperset(range(constant, constant + count)):
                count //= 2
            register = code.define("in#", read(at + constant, count))
            for k in range(count):
                held[base + constant + k] = Held(register, k * bits, bits, count * bits)
    return [held[offset] for offset in offsets]


def packed(elements: Sequence[Held]) -> list[Expression]:
    """The words that hold elements unchanged, in this order."""
    bits = elements[0].bits
    if bits >= 32:
        return [element.word(k) for element in elements for k in range(bits // 32)]
    return [_word(elements[k : k + 32 // bits]) for k in range(0, len(elements), 32 // bits)]


def _word(group: Sequence[Held]) -> Expression:
    """Above the group's last element, the word may hold anything."""
    bits = group[0].bits
    words, places = [each.word() for each in group], [each.start % 32 // bits for each in group]
    if len(set(words)) == 1 and places == list(range(len(group))):
        return words[0]
    if bits < 8:
        return _nibbles(group)
    repeat = 32 // bits // len(group)
    return Call(Pick(tuple(places * repeat)), tuple(words * repeat))


def _nibbles(group: Sequence[Held]) -> Expression:
    """Where it can be done, whole bytes are moved first and their halves then."""
    halves = [{each.start // 4 % 2 for each in group[k::2]} for k in range(2)]
    if any(len(each) != 1 for each in halves):
        return Call(Pack(4), tuple(each.value for each in group))
    low, high = (
        _word([each._replace(start=each.start // 8 * 8, bits=8) for each in group[k::2]])
        for k in range(2)
    )
    taken = halves[0].pop(), halves[1].pop()
    return low if low == high and taken == (0, 1) else Call(Interleave(taken), (low, high))


def converted(
    function: Elementwise,
    name: str,
    elements: Sequence[Held],
    scalars: Sequence[Expression],
    operands: Sequence[Sequence[Expression]] = (),
) -> list[Expression]:
    """The words that hold a function's results, or for 64-bit results the double words.

    Each of the ``operands`` has a number for each element.
    """
    if function.is_identity:
        return packed(elements)
    arguments = list(zip((each.value for each in elements), *operands, strict=True))

    def joined(group: Sequence[Sequence[Expression]]) -> Expression:
        if len(group) <= 2:
            values = (*(value for each in group for value in each), *scalars)
            return Call(Convert(function, name, len(group)), values)
        pairs = tuple(joined(group[k : k + 2]) for k in range(0, len(group), 2))
        return Call(
            Pick((0,) * (16 // function.dst.bits)), pairs * (16 // function.dst.bits // len(pairs))
        )

    count = max(32 // function.dst.bits, 1)
    return [joined(arguments[k : k + count]) for k in range(0, len(elements), count)]
