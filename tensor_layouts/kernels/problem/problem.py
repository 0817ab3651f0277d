"""A problem: a box of coordinates, and the operands that a kernel reads and writes at each."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

from tensor_layouts.kernels.ir.index import Value, bounds, divisor, evaluate, names
from tensor_layouts.kernels.ir.symbols import TYPICAL_SIZE, typical
from tensor_layouts.kernels.problem.operands import Mapped, Operand, Strided

__all__ = ["Axis", "Canonical", "Output", "Problem", "sample_sizes"]


class Output(NamedTuple):
    data: Operand
    scales: Mapped | None = None
    block: tuple[Value, ...] = ()
    """The extents of the elements that share a scale. None exceeds the problem's."""


@dataclass(frozen=True)
class Problem:
    """What one part of a kernel does. With no source, it writes a constant."""

    extents: tuple[Value, ...]
    sources: tuple[Operand, ...]
    """The elements, then any further operands of ``fn``."""
    outputs: tuple[Output, ...]
    conversion_cost: float = 0
    hints: tuple[tuple[str, int], ...] = field(default=(), kw_only=True)
    """Typical values of run-time sizes."""

    @property
    def fills(self) -> bool:
        return not self.sources

    @property
    def operands(self) -> Iterator[Operand]:
        yield from self.sources
        for data, scales, _ in self.outputs:
            yield from (data, scales) if scales else (data,)

    def typical(self, value: Value) -> int:
        return value if isinstance(value, int) else typical(value, dict(self.hints))

    @functools.cached_property
    def typical_extents(self) -> tuple[int, ...]:
        return tuple(max(self.typical(extent), 1) for extent in self.extents)

    @functools.cached_property
    def typical_sizes(self) -> dict[str, int]:
        found = {name for extent in self.extents for name in names(extent)}
        found = found.union(*(operand.size_names for operand in self.operands))
        return dict.fromkeys(found, TYPICAL_SIZE) | dict(self.hints)

    def extents_of(self, operand: Operand) -> tuple[Value, ...]:
        """How far an operand reaches. A source that is padded ends before the problem does."""
        if not isinstance(operand, Mapped) or operand is not next(iter(self.sources), None):
            return self.extents
        if not operand.lookup:
            return operand.extents
        axis, table, _ = operand.lookup
        return *operand.extents[:axis], *table.extents, *operand.extents[axis + 1 :]


class Axis(NamedTuple):
    extent: Value
    src: Value
    dst: Value


@dataclass(frozen=True)
class Canonical(Problem):
    """One output, and operands that are all `Strided`, over the fewest axes.

    The axes are in order of increasing, positive destination stride.
    """

    shows_its_tile: bool = field(default=False, kw_only=True)
    """People read its plan for a shared layout, so even a tiny transpose gets one, for 3%."""

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        """Planning looks a problem up thousands of times."""
        return hash(self.axes)

    @functools.cached_property
    def dst(self) -> Strided:
        return cast(Strided, self.outputs[0].data)

    @functools.cached_property
    def src(self) -> Strided:
        """For a fill, as if one element were broadcast."""
        constant = Strided("fill", self.dst.bits, strides=tuple(int(n == 1) for n in self.extents))
        return cast(Strided, self.sources[0]) if self.sources else constant

    @functools.cached_property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(map(Axis, self.extents, self.src.strides, self.dst.strides))

    def with_axes(self, axes: Sequence[Axis]) -> Canonical:
        extents, src, dst = zip(*axes, strict=True)
        sources = (replace(self.src, strides=src),) * len(self.sources)
        outputs = (Output(replace(self.dst, strides=dst)),)
        return replace(self, extents=extents, sources=sources, outputs=outputs)

    @functools.cached_property
    def src_order(self) -> tuple[int, ...]:
        """The axes from the smallest source stride to the largest."""
        strides = [abs(self.typical(stride)) for stride in self.src.strides]
        return tuple(sorted(range(len(strides)), key=strides.__getitem__))

    @functools.cached_property
    def chunk(self) -> int:
        """The elements in one aligned read of the source."""
        if not self.src.remaps:
            return self.src.widest
        # Outside the layout's own offsets, a remap may leave the buffer. So chunks must hold
        # nothing else.
        units = [axis for axis in self.axes if axis.src == 1]
        others = [divisor(axis.src) for axis in self.axes if axis.src != 1]
        if len(units) != 1:
            return 1
        return math.gcd(self.src.widest, *map(divisor, (self.src.origin, units[0].extent)), *others)

    def src_span(self) -> tuple[Value, Value]:
        """The least and the greatest source offset, before the remaps."""
        low = high = self.src.origin
        for extent, stride, _ in self.axes:
            if typical(stride) < 0:
                low = low + (extent - 1) * stride
            else:
                high = high + (extent - 1) * stride
        return low, high

    @functools.cached_property
    def needs_wide_offsets(self) -> bool:
        """Whether either side spans 2 GiB or more."""
        return any(
            sum(
                bounds(extent)[1] * max(map(abs, bounds(stride)))
                for extent, stride in zip(self.extents, side.strides, strict=True)
            )
            * side.bits
            >= 8 << 31
            for side in (self.src, self.dst)
        )


def sample_sizes(problem: Problem) -> dict[str, int]:
    """The typical sizes, unless they leave nothing to copy, or offsets too large for NumPy."""
    growing = ({k: n << bits for k, n in problem.typical_sizes.items()} for bits in range(32))
    filled = (each for each in growing if all(evaluate(n, each) > 0 for n in problem.extents))
    sizes = next(filled, dict(problem.typical_sizes))
    reaches = [
        extent * stride
        for operand in problem.operands
        if isinstance(operand, Strided)
        for extent, stride in zip(problem.extents, operand.strides, strict=True)
    ]
    while max(sizes.values(), default=1) > 1 and any(
        abs(int(evaluate(reach, sizes))) >> 56 for reach in reaches
    ):
        sizes = {name: max(size // 2, 1) for name, size in sizes.items()}
    return sizes
