import pytest
from support.pictures import drawn

from tensor_layouts import Layout, Tensor
from tensor_layouts.viz import draw_composite, draw_gemm

SQUARE = Layout((2, 2))


@pytest.mark.parametrize(
    ("arrangement", "rows", "columns"),
    [("horizontal", 1, 5), ("vertical", 5, 1), ("grid:2x3", 2, 3)],
)
def test_arrangements(arrangement, rows, columns):
    page = drawn(draw_composite, [SQUARE] * 5, arrangement=arrangement)
    corners = [grid[0][0] for grid in page.grids]
    assert (len({c.y for c in corners}), len({c.x for c in corners})) == (rows, columns)


def test_a_panels_options_override_the_defaults():
    panels = [
        SQUARE,
        (SQUARE, {"cell_labels": True, "slice_spec": (1, None)}),
        (SQUARE, {"tv_mode": True, "cell_labels": True, "grid_rows": 1}),
        (SQUARE, {"highlight_mask": [[0, 1], [0, 0]], "title": "own"}),
    ]
    page = drawn(
        draw_composite, panels, titles=["first"], main_title="all", cell_labels=False, precision=3
    )
    assert not page.places("text")
    assert page.read(grid=1) == [["0", "2"], ["1", "3"]]
    assert page.places("outline", 1) == {(1, 0), (1, 1)}
    assert page.read(grid=2) == [["T0 V0", "T1 V0", "T0 V1", "T1 V1"]]
    assert page.places("outline", 3) == {(0, 1)}
    assert {"first", "all", "own", str(SQUARE)} <= set(page.captions)


def test_panel_size():
    small, large = (drawn(draw_composite, [SQUARE], panel_size=(n, n)) for n in (2, 4))
    assert large.size[0] - small.size[0] == 2 * 96
    assert large.cells[0].width == pytest.approx(2 * small.cells[0].width, rel=1e-4)


def test_a_product_lines_up_whatever_its_cells_hold():
    a = Tensor(Layout((3, 2)), data=["a long label"] * 6)
    b = Tensor(Layout((4, 2)), data=[n / 3 for n in range(8)])
    page = drawn(draw_gemm, a, b, Layout((3, 4)), main_title="product", precision=2)
    top, left, result = page.grids
    assert page.read() == [["0", "0.33", "0.67", "1"], ["1.3", "1.7", "2", "2.3"]]
    assert [cell.x for cell in top[0]] == [cell.x for cell in result[0]]
    assert [row[0].y for row in left] == [row[0].y for row in result]
    assert "product" in page.captions


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: draw_composite([]), ValueError, "1 to 64 panels"),
        (lambda: draw_composite(SQUARE), TypeError, "must be a list"),
        (lambda: draw_composite([SQUARE] * 3, arrangement="grid:1x2"), ValueError, "no room"),
        (lambda: draw_composite([SQUARE], arrangement="ring"), ValueError, "arrangement must"),
        (lambda: draw_composite([SQUARE], titles=["a", "b"]), ValueError, "at most 1"),
        (lambda: draw_composite([SQUARE], colourize=True), TypeError, "no option 'colourize'"),
        (lambda: draw_composite([(SQUARE, {"grid_rows": 2})]), TypeError, "no option"),
        (lambda: draw_composite([SQUARE], grid_rows=2), TypeError, "no option 'grid_rows'"),
        (lambda: draw_composite([SQUARE], highlight_mask=[[1]]), ValueError, "has the shape"),
        (lambda: draw_composite([SQUARE], panel_size=(0, 1)), ValueError, "panel_size must"),
        (lambda: draw_gemm(SQUARE, SQUARE, Layout((2, 3))), ValueError, r"must be \(M, K\)"),
        (lambda: draw_gemm(SQUARE, SQUARE, SQUARE, bold=True), TypeError, "no option 'bold'"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
