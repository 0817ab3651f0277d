"""Reads a drawing back from its SVG by position alone, as an eye would."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from tensor_layouts.viz.palette import RULE

SVG = "{http://www.w3.org/2000/svg}"


@dataclass
class Cell:
    x: float
    y: float
    width: float
    height: float
    fill: str
    tooltip: str | None
    lines: list[str] = field(default_factory=list)
    outline: str | None = None
    flag: str | None = None

    @property
    def text(self):
        return " ".join(self.lines)

    def holds(self, x, y):
        return self.x <= x < self.x + self.width and self.y <= y < self.y + self.height


class Page:
    """``grids[g][row][column]`` in the order drawn, the other ``captions``, and the ``rules``."""

    def __init__(self, svg):
        root = ElementTree.fromstring(svg)
        self.size = float(root.get("width")), float(root.get("height"))
        self.grids, self.rules, self.captions, self.cells = [], [], [], []
        for group in root.iter(f"{SVG}g"):
            for rect in group.iter(f"{SVG}rect"):
                box = [float(rect.get(name)) for name in ("x", "y", "width", "height")]
                self._add(Cell(*box, rect.get("fill"), rect.findtext(f"{SVG}title")), group)
        for text in root.iter(f"{SVG}text"):
            cell = self._cell_at(float(text.get("x")), float(text.get("y")))
            (cell.lines if cell else self.captions).append(text.text)

    def _add(self, box, group):
        if group.get("stroke") == RULE:
            self._add_cell(box)
        elif box.fill == "none":
            self._cell_at(box.x, box.y).outline = group.get("stroke")
        elif box.width == box.height:
            self._cell_at(box.x, box.y).flag = box.fill
        else:
            self.rules.append(box)

    def _add_cell(self, cell):
        def is_at(x, y):
            return abs(cell.x - x) + abs(cell.y - y) < 0.1

        row = self.grids[-1][-1] if self.grids else None
        if row and is_at(row[-1].x + cell.width, row[-1].y):
            row.append(cell)
        elif row and is_at(row[0].x, row[0].y + cell.height):
            self.grids[-1].append([cell])
        else:
            self.grids.append([[cell]])
        self.cells.append(cell)

    def _cell_at(self, x, y):
        rows = (row for grid in self.grids for row in grid if row[0].holds(row[0].x, y))
        return next((cell for row in rows for cell in row if cell.holds(x, y)), None)

    def read(self, attribute="text", grid=0):
        return [[getattr(cell, attribute) for cell in row] for row in self.grids[grid]]

    def places(self, attribute, grid=0):
        """The (row, column) of each cell that has ``attribute``."""
        rows = enumerate(self.read(attribute, grid))
        return {(r, c) for r, row in rows for c, value in enumerate(row) if value}

    def color_classes(self, grid=0):
        """The fills, numbered in reading order."""
        seen = {}
        return [[seen.setdefault(f, len(seen)) for f in row] for row in self.read("fill", grid)]

    @property
    def prose(self):
        return " ".join(self.captions)


def drawn(function, *args, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "picture.svg")
        assert function(*args, filename=path, **options) is None
        return Page(path.read_bytes())
