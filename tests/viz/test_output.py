import io
import subprocess
import sys
import types

import matplotlib
import numpy as np
import pytest
import rich
import sympy
from PIL import Image
from rich.console import Console
from rich.text import Text
from support.pictures import Page, drawn

from tensor_layouts import ComposedLayout, Layout, Swizzle, Tensor, atoms_nv, compose
from tensor_layouts.tiling import TiledMMA, make_tiled_copy
from tensor_layouts.viz import draw, draw_layout, draw_slice
from tensor_layouts.viz.terminal import terminal_grid

ROWS = Layout((2, 3), (3, 1))
MMA = atoms_nv.SM80_16x8x8_F32F16F16F32_TN


def printed(renderable, **options):
    console = Console(file=io.StringIO(), **{"color_system": None, "width": 100, **options})
    console.print(renderable)
    return console.file.getvalue()


def test_a_png_shows_what_the_svg_does(tmp_path):
    page = drawn(draw_layout, ROWS, colorize=True)
    draw_layout(ROWS, tmp_path / "a.png", colorize=True, dpi=192)
    pixels = np.asarray(Image.open(tmp_path / "a.png").convert("RGB"))
    assert pixels.shape[:2] == (2 * page.size[1], 2 * page.size[0])
    for cell in page.cells:
        x, y = int(2 * cell.x), int(2 * cell.y)
        inside = pixels[y + 4 : y + int(2 * cell.height) - 4, x + 4 : x + int(2 * cell.width) - 4]
        assert "#" + inside[0, 0].tobytes().hex() == cell.fill
        ink = np.argwhere(inside.max(axis=2) < 100)
        assert np.allclose(
            (ink.min(axis=0) + ink.max(axis=0)) / 2, np.divide(inside.shape[:2], 2), atol=3
        )


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.PNG", b"\x89PNG"), ("a.jpg", b"\xff\xd8"), ("a.jpeg", b"\xff\xd8"), ("a.pdf", b"%PDF")],
)
def test_the_suffix_picks_the_format(tmp_path, name, start):
    draw_layout(ROWS, str(tmp_path / name), title=r"$\not{math$")
    assert (tmp_path / name).read_bytes().startswith(start)


def test_figsize_and_dpi_are_exact_whatever_matplotlibs_settings(tmp_path):
    with matplotlib.rc_context({"savefig.bbox": "tight"}):
        draw_layout(ROWS, tmp_path / "a.png", figsize=(4, 3), dpi=50)
        assert matplotlib.rcParams["savefig.bbox"] == "tight"
    assert Image.open(tmp_path / "a.png").size == (200, 150)
    assert drawn(draw_layout, ROWS, figsize=(4, 3)).size == (384, 288)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.gif", {}, "must end in"),
        ("a.png", {"dpi": 0}, "dpi must be"),
        ("a.png", {"dpi": 50000}, "change dpi"),
        ("a.svg", {"figsize": (1, float("nan"))}, "figsize must be"),
        ("a.svg", {"color_by": "nothing"}, "color_by"),
    ],
)
def test_a_refusal_leaves_the_file_alone(tmp_path, name, options, message):
    (tmp_path / name).write_text("kept")
    with pytest.raises(ValueError, match=message):
        draw_layout(ROWS, tmp_path / name, **options)
    assert (tmp_path / name).read_text() == "kept"


def test_text_stays_text():
    tensor = Tensor(Layout(3), data=["</text>&", "\x1b[2J\x00\ud800", "[bold]x"])
    page = drawn(draw_layout, tensor, title="<script>\r\n'\"")
    assert page.read() == [["</text>&", "\ufffd[2J\ufffd\ufffd", "[bold]x"]]
    assert {"<script>", "'\""} <= set(page.captions)
    text = printed(terminal_grid(tensor, title="[red]t"))
    assert "\x1b" not in text and "[bold]x" in text and "[red]t" in text


def test_only_raster_formats_load_matplotlib_and_none_picks_a_backend(tmp_path):
    script = """
import sys
from tensor_layouts import Layout
from tensor_layouts.viz import draw_layout, draw_slice
draw_layout(Layout(4)); draw_slice(Layout(4), 1, "a.svg"); Layout(4)._repr_svg_()
assert "matplotlib" not in sys.modules
import matplotlib
matplotlib.rcParams["backend"] = "template"
draw_layout(Layout(4), "a.png")
assert matplotlib.get_backend() == "template" and "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)


def test_the_terminal_has_the_colours_of_the_svg():
    fills = drawn(draw, ROWS).read("fill")
    lines = printed(ROWS, color_system="truecolor", force_terminal=True, no_color=False)
    for line, expected in zip(lines.splitlines()[2:], fills, strict=True):
        colors = [span.style.bgcolor for span in Text.from_ansi(line).spans]
        assert [color.triplet.hex for color in colors if color] == expected


@pytest.mark.parametrize("width", [20, 47, 80, 300])
@pytest.mark.parametrize("flat", [True, False])
def test_a_narrow_terminal_loses_no_cell(width, flat):
    tensor = Tensor(Layout((2, (3, 11))), 1000)
    grid = terminal_grid(tensor, title="", flatten_hierarchical=flat, cell_labels="offset")
    rows = [line.replace("│", "").split() for line in printed(grid, width=width).splitlines()]
    for r in range(2):
        shown = [w for row in rows if row[:1] == [str(r)] for w in row[1:] if len(w) == 4]
        assert shown == [str(tensor(r, c)) for c in range(33)]


def test_with_no_filename_the_terminal_shows_marks_without_colour(capsys):
    draw_slice(ROWS, (1, slice(1, 3)), title="")
    assert Text.from_ansi(capsys.readouterr().out).plain.splitlines()[2].rstrip() == "1  3 [4][5]"


def test_with_no_filename_a_notebook_gets_svg(monkeypatch):
    shown = []
    display = types.SimpleNamespace(display=lambda bundle, raw: shown.append(bundle))
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    monkeypatch.setattr(rich.get_console(), "is_jupyter", True)
    draw_layout(ROWS)
    assert Page(shown[0]["image/svg+xml"]).read() == [["0", "1", "2"], ["3", "4", "5"]]


@pytest.mark.parametrize(
    ("subject", "grid", "place", "expected"),
    [
        (ROWS, 0, (1, 2), "5"),
        (compose(Swizzle(2, 0, 2), Layout((4, 4), (4, 1))), 0, (3, 0), "15"),
        (Tensor(ROWS, data="abcdef"), 0, (1, 0), "d"),
        (MMA, 2, (9, 3), "T5 V3"),
        (atoms_nv.SM75_U32x4_LDSM_N, 0, (20, 3), "T20 V3"),
        (TiledMMA(MMA, (1, 2)), 1, (9, 3), "T5,37 V3"),
        (TiledMMA(atoms_nv.SM70_8x8x4_F32F16F16F32_TN), 1, (4, 1), "T16 V1"),
        (
            make_tiled_copy(
                atoms_nv.SM80_CP_ASYNC_CACHEGLOBAL_16B, (4, 2), (1, 4), element_bits=32
            ),
            1,
            (1, 6),
            "T5 V2",
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_objects_draw_themselves(subject, grid, place, expected):
    page = Page(subject._repr_svg_())
    assert page.read(grid=grid)[place[0]][place[1]] == expected
    assert page.grids == drawn(draw, subject).grids
    assert expected.split()[0] in printed(subject).split()


@pytest.mark.parametrize(
    "subject",
    [
        Layout((4096, 4096)),
        Layout((128, 128)),
        Layout(0),
        Layout((sympy.Symbol("M"), 4)),
        ComposedLayout(lambda offset: 1 // offset, Layout(4)),
    ],
)
def test_what_cannot_be_drawn_shows_as_text(subject):
    assert subject._repr_svg_() is None
    assert printed(subject, width=200).strip() == str(subject)
