"""The contiguous run that two layouts share, which bounds the vector width of a copy."""

from __future__ import annotations

from typing import Any

from tensor_layouts.algebra.queries import as_layout_expr, integer_modes, value_range, xor_columns
from tensor_layouts.core import modes as flat
from tensor_layouts.core.composed import ComposedLayout, LayoutExpr, innermost
from tensor_layouts.core.layout import Layout, from_modes
from tensor_layouts.core.modes import Mode
from tensor_layouts.core.strides import XOR
from tensor_layouts.core.swizzle import Swizzle
from tensor_layouts.errors import LayoutError, operation

__all__ = ["max_common_layout", "max_common_vector"]


@operation
def max_common_layout(layout_a: Any, layout_b: Any) -> Layout:
    """Indices ``R`` at which both layouts hold one contiguous run: ``a(R(i)) == b(R(i)) == i``.

    A swizzle on one side caps the run at the ``2**base`` offsets that it moves together.

    >>> print(max_common_layout(Layout((8, 4), (1, 8)), Layout((8, 4), (1, 16))))
    8 : 1
    """
    a, b = as_layout_expr(layout_a), as_layout_expr(layout_b)
    if not a or not b:
        raise LayoutError("an empty layout has no run")
    run = flat.common_run(flat.coalesce(_run_modes(a)), flat.right_inverse(_run_modes(b)))
    length = flat.size(run)
    if not _swizzled_alike(a, b, length):
        length = min(_unswizzled_length(a, length), _unswizzled_length(b, length))
    kept = []
    for extent, step in run:
        kept.append((min(extent, length), step))
        length //= kept[-1][0]
    return from_modes(flat.coalesce(kept))


@operation
def max_common_vector(layout_a: Any, layout_b: Any) -> int:
    """The size of `max_common_layout`."""
    return len(max_common_layout(layout_a, layout_b))


def _run_modes(layout: LayoutExpr) -> list[Mode]:
    plain = innermost(layout)
    if plain._kind & XOR:
        # Along distinct single bits, which is all that a run follows, XOR is addition.
        return [(2, column) for column in xor_columns(plain)]
    return integer_modes(plain)


def _swizzled_alike(a: LayoutExpr, b: LayoutExpr, length: int) -> bool:
    """Whether one swizzle on both sides only reorders the run, and in the same way."""
    if not (isinstance(a, ComposedLayout) and isinstance(b, ComposedLayout)):
        return False
    swizzle = a.outer
    if not isinstance(swizzle, Swizzle) or swizzle != b.outer:
        return False
    if not (isinstance(a.inner, Layout) and isinstance(b.inner, Layout)):
        return False
    period = 1 << (swizzle.yyy_msk | swizzle.zzz_msk).bit_length()
    low, high = value_range(ComposedLayout(swizzle, Layout(length, 1), offset=a.offset))
    return bool((a.offset - b.offset) % period == 0 and high - low + 1 == length)


def _unswizzled_length(layout: LayoutExpr, length: int) -> int:
    """How much of a run of the innermost layout stays in order under the swizzles."""
    if isinstance(layout, Layout):
        return length
    swizzle = layout.outer
    if not isinstance(swizzle, Swizzle):
        return 1
    length = _unswizzled_length(layout.inner, length)
    if not swizzle.bits:
        return length
    start, chunk = layout.offset + layout.inner(0), 1 << swizzle.base
    to_boundary = chunk - start % chunk
    crosses = swizzle(start + to_boundary) == swizzle(start) + to_boundary
    return int(min(length, chunk if crosses else to_boundary))
