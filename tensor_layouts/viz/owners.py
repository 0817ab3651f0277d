"""Pictures of thread-value layouts: each cell is an element, and names all who hold it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensor_layouts.algebra.queries import as_layout_expr
from tensor_layouts.atoms import as_count
from tensor_layouts.core.scalars import as_int, ceil_div
from tensor_layouts.core.tables import Table, table
from tensor_layouts.errors import LayoutError, describe
from tensor_layouts.viz.offsets import mode_sizes
from tensor_layouts.viz.palette import BLANK, palette
from tensor_layouts.viz.picture import Cell, Grid, caption, check_readable, numbered

__all__ = ["dictionary_grid", "owner_grid", "square_shape", "tv_picture", "tv_table"]

_ADVICE = "draw a slice of the threads or values, or one atom"
_MOST_PAIRS = 1 << 21
_LONGEST_LIST = 10
_OWNERS_IN_A_TOOLTIP = 32
_THREAD_COLORS = 8
_UNOWNED = Cell((), BLANK)


def tv_table(layout: Any) -> Table:
    """The layout's values as ``[thread, value]``: mode 0 is threads, and the rest values."""
    tv = as_layout_expr(layout)
    sizes = mode_sizes(tv)
    if math.prod(sizes) > _MOST_PAIRS:
        raise LayoutError(
            f"{math.prod(sizes)} pairs of thread and value are too large a picture to read "
            f"(limit: {_MOST_PAIRS}); {_ADVICE}"
        )
    return table(tv).reshape(-1, sizes[0]).T


def square_shape(*tables: Table) -> tuple[int, int]:
    """The squarest grid that has a cell for each index, and no other."""
    count = max(int(t.max()) - min(int(t.min()), 0) + 1 for t in tables)
    side = math.isqrt(count)
    check_readable(side, side, advice=_ADVICE)
    columns = max(c for c in range(1, side + 1) if count % c == 0)
    if count > 32 * columns * columns:
        # No divisor is near, so leave the last cells blank.
        return ceil_div(count, side), side
    return count // columns, columns


def tv_picture(
    layout: Any, *, title: str | None = None, grid_shape: Any = None, **options: Any
) -> Grid:
    """A thread-value layout, with the options of `draw_tv_layout`."""
    indices = tv_table(layout)
    shape = square_shape(indices) if grid_shape is None else grid_shape
    options.setdefault("num_colors", None)
    return owner_grid(indices, shape, title=caption(title, f"TV: {layout}"), **options)


def owner_grid(
    indices: Table,
    shape: Any,
    *,
    title: str,
    colorize: bool = False,
    num_colors: int | None = _THREAD_COLORS,
    interleave_colors: bool = False,
    thr_id_layout: Any = None,
    col_major: bool = True,
    cell_labels: bool = True,
) -> Grid:
    """The grid in which thread t holds the cell numbered ``indices[t, v]`` as its value v."""
    rows, columns = _grid_shape(shape)
    threads, values = indices.shape
    lowest = min(int(indices.min()), 0)
    if int(indices.max()) - lowest >= rows * columns:
        raise LayoutError(
            f"{title or 'the layout'} reaches index {int(indices.max()) - lowest}, "
            f"outside a grid of {rows} x {columns}"
        )
    lanes = _lanes(thr_id_layout, threads)
    count = threads if num_colors is None else num_colors
    fill = palette(count, colorize=colorize, interleave=interleave_colors)

    places = indices.ravel() - lowest
    order = np.argsort(places, kind="stable")
    starts = np.searchsorted(places[order], np.arange(rows * columns + 1)).tolist()
    owners, slots = np.divmod(order, values)
    cells, sharers = [], set()
    for start, end in itertools.pairwise(starts):
        if start == end:
            cells.append(_UNOWNED)
            continue
        pairs = lanes[owners[start:end]].tolist(), slots[start:end].tolist()
        cell = _owned(*pairs, fill(int(owners[start])))
        cells.append(cell if cell_labels else cell._replace(lines=()))
        sharers.add(end - start)

    notes = [f"The first cell is index {lowest}."] if lowest else []
    if max(sharers) > 1:
        bound = "up to " if len(sharers) > 1 else ""
        notes.append(f"Replicated: each element has {bound}{max(sharers)} owners.")
    table_rows = [
        cells[r::rows] if col_major else cells[r * columns : (r + 1) * columns] for r in range(rows)
    ]
    return Grid(table_rows, numbered(rows), numbered(columns), title, notes)


def dictionary_grid(grid: Any, rows: Any, columns: Any, title: str) -> Grid:
    """A result of `tile_mma_grid`: ``{(row, column): (thread, value, logical thread)}``."""
    rows, columns = _grid_shape((rows, columns))
    if not isinstance(grid, Mapping):
        raise TypeError(f"expected the dictionary from tile_mma_grid, not {type(grid).__name__}")
    fill = palette(_THREAD_COLORS, colorize=True)
    cells = [[_UNOWNED] * columns for _ in range(rows)]
    for (row, column), entry in grid.items():
        if not (0 <= row < rows and 0 <= column < columns):
            raise LayoutError(f"the cell {(row, column)} is outside a grid of {rows} x {columns}")
        thread, value, logical = (as_int(number, "a thread or value") for number in entry)
        cells[row][column] = _owned([thread], [value], fill(logical))
    return Grid(cells, numbered(rows), numbered(columns), title)


def _grid_shape(shape: Any) -> tuple[int, int]:
    if not isinstance(shape, tuple | list) or len(shape) != 2:
        raise ValueError(f"grid_shape must be (rows, columns), not {describe(shape)}")
    rows, columns = (as_count(side, "a side of the grid") for side in shape)
    check_readable(rows, columns, advice=_ADVICE)
    return rows, columns


def _lanes(thr_id_layout: Any, threads: int) -> Table:
    if thr_id_layout is None:
        return np.arange(threads)
    lanes = as_layout_expr(thr_id_layout)
    if len(lanes) < threads:
        raise LayoutError(f"thr_id_layout numbers {len(lanes)} threads, and there are {threads}")
    return table(lanes)[:threads]


def _owned(threads: Sequence[int], values: Sequence[int], fill: str) -> Cell:
    if len(threads) == 1:
        return Cell((f"T{threads[0]}", f"V{values[0]}"), fill)
    names = f"T{_numbers(threads)}", f"V{_numbers(values)}"
    # A long list adds nothing to a label that is a range, and would swell the file.
    if len(threads) > _OWNERS_IN_A_TOOLTIP:
        return Cell(names, fill)
    tooltip = ", ".join(f"T{t} V{v}" for t, v in zip(threads, values, strict=True))
    return Cell(names, fill, tooltip=tooltip)


def _numbers(numbers: Sequence[int]) -> str:
    """A set, briefly: ``0-7``, ``0,16``, ``0,4..28``, or ``0+5`` for 0 and five others."""
    first, *rest = ordered = sorted(set(numbers))
    if not rest:
        return str(first)
    step, last = rest[0] - first, rest[-1]
    is_even = len(rest) > 1 and last - first == step * len(rest)
    is_even = is_even and ordered == list(range(first, last + 1, step))
    if is_even and step == 1:
        return f"{first}-{last}"
    listed = ",".join(map(str, ordered))
    if len(listed) <= _LONGEST_LIST or len(rest) == 1:
        return listed
    return f"{first},{rest[0]}..{last}" if is_even else f"{first}+{len(rest)}"
