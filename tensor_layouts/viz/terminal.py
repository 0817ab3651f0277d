"""Pictures as coloured text, for rich to print."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.style import Style
from rich.text import Text

from tensor_layouts.viz.offsets import layout_picture
from tensor_layouts.viz.palette import ink_on
from tensor_layouts.viz.picture import Axis, Cell, Grid, Listing, Picture

__all__ = ["TerminalPicture", "terminal_grid"]


def terminal_grid(layout: Any, **options: Any) -> TerminalPicture:
    """A layout or tensor as a rich renderable, with the options of `draw_layout`.

    >>> from tensor_layouts import Layout
    >>> Console(color_system=None).print(terminal_grid(Layout((2, 3), (3, 1)), title=""))
       0  1  2
    0  0  1  2
    1  3  4  5
    """
    return TerminalPicture(layout_picture(layout, **{"colorize": True, **options}))


@dataclass(frozen=True)
class TerminalPicture:
    """Panels one under another. A grid wider than the terminal goes on in further blocks.

    So that nothing rests on colour, an outlined cell is in brackets and a flagged one has a ``!``.
    """

    picture: Picture

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        colored = console.color_system is not None and not console.no_color
        for line in _lines(self.picture, options.max_width):
            if not colored:
                line.rstrip()
            yield line


def _lines(picture: Picture, room: int) -> Iterator[Text]:
    if picture.title:
        yield Text(picture.title, "bold")
    if isinstance(picture, Grid):
        yield from _grid(picture, room)
    elif isinstance(picture, Listing):
        yield from map(Text, picture.lines)
    else:
        panels = [panel for row in picture.panels for panel in row if panel is not None]
        for number, panel in enumerate(panels):
            if number or picture.title:
                yield Text()
            yield from _lines(panel, room)
    yield from (Text(note, "dim") for note in picture.notes)


def _grid(grid: Grid, room: int) -> Iterator[Text]:
    contents = {cell.lines for row in grid.cells for cell in row}
    height = max(1, *map(len, contents))
    headings = grid.columns.bands
    texts = {line for lines in contents for line in lines}
    texts |= {text for band in headings for text in band.labels}
    width = max(map(cell_len, texts), default=0)
    margins = _margins(grid.rows, len(grid.cells))
    indent = " " * len(margins[0])
    count = len(grid.cells[0])
    column_rule, row_rule = _rule(grid.columns, count), _rule(grid.rows, len(grid.cells))

    fitting = max(1, int((room - len(indent)) / (width + 2 + (column_rule < count) / column_rule)))
    # A power of two keeps the pattern of a swizzle whole in each block.
    step = count if count <= fitting else 1 << fitting.bit_length() - 1
    for start in range(0, count, step):
        columns = range(start, min(start + step, count))
        rules = ["│" if c % column_rule == 0 and c != start else "" for c in columns]
        if start:
            yield Text()
        for span, _, labels in reversed(headings):
            shown = [labels[c // span] if c % span == 0 or c == start else "" for c in columns]
            parts = (f"{' ' * len(r)} {t:>{width}} " for r, t in zip(rules, shown, strict=True))
            yield Text(indent + "".join(parts), "dim")
        for r, row in enumerate(grid.cells):
            if r and r % row_rule == 0:
                yield Text(indent + "".join("┼" * len(rule) + "─" * (width + 2) for rule in rules))
            for n in range(height):
                line = Text.assemble((indent if n else margins[r], "dim"))
                for rule, cell in zip(rules, row[start : start + step], strict=False):
                    line.append(rule)
                    line.append(*_cell(cell, n, width))
                yield line


def _margins(axis: Axis, count: int) -> Sequence[str]:
    """The labels left of each row, all of one length."""
    margins = [""] * count
    for span, _, labels in axis.bands:
        width = max(map(len, labels))
        shown = ("" if r % span else labels[r // span] for r in range(count))
        margins = [f"{t:>{width}} {rest}" for t, rest in zip(shown, margins, strict=True)]
    return margins


def _rule(axis: Axis, count: int) -> int:
    """The cells from one line to the next, where the second level of nesting steps."""
    return axis.levels[1].span if len(axis.levels) > 1 else count


def _cell(cell: Cell, line: int, width: int) -> tuple[str, Style]:
    text = cell.lines[line] if line < len(cell.lines) else ""
    before, after = "[]" if cell.outline else "  "
    if cell.flag and not line:
        after = "!"
    style = Style(color=ink_on(cell.fill), bgcolor=cell.fill, bold=bool(cell.outline))
    return f"{before}{' ' * (width - cell_len(text))}{text}{after}", style
