"""The contiguous run that two layouts share, which bounds the vector width of a copy."""

from __future__ import annotations

from typing import Any

from tensor_layouts.algebra.compose import compose_whole
from tensor_layouts.algebra.queries import (
    as_layout_expr,
    integer_modes,
    size,
    value_range,
    xor_columns,
)
from tensor_layouts.core import modes as flat
from tensor_layouts.core.composed import ComposedLayout, LayoutExpr, innermost
from tensor_layouts.core.layout import Layout, from_modes
from tensor_layouts.core.modes import Mode
from tensor_layouts.core.strides import XOR
from tensor_layouts.core.swizzle import Swizzle
from tensor_layouts.core.swizzled import affine_modes, period_of
from tensor_layouts.errors import LayoutError, operation

__all__ = ["max_common_layout", "max_common_vector"]


@operation
def max_common_layout(layout_a: Any, layout_b: Any) -> LayoutExpr:
    """Indices ``R`` at which both layouts count up: ``a(R(i)) == a(R(0)) + i``, and so for ``b``.

    A swizzle on one side caps the run at the ``2**base`` offsets that it moves together.

    >>> print(max_common_layout(Layout((8, 4), (1, 8)), Layout((8, 4), (1, 16))))
    8 : 1
    """
    a, b = as_layout_expr(layout_a), as_layout_expr(layout_b)
    if not a or not b:
        raise LayoutError("an empty layout has no run")
    if isinstance(a, Layout) and isinstance(b, ComposedLayout):
        a, b = b, a  # CuTe follows the plain one's modes, which matters if they overlap
    run = flat.common_run(flat.coalesce(_run_modes(a)), flat.right_inverse(_run_modes(b)))
    whole, length = from_modes(flat.coalesce(run)), flat.size(run)
    if isinstance(a, ComposedLayout) and _swizzled_alike(a, b, length):
        low = value_range(ComposedLayout(a.outer, Layout(length, 1), offset=a.offset))[0]
        if low == a.offset == 0:
            ordered: LayoutExpr = compose_whole(whole, a.outer)
            return ordered
        unswizzled = ComposedLayout(a.outer, Layout(length, 1), offset=low)
        return ComposedLayout(whole, unswizzled, offset=-a.offset)
    if _shifted_alike(a, b, length):
        return whole
    cap = min(_unswizzled_length(a, length), _unswizzled_length(b, length))
    if cap == 1 < length:
        capped: Layout = compose_whole(whole, 1)
        return capped
    kept = []
    for extent, step in whole._modes:
        kept.append((min(extent, cap), step))
        cap //= kept[-1][0]
    return from_modes(flat.coalesce(kept))


@operation
def max_common_vector(layout_a: Any, layout_b: Any) -> int:
    """The size of `max_common_layout`."""
    return int(size(max_common_layout(layout_a, layout_b)))


def _run_modes(layout: LayoutExpr) -> list[Mode]:
    plain = innermost(layout)
    if plain._kind & XOR:
        # Along distinct single bits, which is all that a run follows, XOR is addition.
        return [(2, column) for column in xor_columns(plain)]
    return integer_modes(plain)


def _shared_swizzle(a: Any, b: Any) -> Swizzle | None:
    if not all(isinstance(x, ComposedLayout) and isinstance(x.inner, Layout) for x in (a, b)):
        return None
    return a.outer if isinstance(a.outer, Swizzle) and a.outer == b.outer else None


def _swizzled_alike(a: Any, b: Any, length: int) -> bool:
    """Whether one swizzle on both sides only reorders the run, and in the same way."""
    swizzle = _shared_swizzle(a, b)
    if swizzle is None or (a.offset - b.offset) % period_of(swizzle):
        return False
    low, high = value_range(ComposedLayout(swizzle, Layout(length, 1), offset=a.offset))
    return bool(high - low + 1 == length)


def _shifted_alike(a: Any, b: Any, length: int) -> bool:
    """Whether one swizzle on both sides moves the run whole."""
    swizzle, run = _shared_swizzle(a, b), [(length, 1)]
    return swizzle is not None and all(
        affine_modes(swizzle, x.offset, run) == [run] for x in (a, b)
    )


def _unswizzled_length(layout: LayoutExpr, length: int) -> int:
    """How much of a run of the innermost layout stays in order under the swizzles."""
    if isinstance(layout, Layout):
        return length
    swizzle = layout.outer
    if not isinstance(swizzle, Swizzle):
        return 1
    length = _unswizzled_length(layout.inner, length)
    start, chunk = layout.offset + layout.inner(0), 1 << swizzle.base
    to_boundary = chunk - start % chunk
    crosses = swizzle(start + to_boundary) == swizzle(start) + to_boundary
    return int(min(length, chunk if crosses else to_boundary))
