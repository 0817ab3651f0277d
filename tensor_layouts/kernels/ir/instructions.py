"""The instructions of the IR. Each docstring starts with the arguments of a call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from tensor_layouts.kernels.ir.program import DOUBLE_WORD, WORD, Instruction, register_kind
from tensor_layouts.kernels.numerics import Elementwise

__all__ = [
    "AtomicMax",
    "AwaitCopies",
    "AwaitPreviousKernel",
    "Barrier",
    "Bits",
    "CommitTensorStores",
    "Convert",
    "CopyAsync",
    "ExpectBytes",
    "Field",
    "Interleave",
    "Join",
    "KeepOrder",
    "Lead",
    "Load",
    "LoadMatrices",
    "LookUp",
    "Maximum",
    "Number",
    "Pack",
    "Pick",
    "Position",
    "Prefetch",
    "Release",
    "Shuffle",
    "Store",
    "StoreMatrices",
    "TensorLoad",
    "TensorStore",
    "WordOf",
]


@dataclass(frozen=True)
class _GivesWord(Instruction):
    @property
    def kind(self) -> str:
        return WORD


@dataclass(frozen=True)
class Position(Instruction):
    """``()``: the thread's number in its block, or the block's in the grid."""

    of: Literal["thread", "block"]


@dataclass(frozen=True)
class Lead(Instruction):
    """``(address)``: how many elements it lies past a multiple of 32 bytes."""


@dataclass(frozen=True)
class WordOf(_GivesWord):
    """``(vector)``: one of its 32-bit words."""

    index: int


@dataclass(frozen=True)
class Field(_GivesWord):
    """``(word)``: its bits from ``shift`` up, under ``mask`` if there is one."""

    shift: int
    mask: int | None


@dataclass(frozen=True)
class Pick(_GivesWord):
    """``(word, ...)``: a word made of one half, or one byte, of each of two or four."""

    places: tuple[int, ...]


@dataclass(frozen=True)
class Pack(_GivesWord):
    """``(field, ...)``: a word made of fields of ``bits`` bits, the first lowest."""

    bits: int


@dataclass(frozen=True)
class Interleave(_GivesWord):
    """``(word, word)``: bytes whose low half is from the first, and whose high from the second.

    ``halves`` says of each word which half of its bytes is taken.
    """

    halves: tuple[int, int]


@dataclass(frozen=True)
class Join(Instruction):
    """``(low, high)``: two words as 64 bits."""

    @property
    def kind(self) -> str:
        return DOUBLE_WORD


@dataclass(frozen=True)
class Maximum(_GivesWord):
    """``(word, word)``: the larger as unsigned integers, or with ``bits=16`` of each half."""

    bits: int = 32


@dataclass(frozen=True)
class Number(Instruction):
    """``(bits)``: the float or double that has them."""

    bits: int

    @property
    def kind(self) -> str:
        return "float" if self.bits == 32 else "double"


@dataclass(frozen=True)
class Bits(_GivesWord):
    """``(float)``: its bits."""


@dataclass(frozen=True)
class Convert(Instruction):
    """``(element, ..., number, ...)``: a function of ``count`` elements, packed first lowest."""

    function: Elementwise
    name: str
    count: int = 1

    @property
    def kind(self) -> str:
        return DOUBLE_WORD if self.function.dst.bits == 64 else WORD


@dataclass(frozen=True)
class Shuffle(_GivesWord):
    """``(word, lane)``: the word that another lane of the warp passes. All 32 must call it.

    With ``butterfly``, that lane is the caller's own XOR ``lane``.
    """

    butterfly: bool = False


@dataclass(frozen=True)
class Load(Instruction):
    """``(address)``: aligned bits, zero-extended. A test may follow: zeros are its else."""

    bits: int
    ordered: bool = False
    """Keep the load after `AwaitPreviousKernel`."""
    policy: str = ""
    """For its lines in L2: "evict_last" or "evict_unchanged"."""
    prefetch: int = 0
    """Bring this many aligned bytes into L2: 128, 256, or 0 for no more than is read."""

    @property
    def kind(self) -> str:
        return register_kind(self.bits)


@dataclass(frozen=True)
class Store(Instruction):
    """``(address, piece, ...)``: the low bits of words, double words or one vector.

    A store of 4 bits leaves the other half of its byte to other threads.
    """

    bits: int
    ordered: bool = False
    """Keep it in order with the accesses of the code that calls this function."""


@dataclass(frozen=True)
class LookUp(Instruction):
    """``(address, limit, test)``: the signed integer there, if it is in ``0..limit - 1``; else -1.

    Where the test fails it is -1 too, and nothing is read.
    """


@dataclass(frozen=True)
class AtomicMax(Instruction):
    """``(address, word)``: raise an unsigned word in shared memory."""


@dataclass(frozen=True)
class Prefetch(Instruction):
    """``(address)``: ask L2 for its line."""

    evict_last: bool = False


@dataclass(frozen=True)
class Release(Instruction):
    """``(address)``: if L2 has its line, it forgets that the line was read with ``evict_last``."""


@dataclass(frozen=True)
class AwaitPreviousKernel(Instruction):
    """``()``: in a kernel that was launched early, wait until the one before it has ended."""


@dataclass(frozen=True)
class KeepOrder(Instruction):
    """``()``, by whole warps: the compiler moves no access across it."""


@dataclass(frozen=True)
class Barrier(Instruction):
    """``()``: wait for all threads of the block."""


@dataclass(frozen=True)
class CopyAsync(Instruction):
    """``(to, from)``: start a cp.async. A test may follow: zeros are its else."""

    bits: int
    skips_l1: bool


@dataclass(frozen=True)
class AwaitCopies(Instruction):
    """``()``: wait for all of this thread's cp.async."""


@dataclass(frozen=True)
class LoadMatrices(Instruction):
    """``(row's address)``: ldmatrix, which gives a word of each 8x8 matrix."""

    count: int
    transposed: bool

    @property
    def kind(self) -> str:
        return register_kind(32 * self.count)


@dataclass(frozen=True)
class StoreMatrices(Instruction):
    """``(row's address, word, ...)``: stmatrix."""

    count: int
    transposed: bool


@dataclass(frozen=True)
class ExpectBytes(Instruction):
    """``(barrier)``: arrive at an mbarrier, whose phase must also see this many bytes land."""

    count: int


@dataclass(frozen=True)
class TensorLoad(Instruction):
    """``(to, map, barrier, coordinate, ...)``: start a TMA load of one box.

    With ``multicast`` a mask comes last. The box lands in each block of the cluster that has a bit
    there, at the same address, and counts at that block's own barrier.
    """

    multicast: bool = False


@dataclass(frozen=True)
class TensorStore(Instruction):
    """``(from, map, coordinate, ...)``: start a TMA store of one box.

    With ``reduce``, which names the operation in PTX, each element is combined with the array's.
    """

    reduce: str = ""


@dataclass(frozen=True)
class CommitTensorStores(Instruction):
    """``()``: make a group of the TMA stores that this thread has started since the last one."""
