"""Redraw the manual's pictures: ``python docs/images/make.py``."""

from pathlib import Path

from tensor_layouts import Layout, Swizzle
from tensor_layouts.analysis import Access
from tensor_layouts.atoms_nv import SM70_8x8x4_F32F16F16F32_TN
from tensor_layouts.viz import draw, draw_layout, draw_swizzle


def make(folder: Path) -> None:
    draw_swizzle(
        Layout((8, 8), (8, 1)),
        Swizzle(3, 0, 3),
        folder / "swizzle.svg",
        element_bytes=16,
        access=Access(Layout(8)),
    )
    draw_layout(
        Layout(((2, 2), (2, 3)), ((1, 12), (2, 4))),
        folder / "layout.svg",
        colorize=True,
        label_hierarchy_levels=True,
    )
    draw(SM70_8x8x4_F32F16F16F32_TN, folder / "mma.svg")


if __name__ == "__main__":
    make(Path(__file__).parent)
