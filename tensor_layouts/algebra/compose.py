"""Composition: ``compose(A, B)(i) == A(B(i))``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensor_layouts.algebra import linear
from tensor_layouts.algebra.queries import as_layout_expr
from tensor_layouts.algebra.tiler import as_tiler_layout, by_mode
from tensor_layouts.core import modes as flat
from tensor_layouts.core.composed import ComposedLayout, LayoutExpr, LayoutHolder
from tensor_layouts.core.layout import Layout, regroup, top_modes
from tensor_layouts.core.modes import Mode
from tensor_layouts.core.strides import BASIS, XOR
from tensor_layouts.core.swizzle import Swizzle
from tensor_layouts.errors import LayoutError, operation

__all__ = ["compose", "composition"]

_LARGEST_CHECK = 1 << 18


@operation
def compose(layout_a: Any, layout_b: Any) -> Any:
    """``A`` after ``B``: the result has the coordinates of ``B`` and the value ``A(B(i))``.

    ``B`` is a layout, a Swizzle, an integer ``n`` for ``n:1``, ``None`` for all of ``A``, or
    a tuple of those, one for each mode; as in CuTe, modes past the tuple's end are dropped.
    Two plain layouts give a plain layout, or an error if the values form none.

    >>> print(compose(Layout((6, 2), (8, 2)), Layout((4, 3), (3, 1))))
    ((2, 2), 3) : ((24, 2), 8)
    """
    if type(layout_a) is Layout:
        return by_mode(compose_whole, layout_a, layout_b, keep_rest=False)
    if isinstance(layout_a, Swizzle):
        return swizzled(layout_a, as_layout_expr(layout_b))
    if isinstance(layout_a, LayoutHolder):
        return layout_a._with_layout(compose(layout_a.layout, layout_b))
    outer = as_layout_expr(layout_a)
    if isinstance(outer, Layout):
        return compose(outer, layout_b)
    if layout_b is None:
        return outer
    if not isinstance(outer.inner, Swizzle):
        inner = compose(outer.inner, layout_b)
    elif isinstance(layout_b, tuple | list | Swizzle):
        inner = swizzled(outer.inner, compose(Layout(outer.shape), layout_b))
    else:
        inner = swizzled(outer.inner, as_tiler_layout(layout_b, 1))
    return ComposedLayout(outer.outer, inner, offset=outer.offset)


@operation
def composition(layout_a: Any, layout_b: Any) -> Any:
    """CuTe's name for `compose`."""
    return compose(layout_a, layout_b)


def swizzled(swizzle: Swizzle, layout: LayoutExpr, offset: int = 0) -> LayoutExpr:
    """A swizzle outside a layout, left out if it does nothing."""
    return ComposedLayout(swizzle, layout, offset=offset) if swizzle.bits or offset else layout


def compose_whole(outer: Layout, inner: Any) -> Any:
    """`compose` with a ``B`` that is no tuple."""
    if type(inner) is not Layout:
        if isinstance(inner, Swizzle):
            return _after_swizzle(outer, inner)
        inner = as_tiler_layout(inner, 1)
        if isinstance(inner, ComposedLayout):
            return ComposedLayout(outer, inner)
    kind = outer._kind | inner._kind
    if kind & XOR:
        return _compose_linear(outer, inner)
    if inner._kind & BASIS:
        return regroup(inner.shape, _through_coordinates(outer, inner._modes), kind)
    return regroup(inner._shape, _compose_modes(outer, inner._modes, kind), kind)


def _compose_modes(outer: Layout, inner: Sequence[Mode], kind: int) -> list[list[Mode]]:
    for extent, _ in inner:
        if extent == 0:
            return [[(extent, 0)] for extent, _ in inner]
    merged = flat.coalesce_open(outer._modes)
    if merged[0][0] == 0:
        raise LayoutError(f"{outer} is empty, so it has no values to pick")
    groups, doubt = flat.compose(merged, inner)
    if doubt is None:
        return groups
    if kind or flat.size(inner) > _LARGEST_CHECK:
        raise doubt
    return _settle(outer, inner, groups, doubt)


def _settle(
    outer: Layout, inner: Sequence[Mode], guess: list[list[Mode]], doubt: LayoutError
) -> list[list[Mode]]:
    """Carries can cancel, so where the proof failed, look at the values themselves."""
    from tensor_layouts.core.tables import first_difference, fit, mode_table

    values = outer(mode_table(inner))
    witness = f"the values begin {', '.join(map(str, values[:12]))}"
    if guess:
        predicted = mode_table([mode for group in guess for mode in group])
        index = first_difference(values, predicted)
        if index is None:
            return guess
        witness = f"index {index} has the value {values[index]}, not the sum {predicted[index]}"
    fitted = fit(values, [extent for extent, _ in inner])
    if fitted is None:
        raise LayoutError(f"the result is no layout: {doubt}; {witness}")
    return fitted


def _through_coordinates(outer: Layout, inner: Sequence[Mode]) -> list[list[Mode]]:
    """Each output position of the inner layout indexes its own mode of the outer."""
    groups = [[(extent, 0)] for extent, _ in inner]
    for path in {stride.path for _, stride in inner if stride != 0}:
        target = outer
        for position in path:
            if not isinstance(target.shape, tuple) or position >= len(target.shape):
                raise LayoutError(f"{outer} has no mode at position {path}")
            target = top_modes(target)[position]
        members = [k for k, (_, stride) in enumerate(inner) if stride != 0 and stride.path == path]
        indices = Layout(*(Layout(inner[k][0], inner[k][1]._value) for k in members))
        composed = _compose_modes(target, indices._modes, target._kind | indices._kind)
        for member, group in zip(members, composed, strict=True):
            groups[member] = group
    return groups


def _compose_linear(outer: Layout, inner: Layout) -> LayoutExpr:
    indices = linear.columns(inner)
    images = None if indices is None else linear.columns_over(outer, indices)
    return ComposedLayout(outer, inner) if images is None else linear.strided(images, inner.shape)


def _after_swizzle(layout: Layout, swizzle: Swizzle) -> LayoutExpr:
    count = flat.size(layout._modes)
    moved = linear.transfer(layout, swizzle, count) if type(count) is int else None
    if moved is not None:
        return swizzled(moved, layout)
    return ComposedLayout(layout, swizzled(swizzle, Layout(layout.shape)))
