import itertools

import ml_dtypes
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from support.pictures import drawn

from tensor_layouts import (
    ComposedLayout,
    Layout,
    LayoutError,
    Swizzle,
    Tensor,
    compose,
    make_identity_tensor,
    product_each,
)
from tensor_layouts.viz import draw_layout, draw_slice, draw_swizzle
from tensor_layouts.viz.palette import INK, PAPER, ink_on, palette

ROWS = Layout((2, 3), (3, 1))
NESTED = Layout(((2, 2), (2, 3)), ((1, 12), (2, 4)))

leaves = st.builds(Layout, st.integers(1, 3), st.integers(-20, 200))
modes = leaves | st.builds(Layout, leaves, leaves)


@settings(max_examples=60)
@given(modes, modes, leaves, st.booleans(), st.booleans())
def test_each_cell_shows_the_value_at_its_place(down, across, beyond, swizzled, transpose):
    layout = Layout(down, across, beyond)
    if swizzled:
        layout = ComposedLayout(Swizzle(2, 1, 2), layout, offset=1000)
    rows, columns, grids = product_each(layout.shape)
    page = drawn(draw_layout, layout, transpose=transpose)
    assert len(page.grids) == grids
    for g in range(grids):
        expected = np.array([[str(layout(r, c, g)) for c in range(columns)] for r in range(rows)])
        assert page.read(grid=g) == (expected.T if transpose else expected).tolist()
    for cell in page.cells:
        assert len(cell.text) * 0.602 * 12 < cell.width
        assert cell.x + cell.width < page.size[0] and cell.y + cell.height < page.size[1]


def test_one_mode_is_a_row_that_wraps_when_long():
    assert drawn(draw_layout, Layout(3, 2)).read() == [["0", "2", "4"]]
    assert drawn(draw_layout, Layout(3, 2), transpose=True).read() == [["0"], ["2"], ["4"]]
    rows = drawn(draw_layout, Layout(70)).read()
    assert list(map(len, rows)) == [32, 32, 6]
    assert list(itertools.chain(*rows)) == list(map(str, range(70)))


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        (Layout(), [["0"]]),
        (Layout(2, 1 << 70), [["0", str(1 << 70)]]),
        (Layout((2, 2), (sympy.Symbol("N"), 1)), [["0", "1"], ["N", "N + 1"]]),
        (make_identity_tensor((2, 2)), [["(0,0)", "(0,1)"], ["(1,0)", "(1,1)"]]),
        (ComposedLayout(Layout(4, 10), Swizzle(1, 0, 1)), [["0", "10", "30", "20"]]),
        (Tensor(ROWS, 10), [["10", "11", "12"], ["13", "14", "15"]]),
        (Tensor(ROWS, 1, data="_abcdef"), [["a", "b", "c"], ["d", "e", "f"]]),
    ],
)
def test_every_kind_of_value(subject, expected):
    assert drawn(draw_layout, subject).read() == expected


def test_titles():
    assert str(ROWS) in drawn(draw_layout, ROWS).captions
    assert "mine" in drawn(draw_layout, ROWS, title="mine").captions
    assert drawn(draw_layout, ROWS, title="").captions == ["0", "1", "0", "1", "2"]
    assert "(:, :, 1, 0)" in drawn(draw_layout, Layout((2, 2, 2, 2))).captions


def test_cell_labels():
    tensor = Tensor(Layout(3, 2), data="a.b.c")
    assert drawn(draw_layout, tensor, cell_labels="offset").read() == [["0", "2", "4"]]
    assert drawn(draw_layout, tensor, cell_labels=False).read() == [["", "", ""]]
    assert drawn(draw_layout, tensor, cell_labels=list("vwxyz")).read() == [["v", "x", "z"]]
    assert drawn(draw_layout, tensor, cell_labels={2: "two"}).read() == [["", "two", ""]]


@pytest.mark.parametrize("dtype", [object, np.float32, np.float16, ml_dtypes.bfloat16])
def test_precision(dtype):
    tensor = Tensor(Layout(2), data=np.array([1 / 3, 12.75], dtype))
    assert drawn(draw_layout, tensor, precision=2).read() == [["0.33", "13"]]
    assert drawn(draw_layout, tensor).read()[0][1] == "12.75"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[0, 1, 2], [3, 4, 5]]),
        ({"color_by": "offset", "num_colors": 2}, [[0, 1, 0], [1, 0, 1]]),
        ({"color_by": "row"}, [[0, 0, 0], [1, 1, 1]]),
        ({"color_by": "column"}, [[0, 1, 2], [0, 1, 2]]),
        ({"color_by": "row", "transpose": True}, [[0, 0], [1, 1], [2, 2]]),
        ({"color_layout": Layout((2, 3), (1, 1))}, [[0, 1, 2], [1, 2, 3]]),
        ({"color_layout": Layout((8, 8), (0, 1))}, [[0, 1, 2], [0, 1, 2]]),
        ({"color_layout": Layout(1, 0)}, [[0, 0, 0], [0, 0, 0]]),
    ],
)
def test_what_decides_the_colour(options, expected):
    assert drawn(draw_layout, ROWS, **options).color_classes() == expected


def test_greys_hues_and_pairs_of_shades():
    def channels(**options):
        fills = drawn(draw_layout, Layout(8), **options).read("fill")[0]
        return np.array([list(bytes.fromhex(fill[1:])) for fill in fills])

    assert not np.ptp(channels(), axis=1).any()
    assert np.ptp(channels(colorize=True), axis=1).all()
    pairs = channels(interleave_colors=True)
    assert (pairs[::2].argsort() == pairs[1::2].argsort()).all()
    assert (pairs[::2].sum(axis=1) < pairs[1::2].sum(axis=1)).all()


@pytest.mark.parametrize(
    "kind", [{"colorize": False}, {"colorize": True}, {"colorize": True, "interleave": True}]
)
def test_a_palette_has_as_many_light_colours_as_asked(kind):
    for count in range(1, 65):
        fills = set(map(palette(count, **kind), range(-count, count)))
        assert len(fills) == count
        assert set(map(ink_on, fills)) == {INK}


def test_hierarchy():
    assert not drawn(draw_layout, NESTED).rules
    page = drawn(draw_layout, NESTED, flatten_hierarchical=False)
    assert page.grids[0][3][4].lines == ["row=(1,1)", "col=(0,2)", "offset=21"]
    corner = page.cells[0]
    upright = [rule for rule in page.rules if rule.height > rule.width]
    assert [round((rule.x - corner.x) / corner.width) for rule in upright] == [0, 2, 4, 6]
    assert "col[1]=2" not in page.captions
    labelled = drawn(draw_layout, NESTED, label_hierarchy_levels=True)
    assert [c for c in labelled.captions if "[1]" in c] == [
        *("row[1]=0", "row[1]=1"),
        *("col[1]=0", "col[1]=1", "col[1]=2"),
    ]
    assert labelled.read() == drawn(draw_layout, NESTED).read()


@pytest.mark.parametrize(
    ("spec", "rows", "columns"),
    [
        ((2, None), [2], range(6)),
        ((None, 3), range(4), [3]),
        ((2, 5), [2], [5]),
        (9, [1], [2]),
        (None, range(4), range(6)),
        ((slice(1, 3), slice(None, None, 2)), [1, 2], [0, 2, 4]),
        (((1, None), (None, 2)), [1, 3], [4, 5]),
    ],
)
def test_slices(spec, rows, columns):
    assert drawn(draw_slice, NESTED, spec).places("outline") == {*itertools.product(rows, columns)}


def test_a_slice_marks_places_not_equal_offsets():
    assert drawn(draw_slice, Layout((2, 2), (0, 1)), (0, None)).places("outline") == {
        (0, 0),
        (0, 1),
    }


def test_the_colours_of_a_slice():
    options = {"highlight_facecolor": "gold", "highlight_edgecolor": (0, 1, 0), "show_text": False}
    page = drawn(draw_slice, ROWS, (1, None), base_facecolor="#000080", title="t", **options)
    assert page.read("fill") == [["#000080"] * 3, ["#ffd700"] * 3]
    assert page.read("outline")[1] == ["#00ff00"] * 3
    assert page.captions == ["t"] and not page.places("text")
    assert ink_on("#000080") == PAPER


def test_a_swizzle_before_and_after():
    tile, swizzle = Layout((4, 8), (8, 1)), Swizzle(2, 1, 2)
    page = drawn(draw_swizzle, tile, swizzle, num_colors=4)
    assert page.read() == drawn(draw_layout, tile).read()
    assert page.read(grid=1) == drawn(draw_layout, compose(swizzle, tile)).read()
    assert page.color_classes()[1] == [0, 0, 1, 1, 2, 2, 3, 3]
    assert page.color_classes(1)[1] == [1, 1, 0, 0, 3, 3, 2, 2]
    before, after = (grid[0][0] for grid in page.grids)
    assert before.y == after.y
    before, after = (
        g[0][0] for g in drawn(draw_swizzle, tile, swizzle, arrangement="vertical").grids
    )
    assert before.x == after.x


@pytest.mark.parametrize("shape", [(1 << 40, 1 << 40), 1 << 30, (2, 600), (2, 2, 65), (129, 128)])
def test_too_large_a_picture_gets_advice_that_works(shape):
    with pytest.raises(LayoutError, match=r"too large .* a slice") as refusal:
        draw_layout(Layout(shape))
    advice = str(refusal.value).partition("such as ")[2]
    assert drawn(draw_layout, eval(advice, {"compose": compose, "layout": Layout(shape)})).cells


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: draw_layout("4:1"), TypeError, "expected a layout"),
        (lambda: draw_layout(Layout((0, 3))), LayoutError, "no elements"),
        (lambda: draw_layout(Layout(sympy.Symbol("N"))), LayoutError, "subs"),
        (lambda: draw_layout(ROWS, color_by="rows"), ValueError, "color_by must be"),
        (lambda: draw_layout(ROWS, color_by="row", color_layout=ROWS), ValueError, "excludes"),
        (lambda: draw_layout(ROWS, color_layout=Layout((2, 2, 2))), LayoutError, "3 modes"),
        (lambda: draw_layout(ROWS, num_colors=0), ValueError, "num_colors must be positive"),
        (lambda: draw_layout(ROWS, precision=0), ValueError, "precision must be positive"),
        (lambda: draw_layout(ROWS, cell_labels="all"), ValueError, "cell_labels must be"),
        (lambda: draw_layout(ROWS, cell_labels=["a"]), ValueError, "none for offset 3"),
        (lambda: draw_slice(ROWS, (2, None)), LayoutError, "outside the shape"),
        (lambda: draw_slice(ROWS, (0, 0, 0)), LayoutError, "3 entries"),
        (lambda: draw_slice(ROWS, 0, base_facecolor='"/>'), ValueError, "must be a colour"),
        (lambda: draw_swizzle(ROWS, ROWS), TypeError, "expected a Swizzle"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
