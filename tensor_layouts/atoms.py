"""The layouts of one hardware instruction."""

from __future__ import annotations

from dataclasses import dataclass

from tensor_layouts.core.layout import Layout

__all__ = ["CopyAtom", "MMAAtom"]


@dataclass(frozen=True)
class MMAAtom:
    """A matrix instruction. Its layouts map (thread, value) to a column-major index.

    A is M x K, B is N x K and C is M x N. ``thr_id`` maps each logical thread to its lane.
    """

    name: str
    ptx: str
    shape_mnk: tuple[int, int, int]
    thr_id: Layout | None
    a_layout: Layout
    b_layout: Layout
    c_layout: Layout

    def __str__(self) -> str:
        return f"MMAAtom({self.name!r}, {'x'.join(map(str, self.shape_mnk))})"


@dataclass(frozen=True)
class CopyAtom:
    """A copy instruction. Its layouts map (thread, value) to a bit of the data moved."""

    name: str
    ptx: str
    thr_id: Layout
    src_layout_bits: Layout
    dst_layout_bits: Layout

    def __str__(self) -> str:
        return f"CopyAtom({self.name!r})"
