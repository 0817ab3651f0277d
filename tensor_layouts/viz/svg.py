"""A scene as SVG text. It has no style sheet, which would leak into a notebook's page."""

from __future__ import annotations

from collections import defaultdict
from html import escape
from itertools import groupby

from tensor_layouts.viz.palette import PAPER
from tensor_layouts.viz.scene import Box, Scene

__all__ = ["render_svg"]

_FONTS = "DejaVu Sans Mono,Menlo,Consolas,monospace"


def render_svg(scene: Scene) -> str:
    width, height = f"{scene.width:g}", f"{scene.height:g}"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="{_FONTS}" text-anchor="middle">',
        f'<rect width="{width}" height="{height}" fill="{PAPER}"/>',
    ]
    for (stroke, pen), boxes in groupby(scene.boxes, lambda box: (box.stroke, box.stroke_width)):
        parts.append(f'<g stroke="{stroke or "none"}" stroke-width="{pen:g}">')
        parts += map(_rectangle, boxes)
        parts.append("</g>")
    styles = defaultdict(list)
    for x, y, text, size, color, bold in scene.labels:
        styles[size, color, bold].append(f'<text x="{x:g}" y="{y:g}">{escape(text)}</text>')
    for (size, color, bold), texts in styles.items():
        weight = ' font-weight="bold"' if bold else ""
        # The pointer passes through text, to the tooltip of the cell under it.
        parts.append(f'<g font-size="{size:g}" fill="{color}"{weight} pointer-events="none">')
        parts += [*texts, "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def _rectangle(box: Box) -> str:
    end = f"><title>{escape(box.tooltip)}</title></rect>" if box.tooltip else "/>"
    return (
        f'<rect x="{box.x:g}" y="{box.y:g}" width="{box.width:g}" height="{box.height:g}" '
        f'fill="{box.fill or "none"}"{end}'
    )
