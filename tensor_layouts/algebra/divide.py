"""The divides: a layout split into a tile and the positions of the tiles."""

from __future__ import annotations

from typing import Any

from tensor_layouts.algebra.complement import image_modes
from tensor_layouts.algebra.compose import compose_whole
from tensor_layouts.algebra.linear import xor_strided
from tensor_layouts.algebra.tiler import as_tiler_layout, by_mode, spread, unzip
from tensor_layouts.core import modes as flat
from tensor_layouts.core.composed import ComposedLayout, innermost, on_domain
from tensor_layouts.core.layout import Layout, from_modes, join
from tensor_layouts.core.scalars import refusal
from tensor_layouts.core.strides import SYMBOLIC, XOR
from tensor_layouts.errors import LayoutError, operation

__all__ = ["flat_divide", "logical_divide", "tiled_divide", "zipped_divide"]


@operation
def logical_divide(layout: Any, tiler: Any) -> Any:
    """``compose(layout, (tiler, complement(tiler)))``: the modes (tile, rest).

    A tuple divides mode by mode, and ``None`` in it leaves a mode alone. The number of tiles
    rounds up, so the last tile may run past the end.

    >>> print(logical_divide(Layout((8, 6), (1, 8)), (4, 2)))
    ((4, 2), (2, 3)) : ((1, 4), (8, 16))
    """
    if type(layout) is Layout:
        return by_mode(_divide, layout, tiler, keep_rest=True)
    return on_domain(
        layout, lambda plain: by_mode(_divide, plain, tiler, keep_rest=True), ragged=True
    )


@operation
def zipped_divide(layout: Any, tiler: Any) -> Any:
    """`logical_divide` as ``((tile modes), (rest modes))``."""
    return on_domain(layout, lambda plain: unzip(_divide, plain, tiler), ragged=True)


@operation
def tiled_divide(layout: Any, tiler: Any) -> Any:
    """`logical_divide` as ``((tile modes), rest, rest, ...)``."""
    return spread(zipped_divide(layout, tiler), first=False)


@operation
def flat_divide(layout: Any, tiler: Any) -> Any:
    """`logical_divide` as ``(tile, tile, ..., rest, rest, ...)``."""
    return spread(zipped_divide(layout, tiler), first=True)


def _divide(layout: Layout, tiler: Any) -> Any:
    tile = as_tiler_layout(tiler, 0)
    if isinstance(tile, ComposedLayout):
        innermost(tile)
        raise LayoutError("a composed layout cannot be the tiler of a divide")
    if not tile:
        raise LayoutError("the tiler is empty")
    filling, period, dense = flat.gaps(image_modes(tile))
    if not dense:
        raise refusal(
            f"copies of {tile} leave holes, so the divide would lose elements",
            f"each stride of {tile} is a multiple of the span before",
            *(extent for extent, _ in filling),
        )
    repeats = -(-flat.size(layout._modes) // period)
    kind = (layout._kind | tile._kind) & SYMBOLIC
    rest = from_modes(flat.coalesce([*filling, (repeats, period)]), kind)
    return compose_whole(layout, join((tile, xor_strided(rest) if tile._kind & XOR else rest)))
