"""The base class of everything that draws itself in a notebook or through rich."""

from __future__ import annotations

from typing import Any

__all__ = ["Drawable"]


class Drawable:
    """Shows as a picture where there is one to read, and otherwise as text."""

    __slots__ = ()

    def _repr_svg_(self) -> str | None:
        from tensor_layouts.viz.subjects import svg_or_none

        return svg_or_none(self)

    def __rich__(self) -> Any:
        from tensor_layouts.viz.subjects import grid_or_text

        return grid_or_text(self)
