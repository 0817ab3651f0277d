"""The complement: where to put further copies of a layout so that none overlap."""

from __future__ import annotations

from typing import Any

from tensor_layouts.algebra import linear
from tensor_layouts.algebra.compose import compose_whole
from tensor_layouts.algebra.queries import (
    as_layout_expr,
    integer_modes,
    shape_of,
    value_range,
    xor_columns,
)
from tensor_layouts.core import modes as flat
from tensor_layouts.core.bitmatrix import are_disjoint, rank, union
from tensor_layouts.core.composed import ComposedLayout, innermost
from tensor_layouts.core.layout import Layout, from_modes
from tensor_layouts.core.limits import check_enumerable
from tensor_layouts.core.modes import Mode
from tensor_layouts.core.scalars import Scalar, ceil_div, refusal
from tensor_layouts.core.strides import BASIS, SYMBOLIC, XOR
from tensor_layouts.core.swizzle import Swizzle
from tensor_layouts.core.swizzled import block_size
from tensor_layouts.core.tuples import extents
from tensor_layouts.errors import LayoutError, operation

__all__ = ["complement"]


@operation
def complement(layout: Any, cosize_bound: Any = None) -> Layout:
    """Increasing offsets at which copies of ``layout`` fill its gaps and reach the bound.

    No two copies overlap. The bound is an integer, a shape or a layout, and by default the
    layout's cosize.

    >>> print(complement(Layout(4, 2), 24))
    (2, 3) : (1, 8)
    """
    if type(layout) is not Layout:
        layout = as_layout_expr(layout)
        if isinstance(layout, ComposedLayout):
            return _complement_composed(layout, cosize_bound)
    modes = image_modes(layout)
    filling, period, dense = flat.gaps(modes)
    kind = layout._kind & SYMBOLIC
    if cosize_bound is None:
        return from_modes(flat.coalesce(filling), kind)
    if type(cosize_bound) is int and cosize_bound > 0:
        bound, repeats = cosize_bound, -(-cosize_bound // period)
    else:
        bound, repeats = _repeats(extents(shape_of(cosize_bound)), period)
        kind |= type(repeats) is not int
    if not dense:
        # Holes leave the last copy short of the period's end, and maybe of the bound.
        reach = flat.value_range([*modes, *filling])[1] + 1
        if kind:
            raise refusal("", f"each stride of {layout} is a multiple of the span before", reach)
        repeats = max(repeats, 1 + ceil_div(bound - reach, period))
    return from_modes(flat.coalesce([*filling, (repeats, period)]), kind)


def image_modes(layout: Layout) -> Any:
    """Modes with integer strides that reach the same offsets as the layout."""
    if layout._kind & BASIS:
        raise LayoutError(f"{layout} yields coordinates, where offsets are needed")
    if layout._kind & XOR:
        columns = xor_columns(layout)
        bits = union(columns)
        if bits.bit_count() != rank(columns):
            raise LayoutError(f"no layout with integer strides has the offsets of {layout}")
        return [(2, 1 << bit) for bit in range(bits.bit_length()) if bits >> bit & 1]
    for extent, _ in layout._modes:
        if extent == 0:
            return ()
    return layout._modes


def _repeats(bound: list[Scalar], period: Scalar) -> tuple[Scalar, Scalar]:
    """The size of a shape, and how many periods cover it, rounding up mode by mode as CuTe does."""
    total = repeats = 1
    for extent in bound:
        if extent == 0:
            raise LayoutError("the bound must be positive")
        total, repeats = total * extent, repeats * ceil_div(extent, period)
        period = ceil_div(period, extent)
    return total, repeats


def _complement_composed(layout: ComposedLayout, bound: Any) -> Layout:
    inner, outer = innermost(layout), layout.outer
    if isinstance(outer, Layout) and layout.inner is inner and not layout.offset:
        collapsed = compose_whole(outer, inner)
        if isinstance(collapsed, Layout):
            return complement(collapsed, bound)
    result = complement(inner, bound)
    copies = flat.coalesce(integer_modes(result))
    if isinstance(outer, Swizzle) and layout.inner is inner:
        if not copies or not inner or _keeps_image(outer, layout.offset, inner):
            return result
        low, high = value_range(layout)
        if len(copies) == 1 and copies[0][1] > high - low:
            return result
    _check_copies(layout, inner, copies)
    return result


def _keeps_image(swizzle: Swizzle, offset: int, inner: Layout) -> bool:
    """Whether the swizzle provably only reorders and shifts the inner layout's offsets."""
    modes = sorted((mode for mode in image_modes(inner) if mode[1]), key=lambda mode: mode[1])
    (run, step), *others = flat.coalesce(integer_modes(from_modes(modes, inner._kind))) or [(1, 1)]
    block = block_size(swizzle)
    if step == 1 and all(n % block == 0 for n in (run, offset, *(d for _, d in others))):
        return True
    bits = linear.columns(from_modes(modes))
    if bits is None or not are_disjoint([offset, *bits]) or union(bits).bit_count() != len(bits):
        return False
    return not union(map(swizzle, bits)) & ~union(bits)


def _check_copies(layout: ComposedLayout, inner: Layout, copies: list[Mode]) -> None:
    import numpy as np

    from tensor_layouts.core.tables import mode_table, table

    image = np.unique(table(layout))
    if not isinstance(layout.outer, Swizzle) or layout.inner is not inner:
        if not np.array_equal(image - image[:1], np.unique(table(inner))):
            raise LayoutError("the outer function changes which offsets the inner layout reaches")
        return
    check_enumerable(len(image) * flat.size(copies))
    covered = np.sort(np.add.outer(mode_table(copies), image), axis=None)
    twice = covered[1:][covered[1:] == covered[:-1]]
    if len(twice):
        raise LayoutError(
            f"under the swizzle, copies at the inner layout's complement overlap at {twice[0]}"
        )
