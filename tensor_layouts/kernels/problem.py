"""A copy in canonical form: a few axes, each with an extent and a stride on either side.

Both layouts are refined to one shape, unit extents are dropped, axes are sorted by
destination stride and merged where they merge on both sides. Whatever is not affine, such
as a swizzle, becomes a function applied to the finished offset.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tensor_layouts.algebra.queries import xor_columns
from tensor_layouts.core import modes as flat
from tensor_layouts.core.bitmatrix import union
from tensor_layouts.core.layout import Layout
from tensor_layouts.core.strides import XOR
from tensor_layouts.core.swizzle import Swizzle
from tensor_layouts.kernels.indexing import Value, apply, bounds, divisor, evaluate, names
from tensor_layouts.kernels.ir import VECTOR_BYTES

__all__ = ["Axis", "Problem", "Side", "canonical", "nominal"]

NOMINAL_SIZE = 4096
"""What the planner takes a run-time size to be."""


def nominal(value: Value) -> int:
    """A typical value. That of a formula is never 0, so that it shows the formula's sign."""
    if isinstance(value, int):
        return value
    typical = int(evaluate(value, dict.fromkeys(names(value), NOMINAL_SIZE)))
    return typical or (1 if bounds(value)[1] > 0 else -1)


class Axis(NamedTuple):
    extent: Value
    src: Value
    dst: Value


@dataclass(frozen=True)
class Side:
    """One buffer. An element lies at ``outers(origin + coordinate . strides)``."""

    itemsize: int
    aligned: bool = True
    """Whether the pointer is a multiple of 16 bytes."""
    origin: Value = 0
    outers: tuple[tuple[Layout | Swizzle, int], ...] = ()
    """Functions applied in turn, each with a number to add to its result."""

    def address(self, offset: Value) -> Value:
        for function, shift in self.outers:
            offset = apply(function, offset) + shift
        return offset

    @functools.cached_property
    def widest(self) -> int:
        """The most elements that one access can move."""
        width = VECTOR_BYTES // self.itemsize
        if self.outers and not self.aligned:
            return 1
        return math.gcd(width, *(math.gcd(_kept_together(f), shift) for f, shift in self.outers))


def _kept_together(function: Layout | Swizzle) -> int:
    """The size of the aligned runs that a function moves whole, to aligned places."""
    if isinstance(function, Swizzle):
        return 1 << function.base
    if function._kind & XOR:
        columns = xor_columns(function)
        return max(
            1 << bits
            for bits in range(len(columns) + 1)
            if columns[:bits] == [1 << bit for bit in range(bits)]
            and not union(columns[bits:]) % (1 << bits)
        )
    (extent, stride), *others = flat.coalesce_open(function._modes)
    return math.gcd(extent, *(step for _, step in others)) if stride == 1 else 1


@dataclass(frozen=True)
class Problem:
    """What one part of a kernel does. With ``fills``, it writes a constant and reads nothing."""

    axes: tuple[Axis, ...]
    src: Side
    dst: Side
    fills: bool = False
    conversion_cost: float = 0

    @functools.cached_property
    def extents(self) -> tuple[int, ...]:
        return tuple(nominal(axis.extent) for axis in self.axes)

    @functools.cached_property
    def nominal_sizes(self) -> dict[str, int]:
        values = [
            self.src.origin,
            self.dst.origin,
            *(value for axis in self.axes for value in axis),
        ]
        return {name: NOMINAL_SIZE for value in values for name in names(value)}

    @functools.cached_property
    def src_order(self) -> tuple[int, ...]:
        """The axes from the smallest source stride to the largest."""
        return tuple(sorted(range(len(self.axes)), key=lambda k: abs(nominal(self.axes[k].src))))

    @functools.cached_property
    def chunk(self) -> int:
        """The elements in one aligned read of the source."""
        if not self.src.outers:
            return self.src.widest
        # Outside the layout's own offsets, an outer function may leave the buffer. So chunks
        # must hold nothing else.
        units = [axis for axis in self.axes if axis.src == 1]
        others = [divisor(axis.src) for axis in self.axes if axis.src != 1]
        if len(units) != 1:
            return 1
        return math.gcd(self.src.widest, *map(divisor, (self.src.origin, units[0].extent)), *others)

    def src_span(self) -> tuple[Value, Value]:
        """The least and the greatest source offset, before the outer functions."""
        low = high = self.src.origin
        for extent, stride, _ in self.axes:
            if nominal(stride) < 0:
                low = low + (extent - 1) * stride
            else:
                high = high + (extent - 1) * stride
        return low, high

    @functools.cached_property
    def needs_wide_offsets(self) -> bool:
        """Whether either side spans 2 GiB or more."""
        return any(
            sum(bounds(axis.extent)[1] * max(map(abs, bounds(axis[k]))) for axis in self.axes)
            * side.itemsize
            >= 1 << 31
            for k, side in ((1, self.src), (2, self.dst))
        )


def canonical(axes: Sequence[Axis], src: Side, dst: Side, **options: Any) -> Problem:
    """The same copy over the fewest axes, in order of increasing, positive destination stride."""
    forward = []
    for extent, src_stride, dst_stride in axes:
        if extent == 1:
            continue
        if nominal(dst_stride) < 0:
            src = replace(src, origin=src.origin + (extent - 1) * src_stride)
            dst = replace(dst, origin=dst.origin + (extent - 1) * dst_stride)
            src_stride, dst_stride = -src_stride, -dst_stride
        forward.append(Axis(extent, src_stride, dst_stride))
    merged: list[Axis] = []
    for axis in sorted(forward, key=lambda axis: nominal(axis.dst)):
        last = merged[-1] if merged else None
        if last and (last.extent * last.src, last.extent * last.dst) == (axis.src, axis.dst):
            merged[-1] = last._replace(extent=last.extent * axis.extent)
        else:
            merged.append(axis)
    return Problem(tuple(merged) or (Axis(1, 1, 1),), src, dst, **options)
