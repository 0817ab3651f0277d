"""Tilers: a layout, an integer, ``None``, or a tuple of tilers that applies mode by mode."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensor_layouts.algebra.linear import columns, xor_strided
from tensor_layouts.core.bitmatrix import are_disjoint, union
from tensor_layouts.core.composed import ComposedLayout, on_domain
from tensor_layouts.core.layout import Layout, join, top_modes, trusted
from tensor_layouts.core.limits import check_depth
from tensor_layouts.core.scalars import as_scalar
from tensor_layouts.core.strides import XOR
from tensor_layouts.core.tuples import transform_tuple
from tensor_layouts.errors import LayoutError, describe, operation

__all__ = ["hier_unzip"]

Leafwise = Callable[[Layout, Any], Any]


def as_tiler_layout(tiler: Any, unit_stride: int) -> Any:
    """An integer ``n`` as ``n:1``. CuTe's operations differ on the stride of ``1``."""
    if isinstance(tiler, Layout | ComposedLayout):
        return tiler
    extent = as_scalar(tiler, "a tiler that is no layout, tuple or None")
    if extent <= 0:
        raise LayoutError(f"a tiler must be positive, not {extent}")
    stride = unit_stride if extent == 1 else 1
    return trusted(extent, stride, ((extent, stride),), type(extent) is not int)


def by_mode(
    leafwise: Leafwise, layout: Layout, tiler: Any, *, keep_rest: bool, depth: int = 1
) -> Any:
    """Apply ``leafwise`` down a tiler. ``None`` leaves its mode alone."""
    if tiler is None:
        return layout
    if not isinstance(tiler, tuple | list):
        return leafwise(layout, tiler)
    check_depth(depth)
    modes = _modes_for(layout, tiler)
    parts = [
        by_mode(leafwise, mode, item, keep_rest=keep_rest, depth=depth + 1)
        for mode, item in zip(modes, tiler, strict=False)
    ]
    return _join_like(layout, parts + modes[len(tiler) :] if keep_rest else parts)


def unzip(leafwise: Leafwise, layout: Layout, tiler: Any, depth: int = 1) -> Any:
    """`by_mode` for a split into two modes, with all first and all second halves gathered.

    As in CuTe, ``None`` takes a mode of rank 2 as split already. Any other goes to the second half.
    """
    if tiler is None:
        return layout if len(top_modes(layout)) == 2 else join((Layout(1, 0), layout))
    if not isinstance(tiler, tuple | list):
        return leafwise(layout, tiler)
    check_depth(depth)
    modes = _modes_for(layout, tiler)
    halves = [unzip(leafwise, m, item, depth + 1) for m, item in zip(modes, tiler, strict=False)]
    parts = top_modes(_join_like(layout, halves + modes[len(tiler) :]))
    pairs, rest = [top_modes(part) for part in parts[: len(tiler)]], parts[len(tiler) :]
    if any(len(pair) != 2 for pair in pairs):
        raise LayoutError("the splitter must give a layout of two modes")
    return Layout(join([pair[0] for pair in pairs]), join([pair[1] for pair in pairs] + rest))


def spread(zipped: Any, *, first: bool) -> Any:
    """A two-mode result with its second mode, and maybe its first, raised to the top level."""

    def raised(mode: Layout) -> list[Layout]:
        # CuTe slices with one underscore for a rank-1 mode, which leaves its tuple in place.
        modes = top_modes(mode)
        return [mode] if len(modes) == 1 else modes

    return on_domain(zipped, lambda z: Layout(*(raised(z[0]) if first else [z[0]]), *raised(z[1])))


@operation
def hier_unzip(splitter: Callable[[Any, Any], Any], layout_a: Any, layout_b: Any) -> Any:
    """Split each mode in two with ``splitter(mode, tiler)``, and gather the halves.

    A mode whose tiler is ``None`` goes whole into the second half.
    """
    whole = object()

    def split(mode: Layout, tiler: Any) -> Any:
        return join((Layout(1, 0), mode)) if tiler is whole else splitter(mode, tiler)

    tilers = transform_tuple(layout_b, lambda tiler: whole if tiler is None else tiler)
    return on_domain(layout_a, lambda layout: unzip(split, layout, tilers), ragged=True)


def _modes_for(layout: Layout, tiler: tuple[Any, ...] | list[Any]) -> list[Layout]:
    modes = top_modes(layout)
    if len(tiler) > len(modes):
        raise LayoutError(f"the tiler {describe(tiler)} has more modes than {layout}")
    return modes


def _join_like(original: Layout, parts: list[Any]) -> Layout:
    """The results for each mode side by side, combined as the original's modes were."""
    kind = original._kind
    for part in parts:
        if not isinstance(part, Layout):
            raise LayoutError(f"one mode gives {part}, which cannot be a mode of a Layout")
        kind |= part._kind
    if not kind & XOR:
        return join(parts)
    parts = [xor_strided(part) for part in parts]
    if not (original._kind & XOR or are_disjoint([union(columns(part) or ()) for part in parts])):
        raise LayoutError("the modes share bits, so XOR strides cannot stand for their sum")
    return join(parts)
