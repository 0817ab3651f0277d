"""What all partitions share: taking one part of a divided tensor, and checking whose it is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensor_layouts.algebra.compose import compose
from tensor_layouts.algebra.inverse import left_inverse
from tensor_layouts.algebra.queries import as_layout_expr, rank, size
from tensor_layouts.core.composed import LayoutExpr, on_domain, slice_layout
from tensor_layouts.core.coordinates import idx2crd
from tensor_layouts.core.layout import Layout, top_modes
from tensor_layouts.core.scalars import as_int
from tensor_layouts.core.strides import XOR
from tensor_layouts.core.tuples import Tree
from tensor_layouts.errors import LayoutError, describe
from tensor_layouts.tensor import Tensor

__all__ = ["as_index", "check_inside", "check_rank", "coordinate_of", "divided", "part", "whole"]


def divided(subject: Any, divide: Callable[[Layout], Layout]) -> LayoutExpr:
    """The layout of a tensor or layout, with its coordinates rearranged."""

    def rearranged(plain: Layout) -> Any:
        # Modes with XOR strides cannot be taken apart and joined again, but their indices can.
        return compose(plain, divide(Layout(plain.shape))) if plain._kind & XOR else divide(plain)

    layout: LayoutExpr = on_domain(as_layout_expr(subject), rearranged)
    return layout


def part(subject: Any, layout: LayoutExpr, coordinate: Tree) -> Tensor:
    """A slice of the subject's divided ``layout``, at the subject's offset and in its storage."""
    sliced, origin = slice_layout(coordinate, layout)
    if isinstance(subject, Tensor):
        return subject._with_layout(sliced, origin)
    return Tensor(sliced, origin)


def whole(shape: Tree) -> Tree:
    """The coordinate that keeps each top-level mode: CuTe's ``repeat<rank>(_)``."""
    return None if rank(shape) == 1 else (None,) * rank(shape)


def check_rank(layout: Layout, least: int) -> None:
    if rank(layout) < least:
        raise LayoutError(f"the tile has {least} modes, and {layout} has only {rank(layout)}")


def as_index(value: Any, count: int, what: str) -> int:
    index = as_int(value, what)
    if not 0 <= index < count:
        raise LayoutError(f"{what} must be from 0 to {count - 1}, not {index}")
    return index


def check_inside(coordinate: Tree, shape: Tree) -> None:
    """Refuse a coordinate outside a shape. What depends on a symbol is taken on trust."""
    if isinstance(coordinate, tuple | list):
        if not isinstance(shape, tuple) or len(shape) != len(coordinate):
            raise LayoutError(f"{describe(coordinate)} is no coordinate of {describe(shape)}")
        for index, extent in zip(coordinate, shape, strict=True):
            check_inside(index, extent)
    elif hasattr(type(coordinate), "__index__") and isinstance(size(shape), int):
        as_index(coordinate, size(shape), f"a coordinate in {describe(shape)}")


def coordinate_of(threads: Layout, thread: Any) -> tuple[int, ...]:
    """Where a thread is in each top-level mode of a thread layout."""
    number = as_int(thread, "a thread")
    index = left_inverse(threads)(number) if number >= 0 else -1
    if not 0 <= index < size(threads) or threads(index) != number:
        raise LayoutError(f"there is no thread {number} in {threads}")
    return tuple(idx2crd(index, tuple(size(mode) for mode in top_modes(threads))))
