"""The value of any layout, at a coordinate that is made of index expressions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from tensor_layouts.algebra.queries import as_layout_expr, size
from tensor_layouts.core import modes as flat
from tensor_layouts.core.composed import ComposedLayout, LayoutHolder
from tensor_layouts.core.layout import Layout, top_modes
from tensor_layouts.core.strides import BASIS, XOR, ScaledBasis
from tensor_layouts.core.swizzle import Swizzle
from tensor_layouts.errors import LayoutError, describe
from tensor_layouts.kernels.indexing import (
    Index,
    Value,
    apply,
    bounds,
    digits,
    divisor,
    dot,
    names,
    split_constant,
)
from tensor_layouts.kernels.sizes import as_value

__all__ = ["Point", "address", "extents_of", "size_parameters", "value_at"]

Point: TypeAlias = dict[tuple[int, ...], Value]
"""A coordinate, by the path to each position in it. An index or offset has the empty path."""

Namer: TypeAlias = Callable[[Value], Value]
"""Gives a name to a value that is about to be used more than once."""


def _unnamed(value: Value) -> Value:
    return value


def extents_of(subject: Any) -> list[Value]:
    """The size of each top-level mode."""
    shape = as_layout_expr(subject).shape
    return [as_value(size(mode)) for mode in (shape if isinstance(shape, tuple) else (shape,))]


def _scalars(subject: Any) -> Iterator[Any]:
    if isinstance(subject, LayoutHolder):
        yield from _point(subject.offset).values()  # type: ignore[attr-defined]
        yield from _scalars(subject.layout)
    elif isinstance(subject, ComposedLayout):
        yield from (*_scalars(subject.outer), *_scalars(subject.inner))
    elif isinstance(subject, Layout) and not subject._kind & XOR:
        for extent, stride in subject._modes:
            yield from map(as_value, (extent, getattr(stride, "value", stride)))


def size_parameters(*subjects: Any) -> list[str]:
    """The C names of the symbols in some layouts or tensors, sorted."""
    return sorted({name for each in subjects for x in _scalars(each) for name in names(x)})


def _point(tree: Any, path: tuple[int, ...] = ()) -> Point:
    if not isinstance(tree, tuple):
        return {path: as_value(tree)}
    return {p: v for k, part in enumerate(tree) for p, v in _point(part, (*path, k)).items()}


def _added(first: Point, second: Point) -> Point:
    total = {path: first.get(path, 0) + second.get(path, 0) for path in first | second}
    # A plain 0 is also the origin of any nest of coordinates.
    for path in [p for p in total if any(q != p and q[: len(p)] == p for q in total)]:
        if total.pop(path) != 0:
            raise LayoutError("a number cannot be added to a coordinate")
    return total


def address(subject: Any, coordinate: Sequence[Value], name: Namer = _unnamed) -> Value:
    """The offset of a layout or tensor, given an index into each top-level mode."""
    found = value_at(subject, {(k,): index for k, index in enumerate(coordinate)}, name)
    if () not in found:
        raise LayoutError(f"{subject} yields coordinates, where offsets are needed")
    return found[()]


def value_at(subject: Any, point: Point, name: Namer = _unnamed) -> Point:
    """A layout, tensor or swizzle at an index or a coordinate."""
    if isinstance(subject, LayoutHolder):
        return _added(_point(subject.offset), value_at(subject.layout, point, name))  # type: ignore[attr-defined]
    if isinstance(subject, ComposedLayout):
        if isinstance(subject.inner, Swizzle):
            point = value_at(Layout(subject.shape), point, name)
        inner = _added(value_at(subject.inner, point, name), {(): subject.offset})
        return value_at(subject.outer, inner, name)
    if isinstance(subject, Swizzle):
        if () not in point:
            raise LayoutError(f"{subject} takes an offset, not a coordinate")
        return {(): _swizzled(subject, point[()], name)}
    if not isinstance(subject, Layout):
        raise LayoutError(f"{describe(subject)} is no layout or Swizzle, so it has no C expression")
    if not subject:
        raise LayoutError(f"{subject} has no elements")
    if subject._kind & XOR:
        return {(): _linear(subject, point, name)}
    total: Point = {(): 0}
    if subject._kind & BASIS:
        for path in (stride.path for _, stride in subject._modes if stride != 0):
            total = _added(total, {path: 0})
    for path, index in point.items():
        total = _added(total, _strided(_mode_at(subject, path)._modes, index, name))
    return total


def _mode_at(layout: Layout, path: tuple[int, ...]) -> Layout:
    mode = layout
    for position in path:
        modes = top_modes(mode)
        if position >= len(modes):
            raise LayoutError(f"{layout} has no mode at the position {path} of its coordinate")
        mode = modes[position]
    return mode


def _strided(modes: Sequence[flat.Mode], index: Value, name: Namer) -> Point:
    merged = flat.coalesce_open(modes)
    sign: Value = 1
    if len(merged) > 1:
        low, high = bounds(index)
        if low < 0:  # A negative index divides toward zero, so the layout is an odd function.
            index = name(index)
            sign = name(1 + 2 * (index // (1 << min(max(-low, high).bit_length(), 63))))
            index = name(index * sign)
        elif isinstance(index, Index) and len(merged) > 2 and not index.constant:
            index = name(index)
    total: Point = {}
    places = digits(index, [as_value(extent) for extent, _ in merged])
    for digit, (_, stride) in zip(places, merged, strict=True):
        path, step = (
            (stride.path, stride.value) if isinstance(stride, ScaledBasis) else ((), stride)
        )
        total[path] = total.get(path, 0) + digit * as_value(step)
    return {path: value * sign for path, value in total.items()}


def _linear(layout: Layout, point: Point, name: Namer) -> Value:
    """A layout with XOR strides. Each mode runs on as far as its index does."""
    modes: list[flat.Mode] = []
    whole: Value = 0
    for path, index in point.items():
        low, high = bounds(index)
        if low < 0:
            raise LayoutError(f"{layout} may be given a negative index")
        mode = _mode_at(layout, path)
        *first, (extent, stride) = mode._modes or [(1, 0)]
        whole = whole + index * flat.size(modes)
        modes += [*first, (extent * max((1 << high.bit_length()) // len(mode), 1), stride)]
    return apply(Layout(*zip(*modes, strict=True)), name(whole))


def _swizzled(swizzle: Swizzle, offset: Value, name: Namer) -> Value:
    """With what the swizzle cannot touch left outside it, to become an immediate offset."""
    touched = swizzle.yyy_msk | swizzle.zzz_msk
    if not touched:
        return offset
    if bounds(offset)[0] < 0 and touched >> 31:
        raise LayoutError(f"{swizzle} reaches past bit 30 of an offset that may be negative")
    period = 1 << touched.bit_length()
    varying, constant = split_constant(offset)
    terms = {} if isinstance(varying, int) else varying.terms
    inside = dot(
        (Index({atom: 1}, 0) for atom in terms),
        (c if c * atom.step % period else 0 for atom, c in terms.items()),
    )
    step = divisor(inside) | 1 << swizzle.base
    inside = inside + (constant % period - constant % (step & -step))
    return apply(swizzle, name(inside)) + (offset - inside)
