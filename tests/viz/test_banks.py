import itertools
import runpy
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.pictures import drawn

from tensor_layouts import Layout, Swizzle, Tensor, make_identity_layout
from tensor_layouts.analysis import Access
from tensor_layouts.atoms_nv import SM80_16x8x16_F32F16F16F32_TN
from tensor_layouts.viz import draw_layout, draw_swizzle
from tensor_layouts.viz.palette import CONFLICT, INK

IMAGES = Path(__file__).parents[2] / "docs" / "images"


@settings(max_examples=40)
@given(
    st.sampled_from([1, 2, 4, 8]), st.sampled_from([1, 2]), st.integers(2, 40), st.integers(1, 40)
)
def test_colours_and_marks_match_brute_force(element_bytes, vector, pitch, threads):
    # Each thread takes two vectors along its own row.
    tile = Layout((threads, 2 * vector), (pitch * vector, 1))
    access = Access(Layout(tile.shape), vector=vector)
    page = drawn(draw_layout, tile, element_bytes=element_bytes, access=access)
    slot_bytes = max(4, vector * element_bytes)
    slots = 128 // slot_bytes
    fills, requests = set(), defaultdict(list)
    for r, c in itertools.product(range(threads), range(2 * vector)):
        cell, byte = page.grids[0][r][c], tile(r, c) * element_bytes
        assert cell.lines[1].split("-")[0] == f"b{byte // 4 % 32}"
        row, slot = divmod(byte // slot_bytes, slots)
        fills.add((slot, cell.fill))
        requests[c // vector, r // slots, slot].append((row, (r, c)))
    assert len(fills) == len(dict(fills)) == len({fill for _, fill in fills})
    ways = {key: len({row for row, _ in wanted}) for key, wanted in requests.items()}
    colliding = {place for key in requests if ways[key] > 1 for _, place in requests[key]}
    red = {(r, c) for r, c in page.places("outline") if page.grids[0][r][c].outline == CONFLICT}
    assert red | page.places("flag") == colliding
    assert (f"{max(ways.values())}-way" if colliding else "conflict-free") in page.prose


def test_a_swizzle_cures_ldmatrix():
    access = Access(SM80_16x8x16_F32F16F16F32_TN.a_layout, vector=8, instruction="ldmatrix")
    tile = Layout((16, 16), (64, 1))
    page = drawn(draw_swizzle, tile, Swizzle(3, 3, 3), element_bytes=2, access=access)
    first_matrix = set(itertools.product(range(8), range(8)))
    assert page.places("outline") == page.places("outline", 1) == first_matrix
    assert [grid[0][0].outline for grid in page.grids] == [CONFLICT, INK]
    assert len(page.places("flag")) == 3 * 64 and not page.places("flag", 1)
    assert "Wavefronts 32, ideal 4" in page.prose and "Wavefronts 4, ideal 4" in page.prose


def test_banks_without_an_access():
    tensor = Tensor(Layout(4), 63)
    page = drawn(draw_layout, tensor, color_by="bank", element_bytes=2)
    assert page.read() == [["63 b31", "64 b0", "65 b0", "66 b1"]]
    assert page.color_classes() == [[0, 1, 1, 2]]
    assert not page.places("outline")
    by_row = drawn(draw_layout, tensor, color_by="row", element_bytes=2, cell_labels="offset")
    assert by_row.read() == [["63", "64", "65", "66"]] and by_row.color_classes() == [[0] * 4]


@pytest.mark.parametrize(
    ("layout", "options", "message"),
    [
        (Layout(4), {"color_by": "bank"}, "give element_bytes"),
        (Layout(4), {"access": Access(Layout(4))}, "give element_bytes"),
        (Layout(4), {"element_bytes": 3}, "element_bytes must be"),
        (Layout(4), {"element_bytes": 4, "access": Access(Layout(8))}, "outside the tile"),
        (
            Layout(4, 2),
            {"element_bytes": 4, "access": Access(Layout((2, 2)), vector=2)},
            "contiguous",
        ),
        (make_identity_layout((2, 2)), {"element_bytes": 4}, "integer offsets"),
    ],
)
def test_refusals(layout, options, message):
    with pytest.raises(ValueError, match=message):
        draw_layout(layout, **options)


def test_the_manuals_pictures_are_current(tmp_path):
    runpy.run_path(str(IMAGES / "make.py"))["make"](tmp_path)
    fresh, kept = (
        {path.name: path.read_text(encoding="utf-8") for path in folder.glob("*.svg")}
        for folder in (tmp_path, IMAGES)
    )
    del kept["speed.svg"]  # plotted from timings on a GPU
    assert fresh == kept, "run python docs/images/make.py"
