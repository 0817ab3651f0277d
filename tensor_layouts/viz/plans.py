"""A kernel plan's picture: its text, over a corner of its tile in shared memory."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol, runtime_checkable

from tensor_layouts.analysis.banks import ACCESS_BYTES
from tensor_layouts.core.composed import ComposedLayout, LayoutExpr, innermost
from tensor_layouts.core.layout import Layout
from tensor_layouts.core.scalars import ceil_div
from tensor_layouts.core.tuples import prefix_product
from tensor_layouts.viz.offsets import layout_picture
from tensor_layouts.viz.picture import Grid, Group, Listing, Picture, caption, numbered

__all__ = ["Plan", "plan_picture"]

_ROWS, _COLUMNS = 32, 16


@runtime_checkable
class Plan(Protocol):
    """What is drawn of `kernels.Plan`, which lies in a higher layer."""

    @property
    def shared(self) -> LayoutExpr | None: ...

    @property
    def _shared_element_bytes(self) -> int: ...


def plan_picture(plan: Plan) -> Picture:
    text = Listing([caption(line) for line in str(plan).splitlines()])
    if plan.shared is None:
        return text
    return Group([[text], [_corner(plan.shared, plan._shared_element_bytes)]], aligned=False)


def _corner(tile: LayoutExpr, element_bytes: int) -> Grid:
    """The start of the two axes of least stride, with a cell for each widest access."""
    extents, strides = zip(*innermost(tile)._modes, (1, 0), strict=True)
    across, down, *_ = sorted(range(len(extents)), key=lambda k: (extents[k] == 1, strides[k]))
    step = max(ACCESS_BYTES) // element_bytes if extents[across] > _COLUMNS else 1
    rows, columns = min(extents[down], _ROWS), min(ceil_div(extents[across], step), _COLUMNS)
    steps = prefix_product(extents)
    corner = ComposedLayout(tile, Layout((rows, columns), (steps[down], steps[across] * step)))
    title = "Shared memory" + (f": axis {down} down, axis {across} across" if rows > 1 else "")
    grid = layout_picture(corner, title=title, element_bytes=element_bytes)
    assert isinstance(grid, Grid)
    is_whole = rows == extents[down] and columns * step >= extents[across]
    notes = [] if is_whole else [f"A corner of {extents[down]} x {extents[across]} elements."]
    if step > 1:
        notes.append(f"Each cell is the first of {step} elements.")
    return replace(grid, columns=numbered(columns, step), notes=[*notes, *grid.notes])
