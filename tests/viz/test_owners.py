import itertools
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.pictures import drawn

from tensor_layouts import Layout, LayoutError, atoms_nv, cosize
from tensor_layouts.layout_utils import tile_mma_grid
from tensor_layouts.viz import (
    draw_combined_mma_grid,
    draw_copy_atom,
    draw_copy_layout,
    draw_mma_layout,
    draw_tiled_grid,
    draw_tv_layout,
)

TV = Layout((4, 2), (2, 1))
MMA = atoms_nv.SM80_16x8x16_F32F16F16F32_TN

leaves = st.builds(Layout, st.integers(1, 3), st.integers(0, 6))


def operands(atom):
    return atom.a_layout, atom.b_layout, atom.c_layout


@settings(max_examples=60)
@given(st.builds(Layout, leaves, leaves), leaves, st.integers(1, 5), st.booleans())
def test_each_cell_names_all_its_owners(threads, values, rows, col_major):
    tv = Layout(threads, values)
    columns = -(-cosize(tv) // rows)
    owners = defaultdict(list)
    for t, v in itertools.product(range(len(threads)), range(len(values))):
        owners[tv(t, v)].append(f"T{t} V{v}")
    page = drawn(draw_tv_layout, tv, grid_shape=(rows, columns), col_major=col_major)
    for r, c in itertools.product(range(rows), range(columns)):
        cell = page.grids[0][r][c]
        index = r + rows * c if col_major else r * columns + c
        assert (cell.tooltip or cell.text) == ", ".join(owners[index])
    assert ("Replicated" in page.prose) == any(len(held) > 1 for held in owners.values())


@pytest.mark.parametrize(
    ("tv", "expected"),
    [
        (Layout((128, 2), (0, 1)), "T0-127 V0"),
        (Layout(((16, 2), 1), ((1, 0), 0)), "T0,16 V0"),
        (Layout(((4, 8), 1), ((1, 0), 0)), "T0,4..28 V0"),
        (Layout(((2, 4, 4), 1), ((0, 1, 0), 0)), "T0+7 V0"),
        (Layout((2, 3), (1, 0)), "T0 V0-2"),
    ],
)
def test_replicated_owners(tv, expected):
    assert drawn(draw_tv_layout, tv).cells[0].text == expected


def test_the_default_grid():
    assert drawn(draw_tv_layout, TV).read()[1] == ["T0 V1", "T2 V1"]
    assert drawn(draw_tv_layout, Layout(3, -1)).read() == [["T2 V0"], ["T1 V0"], ["T0 V0"]]
    prime = drawn(draw_tv_layout, Layout(101))
    assert len(prime.places("text")) == 101 and len(prime.grids[0]) == 11


def test_colours_follow_threads_and_labels_follow_lanes():
    options = {"grid_shape": (1, 8), "colorize": True}
    page = drawn(draw_tv_layout, TV, thr_id_layout=Layout((2, 2), (1, 16)), **options)
    assert page.read()[0][::2] == ["T0 V0", "T1 V0", "T16 V0", "T17 V0"]
    assert page.color_classes() == [[0, 0, 1, 1, 2, 2, 3, 3]]
    assert drawn(draw_tv_layout, TV, num_colors=2, **options).color_classes() == [[0, 0, 1, 1] * 2]
    assert len({cell.fill for cell in drawn(draw_tv_layout, Layout(32)).cells}) == 32


def test_an_mma_as_the_ptx_manual_places_it():
    page = drawn(draw_mma_layout, *operands(MMA), main_title="m16n8k16")
    b, a, c = page.grids
    for lane in range(32):
        group, pair = divmod(lane, 4)
        assert a[group + 8][2 * pair + 9].text == f"T{lane} V7"
        assert b[2 * pair + 8][group].text == f"T{lane} V2"
        assert c[group + 8][2 * pair].text == f"T{lane} V2"
    assert [row[0].y for row in a] == [row[0].y for row in c]
    assert [cell.x for cell in b[0]] == [cell.x for cell in c[0]]
    assert "m16n8k16" in page.captions


def test_an_mma_with_its_tile_and_lanes_given():
    atom = atoms_nv.SM70_8x8x4_F32F16F16F32_TN
    page = drawn(draw_mma_layout, *operands(atom), tile_mnk=(8, 8, 5), thr_id_layout=atom.thr_id)
    assert page.read(grid=1)[4] == ["T16 V0", "T16 V1", "T16 V2", "T16 V3", ""]


@pytest.mark.parametrize("atom", [MMA, atoms_nv.SM80_16x8x8_F32F16F16F32_TN])
def test_dictionaries_give_the_same_picture_as_layouts(atom):
    a, b, c = (tile_mma_grid(atom, (1, 1), operand)[0] for operand in "ABC")
    expected = drawn(draw_mma_layout, *operands(atom))
    assert drawn(draw_combined_mma_grid, a, b, c, *atom.shape_mnk).grids == expected.grids
    page = drawn(draw_tiled_grid, c, 16, 8, title="C")
    assert page.read() == expected.read(grid=2) and "C" in page.captions


def test_b_may_come_transposed_where_only_that_fits():
    a, b, c = (tile_mma_grid(MMA, (1, 1), operand)[0] for operand in "ABC")
    by_k = {(k, n): owner for (n, k), owner in b.items()}
    pages = [drawn(draw_combined_mma_grid, a, grid, c, 16, 8, 16) for grid in (b, by_k)]
    assert pages[0].grids == pages[1].grids


def test_a_copy_puts_both_sides_on_one_grid():
    page = drawn(draw_copy_layout, TV, Layout((4, 2)), grid_shape=(2, 4), col_major=False)
    assert page.read()[0] == ["T0 V0", "T0 V1", "T1 V0", "T1 V1"]
    assert page.read(grid=1)[0] == ["T0 V0", "T1 V0", "T2 V0", "T3 V0"]


def test_a_copy_atom_at_two_widths():
    atom = atoms_nv.SM75_U32x1_LDSM_N
    halves = drawn(draw_copy_atom, atom, col_major=False)
    assert halves.read()[1][3] == "T1,9,17,25 V3"
    assert halves.read(grid=1)[1][3] == "T5 V1"
    words = drawn(draw_copy_atom, atom, 32, grid_shape=(8, 4), col_major=False)
    assert words.read(grid=1)[1] == ["T4 V0", "T5 V0", "T6 V0", "T7 V0"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: draw_tv_layout(TV, grid_shape=(2, 2)), "index 7, outside a grid of 2 x 2"),
        (lambda: draw_tv_layout(TV, thr_id_layout=Layout(2)), "numbers 2 threads"),
        (lambda: draw_tv_layout(Layout(2, 1 << 50)), "too large"),
        (lambda: draw_tv_layout(Layout((1 << 20, 1 << 20), (0, 0))), "too large"),
        (lambda: draw_tiled_grid({}, 1 << 20, 1 << 20), "too large"),
        (lambda: draw_tiled_grid({(2, 0): (0, 0, 0)}, 2, 2), "outside a grid"),
        (lambda: draw_mma_layout(TV, TV, TV), "pass tile_mnk"),
        (lambda: draw_copy_atom(atoms_nv.SM75_U16x2_LDSM_T, 32), "whole elements of 32 bits"),
        (lambda: draw_copy_atom(atoms_nv.SM75_U32x1_LDSM_N, 1 << 40), "whole elements"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(LayoutError, match=message):
        call()
