"""The same memory, counted in larger or smaller elements."""

from __future__ import annotations

import math
from typing import Any

from tensor_layouts.algebra import linear
from tensor_layouts.algebra.queries import as_layout_expr, xor_columns
from tensor_layouts.core.composed import ComposedLayout, LayoutExpr, LayoutHolder, innermost
from tensor_layouts.core.layout import Layout, regroup
from tensor_layouts.core.modes import Mode
from tensor_layouts.core.scalars import as_int, ceil_div, is_power_of_two, log2, refusal
from tensor_layouts.core.strides import BASIS, SYMBOLIC, XOR, XorStride
from tensor_layouts.core.swizzle import Swizzle
from tensor_layouts.errors import LayoutError, operation

__all__ = ["downcast", "recast", "upcast"]

_NO_UNIT_STRIDE = "no mode has stride 1, so none can hold the parts of an element"


@operation
def upcast(layout: Any, n: int) -> Any:
    """In elements ``n`` times as large: the values ``layout(i) // n``, each run of them once.

    A mode that runs backwards through an element starts at the element's last part.

    >>> print(upcast(Layout((8, 64), (64, 1)), 8))
    (8, 8) : (8, 1)
    """
    subject, n = _operands(layout, n)
    result, proven = _upcast(subject, n)
    if not proven:
        _check_same_memory(subject, result, n)
    return result


@operation
def downcast(layout: Any, n: int) -> Any:
    """In elements ``n`` times as small: the mode of stride 1 grows, and the others stretch.

    >>> print(downcast(Layout((8, 8), (8, 1)), 8))
    (8, 64) : (64, 1)
    """
    subject, n = _operands(layout, n)
    if n == 1:
        return subject
    if isinstance(subject, ComposedLayout):
        swizzle = _swizzle_of(subject, n)
        moved = Swizzle(swizzle.bits, swizzle.base + log2(n), swizzle.shift)
        if not any(stride in (1, XorStride(1)) for _, stride in innermost(subject)._modes):
            raise LayoutError(_NO_UNIT_STRIDE)
        return ComposedLayout(moved, downcast(subject.inner, n), offset=subject.offset * n)
    strides = [stride for _, stride in subject._modes]
    units = [k for k, stride in enumerate(strides) if stride in (1, XorStride(1))]
    units = units or [k for k, (n, d) in enumerate(subject._modes) if d == -1 and n != 1]
    if not units:
        raise LayoutError(_NO_UNIT_STRIDE)
    grown = next((k for k in units if subject._modes[k][0] != 1), units[0])
    groups = [
        [(extent * n, stride) if k == grown else (extent, stride * n)]
        for k, (extent, stride) in enumerate(subject._modes)
    ]
    return regroup(subject.shape, groups, subject._kind)


@operation
def recast(layout: Any, old_bits: int, new_bits: int) -> Any:
    """A layout of ``old_bits``-wide elements as one of ``new_bits``-wide elements."""
    subject, old_bits = _operands(layout, old_bits)
    _, new_bits = _operands(layout, new_bits)
    common = math.gcd(old_bits, new_bits)
    return downcast(upcast(subject, new_bits // common), old_bits // common)


def _operands(layout: Any, factor: int) -> tuple[LayoutExpr, int]:
    if isinstance(layout, LayoutHolder):
        raise TypeError("a Tensor's storage keeps its element size; recast its .layout instead")
    subject, factor = as_layout_expr(layout), as_int(factor, "an element size or ratio")
    if factor < 1:
        raise LayoutError(f"an element size or ratio must be positive, not {factor}")
    if innermost(subject)._kind & BASIS:
        raise LayoutError("a layout of coordinates has no element size")
    return subject, factor


def _swizzle_of(layout: ComposedLayout, n: int) -> Swizzle:
    if not isinstance(layout.outer, Swizzle):
        raise LayoutError("of composed layouts, only swizzled ones can be recast")
    if not is_power_of_two(n):
        raise LayoutError(f"a swizzle can only be recast by a power of two, not by {n}")
    return layout.outer


def _upcast(layout: LayoutExpr, n: int) -> tuple[LayoutExpr, bool]:
    """The result by CuTe's rule, and whether it is provably right."""
    if n == 1:
        return layout, True
    if isinstance(layout, ComposedLayout):
        swizzle = _swizzle_of(layout, n)
        if layout.offset % n:
            raise LayoutError(f"the offset {layout.offset} is no multiple of {n}")
        base = swizzle.base - log2(n)
        moved = Swizzle(max(swizzle.bits + min(base, 0), 0), max(base, 0), swizzle.shift)
        inner, proven = _upcast(layout.inner, n)
        # Bits inside an element must not flip bits outside it.
        sealed = swizzle._flips(n - 1) < n and not _backward_reach(innermost(layout), n)
        return ComposedLayout(moved, inner, offset=layout.offset // n), proven and sealed
    if layout._kind & XOR:
        return _upcast_xor(layout, n), True
    groups: list[list[Mode]] = []
    inside = 0
    for extent, stride in layout._modes:
        if stride % n == 0:
            groups.append([(extent, stride // n)])
        elif type(stride) is int and (n % stride == 0 or extent == 1):
            per_element = ceil_div(n, abs(stride))
            inside += ((extent if extent <= per_element else per_element) - 1) * abs(stride)
            step = ceil_div(abs(stride), n)
            groups.append([(ceil_div(extent, per_element), step if stride > 0 else -step)])
        else:
            problem = f"neither of the stride {stride} and {n} divides the other"
            raise refusal(problem, f"{n} divides {stride}", stride)
    return regroup(layout.shape, groups, layout._kind & SYMBOLIC), bool(inside < n)


def _backward_reach(layout: Layout, n: int) -> int:
    """How far the modes that run backwards move inside one element."""
    steps = [(extent, -d) for extent, d in layout._modes if type(d) is int and -n < d < 0]
    return sum((min(extent, ceil_div(n, step)) - 1) * step for extent, step in steps)


def _upcast_xor(layout: Layout, n: int) -> Layout:
    if not is_power_of_two(n):
        raise LayoutError(f"XOR strides can only be recast by a power of two, not by {n}")
    remaining = iter(xor_columns(layout))
    kept = [
        [c >> log2(n) for c in (next(remaining) for _ in range(log2(extent))) if not 0 < c < n]
        for extent, _ in layout._modes
    ]
    shape = regroup(layout.shape, [[(1 << len(columns), 0)] for columns in kept]).shape
    return linear.strided([column for columns in kept for column in columns], shape)


def _check_same_memory(layout: LayoutExpr, result: LayoutExpr, n: int) -> None:
    import numpy as np

    from tensor_layouts.core.tables import Table, table

    def first_visits(values: Table) -> Table:
        return values[np.sort(np.unique(values, return_index=True)[1])]

    origin = _backward_reach(layout, n) if isinstance(layout, Layout) else 0
    wide = (table(layout) + origin) // n
    if not np.array_equal(first_visits(wide), first_visits(table(result))):
        raise LayoutError(f"parts of one element of {n} are spread over several: no layout fits")
