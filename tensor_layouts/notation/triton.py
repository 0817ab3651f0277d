"""Triton's encodings as layouts.

Each encoding is linear over F2: every bit of a register, lane, warp or block number (or of a
shared-memory offset) moves the tensor's coordinate by a fixed *basis*, and the moves combine
by XOR. An encoding of registers becomes ``(thread, value) -> column-major index``, as in an
atom; one of shared memory is inverted, and becomes ``coordinate -> offset``.

>>> fields = {"vec": 8, "perPhase": 1, "maxPhase": 8, "order": (1, 0)}
>>> print(place(Encoding("swizzled_shared", fields), (8, 64)).layout)
(Swizzle(3, 3, 3)) o ((8, 64) : (64, 1))
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tensor_layouts.algebra import linear
from tensor_layouts.algebra.structure import prepend
from tensor_layouts.core import bitmatrix
from tensor_layouts.core.composed import LayoutExpr
from tensor_layouts.core.layout import Layout
from tensor_layouts.core.scalars import as_int, is_power_of_two, log2
from tensor_layouts.errors import LayoutError, describe

__all__ = ["Encoding", "Placed", "checked_shape", "place"]

MAX_RANK = 8
MAX_BITS = 64
"""Of all the inputs together, and so also of the tensor's size."""

_THREAD = ("lane", "warp", "block")
_INPUTS = ("register", "offset", *_THREAD)
_CLUSTER_FIELDS = ("CTAsPerCGA", "CTASplitNum", "CTAOrder", "CGALayout")
_LONGEST_TMA_BOX = 256

Shape = tuple[int, ...]


class Placed(NamedTuple):
    """An encoding that has met its shape. ``lanes`` is None in shared memory."""

    layout: LayoutExpr
    shape: Shape
    lanes: int | None = None
    blocks: int = 1


@dataclass(frozen=True)
class Encoding:
    """``#ttg.kind<{fields}>`` as it was written. The methods read a field and check it."""

    kind: str
    fields: Mapping[str, Any]

    def __str__(self) -> str:
        return f"#ttg.{self.kind}"

    def get(self, name: str, expected: str, is_valid: Callable[[Any], bool]) -> Any:
        if name not in self.fields:
            raise LayoutError(f"{self} needs the field {name}")
        if not is_valid(self.fields[name]):
            found = describe(self.fields[name])
            raise LayoutError(f"{self}: expected {name} to be {expected}, found {found}")
        return self.fields[name]

    def choice(self, name: str, *allowed: int) -> Any:
        return self.get(name, f"one of {allowed}", lambda value: value in allowed)

    def flag(self, name: str) -> bool:
        return name in self.fields and bool(self.choice(name, False, True))

    def power(self, name: str) -> Any:
        return self.get(name, "a power of two", _is_power)

    def powers(self, name: str, rank: int) -> Any:
        expected = f"{rank} powers of two, one for each dimension"
        return self.get(name, expected, lambda value: _is_list(value, _is_power, rank))

    def order(self, name: str, rank: int) -> Any:
        def is_order(value: Any) -> bool:
            return _is_list(value, _is_count, rank) and sorted(value) == [*range(rank)]

        return self.get(name, f"an order of the shape's {rank} dimensions", is_order)

    def bases(self, name: str, rank: int) -> list[list[int]]:
        def are_bases(value: Any) -> bool:
            return _is_list(value, lambda basis: _is_list(basis, _is_count, rank))

        if name not in self.fields:
            return []
        return [*map(list, self.get(name, f"a list of coordinates of rank {rank}", are_bases))]

    def parent(self) -> Any:
        return self.get("parent", "an encoding", lambda value: isinstance(value, Encoding))


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value <= 1 << MAX_BITS


def _is_power(value: Any) -> bool:
    return _is_count(value) and is_power_of_two(value)


def _is_list(value: Any, is_item: Callable[[Any], bool], length: int | None = None) -> bool:
    return type(value) is tuple and length in (None, len(value)) and all(map(is_item, value))


class _Bases:
    """The bases of each input, and the part of the tensor that they cover so far."""

    def __init__(self, rank: int, given: Mapping[str, list[list[int]]] | None = None) -> None:
        self.of = {name: (given or {}).get(name, []) for name in _INPUTS}
        every = [basis for bases in self.of.values() for basis in bases]
        reach = [max((basis[dim] for basis in every), default=0) for dim in range(rank)]
        self.covered = [1 << furthest.bit_length() for furthest in reach]

    def spread(self, name: str, dim: int, count: int, *, broadcast: bool = False) -> None:
        """Give ``count`` times as many of ``name``, side by side along ``dim``."""
        for _ in range(log2(count)):
            basis = [0] * len(self.covered)
            if not broadcast:
                basis[dim] = self.covered[dim]
                self.covered[dim] *= 2
            self.of[name].append(basis)

    def repeat(self, name: str, shape: Sequence[int], order: Iterable[int]) -> None:
        for dim in order:
            self.spread(name, dim, max(shape[dim] // self.covered[dim], 1))

    def fit(self, shape: Sequence[int], order: Iterable[int]) -> None:
        """Registers repeat a pattern that is too small; one too large wraps, and so broadcasts."""
        self.repeat("register", shape, order)
        for bases in self.of.values():
            bases[:] = [[step % size for step, size in zip(b, shape, strict=True)] for b in bases]
        self.covered = list(shape)

    def fit_cluster(self, blocks: _Bases, shape: Shape, order: Iterable[int]) -> _Bases:
        """`fit` to one block's share of the tensor, and set the blocks side by side."""
        share = [max(size // parts, 1) for size, parts in zip(shape, blocks.covered, strict=True)]
        self.fit(share, order)
        self.of["block"] = [
            [step * unit % size for step, unit, size in zip(basis, share, shape, strict=True)]
            for basis in blocks.of["block"]
        ]
        return self


def checked_shape(shape: Any) -> Shape:
    if not isinstance(shape, tuple | list) or not 1 <= len(shape) <= MAX_RANK:
        raise LayoutError(f"a Triton shape has 1 to {MAX_RANK} dimensions, not {describe(shape)}")
    sizes = tuple(as_int(size, "a dimension") for size in shape)
    if not all(map(_is_power, sizes)) or math.prod(sizes) > 1 << MAX_BITS:
        raise LayoutError(
            f"Triton's dimensions are powers of two, 2**{MAX_BITS} elements at most, not {sizes}"
        )
    return sizes


def place(encoding: Encoding, shape: Sequence[int] | None) -> Placed:
    """The layout of a tensor of ``shape`` with this encoding."""
    if shape is None:
        shape = _shape_of_bases(encoding)
    is_shared = encoding.kind in _SHARED
    if is_shared and len(shape) == _shared_rank(encoding, len(shape)) + 1:
        # A pipeline's buffers lie one after another.
        buffer = place(encoding, checked_shape(shape[1:]))
        stages = Layout(shape[0], math.prod(buffer.shape))
        return Placed(prepend(buffer.layout, stages), tuple(shape))
    sizes = checked_shape(shape)
    bases = _bases(encoding, sizes)
    index = Layout(sizes)
    columns = {name: [index(*basis) for basis in vectors] for name, vectors in bases.of.items()}
    every = [column for group in columns.values() for column in group]
    if len(every) > MAX_BITS:
        raise LayoutError(f"{encoding} has more than the limit of {MAX_BITS} bases")
    if bitmatrix.rank(every) != log2(math.prod(sizes)):
        raise LayoutError(f"the bases of {encoding} do not reach every element of {sizes}")
    if not is_shared:
        threads = [column for name in _THREAD for column in columns[name]]
        values = columns["register"]
        layout = linear.from_columns(threads + values, (1 << len(threads), 1 << len(values)))
        return Placed(layout, sizes, 1 << len(columns["lane"]), 1 << len(columns["block"]))
    offsets = bitmatrix.inverse(columns["offset"])
    if offsets is None or columns["block"]:
        raise LayoutError(f"{encoding} does not give each element one offset in one block")
    return Placed(linear.from_columns(offsets, sizes), sizes)


def _shape_of_bases(encoding: Encoding) -> Shape:
    lists = [value for value in encoding.fields.values() if type(value) is tuple and value]
    if encoding.kind in _KINDS and (encoding.kind not in ("linear", "shared_linear") or not lists):
        raise LayoutError(
            f"{encoding} needs the tensor's shape: give one, or paste the whole tensor<...> type"
        )
    rank = len(lists[0][0]) if lists and type(lists[0][0]) is tuple else 1
    return tuple(_given(encoding, rank).covered)


def _shared_rank(encoding: Encoding, default: int) -> int:
    if encoding.kind == "shared_linear":
        return len(_shape_of_bases(encoding))
    order = encoding.fields.get("order")
    if encoding.kind == "nvmma_shared":
        return int(encoding.choice("rank", *range(MAX_RANK))) if "rank" in encoding.fields else 2
    return len(order) if type(order) is tuple else default


def _bases(encoding: Encoding, shape: Shape) -> _Bases:
    if encoding.kind not in _KINDS:
        raise LayoutError(f"expected one of the encodings {', '.join(_KINDS)}, found {encoding}")
    build, known = _KINDS[encoding.kind]
    for name in encoding.fields:
        if name not in (*known.split(), *_CLUSTER_FIELDS):
            raise LayoutError(f"{encoding} has the fields {known.replace(' ', ', ')}, not {name}")
    bases = build(encoding, shape)
    if encoding.kind in _SHARED:
        bases.of["block"] += _cluster(encoding, len(shape)).of["block"]
    return bases


def _cluster(encoding: Encoding, rank: int) -> _Bases:
    """The blocks of a cluster: as bases since Triton 3.6, and as three lists before."""
    blocks = _Bases(rank, {"block": encoding.bases("CGALayout", rank)})
    if encoding.fields.keys() & _CLUSTER_FIELDS[:3]:
        counts, parts = encoding.powers("CTAsPerCGA", rank), encoding.powers("CTASplitNum", rank)
        for dim in encoding.order("CTAOrder", rank):
            if parts[dim] > counts[dim]:
                raise LayoutError(f"{encoding}: CTASplitNum cannot exceed CTAsPerCGA")
            blocks.spread("block", dim, parts[dim])
            blocks.spread("block", dim, counts[dim] // parts[dim], broadcast=True)
    return blocks


def _given(encoding: Encoding, rank: int) -> _Bases:
    return _Bases(rank, {name: encoding.bases(name, rank) for name in _INPUTS})


def _last_first(rank: int) -> list[int]:
    return [*range(rank)][::-1]


def _blocked(encoding: Encoding, shape: Shape) -> _Bases:
    rank = len(shape)
    bases, order = _Bases(rank), encoding.order("order", rank)
    fields = {"register": "sizePerThread", "lane": "threadsPerWarp", "warp": "warpsPerCTA"}
    for name, field in fields.items():
        for dim in order:
            bases.spread(name, dim, encoding.powers(field, rank)[dim])
    return bases.fit_cluster(_cluster(encoding, rank), shape, order)


def _linear(encoding: Encoding, shape: Shape) -> _Bases:
    bases = _given(encoding, len(shape))
    registers = bases.of["register"][:]
    moved = [dim for basis in registers for dim, step in enumerate(basis) if step]
    bases.fit(shape, dict.fromkeys([*moved, *_last_first(len(shape))]))
    # Registers that a small tensor has no use for are dropped, not broadcast.
    fitted = enumerate(bases.of["register"])
    bases.of["register"] = [basis for bit, basis in fitted if any(basis) or not any(registers[bit])]
    return bases


def _slice(encoding: Encoding, shape: Shape) -> _Bases:
    dim, parent = encoding.choice("dim", *range(len(shape) + 1)), encoding.parent()
    if parent.kind in _SHARED:
        raise LayoutError(f"{encoding} needs a parent in registers, not {parent}")
    whole = _bases(parent, checked_shape((*shape[:dim], 1, *shape[dim:])))
    kept = {name: [b[:dim] + b[dim + 1 :] for b in bases] for name, bases in whole.of.items()}
    return _Bases(len(shape), kept | {"register": [*filter(any, kept["register"])]})


def _fragments(mma: Encoding, shape: Shape, tile: Shape, width: int, operand: int | None) -> _Bases:
    """Tensor-core fragments: a quad of lanes lies along the inner side of ``tile``."""
    rank = len(shape)
    if rank not in (2, 3):
        raise LayoutError(f"{mma} is for shapes of rank 2 or 3, not {shape}")
    bases, order, warp_order = _Bases(rank), _last_first(rank), _last_first(rank)
    if operand == 1:
        order[:2] = order[1::-1]
    if mma.choice("versionMajor", 2, 3) == 3:
        warp_order[:2] = warp_order[1::-1]
    inner, outer = order[:2]
    bases.spread("register", inner, width)
    bases.spread("lane", inner, 4)
    bases.spread("lane", outer, 8)
    bases.spread("register", outer, tile[0] // 8)
    bases.spread("register", inner, tile[1] // (4 * width))
    # Warps that differ only along K hold the same operand.
    summed = None if operand is None else inner
    for dim in warp_order:
        bases.spread("warp", dim, mma.powers("warpsPerCTA", rank)[dim], broadcast=dim == summed)
    blocks = _cluster(mma, rank).of["block"]
    blocks = [[step * (dim != summed) for dim, step in enumerate(basis)] for basis in blocks]
    return bases.fit_cluster(_Bases(rank, {"block": blocks}), shape, order)


def _nvidia_mma(encoding: Encoding, shape: Shape) -> _Bases:
    hopper = encoding.choice("versionMajor", 2, 3) == 3
    instruction = encoding.powers("instrShape", 3 if hopper else len(shape))
    tile = instruction[:2] if hopper else instruction[-2:]
    if min(tile) < 8:
        raise LayoutError(f"{encoding}: an instruction covers at least 8x8, not {tile}")
    return _fragments(encoding, shape, tile, 2, None)


def _dot_operand(encoding: Encoding, shape: Shape) -> _Bases:
    operand, parent = encoding.choice("opIdx", 0, 1), encoding.parent()
    if parent.kind != "nvidia_mma":
        raise LayoutError(f"expected {encoding} to have a #ttg.nvidia_mma parent, found {parent}")
    _bases(parent, shape)
    width = encoding.power("kWidth")
    return _fragments(parent, shape, (8 if operand else 16, 8 * width), width, operand)


def _swizzle_rows(bases: _Bases, row: int, column: int, vec: int, per: int, phases: int) -> None:
    width = bases.covered[column]
    for basis in bases.of["offset"]:
        basis[column] ^= vec * (basis[row] // per % phases) % width


def _swizzled_shared(encoding: Encoding, shape: Shape) -> _Bases:
    if encoding.flag("hasLeadingOffset"):
        raise LayoutError("hasLeadingOffset = true names no element width; use #ttg.nvmma_shared")
    bases, order = _Bases(len(shape)), encoding.order("order", len(shape))
    pattern = [encoding.power(name) for name in ("vec", "perPhase", "maxPhase")]
    bases.repeat("offset", shape, order)
    if len(shape) > 1:
        _swizzle_rows(bases, order[1], order[0], *pattern)
    return bases


def _nvmma_shared(encoding: Encoding, shape: Shape) -> _Bases:
    """TMA's boxes, one after another: each is a swizzle wide and at most 256 rows long."""
    if len(shape) != 2 or encoding.flag("fp4Padded"):
        raise LayoutError(f"{encoding} is read for shapes of rank 2, without fp4Padded")
    span = encoding.choice("swizzlingByteWidth", 0, 32, 64, 128)
    bits = encoding.choice("elementBitWidth", 8, 16, 32, 64)
    column, row = (0, 1) if encoding.flag("transposed") else (1, 0)
    bases, box = _Bases(2), [min(size, _LONGEST_TMA_BOX) for size in shape]
    if span:
        box[column] = span * 8 // bits
        if shape[column] < box[column] or shape[row] < 8:
            raise LayoutError(f"{encoding} needs at least 8 rows of {box[column]} elements")
        bases.repeat("offset", box, (column, row))
        _swizzle_rows(bases, row, column, 128 // bits, 128 // span, span // 16)
    else:
        bases.repeat("offset", box, (1, 0))
    bases.repeat("offset", shape, (0, 1) if span else (1, 0))
    return bases


def _shared_linear(encoding: Encoding, shape: Shape) -> _Bases:
    bases = _given(encoding, len(shape))
    if tuple(bases.covered) != shape:
        raise LayoutError(f"{encoding} covers the shape {tuple(bases.covered)}, not {shape}")
    return bases


_KINDS: dict[str, tuple[Callable[[Encoding, Shape], _Bases], str]] = {
    "blocked": (_blocked, "sizePerThread threadsPerWarp warpsPerCTA order"),
    "linear": (_linear, "register lane warp block"),
    "slice": (_slice, "dim parent"),
    "nvidia_mma": (_nvidia_mma, "versionMajor versionMinor warpsPerCTA instrShape"),
    "dot_op": (_dot_operand, "opIdx parent kWidth"),
    "swizzled_shared": (_swizzled_shared, "vec perPhase maxPhase order"),
    "shared": (_swizzled_shared, "vec perPhase maxPhase order hasLeadingOffset"),
    "nvmma_shared": (_nvmma_shared, "swizzlingByteWidth transposed elementBitWidth fp4Padded rank"),
    "shared_linear": (_shared_linear, "offset block alignment"),
}
_SHARED = {kind for kind in _KINDS if "shared" in kind}
