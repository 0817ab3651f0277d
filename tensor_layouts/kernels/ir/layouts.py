"""The layout evaluator: the value of any layout, at a coordinate made of index expressions.

It names what it uses twice, so that its text grows in step with a layout's depth.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from tensor_layouts.algebra.compose import compose
from tensor_layouts.algebra.queries import as_layout_expr, size, xor_columns
from tensor_layouts.core import modes as flat
from tensor_layouts.core.composed import ComposedLayout, LayoutHolder
from tensor_layouts.core.layout import Layout, from_modes, top_modes
from tensor_layouts.core.scalars import is_power_of_two
from tensor_layouts.core.strides import BASIS, XOR, E, ScaledBasis
from tensor_layouts.core.swizzle import Swizzle
from tensor_layouts.errors import LayoutError, describe
from tensor_layouts.kernels.ir.builder import Builder
from tensor_layouts.kernels.ir.index import (
    Index,
    Value,
    bounds,
    digits,
    divisor,
    dot,
    maximum,
    minimum,
    moved_bits,
    possible_bits,
    split_constant,
    terms_in,
    xor,
)
from tensor_layouts.kernels.ir.symbols import as_value

__all__ = [
    "Point",
    "address",
    "apply",
    "coordinates",
    "extents_of",
    "offset_at",
    "offset_steps",
    "value_at",
]

Point: TypeAlias = dict[tuple[int, ...], Value]
"""A coordinate, by the path to each position in it. An index or offset has the empty path."""

_ADDRESS_BITS = 60
_MOST_REPEATED_TERMS = 8
"""A shorter index is repeated and not named, for a name hides what could be simplified."""


def extents_of(subject: Any) -> list[Value]:
    """The size of each top-level mode."""
    shape = as_layout_expr(subject).shape
    return [as_value(size(mode)) for mode in (shape if isinstance(shape, tuple) else (shape,))]


def address(code: Builder, subject: Any, coordinate: Sequence[Value]) -> Value:
    """The offset of a layout or tensor, given an index into each top-level mode."""
    found = value_at(code, subject, {(k,): index for k, index in enumerate(coordinate)})
    if () not in found:
        raise LayoutError(f"{subject} yields coordinates, where offsets are needed")
    return found[()]


def apply(code: Builder, function: Any, index: Value) -> Value:
    """A layout of offsets or a swizzle, at a 1-D index."""
    return value_at(code, function, {(): index})[()]


def coordinates(
    code: Builder, layout: Any, frame: tuple[int, ...], point: Sequence[Value]
) -> list[Value]:
    """The coordinate in ``frame`` to which a layout of column-major indices takes a point."""
    direct = _to_coordinates(layout, frame)
    found = value_at(code, direct or layout, {(k,): index for k, index in enumerate(point)})
    if direct:
        return [found.get((k,), 0) for k in range(len(frame))]
    return digits(_short(code, found[()]), frame)


@functools.lru_cache(maxsize=256)
def _to_coordinates(layout: Any, frame: tuple[int, ...]) -> Any:
    """The same layout with a stride for each mode of the frame, if no sum of it carries."""
    if isinstance(layout, ComposedLayout):
        outer = isinstance(layout.outer, Layout) and _to_coordinates(layout.outer, frame)
        return ComposedLayout(outer, layout.inner, offset=layout.offset) if outer else None
    if layout._kind:
        return None
    try:
        found = compose(Layout(frame, tuple(E(k) for k in range(len(frame)))), layout)
    except LayoutError:
        return None
    return found if isinstance(found, Layout) and found._kind & BASIS else None


def value_at(code: Builder, subject: Any, point: Point) -> Point:
    """A layout, tensor or swizzle at an index or a coordinate."""
    if isinstance(subject, LayoutHolder):
        return _added(_point(subject.offset), value_at(code, subject.layout, point))  # type: ignore[attr-defined]
    if isinstance(subject, ComposedLayout):
        if isinstance(subject.inner, Swizzle):
            point = value_at(code, Layout(subject.shape), point)
        inner = _added(value_at(code, subject.inner, point), {(): subject.offset})
        return value_at(code, subject.outer, inner)
    if isinstance(subject, Swizzle):
        if () not in point:
            raise LayoutError(f"{subject} takes an offset, not a coordinate")
        return {(): _swizzled(code, subject, point[()])}
    if not isinstance(subject, Layout):
        raise LayoutError(f"{describe(subject)} is no layout or Swizzle, so it has no C expression")
    if not subject:
        raise LayoutError(f"{subject} has no elements")
    if subject._kind & XOR:
        return {(): _linear(code, subject, point)}
    total: Point = {(): 0}
    if subject._kind & BASIS:
        total = _added(total, {stride.path: 0 for _, stride in subject._modes if stride != 0})
    for path, index in point.items():
        modes = _modes_at(subject, path)
        # A thread's values mostly differ in a constant, and then share the rest of the work.
        near = _without_carry(modes, index)
        for piece in (index - near, near)[: 1 + bool(near)]:
            part = code.once((modes, piece), functools.partial(_strided, code, modes, piece))
            total = _added(total, part)
    return total


def _without_carry(modes: Sequence[flat.Mode], index: Value) -> int:
    """A part of an index's constant that lies in digits which the rest leaves at zero."""
    if (
        isinstance(index, int)
        or not index.constant
        or index.low < index.constant
        or index.constant < 0
    ):
        return 0
    left, unit = divisor(index - index.constant), 1
    for extent, _ in modes:
        if not isinstance(extent, int):
            break
        common = math.gcd(left, extent)
        left, unit = left // common, unit * common
        if common != extent:
            break
    return index.constant % unit


def _point(tree: Any, path: tuple[int, ...] = ()) -> Point:
    if not isinstance(tree, tuple):
        return {path: as_value(tree)}
    return {p: v for k, part in enumerate(tree) for p, v in _point(part, (*path, k)).items()}


def _added(first: Point, second: Point) -> Point:
    total = dict(first)
    for path, value in second.items():
        total[path] = total[path] + value if path in total else value
    if len(total) == 1:
        return total
    # A plain 0 is also the origin of any nest of coordinates.
    for path in {q[:depth] for q in total for depth in range(len(q))} & total.keys():
        if total.pop(path) != 0:
            raise LayoutError("a number cannot be added to a coordinate")
    return total


@functools.lru_cache(maxsize=256)
def _modes_at(layout: Layout, path: tuple[int, ...]) -> tuple[flat.Mode, ...]:
    return tuple(_mode_at(layout, path)._modes)


def _mode_at(layout: Layout, path: tuple[int, ...]) -> Layout:
    mode = layout
    for position in path:
        modes = top_modes(mode)
        if position >= len(modes):
            raise LayoutError(f"{layout} has no mode at the position {path} of its coordinate")
        mode = modes[position]
    return mode


def _short(code: Builder, index: Value) -> Value:
    is_long = any(True for _ in itertools.islice(terms_in(index), _MOST_REPEATED_TERMS, None))
    return code.base(index) if is_long else index


def _strided(code: Builder, modes: Sequence[flat.Mode], index: Value) -> Point:
    merged = flat.coalesce_open(modes)
    sign: Value = 1
    if len(merged) > 1:
        low, high = bounds(index)
        if low < 0:  # A negative index divides toward zero, so the layout is an odd function.
            index = code.name(index)
            sign = code.name(1 + 2 * (index // (1 << min(max(-low, high).bit_length(), 63))))
            index = code.let(None, index * sign, low=0)
    total: Point = {}
    for position, (extent, stride) in enumerate(merged):
        digit = index
        if position < len(merged) - 1:
            digit, index = _divided(_short(code, index), as_value(extent))
        path, step = (
            (stride.path, stride.value) if isinstance(stride, ScaledBasis) else ((), stride)
        )
        total[path] = total.get(path, 0) + digit * as_value(step)
    return total if sign == 1 else {path: value * sign for path, value in total.items()}


def _divided(index: Value, extent: Value) -> tuple[Value, Value]:
    """The remainder and the quotient, with a factor that all terms share taken out first."""
    if isinstance(index, int) or not isinstance(extent, int):
        return index % extent, index // extent
    unit = math.gcd(extent, *index.terms.values())
    units = index // unit
    return units % (extent // unit) * unit + index.constant % unit, units // (extent // unit)


def _linear(code: Builder, layout: Layout, point: Point) -> Value:
    """A layout with XOR strides. Each mode runs on as far as its index does."""
    modes: list[flat.Mode] = []
    whole: Value = 0
    for path, index in point.items():
        low, high = bounds(index)
        if low < 0:
            raise LayoutError(f"{layout} may be given a negative index")
        mode = _mode_at(layout, path)
        *first, (extent, stride) = mode._modes or [(1, 0)]
        missing = high.bit_length() - len(mode).bit_length() + 1
        # No address has more bits than this, however loose the bound on the index is.
        spare = _ADDRESS_BITS - (getattr(stride, "mask", 0) * extent).bit_length()
        whole = whole + index * flat.size(modes)
        modes += [*first, (extent << max(min(missing, spare), 0), stride)]
    # Each diagonal of the bit matrix is one mask and one shift.
    diagonals: dict[int, int] = {}
    for source, column in enumerate(xor_columns(from_modes(modes, XOR))):
        for target in (bit for bit in range(column.bit_length()) if column >> bit & 1):
            diagonals[source - target] = diagonals.get(source - target, 0) | 1 << source
    whole = code.name(whole)
    total: Value = 0
    for shift, mask in diagonals.items():
        total = xor(total, moved_bits(whole, mask, shift))
    return code.name(total, "The layout's XOR strides, as a mask and a shift for each diagonal.")


def _swizzled(code: Builder, swizzle: Swizzle, offset: Value) -> Value:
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
        (Index({term: 1}, 0) for term in terms),
        (c if c * term.step % period else 0 for term, c in terms.items()),
    )
    step = divisor(inside) | 1 << swizzle.base
    near = constant % period - constant % (step & -step)
    # A swizzle is linear, so a constant that makes no carry can be swizzled on its own.
    used = possible_bits(inside)
    apart = 0 if near & used else near
    inside, own = inside + (near - apart), swizzle(apart)
    flipped: int = own & (used | swizzle(used & swizzle.yyy_msk))
    named = code.base(inside)
    moved = xor(named, moved_bits(named, swizzle.yyy_msk, swizzle.shift))
    source, target = (
        (mask & -mask).bit_length() - 1 for mask in (swizzle.yyy_msk, swizzle.zzz_msk)
    )
    note = f"{swizzle}: XOR the {swizzle.bits} bits from bit {source} into those from bit {target}."
    swizzled = code.name(xor(code.name(moved, note), flipped))
    return swizzled + int(own - flipped) + (offset - inside - apart)


def offset_at(modes: Sequence[tuple[int, Value]], index: Value) -> Value:
    """The value of flat modes with run-time strides, at a short, non-negative 1-D index."""
    total: Value = 0
    for extent, stride in modes[:-1]:
        digit, quotient = _divided(index, extent)
        # Unless a mask will do, the quotient is needed anyway and the remainder is not.
        if not (isinstance(digit, int) or is_power_of_two(extent)):
            digit = index - quotient * extent
        total, index = total + digit * stride, quotient
    return total + index * modes[-1][1] if modes else 0


def offset_steps(
    code: Builder, modes: Sequence[tuple[int, Value]], index: Value, count: int
) -> list[Value]:
    """``offset_at(modes, index + k) - offset_at(modes, index)``, for each k below ``count``.

    Each boundary between two modes takes one remainder. Whether k more steps cross it is then a
    clamp, which sm_90 does in one instruction.
    """
    steps = [k * modes[0][1] if modes else 0 for k in range(count)]
    period = 1
    for level, ((extent, stride), (_, following)) in enumerate(itertools.pairwise(modes)):
        period *= extent
        note = f"The next axis steps after each {period} elements."
        phase = code.let(f"phase{level}", index % period, opaque=True, note=note)
        # Neighbours that can never lie on either side of a boundary get the same expression.
        grain = math.gcd(divisor(phase), period)
        for k in range(count):
            crossed = maximum(minimum(phase + (k % period - k % grain + 1 - period), 1), 0)
            steps[k] += (crossed + k // period) * (following - extent * stride)
    return steps
