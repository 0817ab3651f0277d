"""From the user's two layouts to problems: one for the copy, and more to pad with ``fill``."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tensor_layouts.algebra.queries import as_layout_expr, size, value_range, xor_columns
from tensor_layouts.core import modes as flat
from tensor_layouts.core.composed import ComposedLayout, LayoutHolder
from tensor_layouts.core.layout import Layout, regroup, top_modes
from tensor_layouts.core.modes import Mode
from tensor_layouts.core.scalars import as_int, log2
from tensor_layouts.core.strides import BASIS, XOR, XorStride
from tensor_layouts.core.swizzle import Swizzle
from tensor_layouts.core.tuples import product_each
from tensor_layouts.errors import LayoutError
from tensor_layouts.kernels.indexing import bounds, dot, running_on, variable
from tensor_layouts.kernels.problem import Axis, Problem, Side, canonical
from tensor_layouts.kernels.sizes import as_value

__all__ = ["problems"]

MAX_PARTS = 24


class _Operand(NamedTuple):
    """A layout as ``side.address(side.origin + plain(coordinate))``."""

    plain: Layout
    side: Side

    def moved(self, offset: int) -> _Operand:
        if not self.side.outers:
            return _Operand(self.plain, replace(self.side, origin=self.side.origin + offset))
        *first, (function, shift) = self.side.outers
        return _Operand(self.plain, replace(self.side, outers=(*first, (function, shift + offset))))

    def reach(self) -> tuple[int, int]:
        """Bounds on the values, which may be loose."""
        modes = [(as_value(n), as_value(stride)) for n, stride in self.plain._modes]
        steps = (variable(f"c{k}", 0, max(bounds(n)[1] - 1, 0)) for k, (n, _) in enumerate(modes))
        return bounds(self.side.address(self.side.origin + dot(steps, (d for _, d in modes))))

    def then(self, function: Any) -> _Operand:
        if not isinstance(function, Layout | Swizzle) or getattr(function, "_kind", 0) & ~XOR:
            raise LayoutError(f"the outer function {function} must be a Swizzle or a fixed layout")
        if _is_identity(function):
            return self
        return _Operand(self.plain, replace(self.side, outers=(*self.side.outers, (function, 0))))

    def by_index(self, shape: Any) -> _Operand:
        """With the layout itself as the first outer function, which fits any other shape."""
        origin = as_int(self.side.origin, "an offset")
        outers = ((self.plain, origin), *self.side.outers)
        return _Operand(Layout(shape), replace(self.side, origin=0, outers=outers))


def _is_identity(function: Layout | Swizzle) -> bool:
    if isinstance(function, Swizzle):
        return not function.bits
    return [stride for _, stride in flat.coalesce_open(function._modes)] == [1]


def _operand(layout: Any, side: Side) -> _Operand:
    if isinstance(layout, LayoutHolder):
        return _operand(layout.layout, side).moved(as_int(layout.offset, "an offset"))  # type: ignore[attr-defined]
    if isinstance(layout, ComposedLayout):
        inner, outer = layout.inner, layout.outer
        if isinstance(inner, Swizzle):
            inner = ComposedLayout(inner, Layout(layout.shape))
        if isinstance(outer, ComposedLayout):
            first = ComposedLayout(outer.inner, inner, offset=layout.offset)
            return _operand(ComposedLayout(outer.outer, first, offset=outer.offset), side)
        operand = _operand(inner, side).moved(layout.offset)
        if not inner:
            return operand
        if isinstance(outer, Layout) and not _is_identity(outer):
            low, high = operand.reach()
            if low < 0 and (operand.plain._kind or value_range(inner)[0] + layout.offset < 0):
                raise LayoutError(f"{layout} passes a negative index to its outer layout")
            outer = running_on(outer, high)
        return operand.then(outer)
    plain = as_layout_expr(layout)
    if isinstance(plain, ComposedLayout):
        return _operand(plain, side)
    if plain._kind & BASIS:
        raise LayoutError(f"{plain} yields coordinates, where offsets are needed")
    return _sorted_bits(plain, side) if plain._kind & XOR else _Operand(plain, side)


def _sorted_bits(layout: Layout, side: Side) -> _Operand:
    """XOR strides as a plain layout that ranks the bits by their column, then the columns."""
    columns = xor_columns(layout)
    order = sorted((bit for bit, column in enumerate(columns) if column), key=columns.__getitem__)
    steps = (1 << order.index(bit) if column else 0 for bit, column in enumerate(columns))
    groups = [[(2, next(steps)) for _ in range(log2(n))] or [(1, 0)] for n, _ in layout._modes]
    outer = Layout((2,) * len(order), tuple(XorStride(columns[bit]) for bit in order))
    return _Operand(regroup(layout.shape, groups), side).then(outer)


def _refine(src: Sequence[Mode], dst: Sequence[Mode]) -> list[Axis] | None:
    """Axes that split both lists of modes, if there are any."""
    sources, targets, axes = flat.coalesce(src)[::-1], flat.coalesce(dst)[::-1], []
    while sources and targets:
        (m, s), (n, d) = sources.pop(), targets.pop()
        if m != n and m % n == 0:
            sources.append((m // n, s * n))
            m = n
        elif m != n and n % m == 0:
            targets.append((n // m, d * m))
        elif m != n:
            return None
        axes.append(Axis(as_value(m), as_value(s), as_value(d)))
    return axes


class _Box(NamedTuple):
    """Consecutive indices of one top-level mode that form a layout."""

    start: int
    origin: int
    modes: list[Mode]


def _split(modes: Sequence[Mode], count: int) -> tuple[list[_Box], list[_Box]]:
    """Boxes for the indices below ``count``, and for the others."""
    merged = flat.coalesce(modes)
    if count == flat.size(merged):
        return [_Box(0, 0, merged)], []
    below, above, start, origin = [], [], 0, 0
    for level, (stride, extent, step) in reversed(list(enumerate(flat.indexed(merged)))):
        digit = (count - start) // step
        if digit:
            below.append(_Box(start, origin, [*merged[:level], (digit, stride)]))
        start, origin = start + digit * step, origin + digit * stride
        skip = int(start != count)
        if extent - digit - skip:
            rest = [*merged[:level], (extent - digit - skip, stride)]
            above.append(_Box(start + skip * step, origin + skip * stride, rest))
        if not skip:
            break
    return below, above if merged else [_Box(0, 0, [])]


def _padded(src: _Operand, dst: _Operand, cost: float) -> Iterator[Problem]:
    counts, targets = product_each(src.plain.shape), top_modes(dst.plain)
    if src.plain._kind | dst.plain._kind:
        raise LayoutError("fill needs fixed extents")
    if len(counts) != len(targets) or any(
        n > size(t) for n, t in zip(counts, targets, strict=True)
    ):
        raise LayoutError(
            f"with fill, the destination needs the source's rank, and no mode smaller: "
            f"{counts} does not fit {product_each(dst.plain.shape)}"
        )
    splits = [_split(target._modes, n) for n, target in zip(counts, targets, strict=True)]
    if any(len(flat.coalesce(mode._modes)) > 1 for mode in top_modes(src.plain)):
        src = src.by_index(counts)
    steps = [(flat.coalesce(mode._modes) or [(1, 0)])[0][1] for mode in top_modes(src.plain)]

    def placed(boxes: Sequence[_Box]) -> Side:
        return replace(dst.side, origin=dst.side.origin + sum(box.origin for box in boxes))

    for boxes in itertools.product(*(below for below, _ in splits)):
        pairs = list(zip(boxes, steps, strict=True))
        axes = [
            Axis(extent, index_step * step, stride)
            for box, step in pairs
            for stride, extent, index_step in flat.indexed(box.modes)
        ]
        side = replace(src.side, origin=src.side.origin + sum(b.start * s for b, s in pairs))
        yield canonical(axes, side, placed(boxes), conversion_cost=cost)
    for k, (_, above) in enumerate(splits):
        whole = [[_Box(0, 0, list(target._modes))] for target in targets[:k]]
        for boxes in itertools.product(*whole, above, *(below for below, _ in splits[k + 1 :])):
            axes = [Axis(extent, 0, stride) for box in boxes for extent, stride in box.modes]
            yield canonical(axes, Side(src.side.itemsize), placed(boxes), fills=True)


def problems(
    src_layout: Any, dst_layout: Any, src_side: Side, dst_side: Side, *, pads: bool, cost: float
) -> tuple[Problem, ...]:
    """The parts of a kernel; none if there is nothing to write."""
    src, dst = _operand(src_layout, src_side), _operand(dst_layout, dst_side)
    count, room = (flat.size(operand.plain._modes) for operand in (src, dst))
    if pads and count != room:
        parts = tuple(itertools.islice(_padded(src, dst, cost), MAX_PARTS + 1)) if room else ()
        if len(parts) > MAX_PARTS:
            raise LayoutError(f"the padding falls into more than {MAX_PARTS} boxes")
        return parts
    if count != room:
        can_pad = isinstance(count, int) and isinstance(room, int) and count < room
        hint = "; pass fill= to pad it" if can_pad else ""
        raise LayoutError(f"the source has {count} elements and the destination {room}{hint}")
    if count == 0:
        return ()
    axes = _refine(src.plain._modes, dst.plain._modes)
    if axes is None:
        if src.plain._kind | dst.plain._kind:
            raise LayoutError(
                f"the symbolic shapes {src.plain.shape} and {dst.plain.shape} have no common "
                "refinement. Give both sides one shape: (M,N):(N,1) to (M,N):(1,M) transposes"
            )
        src = src.by_index(count)
        axes = _refine(src.plain._modes, dst.plain._modes) or []
    return (canonical(axes, src.side, dst.side, conversion_cost=cost),)
